"""Single operators at seeded random shapes, beside ONNX Runtime. A slow path shows here first."""

import math
import random
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench import command
from bench.engines import Job, track
from bench.models import Arrays, relative_error
from bench.table import Table

CASES_PER_FAMILY = 12
ROUND_SECONDS = 0.04
BOUND = 1e-4


@dataclass
class Case:
    """Each tuple among the operands is the shape of an input, and each array a constant."""

    operator: str
    operands: list[tuple[int, ...] | NDArray[Any] | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    def label(self) -> str:
        shapes = [x if isinstance(x, tuple) else x.shape for x in self.operands[:2] if x is not None]
        settings = [f"{key}={value}".replace(" ", "") for key, value in self.attributes.items() if key != "pads"]
        return " ".join([self.operator, *("x".join(map(str, shape)) for shape in shapes), *settings])

    def build(self) -> tuple[onnx.ModelProto, Arrays]:
        named = {f"x{i}": x for i, x in enumerate(self.operands)}
        inputs = {name: values(*x) for name, x in named.items() if isinstance(x, tuple)}
        results = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.operator, ["" if x is None else n for n, x in named.items()], results)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in self.attributes.items())
        graph = helper.make_graph(
            [node],
            self.operator,
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape) for name, x in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(x, name) for name, x in named.items() if isinstance(x, np.ndarray)],
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)]), inputs


def values(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def between(r: random.Random, low: int, high: int) -> int:
    return round(math.exp(r.uniform(math.log(low), math.log(high))))


def image(r: random.Random, channels: int, axes: int = 2) -> tuple[int, ...]:
    side = max(7, round((between(r, 100_000, 1_500_000) / channels) ** (1 / axes)))
    return (1, channels, *(side + r.randrange(3) for _ in range(axes)))


def block(r: random.Random, rank: int) -> tuple[int, ...]:
    shares = [r.uniform(0.2, 1) for _ in range(rank)]
    count = between(r, 100_000, 2_000_000)
    return tuple(max(2, round(count ** (share / sum(shares)))) for share in shares)


def matmul(r: random.Random) -> Case:
    m, k, n = between(r, 1, 600), between(r, 32, 2000), between(r, 8, 2000)
    return Case("MatMul", [(m, k), values(k, n) if r.randrange(2) else (k, n)])


def batched_matmul(r: random.Random) -> Case:
    batch, m, k, n = between(r, 2, 64), between(r, 1, 200), between(r, 16, 200), between(r, 16, 200)
    return Case("MatMul", [(batch, m, k), (batch, k, n)])


def window(r: random.Random, groups: int, inputs: int, outputs: int, axes: int = 2) -> Case:
    size, step = r.choice([1, 3, 3, 5] if inputs > 1 else [3, 5, 7]), r.choice(["strides", "dilations", ""])
    attributes = {"pads": [size // 2] * 2 * axes, "group": groups} | ({step: [2] * axes} if step else {})
    return Case("Conv", [image(r, groups * inputs, axes), values(groups * outputs, inputs, *[size] * axes)], attributes)


def transposed_convolution(r: random.Random) -> Case:
    channels, size = between(r, 16, 128), r.choice([2, 3, 4])
    return Case("ConvTranspose", [image(r, channels), values(channels, channels // 2, size, size)], {"strides": [2, 2]})


def pooling(r: random.Random) -> Case:
    size = r.choice([2, 3])
    attributes = {"kernel_shape": [size] * 2, "strides": [r.choice([1, 2])] * 2, "pads": [size - 2] * 4}
    return Case(r.choice(["MaxPool", "AveragePool"]), [image(r, between(r, 8, 256))], attributes)


def normalisation(r: random.Random) -> Case:
    shape = block(r, 3)
    if r.randrange(2):
        return Case("LayerNormalization", [shape, values(shape[2]), values(shape[2])])
    return Case("InstanceNormalization", [shape, values(shape[1]), values(shape[1])])


def reduction(r: random.Random) -> Case:
    axes = r.choice([[0], [1], [2], [1, 2], [0, 2], [0, 1, 2]])
    return Case(r.choice(["ReduceSum", "ReduceMax", "ReduceMean"]), [block(r, 3), np.array(axes)], {"keepdims": 1})


def broadcast(r: random.Random) -> Case:
    shape = block(r, 3)
    return Case(r.choice(["Add", "Div", "Max"]), [shape, tuple(r.choice([1, extent]) for extent in shape)])


def gather(r: random.Random) -> Case:
    shape, axis = block(r, 3), r.randrange(3)
    return Case("Gather", [shape, np.array(r.choices(range(shape[axis]), k=shape[axis]))], {"axis": axis})


def resize(r: random.Random) -> Case:
    scale = r.choice([0.5, 1.25, 2])  # exact in binary, so that the engines round positions alike
    operands = [image(r, between(r, 3, 64)), None, np.array([1, 1, scale, scale], np.float32)]
    return Case("Resize", list(operands), {"mode": r.choice(["nearest", "linear"])})


def selection(r: random.Random) -> Case:
    shape = block(r, 2)
    if r.randrange(2):
        return Case("TopK", [shape, np.array([min(shape[1], between(r, 1, 100))])], outputs=2)
    return Case("ArgMax", [shape], {"axis": r.randrange(2)})


FAMILIES: dict[str, Callable[[random.Random], Case]] = {
    "matmul": matmul,
    "batched-matmul": batched_matmul,
    "conv": lambda r: window(r, 1, between(r, 3, 200), between(r, 3, 200)),
    "conv-1d-3d": lambda r: window(r, 1, between(r, 8, 48), between(r, 8, 48), r.choice([1, 3])),
    "conv-grouped": lambda r: window(r, between(r, 2, 32), *[r.choice([4, 8, 24])] * 2),
    "conv-depthwise": lambda r: window(r, between(r, 16, 600), 1, 1),
    "conv-transposed": transposed_convolution,
    "pooling": pooling,
    "normalisation": normalisation,
    "softmax": lambda r: Case(r.choice(["Softmax", "LogSoftmax"]), [block(r, 3)], {"axis": r.choice([1, 2, 2])}),
    "reduction": reduction,
    "unary": lambda r: Case(r.choice(["Relu", "Gelu", "Sigmoid", "Tanh", "Softplus", "Sin"]), [block(r, 2)]),
    "broadcast": broadcast,
    "transpose": lambda r: Case("Transpose", [block(r, 4)], {"perm": r.sample(range(4), 4)}),
    "gather": gather,
    "resize": resize,
    "selection": selection,
}


def cases(families: list[str]) -> Iterator[Case]:
    for family in families:
        for seed in range(CASES_PER_FAMILY):
            yield FAMILIES[family](random.Random(f"{family} {seed}"))


def run(options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's outputs all agreed with ONNX Runtime's."""
    table = Table("Median ms; a ratio over 1 means that Tenon is faster", 72, "case", "Tenon", "ORT", "ratio", "error")
    accurate, ratios = True, []
    with track(("Tenon", "ORT"), ROUND_SECONDS) as processes:
        for case in cases(options.names):
            model, inputs = case.build()
            job = Job(folder / "operator.onnx", folder / "operator.so", inputs, options.threads)
            onnx.save(model, job.onnx)
            command.compile_seconds(job.onnx, job.library, options.target)
            processes.load({engine: (engine, job) for engine in processes.workers})
            ours, theirs = processes.race(inputs, options.rounds).values()
            error = relative_error(ours.output, theirs.output)
            accurate &= error <= BOUND
            ratios.append(theirs.seconds / ours.seconds)
            times = (f"{result.seconds * 1e3:.3f}" for result in (ours, theirs))
            table.row(case.label(), *times, f"{ratios[-1]:.2f}", f"{error:.0e}")
    slower = sum(ratio < 1 / 1.1 for ratio in ratios)
    print(f"\n{len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    print(f"{slower} are more than 10% slower than ONNX Runtime")
    return accurate
