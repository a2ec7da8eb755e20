"""What a scan watches for besides bad cells: rows and columns that can be read, but would spoil the fit."""

from __future__ import annotations

import math

import numpy as np

from gradfit.data.training.plan import Plan
from gradfit.data.types.cells import Batch, Cells
from gradfit.data.types.convert import refuse
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import shown

_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計", "summe", "gesamt"}


def check_amounts(plan: Plan, batch: Batch, numbers: dict[str, Array]) -> None:
    weights, exposure, target = plan.weights, plan.exposure, plan.target
    if weights:
        refuse(batch, weights, numbers[weights] < 0, "is a negative weight")
    if exposure:
        refuse(batch, exposure, numbers[exposure] < 0, "is a negative exposure")
    if exposure and target in numbers:
        impossible = (numbers[exposure] == 0) & (numbers[target] > 0)
        if weights:
            impossible &= numbers[weights] > 0
        reason = f"is zero exposure, yet {shown(target)} is above zero. No rate explains that"
        refuse(batch, exposure, impossible, reason)


class ClosingTotal:
    """A spreadsheet's closing row of totals would pass for one more observation, and swamp the others."""

    def __init__(self) -> None:
        self._sum = 0.0
        self._found: str | None = None  # the cell that marks the last row so far as such a row

    def watch(self, batch: Batch, target: Array) -> None:
        if not batch.first:  # another file begins
            self.check()
            self._sum = 0.0
        if (row := batch.end - 1) < 0:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            self._sum += float(np.nansum(target))
        self._found = None
        if batch.first + row >= 2 and self._sum and math.isclose(2 * float(target[row]), self._sum, rel_tol=1e-3):
            for name, cells in batch.columns.items():
                if cells.numbers is None and cells.text(row).casefold().rstrip(":") in _TOTALS:
                    self._found = f"{batch.place(row, name)}: {shown(cells.text(row))}"

    def check(self) -> None:
        if self._found:
            raise InputError(f"{self._found} marks a row of totals, which is no observation. Remove that row.")


class Copies:
    """The features that repeat an array given beside a frame. In fit(frame, frame.y.values), y would predict itself."""

    def __init__(self, plan: Plan) -> None:
        self._arrays = {} if plan.features_chosen else plan.arrays
        self._alike = {role: set(plan.features) for role in self._arrays}
        self._all_ones = set(self._arrays)  # weights of 1 are no copy of a column that stands for the intercept

    def watch(self, batch: Batch) -> None:
        for role, name in self._arrays.items() if batch.rows else ():
            given = batch.columns[name]
            suspects = self._alike[role] & batch.columns.keys()
            self._alike[role] = {suspect for suspect in suspects if _are_alike(given, batch.columns[suspect])}
            if given.numbers is None or (given.numbers != 1).any():
                self._all_ones.discard(role)

    def absorb(self, later: Copies) -> None:
        self._alike = {role: names & later._alike[role] for role, names in self._alike.items()}
        self._all_ones &= later._all_ones

    def found(self) -> dict[str, str]:
        """The role that each such feature repeats."""
        return {
            name: role for role, names in self._alike.items() if role not in self._all_ones for name in sorted(names)
        }


def _are_alike(one: Cells, other: Cells) -> bool:
    if one.numbers is None or other.numbers is None:
        return one.text(0) == other.text(0) and np.array_equal(_texts(one), _texts(other))
    precision = np.float32 if np.float32 in (one.numbers.dtype, other.numbers.dtype) else np.float64
    with np.errstate(over="ignore"):
        return all(
            np.array_equal(one.numbers[rows].astype(precision), other.numbers[rows].astype(precision), equal_nan=True)
            for rows in (slice(50), slice(None))
        )


def _texts(cells: Cells) -> Array:
    texts, codes = cells.distinct()
    return np.array(texts, object)[codes]
