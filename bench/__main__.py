"""Tenon beside ONNX Runtime and OpenVINO, all in float32."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import matmul, networks
from bench.models import MODELS, STANDARD


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices = [*MODELS, "matmul"]
    standard = [model.name for model in STANDARD]
    parser.add_argument(
        "names",
        nargs="*",
        default=standard,
        metavar="NAME",
        help=f"any of {', '.join(choices)} (default: {' '.join(standard)})",
    )
    parser.add_argument("--batch", type=positive, default=1)
    parser.add_argument("--tokens", type=positive, default=128)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--target", default="native", help="Tenon's target; the other engines use the whole CPU")
    parser.add_argument("--rounds", type=positive, default=7, help="turns that each engine takes")
    options = parser.parse_args()
    for name in options.names:
        if name not in choices:
            parser.error(f"no benchmark is called '{name}'; choose from {', '.join(choices)}")
    return options


def main() -> None:
    options = parse_options()
    print(f"{options.threads} threads, target {options.target}")
    accurate = True
    with tempfile.TemporaryDirectory() as folder:
        if models := [MODELS[name] for name in options.names if name in MODELS]:
            accurate &= networks.run(models, options, Path(folder))
        if "matmul" in options.names:
            accurate &= matmul.run(options, Path(folder))
    if not accurate:
        sys.exit("Tenon's error is over the accuracy bound")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(str(failure))
