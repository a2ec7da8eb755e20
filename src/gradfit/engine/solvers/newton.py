"""What the default optimizer offers to callers that solve many near-identical problems and keep their own curvature.

Cross-validation and online learning use this module, and nothing in ``default``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.solvers.descent import Result
from gradfit.engine.solvers.metrics import GramMetric
from gradfit.engine.solvers.metrics.base import preconditioned_step
from gradfit.engine.solvers.metrics.plan import Plan
from gradfit.engine.solvers.metrics.sampling import Sample
from gradfit.engine.solvers.preconditioners.diagonal import Diagonal
from gradfit.engine.solvers.steps import Memory, Step, backtrack
from gradfit.engine.solvers.working_set import descent

# Of the diagonal. Under this, a stored matrix holds only rounding error, and so does a factor after a million updates.
_RESOLVED, _RESOLVED_BY_ROOT = 1e-14, 1e-25


class Newton:
    """Steps on an objective whose loss's curvature is already known, so that a change of penalty needs no pass.

    curvature:  (parameters, parameters), or the Hessian's two ``margins`` stacked as (2, outputs, 1 + columns).
    root:       R with RᵀR = curvature, if it is known. It holds twice the digits.
    """

    def __init__(self, objective: Objective, curvature: Array, root: Array | None = None) -> None:
        hessian = _KnownHessian(objective, UnitCurvature(objective.loss.outputs), curvature, root)
        self._objective, self._wide, self._memory = objective, curvature.ndim != 2, Memory()
        self._preconditioner = Diagonal(hessian) if self._wide else CholeskyFactor(hessian, objective.free)

    def step(self, point: Point) -> Step:
        return preconditioned_step(self._objective, point, self._preconditioner, self._memory, self._wide)

    def take(self, point: Point, step: Step, shortest: float) -> Point | None:
        """A lower point, at least ``shortest`` of the way along the step. Later steps learn from the move."""
        trial, _ = backtrack(self._objective, point, step, 0.0, shortest)
        if trial is not None:
            self._memory.remember(point, trial)
        return trial


def optimum(objective: Objective, start: Array, null_value: float, tol: float, rng: np.random.Generator) -> Point:
    """The default optimizer's answer, with no history and no status. ``null_value`` is the objective without X."""
    return descent(objective, start, null_value, tol, rng, proving=False).finished().point


def gram_sample(objective: Objective, theta: Array, tol: float, rng: np.random.Generator) -> Sample | None:
    """Rows whose curvature at theta covers every direction. None if a Gram matrix wouldn't pay."""
    plan = Plan(objective, tol)
    if plan.starts_wide or plan.gram_is_costly:
        return None
    metric = GramMetric(plan, rng)
    if metric.sample.is_partial:
        metric.measure(theta)
    return metric.sample


@dataclass(frozen=True, eq=False)
class Findings:
    """Where a descent ended, and the last Hessian that it measured, if it measured a whole one."""

    point: Point
    hessian: Array | None

    @classmethod
    def of(cls, verdict: Result) -> Findings:
        return cls(verdict.point, verdict.factor.matrix if verdict.factor else None)


@dataclass(frozen=True, eq=False)
class _KnownHessian(Hessian):
    known: Array
    root: Array | None

    def matrix(self) -> Array:
        return self.with_ridge(self.known.copy())

    def margins(self) -> tuple[Array, Array]:
        return self.known[0], self.known[1]

    def along(self, directions: Array) -> tuple[Array, Array]:
        sizes = directions**2 @ self.known.diagonal()
        if self.root is None:
            product = directions @ self.matrix()
            form = product @ directions.T
            real = form.diagonal() > _RESOLVED * sizes
            return form * np.outer(real, real), product
        root = np.vstack([self.root, np.diag(np.sqrt(self.objective.ridge))])
        moves = directions @ root.T
        moves[(moves**2).sum(axis=1) <= _RESOLVED_BY_ROOT * sizes] = 0.0
        return moves @ moves.T, moves @ root
