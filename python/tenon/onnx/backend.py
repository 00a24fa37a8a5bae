"""ONNX's standard backend interface.

from tenon.onnx import backend
outputs = backend.prepare(model).run([x])
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import tenon

__all__ = ["TenonBackend", "TenonRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _to_tenon(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, np.generic) else value


def _to_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [element.numpy() for element in value]
    return None if value is None else value.numpy()


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if not isinstance(value, list):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    if not value:
        raise ValueError(f"input '{name}' is an empty list, whose element type cannot be told")
    ranks = {element.ndim for element in value}
    shape = [None] * ranks.pop() if len(ranks) == 1 else None
    return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(value[0].dtype), shape)


class TenonRep(BackendRep):
    """A compiled model."""

    def __init__(self, model: tenon.Model, output_names: Sequence[str]) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list or a dict of the inputs, or one array. The outputs can be indexed by position or name."""
        if kwargs:
            raise TypeError(f"running takes no options, but got {', '.join(kwargs)}")
        if isinstance(inputs, Mapping):
            results = self.model(**{name: _to_tenon(value) for name, value in inputs.items()})
        else:
            results = self.model(*map(_to_tenon, inputs if isinstance(inputs, list | tuple) else [inputs]))
        outputs: tuple[Any, ...] = self._outputs(*map(_to_numpy, results if isinstance(results, tuple) else [results]))
        return outputs


class TenonBackend(Backend):
    """The options of `prepare`, `run_model` and `run_node` are those of `tenon.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Finds out by compiling."""
        try:
            return cls.supports_device(device) and bool(cls.prepare(model, device, **kwargs))
        except tenon.CompileError:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TenonRep:
        if not cls.supports_device(device):
            raise ValueError(f"the device '{device}' is not supported; the only one is 'CPU'")
        # ONNX's test runner passes on the tolerances of a case.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return TenonRep(tenon.compile(model, **options), [output.name for output in model.graph.output])

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Compiles the node for these inputs, at the option `opset_version` or else the `onnx` package's."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        declared = [_declare(name, value) for name, value in inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], node.op_type, declared, outputs), opset_imports=[opset])
        return cls.run_model(model, inputs, device, **kwargs)


is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node
supports_device = TenonBackend.supports_device
