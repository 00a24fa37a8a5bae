"""A compiled library under other hosts, and the compiler's C API."""

import json
import re
import subprocess

import numpy as np
import pytest
import tvm_ffi

import tenon
from conftest import BUILD, ROOT


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_library_needs_only_libc_and_libm(dense):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", dense.library))
    assert "libc.so.6" in needed
    assert set(needed) <= {"libc.so.6", "libm.so.6"}


def test_a_library_is_little_more_than_its_weights(cli, dense):
    weights = json.loads(cli("inspect", dense.library, "--json"))["weight_bytes"]
    assert 0 < dense.library.stat().st_size - weights <= 1e6


def test_the_c_example_runs_a_library(dense, tmp_path):
    program = tmp_path / "run_model"
    sources = [ROOT / "examples" / "run_model.c", BUILD / "libtenon_runtime.a"]
    output_of("cc", *sources, "-I", ROOT / "include", "-pthread", "-ldl", "-o", program)
    heading, values = output_of(program, dense.library).split("]")
    assert heading == "y [1, 40"
    np.testing.assert_allclose(np.float32(values.split()), np.maximum(dense.b[:5], 0), rtol=1e-5)


def test_tvm_ffi_runs_a_library(dense, lookup):
    dense.check(np.from_dlpack(tvm_ffi.load_module(str(dense.library))["main"](dense.x)))
    module = tvm_ffi.load_module(str(lookup.library))
    lookup.check(*map(np.from_dlpack, module["main"](*lookup.inputs.values())))


def test_tvm_ffi_raises_a_librarys_errors(dense):
    with pytest.raises(ValueError, match=r"'x'.*\[3, 23\]"):
        tvm_ffi.load_module(str(dense.library))["main"](dense.x[:, :23].copy())


def test_the_c_api_from_cxx(dense, tmp_path):
    program = tmp_path / "program"
    libraries = [BUILD / "libtenon_compiler.a", BUILD / "libtenon_runtime.a", "-lprotobuf-nanopb", "-lm"]
    source = ROOT / "tests" / "c" / "compiler_api.cpp"
    output_of("c++", "-Wall", "-Wextra", "-Werror", source, "-I", ROOT / "include", *libraries, "-o", program)
    (tmp_path / "tenon-llvm").symlink_to(BUILD / "tenon-llvm")
    assert output_of(program, dense.onnx, tmp_path / "m.so") == ""
    dense.check(tenon.load(tmp_path / "m.so")(dense.x).numpy())
