"""Scalar twins of ``losses.elementary`` for compiled loops.

A call to the C library's exp or log stops a loop from being vectorised. These are branch-free polynomials, which
don't. They are good to about 2 units in the last place.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic, overload

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.jit import INLINED, helper
from gradfit.engine.losses import elementary

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10  # n × the first is exact
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which lands in the low bits
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 1, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_TWO_52_BITS = 0x4330000000000000


@intrinsic
def _bits(context: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def _from_bits(context: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def _select(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda _, builder, __, args: builder.select(*args)


@intrinsic
def _polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    def horner(_: Any, builder: Any, __: Any, args: Any) -> Any:
        total = builder.extract_value(args[0], 0)
        for index in range(1, len(coefficients)):
            product = builder.fmul(total, args[1], flags=("contract",))
            total = builder.fadd(product, builder.extract_value(args[0], index), flags=("contract",))
        return total

    return types.float64(coefficients, types.float64), horner


@helper
def _exp_parts(x: float) -> tuple[float, float]:
    """(2ⁿ, q) with exp(x) = 2ⁿ(1 + q)."""
    bounded = _select(x < -708.0, -708.0, _select(x > 709.0, 709.0, x))
    rounded = bounded * 1.4426950408889634 + _ROUNDER
    n = rounded - _ROUNDER
    rest = (bounded - n * _LN2_HIGH) - n * _LN2_LOW
    power = _select(x < -708.0, 0.0, _from_bits((_bits(rounded) << 52) + _ONE_BITS))
    return power, _select(x > 709.0, math.inf, rest + rest * rest * _polynomial(_EXP_SERIES, rest))


def _exp(x: float) -> float:
    power, q = _exp_parts(x)
    return power * q + power


def _expm1(x: float) -> float:
    power, q = _exp_parts(x)
    return power * q + (power - 1.0)


def _log(x: float) -> float:
    """For positive, finite x. Writes it as 2ⁿm, with m between √½ and √2."""
    shifted = _bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    n = _from_bits(((shifted >> 52) & 0x7FF) | _TWO_52_BITS) - (2.0**52 + 1023.0)
    m = _from_bits((shifted & 0xFFFFFFFFFFFFF) + _SQRT_HALF_BITS)
    s = (m - 1.0) / (m + 1.0)
    return n * _LN2_HIGH + (2.0 * s + (s * s * s * _polynomial(_ATANH_SERIES, s * s) + n * _LN2_LOW))


def _log1p(x: float) -> float:
    whole = 1.0 + x
    return float(elementary.log(whole)) + (x - (whole - 1.0)) / whole


def _where(condition: bool, yes: float, no: float) -> float:
    return _select(condition, yes, no)


def _horner(coefficients: tuple[float, ...], x: float) -> float:
    return _polynomial(coefficients, x)


def _stand_in(function: Any, scalar: Any) -> None:
    overload(function, jit_options=INLINED, strict=False)(lambda *args: scalar)


_stand_in(elementary.exp, _exp)
_stand_in(elementary.expm1, _expm1)
_stand_in(elementary.log, _log)
_stand_in(elementary.log1p, _log1p)
_stand_in(elementary.where, _where)
_stand_in(elementary.polynomial, _horner)
for _function in elementary.SHARED:
    _stand_in(_function, _function)


@helper
def softmax(z: Array, y: Array, work: Array, slope: Array, probability: Array) -> None:
    """Softmax has a vector of scores, so no scalar formula serves it. The values are left in ``work[0]``.

    The arrays are (classes, rows), and ``work`` is (3, rows). Every inner loop runs along the rows, to be vectorised.
    """
    classes, rows = uint64(z.shape[0]), uint64(z.shape[1])
    value, others, own = work[0], work[1], work[2]
    for i in range(rows):
        value[i], others[i], own[i] = z[0, i], 0.0, 0.0
    for k in range(classes):
        for i in range(rows):
            value[i] = _select(z[k, i] > value[i], z[k, i], value[i])
    for k in range(classes):
        for i in range(rows):
            probability[k, i] = elementary.exp(z[k, i] - value[i])
        for i in range(rows):
            others[i] += _select(y[i] == k, 0.0, probability[k, i])
            own[i] += _select(y[i] == k, probability[k, i], 0.0)
    for i in range(rows):
        value[i] -= z[uint64(y[i]), i]
    for i in range(rows):
        value[i] += elementary.log1p(others[i] + (own[i] - 1.0))
        own[i] = 1.0 / (others[i] + own[i])
    for k in range(classes):
        for i in range(rows):
            probability[k, i] *= own[i]
            slope[k, i] = _select(y[i] == k, -others[i] * own[i], probability[k, i])
