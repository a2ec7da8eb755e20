"""A user's own rule, as a C function that the compiled loop calls once for each update.

The loop is then the same for every such rule, so it is compiled only once. The C function is the rule as plain Python
or, in a long run, as Numba compiles it.
"""

from __future__ import annotations

import contextlib
import ctypes
import warnings
from collections import namedtuple
from numbers import Real

import numba
import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rule_base import Update, checked_update
from gradfit.engine.rules import Rule

_LEAST_COMPILED_UPDATES = 300_000  # fewer take less time in Python than compiling would
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_double, ctypes.c_double)


class CustomUpdate:
    """The function at ``address`` takes (vectors, lr, t).

    ``vectors`` is (5, outputs, 1 + columns). The function reads the gradient from the first row, and writes the step
    and the L1 penalty's rate to the next two. A compiled rule keeps m and v in the last two.
    """

    def __init__(self, rule: Rule, shape: tuple[int, int], has_l1: bool, updates: int) -> None:
        self._rule, self._has_l1 = rule, has_l1
        self.vectors = np.zeros((5, *shape))
        self._rows = list(self.vectors.reshape(5, -1))
        self._memory: Update = self._rows[3].copy(), self._rows[4].copy()
        self._error: BaseException | None = None
        self._function = _CALLBACK(self._in_python)
        if updates >= _LEAST_COMPILED_UPDATES:
            # Whatever Numba can't compile, for whatever reason, stays in Python.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                self._compiled = _compile(rule, self._rows[0].size, has_l1)
                self._function = self._compiled.ctypes
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def raise_any_error(self) -> None:
        """An exception can't pass through the compiled loop, so it waits for this."""
        if self._error:
            raise self._error

    def _in_python(self, _: int, lr: float, t: float) -> None:
        if self._error:
            return
        gradient, step, rate = self._rows[:3]
        try:
            m, v = self._memory
            result = checked_update(self._rule, gradient.copy(), m, v, lr, int(t), self._has_l1)
            step[:], self._memory = result[0], result[1:3]
            if self._has_l1:
                rate[:] = result[3]
        except BaseException as error:
            self._error = error


def _compile(rule: Rule, size: int, has_l1: bool) -> numba.core.ccallback.CFunc:
    """It is compiled anew for each run, as Numba would otherwise keep old values of the user's global variables."""
    checked_update(rule, np.ones(size), np.zeros(size), np.zeros(size), 1.0, 1, has_l1)
    numbers = {name: value for name, value in vars(rule).items() if isinstance(value, Real)}
    options = namedtuple("options", numbers)(**numbers)  # type: ignore[misc]
    update, last = numba.njit(error_model="numpy")(type(rule).update), 3 if has_l1 else 0

    @numba.cfunc("void(CPointer(float64), float64, float64)", error_model="numpy")
    def compiled(pointer: Array, lr: float, t: float) -> None:
        rows = numba.carray(pointer, (5, size))
        result = update(options, rows[0], rows[3].copy(), rows[4].copy(), lr, int(t))
        step, m, v, rate = result[0], result[1], result[2], result[last]
        for j in range(size):  # a slice assignment takes seconds to compile
            rows[1, j], rows[3, j], rows[4, j] = step[j], m[j], v[j]
        rows[2].fill(0.0)
        rows[2] += rate

    return compiled
