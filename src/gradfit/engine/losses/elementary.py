"""The functions that loss formulas are written in.

Here they are NumPy's. ``blocks.simd`` gives each a scalar twin, so one formula serves arrays and compiled loops.
Those in ``SHARED`` are built from the others, and are their own twins.
"""

import math

import numpy as np

from gradfit.engine.arrays import Array

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# (a + 4)·(h(a) − a), where h is the normal distribution's hazard, as a polynomial in (4 − a) / (4 + a), highest power
# first. It interpolates at 26 Chebyshev points, and is good to 1e-15 for every a ≥ 0.
_HAZARD_SERIES = (
    3.906712967328502e-08, 1.2092741813969258e-07, -2.8401601565679853e-07, -1.3026750419347125e-06,
    6.640976331250115e-07, 7.464075733573773e-06, 1.955337053513288e-06, -3.10058340101023e-05,
    -2.5961055667509987e-05, 0.0001043747773562374, 0.0001505119796174784, -0.0002890349979157957,
    -0.0006655572509822367, 0.0005947679786218075, 0.002485806198287187, -0.00037356575928000895,
    -0.007961413170404778, -0.004488592869381738, 0.020800454483315568, 0.031656527751079556,
    -0.03370366766085787, -0.13822449149106505, -0.06751792792265662, 0.40195670380644866,
    1.1822045015192792, 1.804857155915768,
)  # fmt: skip


def exp(x: Array) -> Array:
    return np.exp(x)


def expm1(x: Array) -> Array:
    return np.expm1(x)


def log(x: Array | float) -> Array:
    return np.log(x)


def log1p(x: Array) -> Array:
    return np.log1p(x)


def where(condition: Array, yes: Array | float, no: Array | float) -> Array:
    return np.where(condition, yes, no)


def polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """By Horner's rule, with the highest power first."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def divergence(y: Array, log_mean: Array) -> Array:
    """y·log(y / mean) − y + mean. It is written about log y, so that it keeps its digits where the mean is near y."""
    size = where(y > 0, y, 1.0)
    miss = log_mean - log(size)
    return where(y > 0, y * (expm1(miss) - miss), exp(miss))


def log_normal_cdf(x: Array) -> tuple[Array, Array, Array]:
    """log Φ(x), its derivative, and minus its second derivative, with full precision in both tails."""
    size = abs(x)
    inverse = 1.0 / (size + 4.0)
    excess = polynomial(_HAZARD_SERIES, 8.0 * inverse - 1.0) * inverse
    hazard = size + excess
    log_tail = -0.5 * size * size - log(_ROOT_TWO_PI * hazard)
    tail = exp(log_tail)
    slope = where(x > 0, hazard * tail / (1.0 - tail), hazard)
    return where(x > 0, log1p(-tail), log_tail), slope, slope * where(x > 0, slope + size, excess)


SHARED = (divergence, log_normal_cdf)
