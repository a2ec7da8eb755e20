"""What a run reports: while it goes, and when it ends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Array
from gradfit.objective.problem import Problem
from gradfit.optimizers.history import History, Recorder
from gradfit.optimizers.rules import Rule
from gradfit.optimizers.status import Status


@dataclass(frozen=True)
class Progress:
    """What a callback is told. ``steps`` is the most that the run can take, or None if that isn't known."""

    step: int
    steps: int | None
    objective: float
    passes: float


Callback = Callable[[Progress], object]


@dataclass(frozen=True, eq=False)
class Outcome:
    """``parameters`` and ``optimum`` are (outputs, 1 + columns) in the data's units. Objectives are whole.

    optimum:  the default optimizer's answer, which for its own run is ``parameters``.
    rule:     the textbook rule, with the rate that it ran at.
    aliased:  the columns held at 0 because they repeat earlier ones.
    escaping: the columns along which there is no optimum.
    """

    parameters: Array
    objective: float
    gap: float
    status: Status
    message: str
    history: History
    optimum: Array
    optimum_objective: float
    rule: Rule | None = None
    aliased: tuple[str, ...] = ()
    escaping: tuple[str, ...] = ()


def history_of(problem: Problem, recorder: Recorder, best: Outcome | None = None) -> History:
    """With the ``best`` fit to check the data against, values that the recorder lacks can be computed later."""
    step, path, values, passes, seconds = recorder.columns()
    objective, saturated = problem.objective, problem.targets.saturated

    def evaluate(rows: Array) -> Array:
        assert best is not None
        problem.require_unchanged(best.optimum, best.optimum_objective)
        with np.errstate(all="ignore"):
            return objective.values_in_data_units(rows.reshape(-1, *objective.shape)) + saturated

    path = path[:, 0] if objective.loss.outputs == 1 else path
    return History(step, path, values + saturated, passes, seconds, evaluate if np.isnan(values).any() else None)
