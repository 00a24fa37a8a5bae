"""Runs Tenon on the graphs of a range of seeds. Each gets a process of its own, so that a crash is one more failure."""

import faulthandler
import multiprocessing
import os
import sys
import warnings
from multiprocessing.connection import wait

import onnx
from onnx import helper

import tenon
from onnx_support import arrays
from random_graphs.recipes import RECIPES, generate
from random_graphs.values import RUNS, difference

TARGETS = ["native", "native", "x86-64-v3"]
PATIENCE_SECONDS = 120


def mismatches(model, inputs, outputs, target):
    compiled = tenon.compile(model, target, threads=2)
    for run in RUNS:
        results = arrays(compiled(**{value.name: value.arrays[run] for value in inputs}))
        for result, value in zip(results, outputs, strict=True):
            accepted = [value.arrays[run], *value.disputed[run : run + 1]]
            differences = [difference(result, expected, value.precision.tolerance) for expected in accepted]
            if all(differences):
                yield f"{value.name} in run {run}: {'; and from the other oracle, '.join(differences)}"


def describe(graph, outputs):
    """A line for each node. An extent that differs between the runs is written `first|second`."""

    def show(name):
        if not (value := graph.values.get(name)):
            return name
        dims = ",".join("|".join(map(str, dict.fromkeys(dim))) for dim in value.dims)
        text = f"{'out ' * (value in outputs)}{name}:{value.dtype}[{dims}]"
        if value.size <= 8 and value not in graph.results:
            text += "=" + "|".join(dict.fromkeys(str(array.ravel().tolist()) for array in value.arrays))
        return text

    def line(node):
        attributes = [helper.printable_attribute(attribute, subgraphs=True) for attribute in node.attribute]
        subgraphs = [f"\n{onnx.printer.to_text(body)}" for _, bodies in attributes for body in bodies]
        arguments = ", ".join([*map(show, node.input), *(text for text, _ in attributes)])
        return f"  {', '.join(map(show, node.output))} = {node.op_type}({arguments}){''.join(subgraphs)}"

    return "\n".join(map(line, graph.nodes))


def check(seed, recipes, pipe):
    """Sends what to report if the process dies now, and last of all what failed, or None."""
    faulthandler.enable(sys.__stderr__)
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True, file=sys.__stderr__)
    warnings.simplefilter("ignore")  # NumPy's, about NaNs and overflow
    pipe.send("the generator or an oracle failed")
    graph = generate(seed, recipes)
    model, inputs, outputs = graph.finish()
    target = TARGETS[seed % len(TARGETS)]
    text = f"  opset {graph.opset}, target {target}\n{describe(graph, outputs)}"
    pipe.send(f"Tenon crashed or hung\n{text}")
    try:
        faults = list(mismatches(model, inputs, outputs, target))
    except (tenon.Error, ValueError, TypeError) as error:
        faults = [f"{type(error).__name__}: {error}"]
    pipe.send("\n".join([*faults, text]) if faults else None)


def failures(seeds, recipes=RECIPES, processes=None):
    """Yields a report for each seed that fails."""
    fork = multiprocessing.get_context("fork")
    waiting, running, reports = list(reversed(seeds)), {}, {}
    with warnings.catch_warnings(action="ignore"):
        generate(0)  # starts the oracles, once for all the processes
    while waiting or running:
        while waiting and len(running) < (processes or len(os.sched_getaffinity(0))):
            seed, (ours, theirs) = waiting.pop(), fork.Pipe(duplex=False)
            running[ours] = seed, fork.Process(target=check, args=(seed, recipes, theirs))
            running[ours][1].start()
            theirs.close()
        for pipe in wait(running):
            try:
                reports[pipe] = pipe.recv()
            except EOFError:
                seed, process = running.pop(pipe)
                process.join()
                pipe.close()
                if report := reports.pop(pipe):
                    yield f"seed {seed}: {report}"
