"""What a run reports: while it goes, and when it ends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import History, Recorder
from gradfit.engine.objective import Point
from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.engine.status import Status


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
    point:    the default optimizer's last point whose value and gradient came from a pass over the rows.
    step:     the move of theta that it would have tried next from there.
    separating_direction: a direction of theta along which the loss falls for ever, checked on every row.
    complete: set if the run was shown to be unfinished without finding the optimum. ``gap`` is then a lower bound, and
              ``optimum`` is only the run's own end. Calling it gives the outcome with the true ones.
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
    complete: Callable[[], Outcome] | None = None
    point: Point | None = None
    step: Array | None = None
    separating_direction: Array | None = None


def history_of(problem: Problem, recorder: Recorder, known: tuple[Array, float] | None = None) -> History:
    """Values that the recorder lacks are computed later, if some ``known`` parameters still have their objective."""
    step, path, values, passes, seconds = recorder.record()
    objective, saturated = problem.objective, problem.targets.saturated

    def evaluate(rows: Array) -> Array:
        assert known is not None
        problem.require_unchanged(*known)
        with np.errstate(all="ignore"):
            return objective.values_in_data_units(rows.reshape(-1, *objective.shape)) + saturated

    path = path[:, 0] if objective.loss.outputs == 1 else path
    values = values + saturated if saturated else values
    return History(step, path, values, passes, seconds, evaluate if np.isnan(values).any() else None)
