"""The benchmark models in PyTorch: the source of their ONNX files and of their reference outputs."""

from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.models import IMAGE, SPEECH, Arrays, Model


class FirstOutput(torch.nn.Module):
    """A Hugging Face model that returns a plain tensor: its logits or its last hidden state."""

    def __init__(self, model: torch.nn.Module, names: tuple[str, ...]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def load(model: Model) -> torch.nn.Module:
    if model.is_convolutional:
        import timm

        return timm.create_model(model.weights.removeprefix("timm/"), pretrained=True).eval()

    import transformers

    if model.input_names == IMAGE:
        classifier = transformers.AutoModelForImageClassification.from_pretrained(model.weights)
        return FirstOutput(classifier, ("pixel_values",)).eval()
    whole = transformers.AutoModel.from_pretrained(model.weights)
    whole.config.use_cache = False
    return FirstOutput(whole.encoder if model.input_names == SPEECH else whole, model.input_names).eval()


def export(model: Model, path: Path) -> None:
    """With a symbolic batch, and for text a symbolic length."""
    # The exporter fixes any size whose example is 1.
    examples = tuple(torch.from_numpy(array) for array in model.inputs(batch=2).values())
    axes = {0: "batch", 1: "length"} if model.reads_text else {0: "batch"}
    module = load(model)
    shapes = (axes,) * len(examples)
    torch.onnx.export(
        module,
        examples,
        path,
        input_names=model.input_names,
        output_names=["logits" if model.input_names == IMAGE else "last_hidden_state"],
        dynamic_shapes=(shapes,) if isinstance(module, FirstOutput) else shapes,
        external_data=False,
        verbose=False,
    )


@torch.no_grad()
def run_in_both_precisions(model: Model, inputs: Arrays) -> tuple[NDArray[Any], NDArray[Any], int]:
    """The output in float64, the output in float32, and the operations that either takes."""
    module = load(model)
    tensors = [torch.from_numpy(array) for array in inputs.values()]
    single = module(*tensors)
    # The counter does not see inside the fused attention kernel.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        exact = module.double()(*(tensor.double() if tensor.is_floating_point() else tensor for tensor in tensors))
    return exact.numpy(), single.numpy(), counter.get_total_flops()
