"""The pretrained benchmark models: fetched or exported once into the user's cache, with reference outputs from PyTorch.

`python -m bench.models [NAME...]` fills the cache and prints the paths.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "models"
IMAGE = ("input",)
TEXT = ("input_ids", "attention_mask", "token_type_ids")
SPEECH = ("input_features",)


@dataclass(frozen=True)
class Model:
    name: str
    weights: str  # the PyTorch model on Hugging Face
    input_names: tuple[str, ...]
    published: str | None = None  # a repository whose onnx/model.onnx is used in place of an export
    extra: bool = False  # not part of the headline figure
    tokens: int = 128
    suits_ncnn: bool = False  # its converter leaves ConvNeXt with a layer that it lacks

    @property
    def reads_text(self) -> bool:
        return self.input_names not in (IMAGE, SPEECH)

    @property
    def is_convolutional(self) -> bool:
        return self.weights.startswith("timm/")

    def inputs(self, batch: int = 1, tokens: int | None = None, seed: int = 0) -> Arrays:
        """Seeded inputs. Each text after the first is padded, so that the mask matters."""
        random, tokens = np.random.default_rng(seed), tokens or self.tokens
        if self.input_names == IMAGE:
            return {"input": random.standard_normal((batch, 3, 224, 224), dtype=np.float32)}
        if self.input_names == SPEECH:
            return {"input_features": random.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}
        lengths = np.array([tokens, *random.integers(1, tokens + 1, batch - 1)])
        arrays = {
            "input_ids": random.integers(1000, 30000, (batch, tokens)),
            "attention_mask": (np.arange(tokens) < lengths[:, None]).astype(np.int64),
            "token_type_ids": np.zeros((batch, tokens), np.int64),
        }
        return {name: arrays[name] for name in self.input_names}

    def onnx(self) -> Path:
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            with replacing(path) as draft:
                if self.published:
                    from huggingface_hub import hf_hub_download

                    shutil.copyfile(hf_hub_download(self.published, "onnx/model.onnx"), draft)
                else:
                    from bench import pytorch

                    pytorch.export(self, draft)
        return path

    def reference(self, batch: int = 1, tokens: int | None = None) -> "Reference":
        sizes = f"{batch}x{tokens or self.tokens}" if self.reads_text else f"{batch}"
        path = CACHE / f"{self.name}.{sizes}.npz"
        if not path.exists():
            from bench import pytorch

            exact, single, flops = pytorch.run_in_both_precisions(self, self.inputs(batch, tokens))
            with replacing(path) as draft:
                np.savez(draft, output=exact, pytorch_error=relative_error(single, exact), flops=flops)
        with np.load(path) as saved:
            return Reference(saved["output"], float(saved["pytorch_error"]), int(saved["flops"]))


@dataclass(frozen=True)
class Reference:
    output: NDArray[np.float64]  # computed in float64 throughout
    pytorch_error: float  # of the same model in float32
    flops: int  # two for each multiply-add of the model's convolutions and matrix products

    @property
    def bound(self) -> float:
        """The largest error that Tenon allows itself."""
        return max(1e-4, 2 * self.pytorch_error)


def relative_error(found: NDArray[Any], exact: NDArray[np.float64]) -> float:
    if found.shape != exact.shape:
        raise ValueError(f"the output has shape {found.shape}, and the reference {exact.shape}")
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)


MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "timm/resnet18.a1_in1k", IMAGE, suits_ncnn=True),
        Model("resnet50", "timm/resnet50.a1_in1k", IMAGE, suits_ncnn=True),
        Model("vgg16", "timm/vgg16.tv_in1k", IMAGE, suits_ncnn=True),
        Model("mobilenetv2", "timm/mobilenetv2_100.ra_in1k", IMAGE, suits_ncnn=True),
        Model("efficientnet_b0", "timm/efficientnet_b0.ra_in1k", IMAGE, suits_ncnn=True),
        Model("convnext_tiny", "timm/convnext_tiny.fb_in1k", IMAGE),
        Model("vit", "google/vit-base-patch16-224", IMAGE),
        Model("bert-base", "google-bert/bert-base-uncased", TEXT),
        Model("minilm", "sentence-transformers/all-MiniLM-L6-v2", TEXT, published="Xenova/all-MiniLM-L6-v2"),
        Model("gpt2-prompt", "openai-community/gpt2", TEXT[:2], tokens=256),
        Model("whisper-encoder", "openai/whisper-tiny", SPEECH),
        Model("distilbert", "distilbert/distilbert-base-uncased", TEXT[:2], extra=True),
    )
}
STANDARD = [model for model in MODELS.values() if not model.extra]


def named(name: str) -> Model:
    """For argparse."""
    if name not in MODELS:
        raise argparse.ArgumentTypeError(f"no model is called '{name}'; choose from {', '.join(MODELS)}")
    return MODELS[name]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description="Fetch models into the cache.")
    parser.add_argument("models", nargs="*", type=named, default=STANDARD, help=", ".join(MODELS))
    for model in parser.parse_args(arguments).models:
        print(model.onnx(), flush=True)


if __name__ == "__main__":
    main()
