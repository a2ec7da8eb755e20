"""A model's link back to its data, for what is computed only when asked for. It is never saved."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.dataset import Dataset
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.column_statistics import FiniteCheck, column_statistics
from gradfit.engine.objective.curvature import Hessian, LossCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Outcome
from gradfit.errors import InputError
from gradfit.options import Settings

_SAME = 1e-10  # of a sum's natural size; another order of summing changes it by far less
_checked: ContextVar[list[Training] | None] = ContextVar("checked", default=None)


@dataclass(frozen=True, eq=False)
class Training:
    """``dataset`` holds the targets as they were given, and ``problem`` holds them as class codes."""

    problem: Problem
    outcome: Outcome
    dataset: Dataset
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def beside_optimum(self) -> Outcome:
        """The outcome beside the optimum, which a short textbook run leaves to be found here."""
        return self.outcome.complete() if self.outcome.complete else self.outcome

    @property
    def optimum(self) -> Array:
        """(outputs, 1 + columns) in the data's units."""
        return self.beside_optimum.optimum

    @property
    def optimum_objective(self) -> float:
        return self.beside_optimum.optimum_objective

    @cached_property
    def estimated(self) -> Array:
        """A mask of the intercept and the columns, without those that are constant or aliased."""
        mask, aliased = self.problem.objective.free.copy(), set(self.outcome.aliased)
        if aliased:
            end = next((term.columns.start for term in self.dataset.terms if term.absorbed), len(mask) - 1)
            mask[1 : 1 + end] &= np.array([name not in aliased for name in self.problem.names[:end]], bool)
        return mask

    @property
    def estimated_parameters(self) -> int:
        """One class of softmax repeats the others."""
        return int(self.estimated.sum()) * max(1, self.problem.objective.loss.outputs - 1)

    def require_unchanged(self) -> None:
        """Guards what is computed after the fit. Large arrays aren't copied, so their owner may have changed them."""
        checked = _checked.get()
        if checked is None or self not in checked:
            self._check()
            if checked is not None:
                checked.append(self)

    def _check(self) -> None:
        """The fit's last pass is repeated. Its value changes with any target, and its gradient with any cell of X.

        A column whose coefficient and gradient are both 0 can be rescaled without changing either, but its scale shows.
        """
        problem, objective, known = self.problem, self.problem.objective, self.outcome.point
        if known is None:
            problem.require_unchanged(self.outcome.optimum, self.outcome.optimum_objective)
            return
        with np.errstate(all="ignore"):
            same = _is_same_point(objective, known, objective.evaluate(known.theta))
            if same and self.dataset.encoding is None and objective.unpenalised[1:].any():
                scaling = column_statistics(
                    objective.source, problem.intercept, FiniteCheck(objective.source, problem.names)
                )[0]
                old, unpenalised = objective.scaling, ~(objective.l1 + objective.l2 > 0)
                same = not ((scaling.centre != old.centre) | (scaling.scale != old.scale))[unpenalised].any()
        if not same:
            raise InputError("The data have been changed since the fit, so this can't be computed. Fit again.")

    @staticmethod
    @contextmanager
    def checked_once() -> Iterator[None]:
        """Several statistics that are computed in this block share one check of the rows."""
        token = _checked.set([])
        try:
            yield
        finally:
            _checked.reset(token)


def _is_same_point(objective: Objective, known: Point, now: Point) -> bool:
    if known.value == now.value and np.array_equal(known.gradient, now.gradient):
        return True
    # The solver may have summed in another order, so the columns' sizes must tell what rounding could explain.
    diagonal = Hessian(objective, LossCurvature(objective.loss, known.theta, damping=1.0)).margins()[1]
    blur = _SAME * np.sqrt(known.value) + 10 * np.sqrt(objective.rounding(known.theta, diagonal))
    return bool(
        abs(now.value - known.value) <= blur * (np.sqrt(known.value) + blur)
        and (abs(now.gradient - known.gradient) <= blur * np.sqrt(diagonal + objective.ridge)).all()
    )
