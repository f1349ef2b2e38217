"""The arithmetic of docs/integer-only.md in NumPy, written from that page and not from the C++.

Integers are Python's, which never wrap, and each width that the page promises is asserted.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Grid:
    scale: float
    zero: int = 0
    low: int = -128
    high: int = 127

    def __post_init__(self):
        object.__setattr__(self, "scale", float(np.float32(self.scale)))

    def code(self, real):
        codes = np.rint(np.asarray(real, np.float64) / self.scale) + self.zero
        return np.clip(codes, self.low, self.high).astype(np.int64)

    def real(self, codes):
        return (np.asarray(codes, np.float64) - self.zero) * self.scale

    def addend(self, codes):
        return Addend(codes.astype(np.int64) - self.zero, self.scale, 128 + abs(self.zero))


@dataclass(frozen=True)
class Addend:
    n: np.ndarray
    scale: np.ndarray | float
    bound: int


def exponent(value):
    """The least e with |value| < 2^e."""
    return math.frexp(value)[1]


def summed(n, scale, bound):
    """The addend of exact sums."""
    assert np.abs(n).max() <= bound
    if bound <= 2**30:
        return Addend(n, scale, bound)
    dropped = exponent(bound) - 30
    n = (n + 2 ** (dropped - 1)) >> dropped
    return Addend(n, scale * 2.0**dropped, -(-bound // 2**dropped))


def wide_grid(magnitude):
    scale = 2.0 ** min(max(exponent(magnitude) - 30, -126), 127) if magnitude else 1.0
    last = min(math.ceil(magnitude / scale), 2**30)
    return Grid(scale, 0, -last, last)


def magnitude(addends, offset=0.0, clamp=(-np.inf, np.inf)):
    most = np.abs(offset).max() + sum(each.bound * np.abs(each.scale).max() for each in addends)
    return np.abs(np.clip([-most, most], *clamp)).max()


def _fits(value, bits):
    assert -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)
    return value


def _rescale_one(scale, offset, *pairs):
    integers, scales = [int(n) for n in pairs[::2]], [float(s) for s in pairs[1::2]]
    bias = round(min(max(offset / scales[0], 1 - 2**30), 2**30 - 1)) if scales[0] else 0
    rest = (offset - bias * scales[0]) / scale
    rest = 0.0 if abs(rest) <= 1 / 64 else rest
    ratios = [each / scale for each in scales]
    limits = [31 - exponent(ratio) for ratio in ratios if ratio]
    power = min([61, *limits, *([60 - exponent(rest)] if rest else [])])
    shift = max(power, 1)
    total = int(round(math.ldexp(rest, power)) + 2.0 ** (shift - 1))
    integers[0] += bias
    for n, ratio in zip(integers, ratios, strict=True):
        multiplier = min(max(round(math.ldexp(ratio, power)), 1 - 2**31), 2**31 - 1)
        total = _fits(total + _fits(n, 32) * multiplier, 64)
    return total >> shift


def _raised(addend):
    factor = 2 ** max(30 - exponent(addend.bound), 0)
    return Addend(addend.n * factor, addend.scale / factor, addend.bound * factor)


def rescale(addends, grid, offset=0.0, clamp=(-np.inf, np.inf)):
    if len(addends) == 2:
        addends = map(_raised, addends)
    pairs = [part for each in addends for part in (each.n, each.scale)]
    steps = np.vectorize(_rescale_one, otypes=[np.int64])(grid.scale, offset, *pairs)
    return np.clip(steps + grid.zero, *grid.code(clamp))


def exact(addends, grid, offset=0.0, clamp=(-np.inf, np.inf)):
    """The code of the real value, before any rounding."""
    real = np.clip(sum(each.n * each.scale for each in addends) + offset, *clamp)
    return np.clip(real / grid.scale + grid.zero, grid.low, grid.high)
