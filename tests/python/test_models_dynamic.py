"""Models whose sizes change, each from one artifact at three sizes, against ONNX Runtime."""

import pytest

import tenon
from bench.dynamic_models import DYNAMIC
from bench.engines import onnxruntime_session
from onnx_support import arrays

pytestmark = pytest.mark.long


@pytest.mark.parametrize("model", DYNAMIC.values(), ids=DYNAMIC)
def test_one_artifact_matches_at_three_sizes(model):
    path = model.fetch()
    compiled, oracle = tenon.compile(path), onnxruntime_session(path, threads=1)
    for index in range(len(model.sizes)):
        inputs = model.inputs(index)
        error = model.error(index, arrays(compiled(**inputs)), oracle.run(None, inputs))
        assert error.tenon <= error.bound, model.label(index)
