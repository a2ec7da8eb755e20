"""The default optimizer's loop: step downhill until the answer passes its audit, or is shown not to exist."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.solvers.metrics import GramMetric, first_metric
from gradfit.engine.solvers.proof.examiner import Examiner
from gradfit.engine.solvers.proof.separation import Escape
from gradfit.engine.solvers.start import first_point
from gradfit.engine.solvers.walk import LEAST_TOL, Walk

_POLISHED_ENTRIES = 8_000_000  # up to here, going on to rounding error takes only milliseconds
_FEW_STEPS = 12


@dataclass(frozen=True, eq=False)
class Result:
    """Where the descent ended.

    rounding:  the excess that rounding the scores there would cause.
    factor: the last one measured, if it covers all the parameters.
    """

    point: Point
    excess: float
    rounding: float
    converged: bool
    escape: Escape | None
    factor: CholeskyFactor | None


@dataclass(eq=False)
class Descent:
    """Iterate over it for the points on the way down. ``verdict`` is set once they run out.

    ``null_value`` is the objective without X. Unless ``proving``, a proof that takes many passes is left out.
    """

    objective: Objective
    start: Array
    null_value: float
    tol: float
    rng: np.random.Generator
    proving: bool = True
    verdict: Result = field(init=False)

    def on(self, objective: Objective, start: Array, tol: float) -> Descent:
        """A plain descent like this one, on a related problem."""
        return Descent(objective, start, self.null_value, tol, self.rng, self.proving)

    def finished(self) -> Result:
        for _ in self:
            pass
        return self.verdict

    def roughly(self) -> Point:
        """A few steps towards ``tol``, which prove nothing. It is for finding a good start."""
        walk = self._walk(self.tol, vetted=False)
        for _ in range(_FEW_STEPS):
            if walk.step.excess <= walk.goal or not walk.advance():
                break
        return walk.point

    def __iter__(self) -> Iterator[Point]:
        polishing = self.tol <= 1e-8 and self.objective.source.entries <= _POLISHED_ENTRIES
        walk = self._walk(1e-14 if polishing else self.tol, vetted=True)
        examiner = Examiner(self.objective, self.null_value, self.proving)
        reached = self.start
        for point in self._points(walk, examiner, polishing):
            if point.theta is not reached:
                reached = point.theta
                yield point
        factor = walk.metric.preconditioner if isinstance(walk.metric, GramMetric) else None
        self.verdict = Result(walk.point, walk.step.excess, walk.rounding, examiner.converged, examiner.escape, factor)

    def _points(self, walk: Walk, examiner: Examiner, polishing: bool) -> Iterator[Point]:
        """A point comes twice when a step has failed."""
        while True:
            yield walk.point
            examiner.review(walk)
            if examiner.settled or not walk.advance():
                break
        examiner.last_resort()
        if not (examiner.converged and polishing):
            return
        for _ in range(max(_FEW_STEPS, walk.metric.steps // 2)):
            if walk.is_at_bottom or not walk.advance(retrying=False):
                break
            yield walk.point
        if walk.is_at_bottom:
            walk.settle()
            yield walk.point

    def _walk(self, planned_tol: float, vetted: bool) -> Walk:
        metric = first_metric(self.objective, max(planned_tol, LEAST_TOL), self.rng)
        return Walk(metric, first_point(metric, self.start, self.null_value, self._solve_sample, vetted), self.tol)

    def _solve_sample(self, sampled: Objective, start: Array, tol: float) -> Array:
        return Descent(sampled, start, sampled.value_of_intercept(start), tol, self.rng).roughly().theta
