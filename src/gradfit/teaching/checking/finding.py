"""What ``check`` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import History
from gradfit.engine.rule_base import Described
from gradfit.engine.rules import GD, Rule
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.teaching.checking.exercise import Exercise
from gradfit.teaching.checking.slips import Slip

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 5000  # steps


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """``cause`` is None for correct work, and otherwise names the slip. ``message`` says it in words.

    line:           the code that would be right.
    is_convention:  whether the difference is no mistake, and only rescales the learning rate.
    step:           the first step that differs, counted from 1.
    path:           the student's path, or that of the optimizer on their gradient. None if it gave no usable numbers.
    """

    cause: str | None
    message: str
    line: str | None
    is_convention: bool
    step: int | None
    path: Array | None
    _exercise: Exercise
    _rule: Rule

    @classmethod
    def of(
        cls, slip: Slip, step: int | None, evidence: str, path: Array | None, exercise: Exercise, rule: Rule
    ) -> Finding:
        lead = "gradfit's line is" if slip.is_convention else "This would be right"
        lines = [slip.explanation, evidence, f"{lead}:", *(f"    {line}" for line in slip.line.split("; "))]
        message, line = "\n".join(filter(None, lines)), slip.line.replace("; ", "\n")
        return cls(slip.cause, message, line, slip.is_convention, step, path, exercise, rule)

    @cached_property
    def runs(self) -> Mapping[str, Model]:
        """The right run and the student's, from the same start, for the figures."""
        from gradfit.api import fit_by_name

        if self.path is None:
            raise InputError(f"There is no path to draw. {self.message}")
        exercise, path = self._exercise, self.path[: _MOST_DRAWN + 1]
        columns = exercise.A[:, int(exercise.intercept) :]
        options = {"loss": exercise.loss, "intercept": exercise.intercept, "optimizer": GD(lr=1, epochs=0, scale=False)}
        names = {"names": ["x"]} if columns.shape[1] == 1 else {}
        model = fit_by_name({"data": columns, "target": exercise.y, **options, **names})
        with np.errstate(all="ignore"):
            right = exercise.descend(self._rule, path[0], len(path) - 1)
            theirs = Described(lr=self._rule.lr, scale=False, description="yours")
            return {
                "correct": self._as_model(model, right, replace(self._rule, scale=False)),
                "yours": self._as_model(model, path, theirs),
            }

    def plot(self, ax: Any = None, **options: Any) -> Figure:
        """Both paths on the loss surface, beside their loss curves. It takes the options of ``plot.race``."""
        from gradfit import plot

        return plot.race(self, ax, **{"excess": False, "against": "steps", **options})

    def _as_model(self, model: Model, path: Array, rule: Rule) -> Model:
        path = finite_part(path)
        values = np.array([self._exercise.value(theta) for theta in path])
        path = np.pad(path, ((0, 0), (int(not self._exercise.intercept), 0)))
        steps = np.arange(len(path))
        history = History(steps, path, values, steps.astype(np.float64), np.zeros(len(path)))
        blown_up = values[-1] > 10 * values[0]
        return replace(
            model,
            parameters=path[-1:],
            history=history,
            optimizer=rule,
            status="diverged" if blown_up else "unfinished",
        )

    def __repr__(self) -> str:
        return self.message


def finite_part(path: Array) -> Array:
    """The rows before the first that is so large that its loss could overflow."""
    return path[np.logical_and.accumulate((abs(path) < 1e100).all(axis=1))]


def vector_text(vector: Array) -> str:
    return f"[{', '.join(f'{each + 0.0:.7g}' for each in vector[:6])}{', ...' * (len(vector) > 6)}]"
