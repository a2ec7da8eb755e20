"""What a step method hands to the loop: where it is, where it would go, and what the stopping test may build on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.solvers.curvature.dual_point import DualPoint
from gradfit.engine.solvers.curvature.sampling import Sample

LEAST_TOL = 16 * EPSILON  # the objective itself is no more exact than this

Seed = int | np.random.Generator


@dataclass(frozen=True, eq=False)
class Step:
    """A proposed move, the objective's ``slope`` along it, and the ``gain`` that a quadratic model expects of it."""

    direction: Array
    slope: float
    gain: float

    @classmethod
    def downhill(cls, gradient: Array, solution: Array) -> Step:
        """The step to the bottom of a quadratic model, given H⁻¹g. It gains half the squared Newton decrement."""
        decrement = float(np.vdot(gradient, solution))
        return cls(-solution, -decrement, abs(decrement) / 2)


@dataclass(frozen=True, eq=False)
class Gram:
    """The Hessian of all the parameters on a ``sample`` of the rows, which may be all of them."""

    sample: Sample
    factor: CholeskyFactor


@dataclass(frozen=True, eq=False)
class State:
    """A point, with the step proposed from it.

    excess:    what the method expects the stopping test to find: how far the value is above the optimum's.
    rounding:  the excess that rounding the scores here would cause.
    evidence:  what the test can make a bound from: the whole Hessian, or a function that gives a dual point.
    is_slow:   whether the last step left most of the excess.
    """

    point: Point
    step: Step
    excess: float
    rounding: float
    evidence: Gram | Callable[[], DualPoint]
    is_slow: bool = False

    @property
    def noise(self) -> float:
        """The rounding error in the value."""
        value = abs(self.point.value)
        return LEAST_TOL * value + 2 * (value * self.rounding) ** 0.5 + self.rounding


def allowed_excess(tol: float, value: float, rounding: float) -> float:
    """The excess that is ``tol`` of the optimum's value, or else is all rounding error."""
    return max(max(tol, LEAST_TOL) / (1 + tol) * value, rounding)


class StepMethod(ABC):
    """A way from one state to the next. ``tol`` tells it how exactly to work, and never when to stop."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol = objective, tol

    @abstractmethod
    def start(self, theta: Array) -> State | None:
        """The first state, at theta or at a better point. None if the method doesn't suit the problem after all."""

    @abstractmethod
    def step(self, state: State, refuted: bool) -> State | None:
        """The next state, or None to give way to the next method.

        If the stopping test has ``refuted`` the state's estimate, the point may stay while the curvature is mended.
        """

    def finish(self, state: State) -> Point:
        """The answer from a state that has converged. It is no higher than the state's point."""
        return state.point
