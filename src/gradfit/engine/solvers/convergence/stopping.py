"""The stopping tests. Every claim of an optimum, or of none, is made by ``Proof``."""

from __future__ import annotations

from dataclasses import dataclass

from gradfit.engine.objective import Objective
from gradfit.engine.solvers.convergence.duality_gap import duality_gap
from gradfit.engine.solvers.convergence.newton_decrement import newton_decrement
from gradfit.engine.solvers.convergence.separation import Separation, find_separation, separating_iterate
from gradfit.engine.solvers.state import Gram, State, allowed_excess

# Shares of the null model's value. Without an optimum the value may fall to 0, and no excess would be small beside it.
_NEAR_INFIMUM = 1e-9
_NEAR_LIMIT = 1e-6  # with more excess than this, rows lose curvature along a step even where there is an optimum
_ONE_MISTAKE = 0.1  # a summed loss under this leaves no row on the wrong side, at ordinary weights
_MISJUDGED = 4  # a bound this many times the method's estimate shows that its curvature is wrong


@dataclass(frozen=True, eq=False)
class Decision:
    """``excess`` is how far the value is above the optimum's. ``refuted`` says that the method had misjudged it."""

    excess: float
    converged: bool = False
    refuted: bool = False
    separation: Separation | None = None

    @property
    def is_final(self) -> bool:
        return self.converged or self.separation is not None


@dataclass(frozen=True, eq=False)
class StoppingTest:
    """Takes the step's expected gain for the excess. It serves fits whose status never reaches a user."""

    tol: float

    def __call__(self, state: State) -> Decision:
        return Decision(state.step.gain, state.step.gain <= self._goal(state))

    def conclude(self, state: State) -> Decision:
        """The decision on a state from which no method can go on."""
        return self(state)

    def _goal(self, state: State) -> float:
        return allowed_excess(self.tol, state.point.value, state.rounding)


@dataclass(frozen=True, eq=False)
class Proof(StoppingTest):
    """Where a method expects the optimum to be near, bounds the excess, or finds that there is no optimum.

    ``null_value`` is the objective without X.
    """

    objective: Objective
    null_value: float

    def __call__(self, state: State) -> Decision:
        objective, point = self.objective, state.point
        near = state.excess <= self._goal(state)
        if objective.may_lack_optimum:
            perfect = objective.loss.classifies and point.value * objective.source.rows < _ONE_MISTAKE
            if perfect and (separation := separating_iterate(objective, point.theta)):
                return Decision(point.value, separation=separation)
            near |= state.is_slow and state.step.gain <= max(self.tol, _NEAR_INFIMUM) * self.null_value
        return self._bounded(state, last=False) if near else Decision(state.excess)

    def conclude(self, state: State) -> Decision:
        return self._bounded(state, last=True)

    def _bounded(self, state: State, last: bool) -> Decision:
        objective, point, evidence, goal = self.objective, state.point, state.evidence, self._goal(state)
        if isinstance(evidence, Gram):
            bound = newton_decrement(objective, point, evidence)
        else:
            bound = duality_gap(objective, point, evidence())
        # No loss is under its saturated value, so the value itself bounds the excess.
        excess = min(bound.excess, point.value)
        if objective.may_lack_optimum and (bound.is_suspect or last):
            at_limit = bound.step.gain <= max(_NEAR_LIMIT * self.null_value, state.rounding) or excess <= goal
            if (at_limit or last) and (separation := find_separation(objective, evidence, point.theta, bound.step)):
                return Decision(bound.step.gain, separation=separation)
            excess = bound.excess
        return Decision(excess, excess <= goal, refuted=excess > max(goal, _MISJUDGED * state.excess))
