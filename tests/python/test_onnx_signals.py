"""Fourier transforms against NumPy's in f64, and the operators that go with them against ONNX Runtime."""

import numpy as np
import pytest

import tenon
from onnx_support import floats, single, weights


def as_complex(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) < 2e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("length", [1, 400, 1024, 67 * 71, 521, 65536, "n"])
def test_every_kind_of_length(length):
    model = tenon.compile(single("DFT", floats(2, length, 2)).model())
    for n in (1, 4, 13, 500, 20011) if length == "n" else (length,):
        x = weights(2, n, 2)
        assert_close(as_complex(model(x).numpy()), np.fft.fft(as_complex(x)))


@pytest.mark.parametrize("length", [5, 12, 600])
@pytest.mark.parametrize(
    ("parts", "attributes", "function"),
    [
        (1, {"onesided": 1}, np.fft.rfft),
        (2, {"inverse": 1}, np.fft.ifft),
        (2, {"inverse": 1, "onesided": 1}, np.fft.irfft),
    ],
)
def test_variants(length, parts, attributes, function):
    x = weights(3, 7, 4, parts)
    y = tenon.compile(single("DFT", floats("n", 7, 4, parts), length, 1, **attributes).model())(x).numpy()
    assert_close(as_complex(y), function(as_complex(x) if parts == 2 else as_complex(x).real, length, axis=1))


@pytest.mark.parametrize("length", [400, 1024])
def test_stft(length):
    x, window = weights(2, 3000, 1), weights(length)
    y = tenon.compile(single("STFT", floats("n", "w", 1), 160, window).model())(x).numpy()
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x).real, length, axis=1)[:, ::160]
    assert_close(as_complex(y), np.fft.rfft(frames * window))


@pytest.mark.parametrize("name", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(name, periodic):
    single(name, 11, periodic=periodic).check()


def test_mel_weights():
    single("MelWeightMatrix", 80, 400, 16000, 20.0, 7600.0).check()
