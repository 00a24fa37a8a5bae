"""Tenon compiles machine-learning models to native code.

model = tenon.compile("model.onnx", dims={"batch": 1})
y = model(x).numpy()
model.export_library("model.so")
"""

from __future__ import annotations

import os
from array import array

from tenon import _core
from tenon._core import (
    CompileError,
    Error,
    ExportError,
    InternalError,
    LoadError,
    Model,
    Tensor,
    TensorInfo,
    __version__,
)

TYPE_CHECKING = False  # importing `typing` takes longer than all the rest
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from onnx import ModelProto

__all__ = [
    "CompileError",
    "Error",
    "ExportError",
    "InternalError",
    "LoadError",
    "Model",
    "Tensor",
    "TensorInfo",
    "__version__",
    "compile",
    "load",
]


def compile(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto,
    target: str = "native",
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    precision: str = "f32",
    calibrate: Mapping[str, object] | None = None,
    strict: bool = False,
    threads: int = 0,
) -> Model:
    """Compiles and loads a model: an ONNX or TVMScript (.py) file, an ONNX ModelProto, or a serialised one.

    `dims` fixes symbolic dimensions and `shapes` whole inputs; what neither fixes stays symbolic.
    `precision` is that of products: "f32", "fast", "f16", "bf16" or "int8".
    `calibrate` has typical values of each input for "int8", with samples along the first axis.
    `threads` is how many a call may use, and 0 means TENON_NUM_THREADS or all cores.
    """
    if isinstance(model, str | os.PathLike):
        source, is_path = _existing(model), True
    elif isinstance(model, bytes | bytearray | memoryview):
        source, is_path = bytes(model), False
    elif hasattr(model, "SerializeToString"):
        source, is_path = model.SerializeToString(), False
    else:
        raise TypeError(f"the model must be a path, bytes or an ONNX ModelProto, not {type(model).__name__}")
    packed_shapes = [(name, array("q", list(shape)).tobytes()) for name, shape in (shapes or {}).items()]
    samples = None if calibrate is None else list(calibrate.items())
    compiled = _core.compile(
        source, is_path, target, precision, strict, list((dims or {}).items()), packed_shapes, samples
    )
    compiled.threads = threads
    return compiled


def load(path: str | os.PathLike[str], *, threads: int = 0) -> Model:
    """Loads a library from `Model.export_library` or `tenon compile`. It is native code: load only what you trust."""
    model = _core.load(_existing(path))
    model.threads = threads
    return model


def _existing(path: str | os.PathLike[str]) -> bytes:
    os.stat(path)  # raises FileNotFoundError, as Python's users expect
    return os.fsencode(path)
