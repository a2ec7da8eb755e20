"""Gamma functions for likelihoods. Importing SciPy's would double the time of a small run."""

import math

import numpy as np

from gradfit.engine.arrays import Array

_SHIFT = 16  # from here up, the asymptotic series below are good to about 1e-15
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66  # B₂, B₄, ...


def stirling_error(x: Array | float) -> Array:
    """log x! − (x·log x − x), for x ≥ 0. Densities written with it lose no digits at large counts."""
    x = np.asarray(x, np.float64)
    large = np.maximum(x, _SHIFT)
    series = sum(b / (2 * k * (2 * k - 1)) * large ** (1 - 2 * k) for k, b in enumerate(_BERNOULLI, 1))
    result = np.asarray(0.5 * np.log(2 * math.pi * large) + series)
    values, places = np.unique(x[x < _SHIFT], return_inverse=True)
    result[x < _SHIFT] = np.array([math.lgamma(v + 1) + v - v * math.log(v or 1) for v in values.tolist()])[places]
    return result


def digamma_rise(x: float, steps: Array) -> tuple[Array, Array]:
    """ψ(x + steps) − ψ(x), and the same of the trigamma function. They keep their digits where x is huge."""
    first = second = np.zeros(len(steps))
    while x < _SHIFT:
        difference = steps / (x * (x + steps))  # 1/x − 1/(x + steps)
        first, second = first + difference, second - difference * (1 / x + 1 / (x + steps))
        x += 1
    growth = np.log1p(steps / x)

    def rise(power: int) -> Array:
        """(x + steps)^−power − x^−power"""
        return x**-power * np.expm1(-power * growth)

    first, second = first + growth - rise(1) / 2, second + rise(1) + rise(2) / 2
    for k, b in enumerate(_BERNOULLI, 1):
        first, second = first - b / (2 * k) * rise(2 * k), second + b * rise(2 * k + 1)
    return first, second
