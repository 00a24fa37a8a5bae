"""Semantic search with a pretrained sentence encoder, compiled once for any batch size and length.

python examples/demo.py [QUERY]
"""

import statistics
import sys
import time
import timeit

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tenon

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How can I make my program run faster?"
SENTENCES = [
    "Let the dough rest for an hour before you shape the loaf.",
    "A profiler shows which parts of the code take the most time.",
    "The marathon record fell by almost a minute this year.",
    "An optimising compiler speeds up software without changing what it does.",
    "Tomatoes want full sun and regular watering.",
    "The night train to Vienna leaves from platform nine.",
]


def tokenize(tokenizer: Tokenizer, texts: list[str]) -> dict[str, NDArray[np.int64]]:
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }


def embed(model: tenon.Model, inputs: dict[str, NDArray[np.int64]]) -> NDArray[np.float64]:
    """For each text, the direction of the sum of its tokens' vectors."""
    sums = (model(**inputs).numpy() * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def show_time(model: tenon.Model, inputs: dict[str, NDArray[np.int64]]) -> None:
    batch, length = inputs["input_ids"].shape
    seconds = statistics.median(timeit.repeat(lambda: model(**inputs), number=1, repeat=51))
    print(f"A run on {batch} x {length} tokens takes {seconds * 1e3:.2f} ms")


def main() -> None:
    query = " ".join(sys.argv[1:]) or QUERY
    print(f"Fetching {REPOSITORY} (90 MB, the first time)")
    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()

    start = time.perf_counter()
    model = tenon.compile(path)
    print(f"Compiled for {model.target} in {time.perf_counter() - start:.2f} s: {model.signature}")

    query_tokens, sentence_tokens = tokenize(tokenizer, [query]), tokenize(tokenizer, SENTENCES)
    similarities = embed(model, sentence_tokens) @ embed(model, query_tokens)[0]
    print(f"\n{query}")
    for similarity, sentence in sorted(zip(similarities, SENTENCES, strict=True), reverse=True):
        print(f"  {similarity:5.2f}  {sentence}")
    print()
    show_time(model, query_tokens)
    show_time(model, sentence_tokens)


if __name__ == "__main__":
    main()
