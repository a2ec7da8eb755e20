"""An L1 fit on many columns, solved on the few that matter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from gradfit.arrays import Array
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import Hessian, LossCurvature
from gradfit.optimizers.default.descent import Descent, Verdict
from gradfit.optimizers.default.lasso import least_subgradient

_FEW_PARAMETERS = 600  # a Gram matrix this small is cheaper than copying columns
_FIRST_COLUMNS = 100
_FORGETFUL_ROUNDS = 40  # after these no column is let go, so the rounds can't cycle
_MAX_SHARE = 0.3  # of the columns; beyond it the copy would be large and save little


def descent(objective: Objective, start: Array, null_value: float, tol: float, rng: np.random.Generator) -> Descent:
    """The default optimizer for this objective."""
    many = objective.has_lasso and start.size > _FEW_PARAMETERS and objective.shape[1] > 4 * _FIRST_COLUMNS
    return (WorkingSetDescent if many else Descent)(objective, start, null_value, tol, rng)


class WorkingSetDescent(Descent):
    """Solves on a copy of some columns, then adds those that break the optimality conditions, until none does."""

    def __iter__(self) -> Iterator[Point]:
        objective = self.objective
        point = objective.evaluate(self.start)
        verdict: Verdict | None = None
        spread = np.sqrt(Hessian(objective, LossCurvature(objective.loss, self.start)).margins()[1].sum(axis=0))
        chosen = np.zeros(objective.shape[1], dtype=bool)
        tol = 1.0
        for round_number in count():
            pull = abs(least_subgradient(point.theta, point.gradient, objective.lasso)).max(axis=0) * ~chosen
            if verdict is not None and (verdict.escape or (tol <= self.tol and not (verdict.converged and pull.any()))):
                self.verdict = self._widened(verdict, point, chosen)
                return
            active = point.theta.any(axis=0) | objective.unpenalised
            fresh = max(_FIRST_COLUMNS, 2 * active.sum())
            chosen = active | (chosen & (round_number > _FORGETFUL_ROUNDS))
            nearness = (abs(point.gradient).max(axis=0) - objective.lasso) / (spread + 1e-300)
            nearness[chosen | ~objective.free] = -np.inf
            chosen[np.argsort(-nearness)[:fresh]] = chosen[0] = True
            tol = max(self.tol, min(1e-3, 0.3 * tol)) if np.count_nonzero(pull) > fresh / 10 else self.tol

            if chosen.mean() > (_MAX_SHARE if objective.large else 0.8):
                whole = Descent(objective, point.theta, self.null_value, self.tol, self.rng)
                yield from whole
                self.verdict = whole.verdict
                return
            part = objective.restricted(np.flatnonzero(chosen[1:]))
            inner = Descent(part, point.theta[:, chosen], self.null_value, tol, self.rng, rough=tol > self.tol)
            verdict = inner.finished()
            point = objective.evaluate(self._scattered(verdict.point.theta, chosen))
            yield point

    def _widened(self, verdict: Verdict, point: Point, chosen: Array) -> Verdict:
        escape = verdict.escape and replace(verdict.escape, direction=self._scattered(verdict.escape.direction, chosen))
        return replace(verdict, point=point, escape=escape)

    def _scattered(self, theta: Array, chosen: Array) -> Array:
        whole = np.zeros(self.objective.shape)
        whole[:, chosen] = theta
        return whole
