"""Operators on each element, with broadcasting."""

import numpy as np

from random_graphs.builder import DTYPES, kind
from random_graphs.graph import element_type, require
from random_graphs.values import ONE, PRECISIONS, RUNS

SMOOTH = ["Exp", "Sqrt", "Reciprocal", "Softsign", "Sinh", "Cosh", "Asinh", "Tan", "Expm1", "Log1p", "Asin", "Atan"]
# Near their zeros, these are computed as differences.
CANCELLING = ["Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Softplus", "Mish", "HardSwish", "Acos", "Acosh", "Atanh"]
ACTIVATIONS = {
    "Celu": {"alpha": [0.5, 2.0]},
    "Elu": {"alpha": [0.5, 2.0]},
    "Gelu": {"approximate": ["tanh", "none"]},
    "HardSigmoid": {"alpha": [0.5], "beta": [0.25]},
    "LeakyRelu": {"alpha": [0.25, 1.5, -0.5]},
    "Selu": {"alpha": [1.5], "gamma": [2.0]},
    "Swish": {"alpha": [0.5]},
}


def function(g):
    operator = g.one_of(SMOOTH + CANCELLING)
    (g.smooth if operator in SMOOTH else g.sum)(operator, g.pick("f"))


def activation(g, x=None):
    x = x or g.pick("f")
    if g.chance(0.4):
        return g.add("Relu", x)
    operator = g.one_of(list(ACTIVATIONS))
    return g.sum(operator, x, **{name: g.maybe(*choices) for name, choices in ACTIVATIONS[operator].items()})


def exact_unary(g):
    operator, kinds = g.one_of([("Abs", "fi"), ("Neg", "fi"), ("Relu", "fi"), ("Identity", "fib"), ("Dropout", "f")])
    g.add(operator, g.pick(kinds))


def step_function(g):
    x = g.pick("fi", exact=True)
    operator = g.one_of(["Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "Shrink"])
    if operator == "Shrink":
        require(kind(x.dtype) == "f" and x.all(lambda array: ~np.isnan(array)))  # Tenon keeps a NaN; the formula has 0
        g.jump(operator, x, lambd=g.maybe(0.25, 1.0), bias=g.maybe(0.5))
    elif operator == "ThresholdedRelu":
        require(x.all(lambda array: ~np.isnan(array)))
        g.jump(operator, x, alpha=g.maybe(0.5, -0.25))
    else:
        g.jump(operator, x)


def classify(g):
    if g.chance(0.5):
        g.add("IsNaN", g.pick("f"))
    else:
        g.add("IsInf", g.pick("f"), detect_negative=g.maybe(0), detect_positive=g.maybe(0))


def either_order(g, x, y):
    return (x, y) if g.chance(0.6) else (y, x)


def arithmetic(g, x=None):
    x = x or g.pick("fi")
    return g.arithmetic(g.one_of(["Add", "Add", "Sub", "Mul", "Mul"]), *either_order(g, x, g.partner(x)))


def with_scalar(g):
    """The numbers that a simplifier is tempted by."""
    x = g.pick("fi")
    number = g.one_of([0, 1, 2, 3] + ([-1, 0.5, 0.1] if kind(x.dtype) == "f" else []))
    g.arithmetic(g.one_of(["Add", "Sub", "Mul"]), *either_order(g, x, number))


def divide(g):
    x = g.pick("fi")
    x, y = either_order(g, x, g.partner(x) if g.chance(0.5) else g.positive(g.broadcastable(x.dims), x.dtype))
    if kind(x.dtype) == "i":  # by zero, or with an overflow, it is undefined
        require(y.all(lambda array: array != 0))
        require(x.dtype.kind == "u" or x.all(lambda array: array != np.iinfo(x.dtype).min))
    if g.chance(0.7):
        g.arithmetic("Div", x, y)
    else:
        g.jump("Mod", x, y, fmod=1 if kind(x.dtype) == "f" else g.maybe(0, 1))


def power(g):
    x = g.pick("fi")
    if kind(x.dtype) == "i":
        require(x.all(lambda array: np.abs(array.astype(np.float64)) < 100))
        g.add("Pow", x, g.constant(g.between(0, 4), x.dtype))
    elif g.chance(0.6):
        g.smooth("Pow", x, g.setting(g.one_of([0, 1, 2, 2, 3, -1, -2, 0.5, 1.5]), x.dtype))
    else:
        g.smooth("Pow", x, g.partner(x, g.one_of([x.dtype, x.dtype, np.int32])))


def variadic(g):
    x = g.pick("fi")
    operands = [x, *(g.partner(x, grow=False) for _ in range(g.between(0, 3)))]
    require(g.opset >= 8 or all(value.dims == x.dims for value in operands))
    operator = g.one_of(["Max", "Min", "Sum", "Mean"])
    (g.add if operator in ("Max", "Min") else g.sum)(operator, *operands)


def broadcast_at_run_time(g):
    """A symbolic dimension that is 1 in one run, and so broadcasts only there."""
    x = g.pick("fi", range(1, 5))
    dims = list(x.dims)
    axis = g.between(0, x.rank - 1)
    dims[axis] = g.one_of([(1, dims[axis][1]), (dims[axis][0], 1)])
    g.arithmetic("Add", *either_order(g, x, g.fresh(dims, x.dtype)))


def clip(g):
    x = g.pick("fi")
    low, high = (g.maybe(*(x.dtype.type(bound) for bound in bounds)) for bounds in ([0, 1], [1, 6]))
    require(x.finite or None not in (low, high))  # a missing bound is the largest finite number, or none
    g.add("Clip", x, min=low, max=high)


def prelu(g):
    x = g.pick("f")
    g.smooth("PRelu", x, g.weight(g.broadcastable(x.dims), x.dtype))


def compare(g):
    x = g.pick("fib", exact=True)
    operator = g.one_of(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
    return g.jump(operator, *either_order(g, x, g.partner(x)))


def logic(g):
    x = g.pick("b")
    operator = g.one_of(["And", "Or", "Xor", "Not"])
    g.add(operator, x, *([] if operator == "Not" else [g.partner(x)]))


def bits(g):
    x = g.pick("i")
    operator = g.one_of(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift"])
    if operator == "BitShift":
        counts = g.fresh(g.broadcastable(x.dims), x.dtype, low=0, high=1.4)
        g.add(operator, x, counts, direction=g.one_of(["LEFT", "RIGHT"]))
    else:
        g.add(operator, x, *([] if operator == "BitwiseNot" else [g.partner(x)]))


def where(g):
    x = g.pick()
    g.add("Where", g.partner(x, np.bool_), *either_order(g, x, g.partner(x, grow=False)))


def cast(g):
    x = g.pick()
    to = np.dtype(g.one_of(DTYPES[g.one_of("ffiib")]))
    if kind(x.dtype) == "f" and kind(to) == "i":  # out of range, it is undefined
        limits = np.iinfo(to)
        require(x.all(lambda array: (array.astype(float) >= limits.min) & (array.astype(float) < limits.max)))
    lossless = all(np.array_equal(x.arrays[run].astype(to), x.arrays[run]) for run in RUNS) and x.exact
    add = g.smooth if to in PRECISIONS and not lossless else g.jump
    if g.chance(0.8):
        add("Cast", x, to=element_type(to))
    else:
        add("CastLike", x, g.fresh([ONE], to))


def written_out_gelu(g):
    x = g.pick("f")
    if g.chance(0.6):
        gate = g.sum("Erf", g.arithmetic("Div", x, np.sqrt(2)))
    else:
        cubic = g.arithmetic("Mul", g.smooth("Pow", x, g.constant(3, x.dtype)), 0.044715)
        gate = g.sum("Tanh", g.arithmetic("Mul", g.arithmetic("Add", x, cubic), np.sqrt(2 / np.pi)))
    half = g.one_of([0.5, 0.5, 0.25])  # a near miss must not be taken for the pattern
    g.arithmetic("Mul", g.arithmetic("Mul", x, g.arithmetic("Add", gate, 1)), half)


def gated(g):
    x = g.pick("f")
    g.arithmetic("Mul", x, g.sum("Sigmoid", x if g.chance(0.7) else g.partner(x)))


RECIPES = {
    function: 9,
    activation: 5,
    exact_unary: 2,
    step_function: 2,
    classify: 0.5,
    arithmetic: 9,
    with_scalar: 3,
    divide: 3,
    power: 1.5,
    variadic: 2,
    broadcast_at_run_time: 0.5,
    clip: 1.5,
    prelu: 0.7,
    compare: 2,
    logic: 1,
    bits: 1,
    where: 2,
    cast: 3,
    written_out_gelu: 0.7,
    gated: 0.7,
}
