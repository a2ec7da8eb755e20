"""The record of a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.arrays import Array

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
        unknown = np.isnan(self._objective)
        rows = ~unknown if unknown.any() else slice(None)  # a mask would copy a large path
        return History(self.step[rows], self.path[rows], self._objective[rows], self.passes[rows], self.seconds[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        known = self.known()
        return History, (known.step, known.path, known._objective, known.passes, known.seconds)


class Record(NamedTuple):
    """The columns of a history, with an entry for each step. An unknown value is NaN."""

    step: Array
    path: Array
    value: Array
    passes: Array
    seconds: Array

    @classmethod
    def empty(cls, rows: int, shape: tuple[int, ...]) -> Record:
        # One allocation, as a large one gets huge pages. Small pages take longer to map than a run takes to fill.
        whole = np.empty((4 + math.prod(shape), rows))
        return cls(whole[0].view(np.int64), whole[4:].reshape(rows, *shape), whole[1], whole[2], whole[3])

    def rows(self, chosen: slice | Array) -> Record:
        return Record(*[column[chosen] for column in self])

    def fill(self, other: Record) -> None:
        for column, values in zip(self, other, strict=True):
            column[: len(values)] = values


_NO_ROWS = Record.empty(0, ())


class Recorder:
    """Keeps the last step and those that are multiples of ``stride``, doubling it whenever they outgrow the limit.

    Steps are either given to ``add``, or written straight into ``room`` and then declared with ``keep``.
    """

    def __init__(self, parameters: int) -> None:
        self.capacity = max(_LEAST_ROWS, MAX_NUMBERS // parameters)
        self.stride = 1
        self._table = _NO_ROWS
        self._rows = 0

    @property
    def last(self) -> Record:
        return self.tail(1)

    def tail(self, rows: int) -> Record:
        return self._table.rows(slice(max(self._rows - rows, 0), self._rows))

    def expect(self, least_steps: int, most_steps: int, shape: tuple[int, ...]) -> None:
        """Before the first step, this saves thinning and moving the rows later."""
        while self._overflows(least_steps // self.stride + 1):
            self.stride *= 2
        self.room(min(most_steps, self.capacity) + _LEAST_ROWS, shape)

    def add(self, step: Array, path: Array, value: Array, passes: Array, seconds: Array) -> None:
        self.room(len(step), path.shape[1:]).fill(Record(step, path, value, passes, seconds))
        self.keep(len(step))

    def room(self, rows: int, shape: tuple[int, ...]) -> Record:
        """Space after the rows kept so far, for paths of this shape."""
        if self._rows + rows > len(self._table.step):
            old, self._table = self._table, Record.empty(2 * self._rows + rows, shape)
            if self._rows:
                self._table.fill(old.rows(slice(self._rows)))
        return self._table.rows(slice(self._rows, self._rows + rows))

    def keep(self, rows: int) -> None:
        checked, self._rows = max(self._rows - 1, 0), self._rows + rows
        if self.stride > 1:
            self._thin(checked)
        while self._overflows(self._rows - bool(self._table.step[self._rows - 1] % self.stride)):
            self.stride *= 2
            self._thin(0)

    def record(self) -> Record:
        """The rows kept. They are copied if they would otherwise hold on to much unused room."""
        return self._table.rows(slice(self._rows) if 2 * self._rows > len(self._table.step) else np.arange(self._rows))

    def _overflows(self, rows_on_stride: int) -> bool:
        return rows_on_stride + (self.stride > 1) > self.capacity

    def _thin(self, first: int) -> None:
        rest = self._table.rows(slice(first, self._rows))
        kept = rest.step % self.stride == 0
        kept[-1] = True
        if not kept.all():
            rest.fill(rest.rows(kept))
            self._rows = first + int(kept.sum())
