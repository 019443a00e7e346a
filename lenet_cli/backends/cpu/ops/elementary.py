"""exp and log, written out. The system's own differ in their last bits, which would spoil exact resuming."""

import math

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Tile, where
from lenet_cli.model.layers.activations import polynomial

LN2 = math.log(2)
LN2_HIGH = round(LN2 * 2**12) / 2**12  # so short that its product with any exponent is exact
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
EXP2_SERIES = tuple(LN2**power / math.factorial(power) for power in range(6, -1, -1))
ATANH_SERIES = tuple(1 / power for power in range(21, 0, -2))
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def exp(x: Tile) -> Tile:
    """Of float32, as 2^n * e^r with a small r. It is 0 below -87, and stops growing at 88."""
    clamped = where(x < -87, -87, where(x > 88, 88, x))
    rounded = clamped * (1 / LN2) + ROUNDER
    n = rounded - ROUNDER
    r = clamped - n * LN2_HIGH - n * (LN2 - LN2_HIGH)
    power_of_two = ((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return where(x < -87, 0, polynomial(EXP_SERIES, r) * power_of_two)


def logistic2(x: Tile) -> Tile:
    """1 / (1 + 2^x), of float32. It levels off before it is denormal, and is quicker than `exp`."""
    clamped = where(x < -60, -60, x)
    clamped = where(clamped > 60, 60, clamped)
    rounded = clamped + ROUNDER
    fraction = polynomial(EXP2_SERIES, clamped - (rounded - ROUNDER))
    return 1 / (1 + (fraction.view(np.int32) + (rounded.view(np.int32) << 23)).view(np.float32))


def log(x: np.float64) -> Tile:
    """Of a positive, normal float64, as n * log(2) + log(m) with m near 1. A NaN passes through."""
    n = (x.view(np.int64) - SQRT_HALF_BITS) >> 52
    m = (x.view(np.int64) - (n << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    return where(x > 0, n * LN2 + 2 * s * polynomial(ATANH_SERIES, s * s), x)
