"""The functions that loss formulas are written in.

Here they are NumPy's. ``blocks.simd`` gives each a scalar twin, so one formula serves arrays and compiled loops.
"""

import numpy as np

from gradfit.engine.arrays import Array


def exp(x: Array) -> Array:
    return np.exp(x)


def expm1(x: Array) -> Array:
    return np.expm1(x)


def log(x: Array) -> Array:
    return np.log(x)


def log1p(x: Array) -> Array:
    return np.log1p(x)


def where(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(condition, yes, no)
