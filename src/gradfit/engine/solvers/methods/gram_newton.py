"""For up to a few thousand parameters: Newton's method with the Hessian of some rows, refined by L-BFGS."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import LossCurvature, relative_moves
from gradfit.engine.solvers.convergence.stopping import StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.active_set import proximal_newton_step
from gradfit.engine.solvers.curvature.lbfgs import LbfgsHistory
from gradfit.engine.solvers.curvature.sampling import Sample, importance_sample, is_thin, uniform_sample
from gradfit.engine.solvers.loop import descend
from gradfit.engine.solvers.methods.line_search import LineSearchMethod
from gradfit.engine.solvers.state import Gram, Seed, State, Step

_MAX_DRAWS = 6  # after these, all the rows are used
_DRIFT = 0.3  # the change in curvature along a step that is worth measuring again for
_FAR = 0.05  # a move that is worth this share of the objective
_ROWS_PER_PARAMETER = 20  # a sample with fewer gets the size of the curvature wrong
_SAMPLE_TRIAL = 8  # slow steps that a sample gets, beyond twice the cost of another
_SAMPLE_STEPS = 12  # for solving a sample, which only gives a start
_SAMPLE_TOL = 0.05  # of a sample's own error, parameters / rows. A closer solution is no better a start
_MISLED = 50  # times that error. A sample's optimum with more excess shows that it lacks rows that matter
_CHEAP, _SHORT_IF_CHEAP = 3, 0.3  # a Hessian that costs under three passes is measured again after any short step
_PATIENCE = 8  # passes that a Gram matrix costs, for each refutation that is answered with a step instead
_FEW_ALIASED = 32
_CRAWL, _MAX_CRAWLS = 0.9, 8  # steps under an L1 penalty that leave this share of the gain, or that are refuted


class GramNewton(LineSearchMethod):
    """When steps go badly it escalates: it measures again, draws rows by importance, and at last uses all the rows."""

    max_steps = 400
    factor: CholeskyFactor

    def __init__(self, costs: Costs, tol: float, seed: Seed, sample: Sample | None = None) -> None:
        super().__init__(costs.objective, tol)
        self._costs, self._seed = costs, seed
        if sample is None and costs.sample_size < self.objective.source.rows:
            sample = uniform_sample(self.objective, costs.sample_size, self._rng)
        self.sample = sample or Sample(self.objective)
        self._draws = self._drawn_at = self._measured_at = self._crawls = self._refutations = 0
        if costs.gram_in_passes < _CHEAP:
            self.short_step = _SHORT_IF_CHEAP

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)  # making one takes a twentieth of a small fit

    def start(self, theta: Array, vetted: bool = True) -> State | None:
        """Mini-batch before batch: it starts at the sample's own optimum, if all the rows agree with that.

        Unless ``vetted``, the first sample is kept, however thin.
        """
        if self.sample.is_partial and not theta[:, 1:].any():
            null_value, found = self.objective.value_of_intercept(theta), self._sample_optimum(theta)
            point = self._vetted(found, theta, null_value) if vetted else self.objective.evaluate(found)
            if point.value < null_value:
                return self.propose(point)
        point = self.objective.evaluate(theta)
        self.measure(theta, vetted)
        # With more columns than rows, the active-set method is slow, and only the penalty parts the aliased directions.
        aliased = self._costs.proving and not self.objective.penalty.is_smooth and len(self.factor.null) > _FEW_ALIASED
        return None if aliased else self.propose(point)

    def under(self, objective: Objective, point: Point) -> State:
        """Go on with another penalty, from a point evaluated under it. The rows' Gram matrix is kept."""
        change, self.objective = objective.ridge - self.objective.ridge, objective
        sampled = (
            replace(self.sample.objective, l1=objective.l1, l2=objective.l2) if self.sample.is_partial else objective
        )
        self.sample, self.history = replace(self.sample, objective=sampled), LbfgsHistory()
        self.steps = self._measured_at = self._drawn_at = self._stalls = self._crawls = 0
        self._last_gain = np.inf
        if self.has_moved_far(point):
            self.measure(point.theta, vetted=False)
        elif change.any():
            matrix = self.factor.matrix + np.diag(np.tile(change, len(point.theta)))
            self.factor = CholeskyFactor(self.hessian_of(sampled, self.curvature), objective.free, matrix)
        return self._state(point)

    def has_moved_far(self, point: Point, share: float = _FAR) -> bool:
        """Whether the curvature has probably changed since it was measured. Asking costs no pass."""
        if self.objective.loss.quadratic:
            return False
        move = (point.theta - self.curvature.theta).ravel()
        return bool(move @ self.factor.matrix @ move > share * point.value)

    def measure(self, theta: Array, vetted: bool = True) -> None:
        """If ``vetted``, other rows are drawn until they cover every direction."""
        self.history, self._measured_at = LbfgsHistory(), self.steps
        self.curvature = LossCurvature(self.objective.loss, theta, self.damping)
        self.factor = CholeskyFactor(self.hessian_of(self.sample.objective, self.curvature), self.objective.free)
        if vetted and self._is_thin():
            self.resample(theta)

    def propose(self, point: Point) -> State:
        state = self._state(point)
        if not (state.is_slow and state.step.gain > state.rounding):
            return state
        cost = self._costs.gram_in_steps
        if self.sample.is_partial and self.steps - self._drawn_at >= _SAMPLE_TRIAL + 2 * cost:
            self.resample(point.theta)
        elif not self.is_fresh(point) and 4 * (self.steps - self._measured_at) >= cost and self._has_drifted(state):
            self.measure(point.theta)
        else:
            return state
        return replace(self._state(point), is_slow=True)

    def step(self, state: State, refuted: bool) -> State | None:
        # The active-set method crawls along directions of tiny curvature, where an interior-point method doesn't.
        crawls = (refuted and not self.can_improve(state.point)) or state.step.gain > _CRAWL * self._last_gain
        self._crawls += crawls and not (self.objective.penalty.is_smooth or self.sample.is_partial)
        return None if self._crawls > _MAX_CRAWLS else super().step(state, refuted)

    def finish(self, state: State) -> Point:
        if not (self.objective.loss.quadratic and self.objective.penalty.is_smooth):
            return super().finish(state)
        point = state.point  # Newton's step on a quadratic can be taken on trust
        return Point(point.theta + state.step.direction, point.value, point.gradient)

    def can_improve(self, point: Point) -> bool:
        return self.sample.is_partial or not self.is_fresh(point)

    def refresh(self, point: Point) -> bool:
        subgradient = self.objective.penalty.least_subgradient(point.theta, point.gradient)
        if self.sample.is_partial and self.factor.misses(subgradient, point.value):
            return self.resample(point.theta)
        self._refutations += 1
        # A step or two more may meet the bound, and cost far less than a large Gram matrix.
        patient = self.sample.is_partial and self._refutations <= self._costs.gram_in_passes / _PATIENCE
        return not patient and super().refresh(point)

    def resample(self, theta: Array) -> bool:
        if partial := self.sample.is_partial:
            self._draw(theta)
            self.measure(theta)
        return partial

    def _state(self, point: Point) -> State:
        objective, factor, rows = self.objective, self.factor, self.sample.objective.source.rows
        if objective.penalty.is_smooth:
            rescale = self.sample.is_partial and rows < _ROWS_PER_PARAMETER * point.theta.size
            step = Step.downhill(point.gradient, self.history.solve(point.gradient, factor.solve, rescale))
        else:
            matrix = self.history.corrected(factor.matrix)
            step = Step(*proximal_newton_step(objective, point, matrix, len(factor.basis))[:3])
        # The bound makes the sample's rows do the work of all the rows, so it is that many times the gain.
        excess = step.gain * objective.source.rows / rows
        rounding = objective.rounding(point.theta, factor.diagonal)
        return State(point, step, excess, rounding, Gram(self.sample, factor), self.is_slow(step.gain))

    def _is_thin(self) -> bool:
        return self.sample.is_partial and is_thin(self.sample, self.factor, self._rng)

    def _draw(self, theta: Array) -> None:
        """Choose new rows by their importance at theta. They are still to be measured."""
        self._draws, self._drawn_at, self._stalls = self._draws + 1, self.steps, 0
        arguments = self._costs.sample_size, self.sample, self.factor, theta, self._rng
        self.sample = (
            importance_sample(self.objective, *arguments) if self._draws <= _MAX_DRAWS else Sample(self.objective)
        )

    def _has_drifted(self, state: State) -> bool:
        if not self.objective.large:
            return True  # asking would cost as much as measuring
        now = LossCurvature(self.objective.loss, state.point.theta, self.damping)
        arguments = self.curvature, now, state.step.direction
        change, total = self.sample.objective.over_tiles(_drift, *arguments, vectors=3 * len(now.theta))
        return not change <= _DRIFT * total

    def _vetted(self, found: Array, start: Array, null_value: float) -> Point:
        """The first sample's optimum, which was ``found``, or else that of a second, drawn by importance.

        New rows are never measured at a theta that hasn't been tried on them, since they may overflow there.
        """
        if self._is_thin():
            self._draw(found)
        else:
            point = self.objective.evaluate(found)
            sampling_error = start.size / self._costs.sample_size * point.value
            if point.value < null_value and self._state(point).step.gain < _MISLED * sampling_error:
                return point
            # The sample lacks rows that matter: rare outcomes, heavy weights or outliers.
            self.measure(start, vetted=False)
            self._draw(start)
        point = self.objective.evaluate(self._sample_optimum(start))
        if point.value < null_value and self._is_thin():
            self.resample(point.theta)
        return point

    def _sample_optimum(self, start: Array) -> Array:
        sampled = self.sample.objective
        if sampled.loss.quadratic:
            self.measure(start, vetted=False)
            return start + self._state(sampled.evaluate(start)).step.direction
        tol = _SAMPLE_TOL * sampled.shape[1] / sampled.source.rows
        method = GramNewton(Costs(sampled, tol, proving=False), tol, self._rng)
        state = method.start(start, vetted=False)
        assert state
        state, _ = descend(method, state, StoppingTest(tol), max_steps=_SAMPLE_STEPS)
        self.measure(state.point.theta, vetted=False)
        return state.point.theta


def _drift(tile: Tile, measured: LossCurvature, now: LossCurvature, direction: Array) -> tuple[float, float]:
    old_h = measured.at(tile)
    squares = relative_moves(old_h, tile.dot(direction)) ** 2
    return float((abs(now.at(tile) - old_h) * squares).sum()), float((old_h * squares).sum())
