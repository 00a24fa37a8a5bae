"""If, Loop, Scan and a model's own functions."""

import numpy as np
import pytest

import tenon
from onnx_support import check_runs, parse, weights

YES, NO = np.array(True), np.array(False)


def refused(text, message):
    with pytest.raises(tenon.CompileError, match=message) as caught:
        tenon.compile(parse(text))
    return str(caught.value)


def test_branches_give_different_extents():
    model = parse("""g (bool c, float[n, 3] x) => (float[?, 3] y) {
        t = If (c) <then_branch = a () => (r) { r = Concat <axis = 0> (x, x) },
                    else_branch = b () => (r) { r = Neg (x) }>
        y = Relu (t)
    }""")
    check_runs(model, (YES, weights(2, 3)), (NO, weights(4, 3)), (YES, weights(0, 3)))


def test_a_branch_that_does_not_fit_fails_only_when_taken():
    model = parse("""g (bool c, float[2, 3] x) => (float[2, 3] y) {
        y = If (c) <then_branch = a () => (r) { r = MatMul (x, x) }, else_branch = b () => (r) { r = Neg (x) }>
    }""")
    compiled = tenon.compile(model)
    np.testing.assert_array_equal(compiled(NO, weights(2, 3)).numpy(), -weights(2, 3))
    with pytest.raises(ValueError, match=r"this branch cannot run.*MatMul"):
        compiled(YES, weights(2, 3))


def test_what_is_unsupported_in_a_branch_is_refused_when_compiling():
    text = """g (bool c, float[2] x) => (y) {
        y = If (c) <then_branch = a () => (r) { r = Neg <twice = 1> (x) }, else_branch = b () => (r) { r = Neg (x) }>
    }"""
    refused(text, "'twice' is not supported")


SQUEEZE_IF_ONE = """
    one = Constant <value_ints = [1]> ()
    rows = Shape <start = 1, end = 2> (x)
    is_one = Equal (rows, one)
    s = If (is_one) <then_branch = a () => (r) { r = Squeeze (x, one) }, else_branch = b () => (r) { r = Identity (x) }>
"""
USE_THE_RANK = "shape = Shape (t) m = Softmax <axis = 1> (t) y = Flatten (m)"


@pytest.mark.parametrize(
    "choice",
    [
        SQUEEZE_IF_ONE + "t = Identity (s)",
        f"t = If (c) <then_branch = p () => (s) {{ {SQUEEZE_IF_ONE} }}, else_branch = q () => (u) {{ u = Neg (x) }}>",
    ],
    ids=["plain", "nested"],
)
def test_branches_of_different_ranks_have_a_continuation_each(choice):
    model = parse(f"g (bool c, float[2, n, 3] x) => (float[2, ?] y, int64[?] shape) {{ {choice} {USE_THE_RANK} }}")
    check_runs(model, (YES, weights(2, 1, 3)), (YES, weights(2, 4, 3)), (NO, weights(2, 1, 3)))


@pytest.mark.parametrize("limits", ["m, c", 'm, ""', '"", c'])
def test_loop_modes(limits):
    goes_on = "Identity (c_in)" if limits == 'm, ""' else "Less (i, three)"
    model = parse(f"""g (int64 m, bool c, float[n] x) => (float[?] grown, float[n] p, float[n] q, float[?, n] all) {{
        three = Constant <value_int = 3> ()
        negated = Neg (x)
        grown, p, q, all = Loop ({limits}, x, x, negated) <body = b (
            int64 i, bool c_in, float[?] v, float[n] a, float[n] b) => (bool c_out, w, b_out, a_out, float[n] each) {{
            c_out = {goes_on}
            w = Concat <axis = 0> (v, a)
            b_out = Identity (b)
            a_out = Identity (a)
            f = Cast <to = 1> (i)
            each = Mul (a, f)
        }}>
    }}""")
    compiled = check_runs(model, (np.array(2), YES, weights(3)), (np.array(9), YES, weights(5)))
    grown, _, _, gathered = compiled(np.array(-1), NO, weights(3))
    np.testing.assert_array_equal(grown.numpy(), weights(3))
    assert gathered.shape == (0, 3)


def test_a_scan_output_may_not_change_its_shape():
    compiled = tenon.compile(
        parse("""g (int64 m, float[2] x) => (last, all) {
        last, all = Loop (m, "", x) <body = b (i, c, v) => (c, w, v) { w = Concat <axis = 0> (v, v) }>
    }""")
    )
    assert compiled(np.array(1), weights(2))[1].shape == (1, 2)
    with pytest.raises(ValueError, match="the same shape in every step"):
        compiled(np.array(2), weights(2))


def test_loops_that_cannot_be_compiled():
    loop = "g (int64 m, float[2] x) => (y) {{ y = Loop ({}, x) <body = b (i, c, v) => (c, w) {{ w = {} (v) }}> }}"
    refused(loop.format('"", ""', "Neg"), "would never end")
    refused(loop.format('m, ""', "Flatten"), "changes its rank")


def test_scan_axes_and_directions():
    model = parse("""g (float[2] s, float[2, n] x, float[n, 2] z) => (float[2] last, float[2, n] p, float[n, 2] q) {
        last, p, q = Scan <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                           scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
            body = b (float[2] t, float[2] u, float[2] v) => (float[2] next, float[2] sum, float[2] copy) {
                sum = Add (t, u) next = Mul (sum, v) copy = Neg (next)
        }> (s, x, z)
    }""")
    check_runs(model, *((weights(2), weights(2, n), weights(n, 2)) for n in (1, 5)))


def test_scan_at_opset_8_has_a_batch_and_lengths():
    text = """g (int64[2] lengths, float[2, 3] s, float[2, 4, 3] x) => (float[2, 3] last, float[2, 4, 3] all) {
        last, all = Scan <num_scan_inputs = 1, directions = [1],
            body = b (float[3] t, float[3] u) => (float[3] next, float[3] copy) { next = Add (t, u) copy = Neg (next) }
        > (lengths, s, x)
    }"""
    compiled = check_runs(parse(text, opset=8), (np.array([4, 2]), weights(2, 3), weights(2, 4, 3)))
    with pytest.raises(ValueError, match="sequence_lens"):
        compiled(np.array([5, 2]), weights(2, 3), weights(2, 4, 3))


def function(text, more=""):
    return f'\n<domain: "local", opset_import: ["": 21, "local": 1]{more}>\n{text}'


def test_functions_take_attributes_defaults_and_optional_inputs():
    model = parse(
        """g (float[n] x) => (float[n] a, float[n] b, float[n] c) {
            top = Constant <value_float = 0.1> ()
            a = local.Outer <slope = 0.5> (x, top)
            b = local.Outer (x)
            c = local.Inner (x)
        }"""
        + function("""Outer <slope: float = 0.25> (x, top) => (y) {
            t = local.Inner <alpha: float = @slope> (x)
            y = Clip (t, "", top)
        }""")
        + function("Inner <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }")
    )
    x = weights(9)
    expected = [np.minimum(np.maximum(x, x / 2), 0.1), np.maximum(x, x / 4), np.maximum(x, x / 100)]
    np.testing.assert_allclose([y.numpy() for y in tenon.compile(model)(x)], expected, rtol=1e-6)


def test_overloads():
    model = parse(
        "g (float[n] x) => (float[n] a, float[n] b) { a = local.F:neg (x) b = local.F:abs (x) }"
        + function("F (x) => (y) { y = Neg (x) }", ', overload: "neg"')
        + function("F (x) => (y) { y = Abs (x) }", ', overload: "abs"')
    )
    check_runs(model, (weights(5),))


def test_limits_of_functions():
    main = "g (float[2] x) => (y) { y = local.F0 (x) }"
    refused(main + function("F0 (x) => (y) { y = local.F0 (x) }"), "calls itself")
    chain = "".join(function(f"F{i} (x) => (y) {{ y = local.F{i + 1} (x) }}") for i in range(40))
    refused(main + chain + function("F40 (x) => (y) { y = Neg (x) }"), "more than 32 deep")
    refused(main.replace("F0", "F0 <k = 1>") + function("F0 (x) => (y) { y = Neg (x) }"), "'k' is not supported")


def test_everything_unsupported_is_listed_at_once():
    text = """g (float[2] x, complex64[2] z, bool c) => (y, w) {
        a = Neg <first = 1> (x)
        b = Abs <second = 1> (a)
        d = If (c) <then_branch = p () => (r) { r = Twirl (b) }, else_branch = q () => (r) { r = local.F (b) }>
        y = Cast <to = 15> (d)
        w = Neg (z)
    }""" + function("F (x) => (y) { y = Swirl (x) }")
    message = refused(text, "2 unsupported operators")
    assert all(part in message for part in ["Twirl", "Swirl", "'first'", "'second'", "complex64", "complex128"])
