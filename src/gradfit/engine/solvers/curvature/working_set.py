"""The quadratic model plus the L1 term, minimised over a working set by cyclic coordinate descent.

With one output, each column is centred on its mean under the curvature, without being made dense. That keeps the
intercept at its optimum after every move. Anderson extrapolation of each few sweeps speeds up correlated columns
(Bertrand and Massias, 2021).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import uint64

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.jit import kernel
from gradfit.engine.objective import Point
from gradfit.engine.objective.curvature import Hessian, StoredCurvature
from gradfit.engine.sources.column_store import ColumnStore, add_column, weighted_dot

_SWEEPS = 5  # between extrapolations
_LEAST_VIOLATION = 1e-13  # of the L1 strength; rounding error leaves this much
_LEAST_CURVATURE = 1e-12  # of a column's own, so that one that is constant where there is curvature can still move


class Minimum(NamedTuple):
    """The working set's ``values`` and Hessian ``diagonal``, the model's ``gain``, and the values of X visited.

    ``violation`` is the largest error in the optimality conditions, as a share of the L1 strength.
    """

    values: Array
    diagonal: Array
    gain: float
    violation: float
    work: int


class QuadraticModel:
    """About a point, for the coefficients at these ``outputs`` and ``columns``. The Hessian's curvature is stored."""

    def __init__(self, store: ColumnStore, hessian: Hessian, point: Point, outputs: Array, columns: Array) -> None:
        objective, curvature = hessian.objective, hessian.curvature
        assert isinstance(curvature, StoredCurvature)
        h, self._l2 = curvature.h, np.broadcast_to(hessian.penalty_curvature, objective.shape)[outputs, columns]
        self._start, self._gradient = point.theta[outputs, columns], point.gradient[outputs, columns]
        self._l1, self._h = objective.lasso[columns], h / objective.total_weight
        self._columns = store.values, store.indices, store.starts[columns], store.counts[columns], outputs
        # A row's curvature is diag(h) − h·shareᵀ. With one output there is no second term.
        self._shares = None if len(h) == 1 else h / (h.sum(axis=0) + 1e-300)
        self._sums, self._diagonal = np.empty((2, len(columns)))
        _moments(
            *self._columns,
            self._h if self._shares is None else self._h * (1 - self._shares),
            self._sums,
            self._diagonal,
        )
        self._mass = (
            self._sums[0] + self._l2[0] if len(h) == 1 and objective.free[0] else 0.0
        )  # the intercept's curvature
        self._centred = bool(self._mass > 0)
        self._means = self._sums / self._mass if self._centred else np.zeros(len(columns))
        # Columns in the data's order would often be neighbours that overlap, which is the slowest order.
        self._order = np.argsort(np.arange(self._centred, len(columns)) * 0.6180339887498949 % 1) + self._centred

    def minimised(self, forcing: float, goal: float, exactness: float, max_work: int) -> Minimum:
        """While the gain exceeds the ``goal``, it stops at a sweep that adds a share ``forcing`` of it.

        Under the goal, it goes on until the violation is within ``exactness``.
        """
        means, sweep = self._means, int(self._columns[3].sum()) + 8 * len(self._start)
        gradient = self._gradient - means * self._gradient[0] if self._centred else self._gradient
        curvature = np.maximum(self._diagonal - means * self._sums, _LEAST_CURVATURE * self._diagonal) + self._l2
        # Each row of these is one sweep's result: the coefficients, and the rows' moves with their mean under h.
        values = np.tile(self._start, (_SWEEPS + 1, 1))
        moves = np.zeros((_SWEEPS + 1, len(self._h) + (self._shares is not None), self._h.shape[1]))
        terms = self._h, self._shares, gradient, curvature, self._sums, means, self._l1, self._l2, self._start
        gain, work, done = 0.0, 0, 0
        while True:
            done += 1
            values[done], moves[done] = values[done - 1], moves[done - 1]
            last, violation = _sweep(*self._columns, self._order, *terms, values[done], moves[done])
            gain, work = gain + last, work + sweep
            if (
                not (last > forcing * gain if gain > goal else violation > max(exactness, _LEAST_VIOLATION))
                or work > max_work
            ):
                break
            if done == _SWEEPS:
                gain += self._extrapolate(values, moves, gradient)
                done = 0
        found = values[done]
        if self._centred:
            gain += 0.5 * self._gradient[0] ** 2 / self._mass
            found[0] -= self._gradient[0] / self._mass + means @ (found - self._start)
        return Minimum(found, self._diagonal + self._l2, gain, violation, work)

    def _extrapolate(self, values: Array, moves: Array, gradient: Array) -> float:
        """Puts the best of the last sweep and the extrapolation in the first row, and gives the gain from that."""
        changes = np.diff(values, axis=0)
        products = changes @ changes.T
        weights = np.linalg.solve(products + (1e-14 * products.trace() + 1e-300) * np.eye(_SWEEPS), np.ones(_SWEEPS))
        weights /= weights.sum()
        last, last_moves = values[-1], moves[-1]
        change, shift = weights @ (values[1:] - last), np.tensordot(weights, moves[1:] - last_moves, 1)
        change[last == 0] = np.where((values[1:, last == 0] == 0).all(axis=0), 0.0, change[last == 0])
        step, outputs = last - self._start, len(self._h)
        relative = shift if self._shares is None else shift[:outputs] - shift[outputs]
        rise = float(np.vdot(self._h * relative, last_moves[:outputs] + 0.5 * shift[:outputs]))
        rise -= (self._means @ change) * (self._sums @ (step + 0.5 * change))
        rise += change @ (gradient + self._l2 * (step + 0.5 * change)) + self._l1 @ (abs(last + change) - abs(last))
        values[0], moves[0] = (last + change, last_moves + shift) if rise < 0 else (last, last_moves)
        return -rise if rise < 0 else 0.0


@kernel
def _moments(
    values: Array, indices: Array, starts: Array, counts: Array, outputs: Array, h: Array, sums: Array, squares: Array
) -> None:
    for c in range(len(starts)):
        weights, first, second = h[outputs[c]], 0.0, 0.0
        for i in range(counts[c]):
            x = values[starts[c] + i]
            weighted = x * weights[i if counts[c] == len(weights) else uint64(indices[starts[c] + i])]
            first, second = first + weighted, second + weighted * x
        sums[c], squares[c] = first, second


@kernel
def _sweep(
    values: Array,
    indices: Array,
    starts: Array,
    counts: Array,
    outputs: Array,
    order: Array,
    h: Array,
    shares: Array | None,
    gradient: Array,
    curvature: Array,
    sums: Array,
    means: Array,
    l1: Array,
    l2: Array,
    origin: Array,
    coef: Array,
    moves: Array,
) -> tuple[float, float]:
    """Moves each coefficient to its own optimum. Gives the model's gain, and the largest violation that was met."""
    gain = violation = shift = 0.0
    for c in range(len(coef)):
        shift += means[c] * (coef[c] - origin[c])
    for c in order:
        start, count, output, old = starts[c], counts[c], outputs[c], coef[c]
        slope = gradient[c] + l2[c] * (old - origin[c]) - sums[c] * shift
        slope += weighted_dot(values, indices, start, count, h[output], moves[output])
        if shares is not None:
            slope -= weighted_dot(values, indices, start, count, h[output], moves[len(h)])
        target = curvature[c] * old - slope
        new = (target - min(max(target, -l1[c]), l1[c])) / curvature[c] if curvature[c] > 0 else old * (l1[c] == 0)
        if new == old:
            continue
        move, coef[c] = new - old, new
        gain -= move * (slope + 0.5 * curvature[c] * move) + l1[c] * (abs(new) - abs(old))
        if l1[c] > 0:
            violation = max(violation, abs(move) * curvature[c] / l1[c])
        shift += means[c] * move
        add_column(values, indices, start, count, move, moves[output])
        if shares is not None:
            for i in range(count):
                row = i if count == shares.shape[1] else uint64(indices[start + i])
                moves[len(h), row] += move * values[start + i] * shares[output, row]
    return gain, violation
