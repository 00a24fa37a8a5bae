"""Tenon beside ONNX Runtime, OpenVINO, torch.compile and ncnn.

`costs [NAME...]` measures starting up, calling, sharing the cores and lying idle.
`dynamic [NAME...]` times models whose sizes change, each from one library at three sizes.
`symbolic [NAME...]` times a library with symbolic sizes beside one compiled for the fixed size.
`operators [FAMILY...]` times single operators at seeded random shapes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import costs, dynamic, matmul, networks, operators, symbolic
from bench.dynamic_models import DYNAMIC
from bench.models import MODELS, STANDARD


@dataclass(frozen=True)
class Suite:
    choices: list[str]
    standard: list[str]
    rounds: int
    run: Callable[[argparse.Namespace, Path], bool]  # returns whether Tenon's outputs were all accurate


def run_fixed(options: argparse.Namespace, folder: Path) -> bool:
    accurate = True
    if models := [MODELS[name] for name in options.names if name in MODELS]:
        accurate &= networks.run(models, options, folder)
    if "matmul" in options.names:
        accurate &= matmul.run(options, folder)
    return accurate


FIXED = Suite([*MODELS, "matmul"], [model.name for model in STANDARD], 7, run_fixed)
SUITES = {
    "costs": Suite(list(MODELS), FIXED.standard, 3, costs.run),
    "dynamic": Suite(list(DYNAMIC), dynamic.STANDARD, 3, dynamic.run),
    "operators": Suite(list(operators.FAMILIES), list(operators.FAMILIES), 2, operators.run),
    "symbolic": Suite(list(MODELS), symbolic.STANDARD, 7, symbolic.run),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options(suite: Suite, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices, standard = suite.choices, suite.standard
    parser.add_argument(
        "names",
        nargs="*",
        default=standard,
        metavar="NAME",
        help=f"any of {', '.join(choices)} (default: {' '.join(standard)})",
    )
    parser.add_argument("--batch", type=positive, default=1)
    parser.add_argument("--tokens", type=positive, help="default: 128, and 256 for GPT-2")
    parser.add_argument("--precisions", nargs="+", choices=networks.PRECISIONS, default=["f32"], help="Tenon's")
    parser.add_argument("--peers", nargs="+", choices=networks.PEERS, default=networks.PEERS)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the models' ratios")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--target", default="native", help="Tenon's target; the other engines use the whole CPU")
    parser.add_argument("--rounds", type=positive, default=suite.rounds, help="turns that each engine takes")
    options = parser.parse_args(arguments)
    for name in options.names:
        if name not in choices:
            parser.error(f"no benchmark is called '{name}'; choose from {', '.join(choices)}")
    return options


def main() -> None:
    arguments = sys.argv[1:]
    suite = SUITES[arguments.pop(0)] if arguments and arguments[0] in SUITES else FIXED
    options = parse_options(suite, arguments)
    print(f"{options.threads} threads, target {options.target}")
    with tempfile.TemporaryDirectory() as folder:
        accurate = suite.run(options, Path(folder))
    if not accurate:
        sys.exit("Tenon's error is over the accuracy bound")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(str(failure))
