"""For many columns under an L2 penalty: L-BFGS with a cheap preconditioner, until an exact method would have paid."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Point
from gradfit.engine.objective.curvature import Hessian, LossCurvature, curvature_at
from gradfit.engine.solvers.costs import FAIR_TRIAL, Costs
from gradfit.engine.solvers.curvature import dual_point
from gradfit.engine.solvers.curvature.diagonal import Diagonal
from gradfit.engine.solvers.curvature.lbfgs import LbfgsHistory
from gradfit.engine.solvers.curvature.sampling import rare_column_sample, uniform_sample
from gradfit.engine.solvers.curvature.two_level import TwoLevel
from gradfit.engine.solvers.methods.line_search import LineSearchMethod
from gradfit.engine.solvers.state import Seed, State, Step

_NEGLIGIBLE = 1e-9  # of a column's curvature. With a weaker penalty, only an exact solve makes the duality gap small
_UNIFORM_TRIAL = 15  # steps after which a uniform sample is suspected of lacking the rare columns' rows
_FIRST_STEPS, _FORESIGHT = 2, 6  # the steps from which the pace is measured, and after which it is trusted
_GRAM_STEPS = 15  # that a Gram matrix would still need
_LEAST_WAIT, _WAIT_SHARE = 3, 0.2  # steps before class blocks are measured again, and a share of their cost in passes
_OWN_SHARE = 8  # rows for each parameter. With more, the few that a class block takes hold little of its curvature
_MAX_REFUTATIONS = 3


class PreconditionedLbfgs(LineSearchMethod):
    """If it runs ``alone``, it keeps to a plain diagonal and never gives way."""

    max_steps = 1000
    _preconditioner: Diagonal

    def __init__(self, costs: Costs, tol: float, seed: Seed, alone: bool = False) -> None:
        super().__init__(costs.objective, tol)
        self._costs, self._rng = costs, np.random.default_rng(seed)
        self._alone, (self._head, self._head_rows) = alone, (0, 0) if alone else costs.two_levels()
        self._head_sample = uniform_sample(self.objective, self._head_rows, self._rng) if self._head else None
        self._by_class = not alone and costs.class_blocks_in_passes < np.inf
        outputs, width = self.objective.shape
        self._by_own_rows = self._by_class and self.objective.source.rows < _OWN_SHARE * outputs * width
        self._earlier: Diagonal | None = None
        self._measured_at = self._refutations = 0
        self._early_gain = math.inf

    def start(self, theta: Array) -> State | None:
        self.measure(theta)
        ridge, diagonal = self.objective.ridge, self._preconditioner.diagonal.reshape(theta.shape)
        # Class blocks still get far closer than conjugate gradients would for the same work.
        if self._costs.proving and not self._by_own_rows and ((ridge > 0) & (ridge < _NEGLIGIBLE * diagonal)).any():
            return None
        return self.propose(self.objective.evaluate(theta))

    def measure(self, theta: Array) -> None:
        self._measured_at = self.steps
        if self._by_class:
            from gradfit.engine.solvers.curvature.class_blocks import ClassBlocks  # it imports SciPy's linear algebra

            stored = curvature_at(self.objective, theta, self.damping) if self._by_own_rows else None
            self.curvature = stored or LossCurvature(self.objective.loss, theta, self.damping)
            earlier = self._earlier if isinstance(self._earlier, ClassBlocks) else None
            self._earlier = self._preconditioner = ClassBlocks(Hessian(self.objective, self.curvature), earlier)
            return
        self.curvature = LossCurvature(self.objective.loss, theta, self.damping)
        hessian = self.hessian_of(self.objective, self.curvature)
        if not self._head_sample:
            self._earlier = self._preconditioner = Diagonal(hessian, self._earlier, head=0)
            return
        if self._earlier and self.steps >= _UNIFORM_TRIAL:
            self._head_sample = rare_column_sample(hessian, Diagonal(hessian).diagonal, self._head_rows, self._rng)
        self._earlier = self._preconditioner = TwoLevel(hessian, self._earlier, self._head_sample.objective, self._head)

    def propose(self, point: Point) -> State | None:
        state = self._state(point)
        gain = state.step.gain
        if self.steps <= _FIRST_STEPS:
            self._early_gain = gain
        if not (state.is_slow and gain > state.rounding):
            return state
        if self._head and self._measured_at < _UNIFORM_TRIAL <= self.steps:
            self.history = LbfgsHistory()
        elif self.is_fresh(point) or not self._is_due():
            return state
        self.measure(point.theta)
        return self._state(point)

    def step(self, state: State, refuted: bool) -> State | None:
        self._refutations += refuted
        spent = self.steps > FAIR_TRIAL + self._costs.exact_in_passes or self._refutations > _MAX_REFUTATIONS
        return None if not self._alone and (spent or self._is_hopeless(state)) else super().step(state, False)

    def finish(self, state: State) -> Point:
        return state.point  # one more step would gain little

    def _state(self, point: Point) -> State:
        objective, preconditioner = self.objective, self._preconditioner
        rescale = not isinstance(preconditioner, TwoLevel)
        step = Step.downhill(point.gradient, self.history.solve(point.gradient, preconditioner.solve, rescale))
        excess = max(step.gain, preconditioner.duality_gap(point.gradient))
        rounding = objective.rounding(point.theta, preconditioner.diagonal)
        evidence = partial(self._dual_point, point, preconditioner.diagonal.reshape(objective.shape))
        return State(point, step, excess, rounding, evidence, self.is_slow(step.gain))

    def _dual_point(self, point: Point, diagonal: Array) -> dual_point.DualPoint:
        return dual_point.after_step(self.objective, point, curvature_at(self.objective, point.theta), diagonal)

    def _is_due(self) -> bool:
        """Each measurement lasts several times as long as the last. On many rows, a plain diagonal waits longer."""
        if self._by_own_rows:
            return self.steps >= 2 * self._measured_at + _LEAST_WAIT + _WAIT_SHARE * self._costs.class_blocks_in_passes
        worthwhile = self._head or self.steps > FAIR_TRIAL or not self.objective.large
        return bool(worthwhile) and self.steps >= 4 * (self._measured_at + 1)

    def _is_hopeless(self, state: State) -> bool:
        """Whether the steps still to come, at the pace so far, would cost more than a Gram matrix that is cheap."""
        cost = self._costs.gram_in_passes
        if self.steps < _FORESIGHT or not self.objective.large or cost > FAIR_TRIAL + _GRAM_STEPS:
            return False
        pace = np.log(self._early_gain / (state.step.gain + 1e-300)) / (self.steps - _FIRST_STEPS)
        remaining = state.excess if self._costs.proving else state.step.gain
        return bool(np.log(remaining / (self.tol * state.point.value + 1e-300)) > pace * (cost + _GRAM_STEPS))
