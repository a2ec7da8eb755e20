"""A primal-dual interior-point method for an L1 penalty. It needs few steps however the columns overlap.

With a logarithmic barrier of weight ν, l1·|θ| becomes l1·(r − μ·log(μ + r)), where μ = ν / l1 and r = √(μ² + θ²), as in
Kim, Koh, Lustig, Boyd and Gorinevsky (2007). Its slope u = θ / (μ + r) is kept as a variable of its own, which lets
Newton's method take long steps. The barrier adds at most ν to the duality gap for each coefficient, and falls tenfold
whenever Newton's method has caught up with it.
"""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian
from gradfit.engine.solvers.curvature.newton_system import NewtonSystem
from gradfit.engine.solvers.methods.newton_cg import NewtonCG
from gradfit.engine.solvers.state import State, allowed_excess

_FIRST_GAP = 0.01  # of the value
_FALL = 0.1
_LAST_GAP = 0.02  # of the excess that is allowed
_TO_BOUNDARY = 0.99  # a slope moves at most this share of the way to ±1


class InteriorPoint(NewtonCG):
    _slopes: Array
    _barrier: float

    def __init__(self, objective: Objective, tol: float, levels: Array) -> None:
        super().__init__(objective, tol, levels)
        self._l1 = objective.lasso * objective.free
        self._count = max(1, int(np.count_nonzero(self._l1)) * objective.loss.outputs)

    def begin(self, point: Point) -> State | None:
        self._barrier = _FIRST_GAP * point.value / self._count + 1e-100
        self._slopes = self._smoothed(point.theta)[2]
        self._caught_up = False
        return super().begin(point)

    def merit(self, point: Point) -> float:
        width, radius, _ = self._smoothed(point.theta)
        # r − |θ| − μ·log((μ + r) / 2μ), which is the smoothed |θ| less |θ| and a constant.
        rise = point.theta**2 / (radius + width)
        difference = width * width / (radius + abs(point.theta)) - width - width * np.log1p(rise / (2 * width))
        return point.value + float((difference @ self._l1).sum())

    def learn(self, before: Point, after: Point, length: float) -> None:
        theta, slopes = before.theta, self._slopes
        width, radius, _ = self._smoothed(theta)
        moved = ((1 - slopes * theta / radius) * (after.theta - theta) / length + theta) / (width + radius)
        self._slopes = moved.clip(slopes - _TO_BOUNDARY * (1 + slopes), slopes + _TO_BOUNDARY * (1 - slopes))
        if self._caught_up and length > self.short_step:
            least = _LAST_GAP * allowed_excess(self.tol, after.value, 0.0) / self._count
            self._barrier = min(self._barrier, max(_FALL * self._barrier, least))

    def finish(self, state: State) -> Point:
        """The barrier keeps coefficients just off 0. Those that a proximal step would set to 0 are set to it."""
        point = super().finish(state)
        assert self._system
        diagonal = np.maximum(self._system.diagonal - self._system.hessian.penalty_curvature, 0.0)
        zero = abs(diagonal * point.theta - point.gradient) < self._l1
        rounded = self.objective.evaluate(np.where(zero, 0.0, point.theta))
        return rounded if rounded.value <= state.point.value + state.noise else point

    def _smoothed(self, theta: Array) -> tuple[Array, Array, Array]:
        """μ, r and the barrier's own slope."""
        width = self._barrier / np.where(self._l1 > 0, self._l1, 1.0)
        radius = np.hypot(width, theta)
        return width, radius, theta / (width + radius)

    def _newton_state(self, point: Point) -> State:
        width, radius, slopes = self._smoothed(point.theta)
        # 1 − u·θ / r, written so that it doesn't cancel.
        bend = (width * width / (radius + abs(point.theta)) + abs(point.theta) - self._slopes * point.theta) / radius
        hessian = Hessian(self.objective, self.curvature, self._l1 * bend / (width + radius))
        self._system, floor = NewtonSystem(hessian, self._levels), self._barrier * self._count
        state = self._solved(self._system, point, point.gradient + self._l1 * slopes, floor)
        self._caught_up = state.step.gain <= floor
        return state
