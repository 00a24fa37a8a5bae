"""The benchmark models as the other engines need them."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.models import CACHE, Arrays, Model, replacing

CALIBRATION_SAMPLES = 8


def for_ncnn(model: Model) -> tuple[Path, Path]:
    """The graph and the float32 weights, from ncnn's own converter."""
    graph, weights = CACHE / f"{model.name}.ncnn.param", CACHE / f"{model.name}.ncnn.bin"
    if not graph.exists():
        import pnnx

        with tempfile.TemporaryDirectory() as folder, replacing(graph) as new_graph, replacing(weights) as new_weights:
            shutil.copy(model.onnx(), f"{folder}/model.onnx")  # it writes other files beside its input
            options = ["inputshape=[1,3,224,224]", "fp16=0", f"ncnnparam={new_graph}", f"ncnnbin={new_weights}"]
            subprocess.run([pnnx.EXEC_PATH, "model.onnx", *options], cwd=folder, check=True, capture_output=True)
    return graph, weights


def calibration_inputs(model: Model, batch: int, tokens: int | None) -> Iterator[Arrays]:
    """Like those that are timed, from other seeds."""
    return (model.inputs(batch, tokens, seed) for seed in range(1, CALIBRATION_SAMPLES + 1))


def quantise(model: Model, source: Path, destination: Path, samples: Iterator[Arrays]) -> None:
    """As ONNX Runtime's manual advises: convolutional networks statically, and transformers dynamically."""
    from onnxruntime import quantization

    class Reader:
        def get_next(self) -> Arrays | None:
            return next(samples, None)

    if model.is_convolutional:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, destination, Reader(), per_channel=True, activation_type=unsigned, reduce_range=True
        )
    else:
        quantization.quantize_dynamic(source, destination, ["MatMul"], per_channel=True, reduce_range=True)
