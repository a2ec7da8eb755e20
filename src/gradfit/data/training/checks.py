"""Data checks: rows and columns that can be read, but would spoil the fit."""

from __future__ import annotations

import numpy as np

from gradfit.data.terms.expressions import CALENDAR, bare_column, parts_of
from gradfit.data.training.plan import Plan
from gradfit.data.types.cells import Batch, Cells, Kind, Omission
from gradfit.data.types.convert import refuse
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import option, shown


def check_kinds(plan: Plan, kinds: dict[str, Kind]) -> None:
    """Refuse what the columns' kinds rule out, before anything is computed from them."""
    for name in plan.required:
        if name not in kinds:
            raise InputError(
                f"{'The target' if name == plan.target else 'Column'} {shown(name)} is missing in every row."
            )
    if kinds.get(plan.extras.get("time", "")) == "text":
        raise InputError(f"{option('time')} needs dates or numbers, but {shown(plan.extras['time'])} holds text.")
    for call in plan.computing:
        for part in parts_of(call.expression):
            if part[0] == "column" and kinds.get(part[1]) in ("text", None):
                holds = "is a category" if part[1] in kinds else "is missing in every row"
                raise call.fault(f"this needs numbers, but {shown(part[1])} {holds}")
            dated = bare_column(part[1]) if part[0] in CALENDAR else None
            if dated and kinds.get(dated) not in ("date", "time" if part[0] == "hour" else "date"):
                raise call.fault(f"{shown(dated)} holds no dates. If it should, give their {option('date_format')}")


def check_amounts(plan: Plan, batch: Batch, numbers: dict[str, Array], drop: bool) -> None:
    """Refuse the rows that no model can explain or, with ``drop``, leave them out of the batch."""

    def reject(name: str, rows: Array, reason: str) -> None:
        if drop:
            batch.leave_out(rows, Omission.IMPOSSIBLE, name)
        else:
            refuse(batch, name, rows, f"{reason}. Correct it, or leave such rows out with {option('bad_rows', 'drop')}")

    weights, exposure, target = plan.weights, plan.exposure, plan.target
    if weights:
        reject(weights, numbers[weights] < 0, "is a negative weight")
    if exposure:
        reject(exposure, numbers[exposure] < 0, "is a negative exposure")
    if exposure and target in numbers:
        counted = numbers[weights] > 0 if weights else True
        reject(target, (numbers[target] < 0) & counted, "is negative, which a target with an exposure can't be")
        reason = f"is zero exposure, yet {shown(target)} is above zero. No rate explains that"
        reject(exposure, (numbers[exposure] == 0) & (numbers[target] > 0) & counted, reason)


class Copies:
    """The features that repeat an array given beside a frame. In fit(frame, frame.y.values), y would predict itself."""

    def __init__(self, plan: Plan) -> None:
        self._arrays = {} if plan.features_chosen else plan.arrays
        self._alike = {role: set(plan.features) for role in self._arrays}
        self._all_ones = set(self._arrays)  # weights of 1 are no copy of a column that stands for the intercept

    def update(self, batch: Batch) -> None:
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
