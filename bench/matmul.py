"""Single float32 matrix products, as fractions of the FMA peak."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench import command
from bench.engines import ONNX_ENGINES, Job, race
from bench.models import Arrays, relative_error
from bench.table import Table

SHAPES = [  # M, K, N
    (128, 768, 768),
    (128, 768, 3072),
    (128, 3072, 768),
    (512, 768, 768),
    (1000, 1000, 1000),
    (1024, 1024, 1024),
    (2048, 2048, 2048),
]
BOUND = 1e-4


def write_product(path: Path, inputs: Arrays, constants: Arrays, shape: tuple[int, int]) -> None:
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["c"], name="product")],
        "matmul",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in inputs.items()],
        [helper.make_tensor_value_info("c", TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def run(options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's outputs were all within the accuracy bound."""
    headings = ("M x K x N", "B is".rjust(8), "Tenon ms", *ONNX_ENGINES, "peak GFLOP/s", "Tenon's error")
    table = Table("C = A B, as a fraction of the FMA peak", 16, *headings)
    random = np.random.default_rng(0)
    accurate = True
    for m, k, n in SHAPES:
        a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
        exact = np.matmul(a, b, dtype=np.float64)
        for kind, inputs, constants in (("constant", {"a": a}, {"b": b}), ("input", {"a": a, "b": b}, {})):
            job = Job(folder / "matmul.onnx", folder / "matmul.so", inputs, options.threads)
            write_product(job.onnx, inputs, constants, (m, n))
            command.compile_seconds(job.onnx, job.library, options.target)
            results = race(job, options.rounds)
            peak = command.peak_flops(job.library, options.threads)
            error = relative_error(results["Tenon"].output, exact)
            accurate &= error <= BOUND
            table.row(
                f"{m}x{k}x{n}",
                kind,
                f"{results['Tenon'].seconds * 1e3:.3f}",
                *(f"{2 * m * k * n / result.seconds / peak:.0%}" for result in results.values()),
                f"{peak / 1e9:.0f}",
                f"{error:.1e}",
            )
    return accurate
