"""A graph's values, and how closely an implementation has to reproduce them.

Every graph is run twice. A dimension is the pair of its extents in the two runs, and is symbolic if they differ.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

import ml_dtypes
import numpy as np

RUNS = range(2)
ONE = (1, 1)


@dataclass(frozen=True)
class Precision:
    rounding: float  # what one operator may lose, relatively
    tolerance: float  # what a whole graph may


EXACT = Precision(0, 0)
PRECISIONS = {
    np.dtype(np.float64): Precision(3e-12, 1e-9),
    np.dtype(np.float32): Precision(3e-7, 1e-4),
    np.dtype(np.float16): Precision(5e-4, 2e-2),
    np.dtype(ml_dtypes.bfloat16): Precision(4e-3, 1e-1),
}


class Rounding(Enum):
    """How an operator treats the last bits."""

    NONE = auto()  # moves or selects values
    JUMPS = auto()  # is discontinuous, so it takes only exact operands
    ARITHMETIC = auto()  # is exact while operands and result have few bits, and otherwise as ABSOLUTE
    RELATIVE = auto()  # errs in proportion to its result
    ABSOLUTE = auto()  # may cancel, and so errs in proportion to its operands


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # for each run
    precision: Precision = EXACT
    # The same, had every operator so far rounded badly. Where this strays, a comparison would be ill-conditioned.
    shaken: list | None = None
    # The other oracle's answer, where the two disagree. Either is accepted, and nothing is built on it.
    disputed: list = field(default_factory=list)

    def __post_init__(self):
        self.shaken = self.shaken or self.arrays
        self.dtype = self.arrays[0].dtype
        self.dims = list(zip(*(array.shape for array in self.arrays), strict=False))
        self.rank = len(self.dims)
        self.size = max(array.size for array in self.arrays)

    @property
    def exact(self):
        return self.precision is EXACT

    @property
    def filled(self):
        return all(array.size for array in self.arrays)

    @property
    def finite(self):
        return self.all(np.isfinite)

    def all(self, test):
        return all(np.all(test(array)) for array in self.arrays)


def is_static(*dims):
    return all(first == second for first, second in dims)


def fixed(*extents):
    return [(int(extent), int(extent)) for extent in extents]


def product(dims):
    return tuple(int(np.prod([dim[run] for dim in dims])) for run in RUNS)


def coarsest(precisions):
    return max(precisions, key=lambda precision: precision.tolerance, default=EXACT)


def magnitudes(array):
    return np.abs(array[np.isfinite(array)].astype(np.float64))


def has_few_bits(array):
    """Sums and products of such numbers are exact, fused or not, if the result is one too."""
    if array.dtype not in PRECISIONS:
        return True
    scaled = magnitudes(array) * (64 if array.itemsize > 2 else 2)
    return bool(np.all((scaled == np.rint(scaled)) & (scaled < (4096 if array.itemsize > 2 else 16))))


def shake(random, array, rounding, floor=0.0, away_from=None):
    """Moves away from `away_from`, so that two shakes cannot cancel. Flips the sign of zeros, which is left open."""
    if array.dtype not in PRECISIONS:
        return array
    wide = array.astype(np.float64)
    noise = random.uniform(0.5, 1, array.shape) * random.choice([-1, 1], array.shape)
    if away_from is not None and away_from.shape == array.shape:
        noise = np.where(array == away_from, noise, np.copysign(noise, wide - away_from.astype(np.float64)))
    shaken = np.where(np.isfinite(wide), wide + noise * rounding * (np.abs(wide) + floor), wide)
    return np.where(shaken == 0, np.copysign(0, noise), shaken).astype(array.dtype)


def mirrored(shaken, array):
    """As far from `array` as `shaken`, on the other side."""
    if array.dtype not in PRECISIONS:
        return array
    wide = array.astype(np.float64)
    return np.where(np.isfinite(wide), 2 * wide - shaken.astype(np.float64), wide).astype(array.dtype)


def difference(actual, expected, tolerance):
    """What differs, or None. An element near zero may be off by a tenth of what a typical one may."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)} for {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "biu":
        wrong = actual != expected
    else:
        sizes = magnitudes(expected)
        typical = max(1, np.median(sizes)) if sizes.size else 1
        wide = actual.astype(np.float64), expected.astype(np.float64)
        wrong = ~np.isclose(*wide, tolerance, tolerance * typical / 10, equal_nan=True)
    if not wrong.any():
        return None
    first = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"{wrong.sum()} of {list(wrong.shape)} differ, first {actual[first]} for {expected[first]} at {list(first)}"
