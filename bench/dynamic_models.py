"""Models whose sizes change from call to call, each with three sets of inputs.

`python -m bench.dynamic_models [NAME...]` fills the cache and prints the paths. The input sets lie beside each model,
as NAME.inputs0.npz and so on. A name that ends in `-traced` comes from PyTorch's TorchScript exporter, and the other
exports from its default one.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import samples
from bench.engines import onnxruntime_session
from bench.models import CACHE, MODELS, TEXT, Arrays, relative_error, replacing

Outputs = list[NDArray[Any]]

TRACED = "-traced"
GPT2, T5, WHISPER = "openai-community/gpt2", "google-t5/t5-small", "openai/whisper-tiny"
MINILM = "Xenova/all-MiniLM-L6-v2"
GPT2_CACHE = [f"{layer}.{part}" for layer in range(12) for part in ("key", "value")]
BOUND = 1e-4
QUANTISED_MARGIN = 1.1


@dataclass(frozen=True)
class Error:
    tenon: float
    peer: float  # ONNX Runtime's
    bound: float


@dataclass(frozen=True)
class DynamicModel:
    name: str
    make_inputs: Callable[..., Arrays]
    sizes: tuple[tuple[int, ...], ...]  # the arguments of make_inputs
    published: tuple[str, str] | None = None  # a repository and a file in it; otherwise the model is exported
    quantises: str | None = None  # the float model, in MODELS

    def onnx(self) -> Path:
        if self.name in MODELS:
            return MODELS[self.name].onnx()
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            with replacing(path) as draft:
                if self.published:
                    from huggingface_hub import hf_hub_download

                    shutil.copyfile(hf_hub_download(*self.published), draft)
                else:
                    from bench import dynamic_exports

                    dynamic_exports.export(self.name.removesuffix(TRACED), draft, traced=self.name.endswith(TRACED))
        return path

    def inputs(self, index: int) -> Arrays:
        path = CACHE / f"{self.name}.inputs{index}.npz"
        if not path.exists():
            arrays: dict[str, Any] = self.make_inputs(*self.sizes[index])
            with replacing(path) as draft:
                np.savez(draft, **arrays)
        with np.load(path) as saved:
            return dict(saved)

    def fetch(self) -> Path:
        """The model, with its inputs beside it."""
        for index in range(len(self.sizes)):
            self.inputs(index)
        return self.onnx()

    def label(self, index: int) -> str:
        return "x".join(map(str, self.sizes[index]))

    def error(self, index: int, tenon: Outputs, onnxruntime: Outputs) -> Error:
        """Against ONNX Runtime. But quantising at run time magnifies rounding, so such a model is judged by its
        distance from the float model."""
        if not self.quantises:
            return Error(worst_error(tenon, onnxruntime), 0, BOUND)
        exact = run_onnxruntime(MODELS[self.quantises].onnx(), self.inputs(index))
        peer = worst_error(onnxruntime, exact)
        return Error(worst_error(tenon, exact), peer, QUANTISED_MARGIN * peer)


def run_onnxruntime(path: Path, inputs: Arrays) -> Outputs:
    return list(onnxruntime_session(path, threads=1).run(None, inputs))


def worst_error(found: Outputs, expected: Outputs) -> float:
    """The largest relative L2 error of any output. It is infinite if integers differ."""
    errors = [
        relative_error(a, e) if e.dtype.kind == "f" else 0 if np.array_equal(a, e) else np.inf
        for a, e in zip(found, expected, strict=True)
    ]
    return float(np.max(errors))


def gpt2_inputs(batch: int, past: int, length: int) -> Arrays:
    """The past is what the model itself makes of the text before."""
    ids, mask = samples.tokens(GPT2, [past + length] * batch)
    if past:
        cache = run_onnxruntime(DYNAMIC["gpt2-traced"].onnx(), gpt2_inputs(batch, 0, past))[1:]
    else:
        cache = [np.zeros((batch, 12, 0, 64), np.float32)] * len(GPT2_CACHE)
    return {
        "input_ids": ids[:, past:],
        "attention_mask": mask,
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        **{f"past.{name}": array for name, array in zip(GPT2_CACHE, cache, strict=True)},
    }


def ragged(batch: int, length: int) -> list[int]:
    return [length - row * length // (2 * batch) for row in range(batch)]


def t5_inputs(batch: int, source: int, target: int) -> Arrays:
    ids, mask = samples.tokens(T5, ragged(batch, source))
    start = np.zeros((batch, 1), np.int64)
    return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": np.hstack([start, ids[:, : target - 1]])}


def minilm_inputs(batch: int, length: int) -> Arrays:
    ids, mask = samples.tokens(MINILM, ragged(batch, length))
    return dict(zip(TEXT, (ids, mask, np.zeros_like(ids)), strict=True))


def piper_inputs(phonemes: int) -> Arrays:
    ids = samples.phonemes(phonemes)
    noise, speed, duration_noise = 0, 1, 0
    scales = np.array([noise, speed, duration_noise], np.float32)
    return {"input": ids[None], "input_lengths": np.array([len(ids)]), "scales": scales}


def speech(batch: int, seconds: float) -> NDArray[np.float32]:
    """Spoken by the Piper voice. Each row starts at another place."""
    audio = run_onnxruntime(DYNAMIC["piper"].onnx(), piper_inputs(len(samples.PHONEMES)))[0].ravel()
    rate = samples.voice_settings()["audio"]["sample_rate"]
    return np.stack([samples.resampled(np.roll(audio, -row * rate), rate, seconds) for row in range(batch)])


def whisper_inputs(batch: int, target: int) -> Arrays:
    import transformers

    features = transformers.WhisperFeatureExtractor()(list(speech(batch, 8)), sampling_rate=samples.SPEECH_RATE)
    transcribe_english = np.tile([50258, 50259, 50359, 50363], (batch, 1))
    ids = np.hstack([transcribe_english, samples.tokens(WHISPER, [target] * batch)[0]])[:, :target]
    return {"input_features": np.asarray(features["input_features"], np.float32), "decoder_input_ids": ids}


def wav2vec2_inputs(batch: int, sample_count: int) -> Arrays:
    audio = speech(batch, sample_count / samples.SPEECH_RATE)
    return {"input_values": (audio - audio.mean(1, keepdims=True)) / audio.std(1, keepdims=True)}


def standardised_pictures(batch: int, height: int, width: int) -> Arrays:
    return {"input": samples.pictures(batch, height, width) * 2 - 1}


def detector_inputs(height: int, width: int) -> Arrays:
    return {"input": samples.pictures(1, height, width)}


def lstm_inputs(batch: int, length: int) -> Arrays:
    random = np.random.default_rng(0)
    hidden, cell = random.uniform(-0.5, 0.5, (2, 2, batch, 256)).astype(np.float32)
    return {"input": random.standard_normal((batch, length, 128), np.float32), "hidden": hidden, "cell": cell}


def from_both_exporters(model: DynamicModel) -> tuple[DynamicModel, DynamicModel]:
    return model, replace(model, name=model.name + TRACED)


DYNAMIC: dict[str, DynamicModel] = {
    model.name: model
    for model in (
        *from_both_exporters(DynamicModel("gpt2", gpt2_inputs, ((1, 0, 32), (1, 32, 1), (2, 200, 1)))),
        *from_both_exporters(DynamicModel("t5-small", t5_inputs, ((1, 16, 1), (1, 64, 24), (3, 45, 11)))),
        *from_both_exporters(DynamicModel("whisper-tiny", whisper_inputs, ((1, 4), (1, 37), (2, 9)))),
        *from_both_exporters(DynamicModel("wav2vec2", wav2vec2_inputs, ((1, 16000), (1, 52001), (2, 9000)))),
        *from_both_exporters(
            DynamicModel("detr", standardised_pictures, ((1, 256, 256), (1, 375, 500), (2, 200, 301)))
        ),
        DynamicModel("vit", standardised_pictures, ((1, 224, 224), (2, 224, 224), (3, 224, 224))),
        DynamicModel("vit-traced", standardised_pictures, ((1, 224, 224), (1, 160, 272), (3, 96, 96))),
        # The default exporter stops at a branch on data in torchvision's batched_nms.
        DynamicModel("ssdlite-seeded-traced", detector_inputs, ((320, 320), (375, 500), (201, 150))),
        *from_both_exporters(DynamicModel("lstm-seeded", lstm_inputs, ((1, 100), (8, 33), (32, 7)))),
        DynamicModel("piper", piper_inputs, ((12,), (28,), (59,)), (samples.VOICES, samples.VOICE)),
        DynamicModel(
            "minilm-quantised",
            minilm_inputs,
            ((1, 16), (1, 128), (4, 57)),
            (MINILM, "onnx/model_quantized.onnx"),
            quantises="minilm",
        ),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.dynamic_models", description="Fetch models into the cache.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DYNAMIC))
    names = parser.parse_args().names or DYNAMIC
    if unknown := [name for name in names if name not in DYNAMIC]:
        parser.error(f"no model is called '{unknown[0]}'; choose from {', '.join(DYNAMIC)}")
    for name in names:
        print(DYNAMIC[name].fetch(), flush=True)


if __name__ == "__main__":
    main()
