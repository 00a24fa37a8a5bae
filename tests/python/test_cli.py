"""The `tenon` command: usage, compile, inspect, bench and verify."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from conftest import ROOT, parse


def test_help_lists_every_command(cli):
    for arguments in (["--help"], ["-h"], ["bench", "--help"]):
        text = cli(*arguments)
        assert all(f"tenon {command}" in text for command in ("compile", "run", "bench", "inspect", "verify"))


def test_every_interface_has_one_version(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version") == f"tenon {version}\n"
    assert tenon.__version__ == version


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "give a command"),
        ("build m.onnx", "'build' is not a command"),
        ("compile", "needs a model"),
        ("compile m.onnx", "-o LIBRARY.so"),
        ("compile m.onnx n.onnx -o m.so", "'n.onnx' follows"),
        ("compile m.onnx -o", "-o needs a value"),
        ("compile m.onnx -o m.so --emit llvm", "one of"),
        ("compile m.onnx -o m.wasm", ".wasm output is not supported"),
        ("compile m.onnx -o m", "no extension"),
        ("compile m.onnx -o m.so --fast", "'--fast' is not an option"),
        ("compile m.onnx -o m.so --json", "compile does not take --json"),
        ("compile m.onnx -o m.so --target z80", "z80"),
        ("compile m.onnx -o m.so --precision f64", "no precision 'f64'"),
        ("compile m.onnx -o m.so --precision fast --strict", "strict sums are float32"),
        ("compile m.onnx -o m.so --calibrate data.npz", "--calibrate is for --precision int8"),
        ("compile m.onnx -o m.so --dim batch", "NAME=N"),
        ("compile m.onnx -o m.so --dim batch=-1", "'batch=-1'"),
        ("compile m.onnx -o m.so --dim batch=99999999999999999999", "NAME=N"),
        ("compile m.onnx -o m.so --shape x=1x", "'x=1x'"),
        ("compile m.onnx -o m.so --shape x=1,2", "'x=1,2'"),
        ("compile m.onnx --emit source", "no target generates source code"),
        ("compile m.onnx --emit magic", "choose from graph"),
        ("run m.so --inputs in.npz --output out.txt", ".npz or .npy"),
        ("run m.so --inputs in.npz --dim batch=1", "generated inputs"),
        ("bench m.so --target native", "already compiled"),
        ("bench m.so --threads 0", "--threads takes a number"),
    ],
)
def test_bad_usage(cli, arguments, words):
    cli.fails(*arguments.split(), saying=[words, "tenon --help"], status=2)


def test_paths_may_hold_spaces_accents_and_capitals(cli, dense):
    shutil.copy(dense.onnx, "mon modèle.ONNX")
    with open("entrée 1.NPZ", "wb") as file:
        np.savez(file, x=dense.x)
    cli("compile", "mon modèle.ONNX", "-o", "mon modèle.SO")
    cli("run", "mon modèle.SO", "--inputs", "entrée 1.NPZ", "--output", "résultat 1.Npz")
    dense.check(np.load("résultat 1.Npz")["y"])


@pytest.mark.parametrize("option", [("--dim", "batch=3"), ("--shape", "x=3x24")])
def test_sizes_can_be_fixed(cli, dense, option):
    cli("compile", dense.onnx, "-o", "fixed.so", *option)
    assert json.loads(cli("inspect", "fixed.so", "--json"))["outputs"] == [
        {"name": "y", "dtype": "float32", "shape": [3, 40]}
    ]


def test_an_unknown_dimension_is_refused(cli, dense):
    cli.fails("compile", dense.onnx, "-o", "m.so", "--dim", "bacth=1", saying=["bacth", "batch"])


@pytest.mark.parametrize(
    ("stage", "sign"),
    [
        ("graph", "R.matmul"),
        ("fused", "R.call_tir"),
        ("tensor", "@T.prim_func"),
        ("lowered", "@T.prim_func"),
        ("llvm", "@tenon_entry"),
        ("asm", "vfmadd"),
    ],
)
def test_emit(cli, dense, stage, sign):
    assert sign in cli("compile", dense.onnx, "--emit", stage, "--target", "x86-64-v3")
    assert not cli.files()


def test_an_emitted_graph_compiles_as_tvmscript(cli):
    onnx.save(parse("(float[n, 5] x) => (float[n, 5] y) { e = Mul(x, x) y = Add(e, x) }"), "m.onnx")
    Path("m.py").write_text(cli("compile", "m.onnx", "--emit", "graph"))
    x = np.arange(10, dtype=np.float32).reshape(2, 5)
    np.save("x.npy", x)
    cli("run", "m.py", "--inputs", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x * x + x)
    assert "at n=7" in cli("verify", "m.py", "--dim", "n=7")
    cli.fails("compile", "m.py", "-o", "m.so", "--dim", "n=7", saying=["only in ONNX"])


def test_tvmscript_needs_no_names(cli):
    Path("m.py").write_text('@R.function\ndef main(a: R.Tensor((2,), "int32")):\n    return a + a, a\n')
    np.savez("in.npz", a=[1, 2])
    assert cli("run", "m.py", "--inputs", "in.npz") == "output_0: int32[2] 2 4\noutput_1: int32[2] 1 2\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('@R.function\ndef other(a: R.Tensor((2,), "int32")):\n    return a', "@R.function called main"),
        ('@T.prim_func\ndef main(a: T.Buffer((2,), "int32")):\n    a[0] = 1', "@R.function called main"),
        (
            '@R.function\ndef main(a: R.Tensor(("n",), "int32"), b: R.Tensor(("n + 1",), "int32")):\n    return b',
            "parameter 'b'",
        ),
        (
            '@R.function\ndef main(a: R.Tensor((2,), "int32")):\n    R.func_attr({"input_names": 3})\n    return a',
            "'input_names'",
        ),
    ],
)
def test_tvmscript_that_is_no_model(cli, text, words):
    Path("m.py").write_text(text)
    cli.fails("compile", "m.py", "-o", "m.so", saying=["m.py", words])


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.99])
def test_a_truncated_model_leaves_the_old_output(cli, dense, keep):
    whole = dense.onnx.read_bytes()
    Path("cut.onnx").write_bytes(whole[: int(len(whole) * keep)])
    Path("m.so").write_text("the old library")
    cli.fails("compile", "cut.onnx", "-o", "m.so", saying=["cut.onnx", "truncated"])


def test_unsupported_operators_are_listed_together(cli, unsupported):
    onnx.save(unsupported, "m.onnx")
    cli.fails("compile", "m.onnx", "-o", "m.so", saying=["acme.Warp", "acme.Fold"])
    report = cli.fails("inspect", "m.onnx", saying=["acme.Warp"]).stdout
    assert report == "operators    Relu x1\nunsupported  acme.Warp x2, acme.Fold x1\n"


def test_missing_files_are_named(cli, dense):
    cli.fails("compile", "absent.onnx", "-o", "m.so", saying=["absent.onnx", "No such file"])
    cli.fails("inspect", "absent.so", saying=["absent.so", "No such file"])
    cli.fails("compile", dense.onnx, "-o", "absent/m.so", saying=["absent/m.so", "No such file"])


def test_a_library_is_not_a_model(cli, dense):
    cli.fails("verify", dense.library, saying=["already compiled"])


def test_the_input_is_never_overwritten(cli, dense):
    shutil.copy(dense.onnx, "m.so")
    os.symlink("m.so", "m.onnx")
    cli.fails("compile", "m.onnx", "-o", "m.so", saying=["it is the input"])


def test_a_full_disk_is_reported(cli, dense):
    with open("/dev/full", "w") as full:
        result = subprocess.run([cli.path, "inspect", dense.library], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_inspect(cli, dense):
    for model in (dense.onnx, dense.library):
        assert "inputs       x: float32[batch, 24]\noutputs      y: float32[batch, 40]\n" in cli("inspect", model)
        report = json.loads(cli("inspect", model, "--json"))
        assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 24]}]
        assert report["weight_bytes"] >= dense.w.nbytes + dense.b.nbytes
    report = json.loads(cli("inspect", dense.onnx, "--json", "--target", "x86-64-v3"))
    assert report["target"] == "x86-64-v3"
    assert {"name": "MatMul", "count": 1, "supported": True} in report["operators"]


def save_with_names(input_name, output_name):
    model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = input_name
    model.graph.output[0].name = model.graph.node[0].output[0] = output_name
    onnx.save(model, "m.onnx")


def test_names_stay_text(cli):
    name = 'é/../"%s" a=b'
    save_with_names(name, name * 2)
    np.savez("in.npz", **{name: np.float32([1, -2])})
    cli("run", "m.onnx", "--inputs", "in.npz", "--output", "out.npz", "--shape", f"{name}=2")
    assert np.load("out.npz")[name * 2].tolist() == [-1, 2]
    assert cli("run", "m.onnx", "--inputs", "in.npz") == f"{name * 2}: float32[2] -1 2\n"


def test_control_characters_in_names_are_escaped(cli):
    save_with_names("\x1b[2J", "y")
    assert "\\x1b[2J: float32[2]" in cli("inspect", "m.onnx")
    assert json.loads(cli("inspect", "m.onnx", "--json"))["inputs"][0]["name"] == "\x1b[2J"


def bench(cli, *arguments):
    return json.loads(cli("bench", *arguments, "--runs", "7", "--json"))


def test_bench_chooses_and_shows_sizes(cli, lookup):
    assert "sizes    batch=1, length=128\n" in cli("bench", lookup.library, "--runs", "1")
    assert bench(cli, lookup.library, "--dim", "length=5")["sizes"] == {"batch": 1, "length": 5}
    assert bench(cli, lookup.library, "--shape", "ids=4x9")["sizes"] == {"batch": 4, "length": 9}
    np.savez("in.npz", **lookup.inputs)
    report = bench(cli, lookup.onnx, "--inputs", "in.npz", "--threads", "3")
    assert (report["sizes"], report["runs"], report["threads"]) == ({"batch": 2, "length": 2}, 7, 3)
    assert 0 < report["min_ms"] <= report["p10_ms"] <= report["median_ms"] <= report["p90_ms"]


def test_bench_refuses_sizes_that_do_not_fit(cli, dense):
    cli.fails("bench", dense.library, "--dim", "length=5", saying=["'length'", "'batch'"])
    cli.fails("bench", dense.library, "--shape", "x=2x25", saying=["'x'", "24", "25"])
    cli.fails("bench", dense.library, "--shape", "x=2", saying=["rank 2"])
    cli.fails("bench", dense.library, "--shape", "x=2x24", "--dim", "batch=3", saying=["both 3 and 2"])


def test_the_profile_uses_the_models_node_names(cli, dense):
    report = bench(cli, dense.library, "--profile", "--dim", "batch=64")
    (product,) = (kernel for kernel in report["kernels"] if "/net/product" in kernel["nodes"])
    assert product["gflops"] * product["median_ms"] * 1e6 == pytest.approx(2 * 64 * 24 * 40, rel=0.1)
    assert product["fraction_of_peak"] == pytest.approx(product["gflops"] / report["peak_gflops"], rel=1e-3)
    assert sum(kernel["share"] for kernel in report["kernels"]) == pytest.approx(1, rel=1e-3)
    assert "/net/product" in cli("bench", dense.library, "--profile", "--runs", "1")


def test_verify(cli, dense, lookup):
    assert "output 'y' agrees: relative L2 error" in cli("verify", dense.onnx)
    report = cli("verify", lookup.onnx)
    assert "at batch=1, length=16\n" in report
    assert "output 'doubled' agrees: exact" in report


def test_verify_accepts_nans_in_the_same_places(cli):
    onnx.save(parse("(float[4] x) => (float[4] y) { y = Add(x, x) }"), "m.onnx")
    np.save("x.npy", np.float32([np.nan, np.inf, -np.inf, 1]))
    assert "agrees" in cli("verify", "m.onnx", "--inputs", "x.npy")


def test_verify_names_the_first_node_that_differs(cli):
    """Compiled erf is off in its last bits, which is all that the fraction of a huge multiple keeps."""
    graph = """(float[4096] x) => (float[4096] y) {
        side = Neg(x)
        rough = Erf(x)
        huge = Mul(rough, million)
        whole = Floor(huge)
        fraction = Sub(huge, whole)
        shifted = Add(fraction, side)
        y = Relu(shifted)
    }"""
    onnx.save(parse(graph, million=np.float32(1e6)), "m.onnx")
    report = cli.fails("verify", "m.onnx", saying=["disagree"]).stdout
    assert "output 'y' differs" in report
    assert "the first node that differs is '/net/fraction'" in report


BRANCH = """
@R.function
def main(x: R.Tensor(("n",), "float32")):
    huge = R.multiply(R.erf(x), R.const(1000000.0, "float32"))
    chosen = R.variable(R.Tensor((n,), "float32"))
    if 8 < n:
        chosen = R.subtract(huge, R.floor(huge))
    else:
        chosen = x
    doubled = R.add(chosen, chosen)
    return R.nn.relu(doubled)
"""


def test_verify_treats_a_branch_as_one_node(cli):
    Path("m.py").write_text(BRANCH)
    assert "agrees" in cli("verify", "m.py", "--dim", "n=8")
    report = cli.fails("verify", "m.py", "--dim", "n=4096", saying=["disagree"]).stdout
    assert "the first node that differs is 'chosen'" in report
