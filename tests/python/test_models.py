"""Pretrained models against PyTorch in float64."""

import json

import pytest

import tenon
from bench.models import MODELS, STANDARD, relative_error

pytestmark = pytest.mark.long


def check(compiled, model, batch=1, tokens=None):
    reference = model.reference(batch, tokens)
    assert relative_error(compiled(**model.inputs(batch, tokens)).numpy(), reference.output) <= reference.bound


@pytest.mark.parametrize("model", STANDARD, ids=lambda model: model.name)
def test_accuracy_and_size_at_fixed_shapes(cli, model):
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in model.inputs().items()]
    library = cli.folder / "model.so"
    cli("compile", model.onnx(), "-o", library, *shapes)
    check(tenon.load(library), model)
    assert library.stat().st_size - json.loads(cli("inspect", library, "--json"))["weight_bytes"] <= 1e6
    library.unlink()


@pytest.mark.parametrize("model", STANDARD, ids=lambda model: model.name)
def test_accuracy_at_symbolic_shapes_on_avx2(model):
    check(tenon.compile(model.onnx(), target="x86-64-v3"), model, batch=2, tokens=37)


@pytest.mark.parametrize("model", STANDARD, ids=lambda model: model.name)
def test_fast_is_about_as_accurate_as_tf32(model):
    """Rounding such models' operands to TF32 gives errors up to 9e-4, and 5e-3 in MobileNetV2."""
    found = tenon.compile(model.onnx(), precision="fast")(**model.inputs()).numpy()
    assert relative_error(found, model.reference().output) <= (5e-3 if model.name == "mobilenetv2" else 1e-3)


def test_one_minilm_artifact_serves_every_size():
    model = MODELS["minilm"]
    compiled = tenon.compile(model.onnx())
    for batch, tokens in [(1, 1), (1, 7), (1, 128), (2, 37), (5, 16), (32, 9), (3, 512)]:
        check(compiled, model, batch, tokens)
