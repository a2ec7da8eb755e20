"""The record of a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.arrays import Array

MAX_NUMBERS = 1_000_000
_LEAST_ROWS = 4


class History:
    """The way down. Row 0 is the start and the last row is the result. Long runs are thinned evenly.

    step:       (rows,) how many updates had been made.
    path:       (rows, 1 + columns): [intercept, *coef] in the data's units. Softmax: (rows, classes, 1 + columns).
    objective:  (rows,) the objective on all the data.
    passes:     (rows,) the work so far, in passes over the data.
    seconds:    (rows,) the time so far.

    A mini-batch step never sees all the rows, so the objective between epochs is computed when it is first read.
    """

    def __init__(
        self,
        step: Array,
        path: Array,
        objective: Array,
        passes: Array,
        seconds: Array,
        evaluate: Callable[[Array], Array] | None = None,
    ) -> None:
        self.step, self.path, self.passes, self.seconds = step, path, passes, seconds
        self._objective, self._evaluate = objective, evaluate

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"History({len(self):,} rows over {self.step[-1]:,} steps)"

    @property
    def objective(self) -> Array:
        return self.objective_at(np.arange(len(self))) if self._evaluate else self._objective

    def objective_at(self, rows: Array) -> Array:
        """The objective at some of the rows, which can be far cheaper than at all of them."""
        unknown = rows[np.isnan(self._objective[rows])]
        if len(unknown) and self._evaluate:
            self._objective[unknown] = self._evaluate(self.path[unknown])
        return self._objective[rows]

    def known(self) -> History:
        """The rows whose objective needs no further pass over the data."""
        rows = ~np.isnan(self._objective)
        return History(self.step[rows], self.path[rows], self._objective[rows], self.passes[rows], self.seconds[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        known = self.known()
        return History, (known.step, known.path, known._objective, known.passes, known.seconds)


class Recorder:
    """Keeps the steps that are multiples of ``stride``, doubling it whenever they outgrow the limit."""

    def __init__(self, parameters: int) -> None:
        self.capacity = max(_LEAST_ROWS, MAX_NUMBERS // parameters)
        self.stride = 1
        self._parts: list[tuple[Array, ...]] = []
        self._rows = 0
        self._last: tuple[Array, ...]

    def add(self, step: Array, path: Array, value: Array, passes: Array, seconds: Array) -> None:
        """Each argument has one entry for each step, in order. An unknown value is NaN."""
        part = step, path, value, passes, seconds
        self._last = tuple(column[-1:] for column in part)
        self._parts.append(part if self.stride == 1 else self._thinned(part))
        self._rows += len(self._parts[-1][0])
        while self._rows + (self.stride > 1) > self.capacity:
            self.stride *= 2
            self._parts = [self._thinned(self._joined(self._parts))]
            self._rows = len(self._parts[0][0])

    def columns(self) -> tuple[Array, ...]:
        ends_on_stride = self._last[0][0] % self.stride == 0
        return self._joined(self._parts if ends_on_stride else [*self._parts, self._last])

    def _thinned(self, part: tuple[Array, ...]) -> tuple[Array, ...]:
        kept = part[0] % self.stride == 0
        return tuple(column[kept] for column in part)

    @staticmethod
    def _joined(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
        return tuple(np.concatenate(column) for column in zip(*parts, strict=True))
