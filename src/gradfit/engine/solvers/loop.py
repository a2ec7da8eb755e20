"""The one loop. It serves ``fit``, the solves on a sample, cross-validation and ``partial_fit``."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import count

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Point
from gradfit.engine.solvers.convergence.stopping import Decision, StoppingTest
from gradfit.engine.solvers.state import State, StepMethod

Observer = Callable[[Point], object]


def descend(
    method: StepMethod, state: State, test: StoppingTest, observe: Observer | None = None, max_steps: int = -1
) -> tuple[State, Decision]:
    """Step until the test is satisfied, the method gives up, or the steps run out. ``observe`` sees each new point."""
    for steps in count():
        decision = test(state)
        if decision.is_final or steps == max_steps or not (following := method.step(state, decision.refuted)):
            break
        if observe and following.point is not state.point:
            observe(following.point)
        state = following
    return state, decision


def descend_in_turn(
    methods: Iterable[StepMethod], theta: Array, test: StoppingTest, observe: Observer | None = None
) -> tuple[StepMethod, State, Decision]:
    """Each method goes on from where the one before it gave up. The last one must suit every problem."""
    for candidate in methods:
        if first := candidate.start(theta):
            if observe and first.point.theta is not theta:
                observe(first.point)
            method, (state, decision) = candidate, descend(candidate, first, test, observe)
            if decision.is_final:
                return method, state, decision
            theta = state.point.theta
    return method, state, test.conclude(state)
