"""Checks the graphs of COUNT seeds from FIRST, and prints each one that fails."""

import argparse
import sys

import onnx

from random_graphs.check import failures
from random_graphs.recipes import RECIPES, generate

parser = argparse.ArgumentParser(prog="python -m random_graphs", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("count", type=int, nargs="?", default=1)
parser.add_argument("--processes", type=int, help="default: one for each core")
parser.add_argument("--recipes", nargs="+", choices=[recipe.__name__ for recipe in RECIPES], help="use only these")
parser.add_argument("--save", metavar="FILE.onnx", help="write the first graph, and check nothing")
options = parser.parse_args()

recipes = {recipe: RECIPES[recipe] for recipe in RECIPES if not options.recipes or recipe.__name__ in options.recipes}
if options.save:
    onnx.save(generate(options.first, recipes).finish()[0], options.save)
    sys.exit()
failed = 0
for report in failures(range(options.first, options.first + options.count), recipes, options.processes):
    print(report, end="\n\n", flush=True)
    failed += 1
print(f"{failed} of {options.count} graphs failed")
sys.exit(failed > 0)
