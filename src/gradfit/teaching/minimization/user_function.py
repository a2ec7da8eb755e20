"""A user's function and its gradient, checked once and given one form."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import brief, counted
from gradfit.teaching.functions import Function

# What ``math`` raises where NumPy would give infinity or NaN.
UNDEFINED = ArithmeticError, ValueError
_STEP = 6e-6  # the cube root of the rounding error, which is best for a central difference


class UserFunction:
    """``gradient(x)`` gives an array like x. ``window`` and ``minima`` are known for those of ``gradfit.functions``.

    If the start was a number and not a vector, the user's functions are given numbers.
    """

    def __init__(self, f: Callable[..., Any], gradient: Callable[..., Any] | None, start: Any) -> None:
        known = f if isinstance(f, Function) else None
        self.name = known.text if known else ""
        self.window = np.array(known.window, np.float64) if known else None
        self.start = _checked_start(known.start if known and start is None else start)
        self.minima = np.reshape(known.minima if known else (), (-1, len(known.start if known else self.start)))
        self._takes_number = start is not None and np.ndim(start) == 0
        self._f = _checked_callable("f", f)
        self.has_gradient = gradient is not None or known is not None
        self.gradient: Callable[[Array], Array] = self.numerical_gradient
        with np.errstate(all="ignore"):
            self.start_value = float(_numbers("f", self._call(f, self.start), 1)[0])
            if self.has_gradient:
                self.gradient = self._adapted(known.gradient if known and gradient is None else gradient)

    def value(self, x: Array) -> float:
        """NaN where the function isn't defined, and infinite where it overflows."""
        try:
            return float(np.asarray(self._call(self._f, x), np.float64).item())
        except OverflowError:
            return np.inf
        except UNDEFINED:
            return np.nan

    def values(self, points: Array) -> Array:
        """(..., variables) to (...)."""
        with np.errstate(all="ignore"):
            return np.array([self.value(x) for x in points.reshape(-1, len(self.start))]).reshape(points.shape[:-1])

    def numerical_gradient(self, x: Array) -> Array:
        """Central differences. One-sided ones would push a run off a ridge that the true gradient follows."""
        from scipy.optimize import approx_fprime

        steps = _STEP * np.maximum(abs(x), 1.0)
        return (approx_fprime(x, self.value, steps) + approx_fprime(x, self.value, -steps)).reshape(x.shape) / 2

    def _call(self, function: Callable[..., Any], x: Array) -> Any:
        return function(x[0] if self._takes_number else x.copy())

    def _adapted(self, given: Any) -> Callable[[Array], Array]:
        """The gradient itself if it already has the right form, as a wrapper would slow every step."""
        gradient, x = _checked_callable("gradient", given), self.start.copy()
        first = gradient(x[0] if self._takes_number else x)
        _numbers("gradient", first, len(x))
        if self._takes_number or np.shape(first) != x.shape or (x != self.start).any():
            return partial(self._reshaped, gradient)
        return gradient

    def _reshaped(self, gradient: Callable[..., Any], x: Array) -> Array:
        return np.asarray(self._call(gradient, x), np.float64).reshape(x.shape)


def _checked_start(start: Any) -> Array:
    try:
        vector = np.array(start, np.float64, ndmin=1)
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise InputError(f"start must be a vector of finite numbers, such as [1, 2], not {brief(start)}.")
    return vector


def _checked_callable(name: str, function: Any) -> Callable[..., Any]:
    if not callable(function):
        raise InputError(f"{name} must be a function of a vector, not {brief(function)}.")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError(
            f"{name} must take one argument, the vector. For a function of x and y, pass `lambda v: {name}(*v)`."
        ) from None
    except ValueError:  # a built-in function may have no signature
        pass
    return function


def _numbers(name: str, result: Any, count: int) -> Array:
    """What a function returned at the start."""
    try:
        numbers = np.array(() if result is None else result, np.float64).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) != count:
        raise InputError(f"{name} must return {counted(count, 'number')}, but at the start it gave {brief(result)}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} gave {brief(result)} at the start. Choose a start where it is finite.")
    return numbers
