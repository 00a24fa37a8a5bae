"""Text, speech and pictures for the models' inputs: what a model does, and how long it takes, can depend on them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROSE = (
    "A tenon is the tongue that a joiner cuts on the end of a rail, so that it fits the mortise in a post. "
    "The joint holds because the two faces meet closely, and glue only keeps them from sliding apart. "
    "Doors, tables and the frames of barns have been put together in this way for thousands of years. "
    "A careful worker marks both parts with the same gauge, saws on the waste side of the line, and pares the rest. "
)
PHONEMES = "ðə tˈeɪbəl ɪz mˈeɪd ɒv ˈəʊk, ænd ðə dˈɔː ɪz mˈeɪd ɒv pˈaɪn. "  # noqa: RUF001
VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SPEECH_RATE = 16000


def tokens(repository: str, lengths: Sequence[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A row of PROSE for each length, each from another place and padded on the right; and the mask."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = np.array(tokenizer.encode(PROSE, add_special_tokens=False).ids)
    rows = np.stack([np.resize(np.roll(ids, -7 * row), max(lengths)) for row in range(len(lengths))])
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return rows * mask, mask


def voice_settings() -> Any:
    from huggingface_hub import hf_hub_download

    return json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_text(encoding="utf-8"))


def phonemes(count: int) -> NDArray[np.int64]:
    """As Piper's voices take them: between a start and an end, with a pause after each."""
    ids = voice_settings()["phoneme_id_map"]
    spoken = (PHONEMES * count)[:count]
    return np.array([ids[symbol][0] for symbol in "_".join(f"^{spoken}$")])


def resampled(audio: NDArray[np.float32], rate: int, seconds: float) -> NDArray[np.float32]:
    """At SPEECH_RATE, repeated or cut to the duration."""
    times = np.arange(round(seconds * SPEECH_RATE)) * rate / SPEECH_RATE
    return np.interp(times, np.arange(len(audio)), audio, period=len(audio)).astype(np.float32)


def pictures(batch: int, height: int, width: int, seed: int = 0) -> NDArray[np.float32]:
    """Shaded ellipses with a little grain, in [0, 1], channels first."""
    random = np.random.default_rng(seed)
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    images = random.uniform(0, 1, (batch, 3, 1, 1)) * (0.5 + y / 2)
    for image in images:
        for _ in range(12):
            (top, left), (tall, wide) = random.uniform(0, 1, 2), random.uniform(0.04, 0.3, 2)
            distance = ((y - top) / tall) ** 2 + ((x - left) / wide) ** 2
            np.copyto(image, random.uniform(0, 1, (3, 1, 1)) * (1 - distance / 2), where=distance < 1)
    return np.clip(images + random.normal(0, 0.02, images.shape), 0, 1).astype(np.float32)
