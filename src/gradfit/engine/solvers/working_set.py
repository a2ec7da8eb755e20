"""A fit on many columns, solved on the few that matter: those that hold anything, or that an L1 penalty lets in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian, LossCurvature
from gradfit.engine.solvers.descent import Descent, Result
from gradfit.engine.solvers.lasso import least_subgradient
from gradfit.engine.solvers.walk import LEAST_TOL

_FEW_PARAMETERS = 600  # a Gram matrix this small is cheaper than copying columns
_FIRST_COLUMNS = 100
_FORGETFUL_ROUNDS = 40  # after these no column is let go, so the rounds can't cycle
_MAX_SHARE = 0.3  # of the columns; beyond it the copy would be large and save little


def descent(
    objective: Objective, start: Array, null_value: float, tol: float, rng: np.random.Generator, proving: bool = True
) -> Descent:
    """The default optimizer for this objective."""
    many = objective.has_lasso and start.size > _FEW_PARAMETERS and objective.shape[1] > 4 * _FIRST_COLUMNS
    source = objective.source
    # With hashed features, arithmetic on the empty columns' coefficients would outweigh the passes.
    hollow = source.columns > max(100_000, source.entries / 10) and objective.free.mean() < _MAX_SHARE
    kind = WorkingSetDescent if many else OccupiedColumnsDescent if hollow else Descent
    return kind(objective, start, null_value, tol, rng, proving)


class OccupiedColumnsDescent(Descent):
    """Solves on a copy without the empty columns."""

    def __iter__(self) -> Iterator[Point]:
        chosen = np.concatenate([[True], self.objective.free[1:]])
        part = self.objective.restricted(np.flatnonzero(chosen[1:]))
        verdict = self.on(part, self.start[:, chosen], self.tol).finished()
        found = verdict.point
        point = Point(_scattered(found.theta, chosen), found.value, _scattered(found.gradient, chosen))
        self.verdict = _widened(verdict, point, chosen)
        yield point


class WorkingSetDescent(Descent):
    """Solves on a copy of some columns, then adds those that break the optimality conditions, until none does."""

    def __iter__(self) -> Iterator[Point]:
        objective = self.objective
        point = objective.evaluate(self.start)
        verdict: Result | None = None
        spread = np.sqrt(Hessian(objective, LossCurvature(objective.loss, self.start)).margins()[1].sum(axis=0))
        chosen = np.zeros(objective.shape[1], dtype=bool)
        tol, final_tol = 1.0, max(self.tol, LEAST_TOL)
        for round_number in count():
            pull = abs(least_subgradient(point.theta, point.gradient, objective.lasso)).max(axis=0) * ~chosen
            if verdict and not (verdict.converged and pull.any()):
                self.verdict = _widened(verdict, point, chosen)
                return
            active = point.theta.any(axis=0) | objective.unpenalised
            fresh = max(_FIRST_COLUMNS, 2 * active.sum())
            chosen = active | (chosen & (round_number > _FORGETFUL_ROUNDS))
            nearness = (abs(point.gradient).max(axis=0) - objective.lasso) / (spread + 1e-300)
            nearness[chosen | ~objective.free] = -np.inf
            chosen[np.argsort(-nearness)[:fresh]] = chosen[0] = True
            tol = max(final_tol, min(1e-3, 0.3 * tol)) if np.count_nonzero(pull) > fresh / 10 else final_tol

            if chosen.mean() > (_MAX_SHARE if objective.large else 0.8):
                whole = self.on(objective, point.theta, self.tol)
                yield from whole
                self.verdict = whole.verdict
                return
            part = objective.restricted(np.flatnonzero(chosen[1:]))
            inner = self.on(part, point.theta[:, chosen], tol)
            verdict = None if tol > final_tol else inner.finished()
            point = objective.evaluate(_scattered((verdict.point if verdict else inner.roughly()).theta, chosen))
            yield point


def _widened(verdict: Result, point: Point, chosen: Array) -> Result:
    escape = verdict.escape and replace(verdict.escape, direction=_scattered(verdict.escape.direction, chosen))
    return replace(verdict, point=point, escape=escape, factor=None)


def _scattered(theta: Array, chosen: Array) -> Array:
    whole = np.zeros((len(theta), len(chosen)))
    whole[:, chosen] = theta
    return whole
