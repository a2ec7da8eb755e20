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
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Outcome
from gradfit.options import Settings

_checked: ContextVar[list[Training] | None] = ContextVar("checked", default=None)


@dataclass(frozen=True, eq=False)
class Training:
    """``dataset`` holds the targets as they were given, and ``problem`` holds them as class codes."""

    problem: Problem
    outcome: Outcome
    dataset: Dataset
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def judged(self) -> Outcome:
        """The outcome beside the optimum, which a short textbook run leaves to be found here."""
        return self.outcome.judge() if self.outcome.judge else self.outcome

    @property
    def optimum(self) -> Array:
        """(outputs, 1 + columns) in the data's units."""
        return self.judged.optimum

    @property
    def optimum_objective(self) -> float:
        return self.judged.optimum_objective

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
        """One level of each absorbed term repeats the intercept, and one class of softmax repeats the others."""
        absorbed = [self.estimated[1:][term.columns].any() for term in self.dataset.terms if term.absorbed]
        count = int(self.estimated.sum() - sum(absorbed)) + (any(absorbed) and not self.problem.intercept)
        return count * max(1, self.problem.objective.loss.outputs - 1)

    def require_unchanged(self) -> None:
        """Guards what is computed after the fit. Large arrays aren't copied, so their owner may have changed them."""
        checked = _checked.get()
        if checked is None or self not in checked:
            self.problem.require_unchanged(self.outcome.optimum, self.outcome.optimum_objective)
            if checked is not None:
                checked.append(self)

    @staticmethod
    @contextmanager
    def checked_once() -> Iterator[None]:
        """Several statistics that are computed in this block share one check of the rows."""
        token = _checked.set([])
        try:
            yield
        finally:
            _checked.reset(token)
