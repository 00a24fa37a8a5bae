"""Packing codes into words, and counting n-grams."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import tenon
from onnx_support import Graph, integers, single


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "size"), [(2, 1), (32, 1), (256, 1), (3, 5), (3, 39), (2, 62)])
def test_pack_and_unpack(radix, size, word):
    g, grouping = Graph(29), {"radix": radix, "group_size": size, "axis": 0}
    codes = g.value(integers("h", 9, low=0, high=radix, dtype=np.uint8))
    codes = g.add("Tile", codes, [11, 1])
    words = g.add("Pack", codes, output_type=word, **grouping)
    unpacked = g.add("Unpack", words, g.add("Gather", g.add("Shape", codes), 0), **grouping)
    g.check(words, unpacked, oracle=ReferenceEvaluator)


@pytest.mark.parametrize("count", [-1, 2, 9])
def test_a_count_must_match_the_words(count):
    model = tenon.compile(single("Unpack", integers(3, dtype=np.uint8), integers(), opset=29, bits=3).model())
    with pytest.raises(ValueError, match="count"):
        model(np.zeros(3, np.uint8), np.array(count))


@pytest.mark.parametrize(
    ("mode", "shortest", "shape"), [("TF", 1, ("n", "h")), ("IDF", 2, ("w",)), ("TFIDF", 1, (2, 2))]
)
def test_ngrams(mode, shortest, shape):
    single(
        "TfIdfVectorizer",
        integers(*shape, low=0, high=3),
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=3,
        max_skip_count=2,
        pool_int64s=[0, 2, 1, 1, 2, 0, 0, 1, 2],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 1, 7, 0, 2] if mode == "TF" else range(5),
        weights=[0.5, 2.0, 3.0, 4.0, 5.0],
    ).check()
