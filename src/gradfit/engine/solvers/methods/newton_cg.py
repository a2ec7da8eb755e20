"""Newton's method for any number of parameters, by passes over the rows. It is the last resort for wide problems."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian, curvature_at
from gradfit.engine.solvers.curvature.dual_point import DualPoint, gradient_noise
from gradfit.engine.solvers.curvature.systems import System, newton_system
from gradfit.engine.solvers.methods.line_search import LineSearchMethod
from gradfit.engine.solvers.state import State, Step, allowed_excess

_LOOSEST_FORCING, _TIGHTEST_FORCING = 0.1, 1e-6  # the squared residual that a step may leave, as a share of its gain
_DIMINISHING = 0.1  # Nash and Sofer's test: an iteration that adds less than this share of the mean gain ends the solve
_HARMLESS = 1e-4  # the rounding error that a step may add, as a share of its gain and of the excess that is allowed
_MAX_PASSES = 20_000  # for the whole method, so that a hopeless fit ends
_GAP_SHARE = 0.5  # of the excess that is allowed, for the penalty's part of the duality gap


class NewtonCG(LineSearchMethod):
    """Truncated Newton. Near the optimum, each solve goes on until its residual gives a small duality gap.

    ``levels`` is the category to eliminate.
    """

    max_steps = 300
    short_step = 0.1

    def __init__(self, objective: Objective, tol: float, levels: Array) -> None:
        super().__init__(objective, tol)
        self._levels, self._first_pass = levels, objective.meter.passes
        self._scaling_power = 2
        self._system: System | None = None

    def measure(self, theta: Array) -> None:
        self.curvature, self._system = curvature_at(self.objective, theta, self.damping), None

    def learn(self, before: Point, after: Point, length: float) -> None:
        """The curvature is measured at every point, so no history is kept."""

    def propose(self, point: Point) -> State | None:
        if self.objective.meter.passes - self._first_pass > _MAX_PASSES:
            return None
        if not self.is_fresh(point):
            self.measure(point.theta)
        return self._newton_state(point)

    def refresh(self, point: Point) -> bool:
        self._scaling_power = 1
        return super().refresh(point)

    def _penalty_gap(self, theta: Array, dual_gradient: Array, noise: Array, value: float) -> float:
        """With what scaling the dual point costs the rows. That is usually of second order, and at worst of first."""
        gap, scale = self.objective.penalty.conjugate_gap(theta, dual_gradient, noise, value)
        return gap + (1 - scale) ** self._scaling_power * value

    def _newton_state(self, point: Point) -> State:
        self._system = self._system or newton_system(Hessian(self.objective, self.curvature), self._levels)
        return self._solved(self._system, point, point.gradient, None if self.objective.loss.quadratic else 0.0)

    def _solved(self, system: System, point: Point, gradient: Array, floor: float | None) -> State:
        """The state from solving for this gradient. ``floor`` is the excess that no solve could remove.

        It is None if the step will reach the optimum, so that the solve is never cut short.
        """
        objective, theta, curvature = self.objective, point.theta, system.hessian.penalty_curvature
        rounding = objective.rounding(theta, system.diagonal)
        goal = _GAP_SHARE * allowed_excess(self.tol, point.value, rounding)
        least_noise = system.block.noise(gradient_noise(system.diagonal, point.value), point.value)
        unresolved = np.sqrt(system.diagonal) * ~system.block.resolved
        of_penalty, earlier = gradient - point.gradient + objective.ridge * theta, 0.0
        for count, (found, residual, size) in enumerate(system.iterates(gradient)):
            gain = 0.5 * float(np.vdot(gradient, found))
            if count and objective.rounding(theta - found, system.diagonal) > 4 * rounding + _HARMLESS * (
                goal + earlier
            ):
                break  # it has run off along an aliased direction, where the scores would lose their digits
            noise = least_noise + unresolved * objective.rounding(found, system.diagonal) ** 0.5  # that of H·found
            solution, dual_gradient = found, residual - of_penalty + curvature * found
            if self._penalty_gap(theta - solution, dual_gradient, noise, point.value) <= goal:
                break
            if floor is not None and gain + floor > goal:
                forcing = min(_LOOSEST_FORCING, max(_TIGHTEST_FORCING, gain / (point.value + 1e-300)))
                if size <= forcing * gain and count and count * (gain - earlier) <= _DIMINISHING * gain:
                    break
            earlier = gain
        step, dual = Step.downhill(gradient, solution), DualPoint(system.block, -solution, dual_gradient, noise)
        excess = step.gain + self._penalty_gap(theta, dual_gradient, noise, point.value)
        return State(point, step, min(excess, point.value), rounding, lambda: dual, self.is_slow(step.gain))
