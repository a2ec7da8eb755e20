"""For sparse rows under one L2 strength: stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013).

Each row remembers a slope m, and the coefficients are always −Xᵀm / (l2·n). Visiting a row moves its m to the slope at
the score that it would then have. The intercept is one more column, whose penalty is centred on its latest value after
each epoch. That is the method of multipliers, and leaves it unpenalised in the end.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numba import uint64

from gradfit.engine.arrays import Array
from gradfit.engine.blocks import rows, simd  # noqa: F401  (simd gives the formulas their compiled exp and log)
from gradfit.engine.blocks.jit import call, formula, helper, kernel, summing_helper
from gradfit.engine.losses.elementary import exp
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import curvature_at
from gradfit.engine.solvers.curvature import dual_point
from gradfit.engine.solvers.state import Seed, State, Step, StepMethod, allowed_excess

_INTERCEPT = 0.3  # its column's square, as a share of a row's mean square. Less would slow it, and more the rest
_MAX_COUPLING = 60  # l2·n times a row's curvature and square. The number of epochs grows with it
_TRIAL, _SLOWEST = 8, 0.8  # over this many epochs, each must cut the residual to this share, or L-BFGS is better
_MAX_REPEATS = 6  # more would outrun the rows that are left out
_AHEAD = 4  # rows; their entries are fetched while the present one is used
_LANES = 8  # the classes are padded to whole vectors
_RETRY = 0.2  # of a residual that proved too much, which is the next aim


class DualDescent(StepMethod):
    """One step is as many epochs as should reach the optimum, as a pass to look at the result costs as much as one."""

    def __init__(self, objective: Objective, tol: float, seed: Seed) -> None:
        super().__init__(objective, tol)
        self._rng = np.random.default_rng(seed)
        self._residuals: list[float] = []

    def start(self, theta: Array) -> State | None:
        objective, (outputs, width) = self.objective, self.objective.shape
        [block] = objective.source.visit()
        self._matrix, self._rows = rows.csr_parts(block.sparse), rows.row_data(block)
        self._squares = np.empty(block.rows)
        _row_squares(self._matrix[0], self._matrix[2], self._squares)
        self._rate = 1 / (float(objective.l2.max()) * objective.total_weight)
        mean_square = float(np.average(self._squares, weights=block.weights))
        heaviest = 1.0 if block.weights is None else float(np.average(block.weights, weights=block.weights))
        if not 0 < mean_square * heaviest * self._rate * (objective.loss.largest_curvature or np.inf) < _MAX_COUPLING:
            return None
        self._intercept_square = _INTERCEPT * mean_square * objective.free[0]
        # In single precision, and with a column's classes side by side, so that each nonzero touches one cache line.
        lanes = 1 if outputs == 1 else -(-outputs // _LANES) * _LANES
        self._coef = np.zeros((width - 1, lanes), np.float32)
        self._slopes, self._intercept = np.zeros((block.rows, outputs)), objective.scaling.to_data_units(theta)[:, 0]
        return self._after_epochs(np.inf)

    def step(self, state: State, refuted: bool) -> State | None:
        return None if self._is_slow() else self._after_epochs(_RETRY * self._residuals[-1])

    def _after_epochs(self, aim: float) -> State | None:
        objective, loss = self.objective, self.objective.loss
        while True:
            value, residual = self._epoch(self._rng.permutation(len(self._slopes)))
            if loss.goes_flat and self._residuals:
                # Most rows are beyond the margin and have no slope, so the others are visited several times as often.
                [support] = self._slopes[:, 0].nonzero()
                for _ in range(min(_MAX_REPEATS, len(self._slopes) // (1 + 2 * len(support)))):
                    self._epoch(self._rng.permutation(support))
            self._residuals.append(residual / objective.total_weight)
            goal = allowed_excess(self.tol, value / objective.total_weight, 0.0)
            if (self._expected() <= goal and self._residuals[-1] <= aim) or self._is_slow():
                break
        if not np.isfinite(residual):
            return None
        parameters = np.column_stack([self._intercept, self._coef[:, : loss.outputs].T])
        point = objective.evaluate(objective.scaling.from_data_units(parameters))
        return State(point, Step(np.zeros(1), 0.0, self._expected()), self._expected(), 0.0, partial(self._dual, point))

    def _dual(self, point: Point) -> dual_point.DualPoint:
        return dual_point.after_step(self.objective, point, curvature_at(self.objective, point.theta), np.zeros(1))

    def _epoch(self, order: Array) -> tuple[float, float]:
        loss, weights = self.objective.loss, self._rows[1]
        arguments = *self._matrix, *self._rows, order, self._squares, self._rate, self._intercept_square
        state = self._coef, self._intercept, self._slopes
        if loss.outputs == 1:
            sums = _epoch(formula(loss.formula), loss.constant, *arguments, *state)
        else:
            scratch = np.zeros((2, self._coef.shape[1]), np.float32), np.empty((3, loss.outputs))
            sums = _multiclass_epoch(*arguments, *state, *scratch)
        self.objective.meter.passes += len(order) / len(self._slopes)
        total = weights @ self._slopes if len(weights) else self._slopes.sum(axis=0)
        self._intercept -= self._rate * self._intercept_square * total
        return sums

    def _expected(self) -> float:
        """The residual was summed on the way, so the epoch's end is about half an epoch better."""
        last, before = self._residuals[-1], self._residuals[-2 if len(self._residuals) > 1 else -1]
        return last * min(1.0, last / (before + 1e-300)) ** 0.5

    def _is_slow(self) -> bool:
        recent = self._residuals[-1 - _TRIAL :]
        return not recent[-1] < np.inf or (len(recent) > _TRIAL and not recent[-1] < _SLOWEST**_TRIAL * recent[0])


@kernel
def _row_squares(data: Array, indptr: Array, squares: Array) -> None:
    for row in range(len(squares)):
        squares[row] = _sum_of_squares(data, uint64(indptr[row]), uint64(indptr[row + 1]))


@summing_helper
def _sum_of_squares(data: Array, start: int, stop: int) -> float:
    total = 0.0
    for entry in range(start, stop):
        total += float(data[entry]) ** 2
    return total


@summing_helper
def _dot(data: Array, indices: Array, start: int, stop: int, coef: Array) -> float:
    total = 0.0
    for entry in range(start, stop):
        total += data[entry] * coef[indices[entry], 0]
    return total


@helper
def _fetch_ahead(data: Array, indices: Array, indptr: Array, order: Array, place: int) -> None:
    rows.prefetch_sparse((data, indices, indptr, 0), order[min(place + _AHEAD, len(order) - 1)])


@kernel
def _epoch(
    loss: Any,
    constant: float,
    data: Array,
    indices: Array,
    indptr: Array,
    y: Array,
    weights: Array,
    offset: Array,
    order: Array,
    squares: Array,
    rate: float,
    intercept_square: float,
    coef: Array,
    intercept: Array,
    slopes: Array,
) -> tuple[float, float]:
    """Gives the summed loss, and what the rows' slopes less their m add to the duality gap, both as they were met."""
    total = residual = 0.0
    bias = intercept[0]
    for row in range(len(y)):
        bias -= rate * intercept_square * slopes[row, 0] * (weights[row] if len(weights) else 1.0)
    for place in range(len(order)):
        _fetch_ahead(data, indices, indptr, order, place)
        row = order[place]
        start, stop, weight = uint64(indptr[row]), uint64(indptr[row + 1]), weights[row] if len(weights) else 1.0
        if weight == 0:
            continue
        z = bias + _dot(data, indices, start, stop, coef) + (offset[row] if len(offset) else 0.0)
        value, slope, h = call(loss, (z, y[row], constant))
        miss, reach = slope - slopes[row, 0], weight * rate * (squares[row] + intercept_square)
        total, residual = total + weight * value, residual + 0.5 * weight * reach * miss * miss
        if miss == 0:
            continue
        # Two Newton steps on change = slope(z − reach·change) − m. The secant stops the second from swinging back.
        change = miss / (1 + reach * h)
        _, moved, h = call(loss, (z - reach * change, y[row], constant))
        change += (moved - slopes[row, 0] - change) / (1 + max(reach * h, (slope - moved) / change))
        slopes[row, 0] += change
        bias -= weight * rate * change * intercept_square
        for entry in range(start, stop):
            coef[indices[entry], 0] -= weight * rate * change * data[entry]
    return total, residual


@kernel
def _multiclass_epoch(
    data: Array,
    indices: Array,
    indptr: Array,
    y: Array,
    weights: Array,
    offset: Array,
    order: Array,
    squares: Array,
    rate: float,
    intercept_square: float,
    coef: Array,
    intercept: Array,
    slopes: Array,
    narrow: Array,
    work: Array,
) -> tuple[float, float]:
    """The same for softmax. A row takes one Newton step, with the larger of its present and remembered curvature."""
    classes, lanes = uint64(slopes.shape[1]), uint64(coef.shape[1])
    z, move, bias, miss, h = narrow[0], narrow[1], work[0], work[1], work[2]
    total = residual = 0.0
    for k in range(classes):
        bias[k] = intercept[k]
    for row in range(len(y)):
        for k in range(classes):
            bias[k] -= rate * intercept_square * slopes[row, k] * (weights[row] if len(weights) else 1.0)
    for place in range(len(order)):
        _fetch_ahead(data, indices, indptr, order, place)
        row, following = order[place], order[min(place + 1, len(order) - 1)]
        start, stop, weight = uint64(indptr[row]), uint64(indptr[row + 1]), weights[row] if len(weights) else 1.0
        if weight == 0:
            continue
        for k in range(lanes):
            z[k] = 0.0
        for entry in range(start, stop):
            x, column = np.float32(data[entry]), indices[entry]
            for k in range(lanes):
                z[k] += x * coef[column, k]
        for entry in range(uint64(indptr[following]), uint64(indptr[following + 1])):
            rows.prefetch(coef[indices[entry]], 0, lanes)

        own, top, odds = uint64(y[row]), -np.inf, 0.0
        for k in range(classes):
            h[k] = z[k] + bias[k]
            top = max(top, h[k])
        total += weight * (top - h[own])
        for k in range(classes):
            h[k] = exp(h[k] - top)
        for k in range(classes):
            odds += h[k]
        total += weight * np.log(odds)
        reach = weight * rate * (squares[row] + intercept_square)
        # (I + reach·H)⁻¹·miss by the Sherman-Morrison formula, for H = diag(h) − h·hᵀ / Σh.
        above = below = 0.0
        for k in range(classes):
            probability, remembered = h[k] / odds, slopes[row, k] + (k == own)
            miss[k], larger = probability - remembered, max(probability, remembered * (slopes[row, own] != 0))
            residual += 0.5 * weight * reach * miss[k] * miss[k]
            miss[k], h[k] = miss[k] / (1 + reach * larger), larger / (1 + reach * larger)
            above, below = above + miss[k], below + h[k]
        for k in range(classes):
            change = miss[k] - h[k] * above / below
            slopes[row, k] += change
            move[k], bias[k] = weight * rate * change, bias[k] - weight * rate * change * intercept_square
        for entry in range(start, stop):
            x, column = np.float32(data[entry]), indices[entry]
            for k in range(lanes):
                coef[column, k] -= x * move[k]
    return total, residual
