"""Sequences and optionals, within a model and at its boundary."""

import numpy as np
import pytest

import tenon
from onnx_support import assert_same_value, check_runs, parse, weights

YES, NO = np.array(True), np.array(False)
RAGGED = [weights(2, 3), weights(0, 3), weights(4, 3)]


def test_a_sequence_of_known_length_leaves_no_trace():
    model = parse("""g (float[3, n] x) => (float[n, 3] y) {
        first = Constant <value_int = 0> ()
        s = SplitToSequence <keepdims = 0> (x)
        last = SequenceAt (s, first)
        t = SequenceErase (s, first)
        u = SequenceInsert (t, last)
        y = ConcatFromSequence <axis = -1, new_axis = 1> (u)
    }""")
    compiled = check_runs(model, (weights(3, 4),), (weights(3, 1),))
    assert compiled.outputs[0].shape == ("n", 3)


def test_positions_from_data():
    model = parse("""g (seq(float[?, 3]) s, float[n, 3] x, int64 i, int64 j)
                    => (seq(float[?, 3]) u, float[?, 3] at, float[?, 3] all, int64 length) {
        t = SequenceInsert (s, x, i)
        u = SequenceErase (t, j)
        at = SequenceAt (t, j)
        all = ConcatFromSequence <axis = 0> (u)
        length = SequenceLength (t)
    }""")
    runs = [(RAGGED, weights(5, 3), np.array(i), np.array(j)) for i, j in [(0, 3), (3, -4), (-1, 1), (1, 1)]]
    compiled = check_runs(model, *runs)
    for i, j in (4, 0), (-4, 0), (0, 4), (0, -5):
        with pytest.raises(ValueError, match="out of range"):
            compiled(RAGGED, weights(5, 3), np.array(i), np.array(j))


@pytest.mark.parametrize(
    ("declared", "split"), [("int64", np.array(3)), ("int32[k]", np.int32([1, 0, 6])), ("int64[2]", np.array([3, 4]))]
)
def test_splitting_and_joining_at_run_time(declared, split):
    model = parse(f"""g (float[2, n] x, {declared} split) => (seq(float[2, ?]) s, float[2, ?] y) {{
        s = SplitToSequence <axis = 1> (x, split)
        y = ConcatFromSequence <axis = 1> (s)
    }}""")
    compiled = check_runs(model, (weights(2, 7), split))
    with pytest.raises(ValueError, match="'split'"):
        compiled(weights(2, 7), split * 0)


def test_a_loop_appends_and_the_result_is_stacked():
    model = parse("""g (int64 m, float[n, 2] x) => (float[n, ?, 2] y) {
        empty = SequenceEmpty ()
        s = Loop (m, "", empty) <body = b (int64 i, bool c, seq(float[n, 2]) t) => (bool d, seq(float[n, 2]) u) {
            d = Identity (c)
            f = Cast <to = 1> (i)
            scaled = Mul (x, f)
            u = SequenceInsert (t, scaled)
        }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (s)
    }""")
    compiled = check_runs(model, (np.array(1), weights(3, 2)), (np.array(5), weights(4, 2)))
    with pytest.raises(ValueError, match="the sequence is empty"):
        compiled(np.array(0), weights(3, 2))


def test_sequence_map():
    model = parse("""g (seq(float[?, 3]) s, float[3] bias) => (seq(float[3, ?]) a, seq(int64[2]) b) {
        a, b = SequenceMap (s, bias) <body = f (float[?, 3] x, float[3] y) => (float[3, ?] t, int64[2] shape) {
            sum = Add (x, y) t = Transpose (sum) shape = Shape (x)
        }>
    }""")
    compiled = check_runs(model, (RAGGED, weights(3)))
    assert compiled([], weights(3)) == ([], [])


def test_branches_give_sequences_of_different_lengths():
    model = parse("""g (bool c, float[n] x) => (seq(float[?]) s) {
        s = If (c) <then_branch = a () => (seq(float[?]) r) { r = SequenceEmpty () },
                    else_branch = b () => (seq(float[?]) r) { y = Neg (x) r = SequenceConstruct (x, y) }>
    }""")
    check_runs(model, (YES, weights(3)), (NO, weights(3)))


def test_optionals():
    compiled = tenon.compile(
        parse("""g (optional(float[n]) x, optional(seq(float)) s) => (y, t, has) {
        has = OptionalHasElement (x)
        y = If (has) <then_branch = a () => (r) { v = OptionalGetElement (x) w = Neg (v) r = Optional (w) },
                      else_branch = b () => (r) { r = Identity (x) }>
        t = Identity (s)
    }""")
    )
    mixed = [weights(2, 3).T, weights(6)[::-2], np.array(1, np.float32)]
    for x, s in (weights(3), None), (None, []), (weights(0), mixed):
        for pair in zip(compiled(s=s, x=x), [x if x is None else -x, s, np.array(x is not None)], strict=True):
            assert_same_value(*pair)
    assert compiled()[:2] == (None, None)


def test_an_absent_optional_has_no_element():
    compiled = tenon.compile(parse("g (optional(float[2]) x) => (y) { y = OptionalGetElement (x) }"))
    with pytest.raises(ValueError, match="the optional is empty"):
        compiled(None)


def test_the_boundary():
    model = parse("g (seq(float[?, 3]) s, int64 i) => (y) { y = SequenceAt (s, i) }")
    compiled, first = tenon.compile(model), np.array(0)
    assert [(info.name, info.dtype) for info in compiled.inputs[:2]] == [("s#data", "float32"), ("s#table", "int64")]
    with pytest.raises(TypeError, match="must be a list"):
        compiled(weights(2, 3), first)
    with pytest.raises(TypeError, match="arrays of float32"):
        compiled([np.zeros((2, 3))], first)
    with pytest.raises(ValueError, match="must have rank 2"):
        compiled([weights(3)], first)
    with pytest.raises(ValueError, match="must have the extent 3"):
        compiled([weights(3, 2)], first)


@pytest.mark.parametrize("row", [[1, 2, 2, 3], [-1, 2, 1, 3], [0, 2, -2, 3], [0, 2, 2**62, 3]], ids=str)
def test_a_callers_table_is_checked(cli, tmp_path, row):
    model = parse("g (seq(float[?, 3]) s, int64 i) => (y) { y = SequenceAt (s, i) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.savez(tmp_path / "in.npz", **{"s#data": weights(6), "s#table": np.array([row + [1] * 14]), "i": np.array(0)})
    arguments = [tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz", "--output", tmp_path / "out.npz"]
    cli.fails("run", *map(str, arguments), saying=["element"])


def test_what_cannot_be_compiled():
    with pytest.raises(tenon.CompileError, match="no one known rank"):
        tenon.compile(parse("g (seq(float[]) s, int64 i) => (y) { y = SequenceAt (s, i) }"))
    with pytest.raises(tenon.CompileError, match="must be a tensor"):
        tenon.compile(parse("g (seq(float[2]) s) => (y) { y = Neg (s) }"))
