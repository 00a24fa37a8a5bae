"""The random choices that recipes are written in."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

from random_graphs.graph import LARGEST, Graph, Unfit, require
from random_graphs.values import ONE, PRECISIONS, RUNS, Rounding, Value, fixed, is_static, product

OPSETS = [7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 18, 19, 20, 21, 21, 22, 23, 24, 25, 26, 27, 28, 29]
# Around the widths of vectors and tiles.
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 96, 100, 131, 259]
FLOATS = [np.float32] * 12 + [np.float64] * 2 + [np.float16] * 2 + [ml_dtypes.bfloat16]
INTEGERS = [np.int64, np.int64, np.int32, np.int32, np.int16, np.int8, np.uint8, np.uint16, np.uint32, np.uint64]
DTYPES = {"f": FLOATS, "i": INTEGERS, "b": [np.bool_]}


def kind(dtype):
    return "f" if dtype in PRECISIONS else {"u": "i"}.get(dtype.kind, dtype.kind)


class Builder(Graph):
    def __init__(self, seed):
        super().__init__(np.random.default_rng(seed), None)
        self.opset = self.one_of(OPSETS)
        self.recipes = []  # that have been followed to their end
        # Each graph has its own habits, so that rare things meet each other and common ones get room.
        self.symbolic_rate = self.one_of([0, 0, 0.3, 0.6])
        self.empty_rate = self.one_of([0] * 7 + [0.2])
        self.special_rate = self.one_of([0] * 4 + [0.6])
        self.run_time_rate = self.one_of([0, 0, 0, 0.5])
        self.budget = self.one_of([60, 300, 300, 3000, 3000, 20_000, 20_000, 100_000])  # elements of an input

    def chance(self, probability):
        return bool(self.random.random() < probability)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def one_of(self, choices):
        require(len(choices))
        return choices[self.random.integers(len(choices))]

    def maybe(self, *choices):
        """An attribute, or None to leave it at its default."""
        return self.one_of([None, *choices])

    def extent(self, most=EXTENTS[-1]):
        return self.one_of([extent for extent in EXTENTS if extent <= max(most, 1)])

    def dim(self, most=EXTENTS[-1], filled=False):
        first, second = (0 if self.chance(self.empty_rate) and not filled else self.extent(most) for _ in RUNS)
        return (first, second) if self.chance(self.symbolic_rate) else (first, first)

    def shape(self, rank, filled=False):
        dims = []
        for remaining in range(rank, 0, -1):
            room = self.budget / max(*product(dims), 1)
            dims.append(self.dim(min(room, 3 * room ** (1 / remaining)), filled))
        return [dims[i] for i in self.random.permutation(rank)]

    def axis(self, axis, rank):
        """Perhaps counted from the end, where the opset allows."""
        return int(axis) - rank if self.opset >= 11 and self.chance(0.4) else int(axis)

    def some_axes(self, rank, least=1):
        require(rank >= least)
        return [int(axis) for axis in self.random.permutation(rank)[: self.between(least, rank)]]

    def data(self, shape, dtype, low=-2.0, high=2.0, special=False):
        dtype = np.dtype(dtype)
        if dtype == np.bool_:
            return np.asarray(self.random.random(shape) < 0.5)
        if kind(dtype) == "i":
            if special:
                return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
            return self.random.integers(max(int(5 * low), np.iinfo(dtype).min), int(5 * high) + 1, shape).astype(dtype)
        values = np.array(self.random.uniform(low, high, shape))
        if high - low >= 2 and self.chance(0.4):  # ties, zeros and halves
            values = np.array(np.round(values * 4) / 4 + 0.0)
        if special and values.size:
            places = self.random.integers(values.size, size=self.between(1, 3))
            values.flat[places] = self.random.choice([np.nan, np.inf, -np.inf], len(places))
        return values.astype(dtype)

    def fresh(self, dims, dtype, constant_rate=0.5, **bounds):
        """A new constant or input."""
        require(max(product(dims)) <= LARGEST)
        return self.given([self.data([dim[run] for dim in dims], dtype, **bounds) for run in RUNS], constant_rate)

    def given(self, arrays, constant_rate=0.5):
        if np.shape(arrays[0]) == np.shape(arrays[1]) and self.chance(constant_rate):
            return self.constant(arrays[0])
        return self.input(arrays)

    def weight(self, dims, dtype, fan_in=1):
        bound = 1 if kind(np.dtype(dtype)) == "i" else 1.5 / np.sqrt(max(fan_in, 1))
        return self.fresh(dims, dtype, 0.75, low=-bound, high=bound)

    def positive(self, dims, dtype):
        return self.fresh(dims, dtype, 0.75, low=0.5, high=2)

    def usable(self):
        return [value for value in (*self.inputs, *self.results) if not value.disputed]

    def pick(self, kinds="fib", ranks=range(5), filled=False, exact=False, where=lambda value: True):
        """An operand: mostly the latest result that fits, so that chains form."""

        def fits(value):
            suits = kind(value.dtype) in kinds and value.rank in ranks and (value.exact or not exact)
            return suits and not value.disputed and (value.filled or not filled) and where(value)

        found = [value for value in self.results if fits(value)]
        if found and self.chance(0.93):
            return found[-1] if self.chance(0.75) else self.one_of(found)
        dtype = self.one_of(DTYPES["f" if "f" in kinds and self.chance(0.7) else self.one_of(kinds)])
        dims = self.shape(max(self.one_of(ranks), self.one_of(ranks)), filled)
        value = self.fresh(dims, dtype, 0.08, special=self.chance(self.special_rate))
        require(fits(value))
        return value

    def broadcastable(self, dims, grow=False):
        """Dimensions that broadcast to `dims`, or with `grow` to something larger."""
        if self.chance(0.35):
            return list(dims)
        kept = dims[self.between(0, len(dims)) if self.chance(0.5) else 0 :]
        result = [ONE if self.chance(0.4) else self.dim(5) if grow and dim == ONE else dim for dim in kept]
        if grow and len(kept) == len(dims) < 5 and self.chance(0.15):
            result.insert(0, self.dim(3))
        return result

    def partner(self, x, dtype=None, grow=True):
        """A second operand for x. An earlier value makes a diamond."""
        dtype = np.dtype(dtype or x.dtype)
        earlier = [value for value in self.usable() if (value.dims, value.dtype) == (x.dims, dtype)]
        if earlier and self.chance(0.35 if earlier != [x] else 0.05):
            return self.one_of(earlier)
        return self.fresh(self.broadcastable(x.dims, grow), dtype, special=self.chance(self.special_rate / 2))

    def setting(self, array, dtype=None):
        """An operand that steers its operator: a constant, or in some graphs an input."""
        array = np.asarray(array, dtype)
        return self.given(
            [array.astype(np.int64) if not array.size and not dtype else array] * 2, 1 - self.run_time_rate
        )

    def extents(self, dims):
        """The dimensions as a tensor: from the shapes of other values where possible, as exporters write it."""
        if is_static(*dims):
            return self.setting([first for first, _ in dims], np.int64)
        pieces = []
        for dim in dims:
            holders = [value for value in self.usable() if dim in value.dims]
            if is_static(dim):
                pieces.append(self.constant([dim[0]]))
            elif holders:
                holder = self.one_of(holders)
                pieces.append(self.add("Gather", self.add("Shape", holder), self.constant([holder.dims.index(dim)])))
            else:
                pieces.append(self.input([[extent] for extent in dim]))
        return self.add("Concat", *pieces, axis=0)

    def node(self, operator, *operands, outputs=1, **named):
        """A named argument becomes an attribute or an input, whichever it is at this opset. None leaves it out."""
        try:
            schema = onnx.defs.get_schema(operator, self.opset)
        except onnx.defs.SchemaError as error:
            raise Unfit from error
        require(not schema.deprecated)
        inputs, attributes = dict(enumerate(operands)), {}
        positions = {formal.name: position for position, formal in enumerate(schema.inputs)}
        for name, argument in named.items():
            if argument is None:
                continue
            if name in schema.attributes:
                require(not isinstance(argument, Value) and not (isinstance(argument, list) and not argument))
                attributes[name] = argument.item() if isinstance(argument, np.generic) else argument
            else:
                require(name in positions)
                inputs[positions[name]] = argument if isinstance(argument, Value) else self.setting(argument)
        names = [getattr(inputs.get(i), "name", inputs.get(i)) or "" for i in range(max(inputs, default=-1) + 1)]
        while names and not names[-1]:
            names.pop()
        return helper.make_node(operator, names, [self.name("y") for _ in range(outputs)], **attributes)

    def add(self, operator, *operands, rounding=Rounding.NONE, outputs=1, **named):
        results = self.step([self.node(operator, *operands, outputs=outputs, **named)], rounding)
        return results[0] if outputs == 1 else results

    def arithmetic(self, operator, *operands):
        """A number stands for a constant of the first tensor's type."""
        dtype = next(x.dtype for x in operands if isinstance(x, Value))
        operands = [x if isinstance(x, Value) else self.constant(x, dtype) for x in operands]
        return self.add(operator, *operands, rounding=Rounding.RELATIVE if operator == "Div" else Rounding.ARITHMETIC)

    def sum(self, operator, *operands, **named):
        return self.add(operator, *operands, rounding=Rounding.ABSOLUTE, **named)

    def smooth(self, operator, *operands, **named):
        return self.add(operator, *operands, rounding=Rounding.RELATIVE, **named)

    def jump(self, operator, *operands, **named):
        return self.add(operator, *operands, rounding=Rounding.JUMPS, **named)

    def vector(self, dim, dtype):
        return self.weight([dim], dtype)

    def fixed_dim(self, most=EXTENTS[-1]):
        return fixed(self.extent(most))[0]
