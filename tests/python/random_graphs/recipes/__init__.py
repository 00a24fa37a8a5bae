"""A recipe adds one operator, or a pattern of several, to a graph. Each module lists its own, with their weights."""

from contextlib import suppress

import numpy as np

from random_graphs.builder import Builder
from random_graphs.graph import Unfit
from random_graphs.recipes import (
    control,
    elementwise,
    indexing,
    movement,
    products,
    quantised,
    reductions,
    selection,
    specialised,
    windows,
)

FAMILIES = [control, elementwise, indexing, movement, products, quantised, reductions, selection, specialised, windows]
RECIPES = {recipe: weight for family in FAMILIES for recipe, weight in family.RECIPES.items()}
ATTEMPTS = 20  # for each step


def generate(seed, recipes=RECIPES, steps=None):
    graph = Builder(seed)
    weights = np.array(list(recipes.values()))
    steps = steps or graph.between(1, 9)
    for recipe in graph.random.choice(list(recipes), ATTEMPTS * steps, p=weights / weights.sum()):
        with suppress(Unfit):
            recipe(graph)
            graph.recipes.append(recipe)
        if len(graph.recipes) == steps:
            break
    if not graph.nodes:  # none of the recipes suits its opset
        graph.add("Identity", graph.fresh([], np.float32))
    return graph
