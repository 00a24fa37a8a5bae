"""The models of dynamic_models.py in PyTorch, and their export by either exporter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench import dynamic_models, samples
from bench.dynamic_models import GPT2, GPT2_CACHE, T5, WHISPER
from bench.models import MODELS, Arrays

TRACED_OPSET = 17


class Call(torch.nn.Module):
    """A model behind a function from plain tensors to plain tensors."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


@dataclass(frozen=True)
class Recipe:
    module: Call
    example: Arrays  # with no symbolic size under 2, which an exporter would fix
    axes: Sequence[dict[int, str]]  # of each input
    outputs: Sequence[str]


def pretrained(architecture: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, architecture).from_pretrained(repository)


def gpt2() -> Recipe:
    import transformers

    def step(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(config=model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = model(ids, cache=cache, attention_mask=mask, position_ids=positions, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    example = dynamic_models.gpt2_inputs(2, 0, 3)
    example["attention_mask"] = torch.ones(2, 8, dtype=torch.int64).numpy()
    example |= {f"past.{name}": torch.zeros(2, 12, 5, 64).numpy() for name in GPT2_CACHE}
    new = {0: "batch", 1: "length"}
    axes = [new, {0: "batch", 1: "total"}, new, *[{0: "batch", 2: "past"}] * len(GPT2_CACHE)]
    outputs = ["logits", *(f"present.{name}" for name in GPT2_CACHE)]
    return Recipe(Call(pretrained("GPT2LMHeadModel", GPT2), step), example, axes, outputs)


def t5() -> Recipe:
    def translate(model: Any, ids: Any, mask: Any, target: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    module = Call(pretrained("T5ForConditionalGeneration", T5), translate)
    source = {0: "batch", 1: "source"}
    return Recipe(module, dynamic_models.t5_inputs(2, 7, 5), [source, source, {0: "batch", 1: "target"}], ["logits"])


def whisper() -> Recipe:
    def transcribe(model: Any, features: Any, target: Any) -> Any:
        mask = torch.ones_like(target)  # without one, it looks for packed texts in a way that tracing cannot export
        return model(features, decoder_input_ids=target, decoder_attention_mask=mask, use_cache=False).logits

    module = Call(pretrained("WhisperForConditionalGeneration", WHISPER), transcribe)
    return Recipe(module, dynamic_models.whisper_inputs(2, 5), [{0: "batch"}, {0: "batch", 1: "target"}], ["logits"])


def wav2vec2() -> Recipe:
    module = Call(pretrained("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h"), lambda model, x: model(x).logits)
    return Recipe(module, dynamic_models.wav2vec2_inputs(2, 4000), [{0: "batch", 1: "samples"}], ["logits"])


def detr() -> Recipe:
    module = Call(pretrained("DetrForObjectDetection", "facebook/detr-resnet-50"), lambda model, x: model(x)[:2])
    axes = [{0: "batch", 2: "height", 3: "width"}]
    return Recipe(module, dynamic_models.standardised_pictures(2, 100, 140), axes, ["logits", "boxes"])


def vit() -> Recipe:
    model = pretrained("ViTForImageClassification", MODELS["vit"].weights)
    module = Call(model, lambda model, x: model(x, interpolate_pos_encoding=True).logits)
    axes = [{0: "batch", 2: "height", 3: "width"}]
    return Recipe(module, dynamic_models.standardised_pictures(2, 48, 64), axes, ["logits"])


def ssdlite() -> Recipe:
    """Seeded weights. Few detections are kept, so that their scores lie far enough apart for rounding not to
    reorder them."""
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=6, score_thresh=0.3, detections_per_img=20)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1  # takes the statistics of the one batch below
            layer.bias.fill_(1)  # keeps most units live, or a random network this deep magnifies rounding
    for block in model.head.classification_head.module_list:
        block[-1].weight -= block[-1].weight.mean(1, keepdim=True)  # or one class would win everywhere
    model.head(list(model.backbone(torch.from_numpy(samples.pictures(4, 320, 320, seed=1)) * 2 - 1).values()))

    def detect(model: Any, image: Any) -> Any:
        found = model([image[0]])[0]
        return found["boxes"], found["scores"], found["labels"]

    axes = [{2: "height", 3: "width"}]
    return Recipe(Call(model, detect), dynamic_models.detector_inputs(300, 400), axes, ["boxes", "scores", "labels"])


def lstm() -> Recipe:
    def run(model: Any, x: Any, hidden: Any, cell: Any) -> Any:
        y, state = model(x, (hidden, cell))
        return y, *state

    module = Call(torch.nn.LSTM(128, 256, num_layers=2, batch_first=True), run)
    axes = [{0: "batch", 1: "length"}, {1: "batch"}, {1: "batch"}]
    return Recipe(module, dynamic_models.lstm_inputs(3, 5), axes, ["output", "last_hidden", "last_cell"])


RECIPES = {
    "gpt2": gpt2,
    "t5-small": t5,
    "whisper-tiny": whisper,
    "wav2vec2": wav2vec2,
    "detr": detr,
    "vit": vit,
    "ssdlite-seeded": ssdlite,
    "lstm-seeded": lstm,
}


@torch.no_grad()
def export(name: str, path: Path, *, traced: bool) -> None:
    torch.manual_seed(0)
    recipe = RECIPES[name]()
    names = list(recipe.example)
    if traced:
        axes = dict(zip(names, recipe.axes, strict=True))
        settings = {"dynamo": False, "opset_version": TRACED_OPSET, "dynamic_axes": axes}
    else:
        settings = {"dynamic_shapes": (tuple(recipe.axes),), "external_data": False, "verbose": False}
    examples = tuple(map(torch.from_numpy, recipe.example.values()))
    torch.onnx.export(recipe.module.eval(), examples, path, input_names=names, output_names=recipe.outputs, **settings)
