"""The quadratic model plus the L1 term, minimised over a working set by coordinate descent.

With one output, each column is centred on its mean under the curvature, without being made dense. That keeps the
intercept at its optimum after every move.

The first sweeps read the columns. Once they have cost as much as the set's Gram matrix would, that takes over, as in
glmnet's covariance updates. Every slope is then known at all times, so only the coordinates that are furthest from
their optimum are moved. Those are mostly a few rare columns that nearly repeat each other, and need thousands of moves.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks import rows
from gradfit.engine.blocks.block import csr
from gradfit.engine.blocks.jit import helper, kernel
from gradfit.engine.objective import Point
from gradfit.engine.objective.curvature import Hessian, StoredCurvature
from gradfit.engine.sources.column_store import ColumnStore, add_column, weighted_dot

_LEAST_VIOLATION = 1e-13  # rounding error leaves this much
_LEAST_CURVATURE = 1e-12  # of a column's own, so that one that is constant where there is curvature can still move
_GREED = 0.3  # a coordinate is moved if its violation is this share of the last sweep's largest
_OVER_RELAXATION = 1.5  # it more than halves the moves on real text and ids
_BLAS_SPEED = 20  # products that BLAS does in the time of one in a sparse loop
_GRAM_BYTES = 40  # for each entry of the triangle: its value and index, there and in the whole matrix


class Minimum(NamedTuple):
    """The working set's ``values`` and Hessian ``diagonal``, the model's ``gain``, and the numbers visited.

    ``violation`` is the largest error in the optimality conditions, as a share of the L1 strength.
    """

    values: Array
    diagonal: Array
    gain: float
    violation: float
    work: int


class QuadraticModel:
    """For the coefficients at these ``outputs`` and ``columns``. The Hessian's curvature is stored."""

    def __init__(self, store: ColumnStore, hessian: Hessian, value: float, outputs: Array, columns: Array) -> None:
        objective, curvature = hessian.objective, hessian.curvature
        assert isinstance(curvature, StoredCurvature)
        self._spare_bytes, self._h = objective.source.spare_bytes, curvature.h / objective.total_weight
        self.members, self.h, self.gram = (outputs, columns), curvature.h, None
        self._l1 = objective.lasso[columns]
        self._l2 = np.broadcast_to(hessian.penalty_curvature, objective.shape)[outputs, columns]
        self._columns = store.values, store.indices, store.starts[columns], store.counts[columns], outputs
        # A row's curvature is diag(h) − h·shareᵀ. With one output there is no second term.
        self._shares = None if len(self._h) == 1 else self._h / (self._h.sum(axis=0) + 1e-300)
        self._sums, self._squares = np.empty((2, len(columns)))
        _moments(*self._columns, self._h * (1 if self._shares is None else 1 - self._shares), self._sums, self._squares)

        centred = self._shares is None and objective.free[0] and self._sums[0] + self._l2[0] > 0
        self._mass = self._sums[0] + self._l2[0] if centred else np.inf  # the intercept's curvature
        self._means = self._sums / self._mass
        self._curvature = (
            np.maximum(self._squares - self._means * self._sums, _LEAST_CURVATURE * self._squares) + self._l2
        )
        # An unpenalised coefficient's error passes to the others in the dual point, so it gets the least strength.
        self._units = np.where(self._l1 > 0, self._l1, self._l1.min(where=self._l1 > 0, initial=value**0.5 + 1e-300))
        # In the data's order, neighbours often overlap, which makes the slowest sweep. The golden ratio parts them.
        self._order = int(centred) + np.argsort(np.arange(int(centred), len(columns)) * 0.6180339887498949 % 1)

    def minimised(self, point: Point, forcing: float, goal: float, exactness: float, max_work: int) -> Minimum:
        """While the gain exceeds the ``goal``, it stops at a sweep that adds a share ``forcing`` of it.

        Under the goal, it goes on until the violation is within ``exactness``.
        """
        start, gradient = point.theta[self.members], point.gradient[self.members]
        entries, exactness = int(self._columns[3].sum()), max(exactness, _LEAST_VIOLATION)
        slopes = gradient - self._means * gradient[0]
        terms = self._order, self._curvature, self._sums, self._means, self._l1, self._l2, self._units, start
        values, moves = start.copy(), np.zeros((len(self._h) + (self._shares is not None), self._h.shape[1]))
        gain, work, gram_work = 0.0, 0, self._gram_work(entries)
        while self.gram is None:
            last, violation = _sweep(*self._columns, self._h, self._shares, slopes, *terms, values, moves)
            gain, work = gain + last, work + 2 * entries + len(values)
            if not (last > forcing * gain if gain > goal else violation > exactness) or work > max_work:
                break
            if 3 * work > gram_work:  # sweeps are slow to finish, so they get only a part of its cost
                self.gram = self._gram()
        if self.gram is not None:
            slopes += self.gram @ (values - start)
            for target in (max(forcing, exactness) if exactness < np.inf else forcing, exactness):
                more, violation, moved = _greedy_sweeps(
                    *rows.csr_parts(self.gram), slopes, *terms, values, target, max_work - work
                )
                gain, work = gain + more, work + moved
                if gain > goal:
                    break
        if self._mass < np.inf:
            gain += 0.5 * gradient[0] ** 2 / self._mass
            values[0] -= gradient[0] / self._mass + self._means @ (values - start)
        return Minimum(values, self._squares + self._l2, gain, violation, work)

    def _is_dense(self, entries: int) -> bool:
        return self._shares is None and entries == len(self._l1) * self._h.shape[1]

    def _gram_work(self, entries: int) -> float:
        """About what the Gram matrix costs. It is infinite if there may be no room for it."""
        size, pairs = len(self._l1), entries**2 / self._h.shape[1]
        if min(size**2, pairs) / 2 * _GRAM_BYTES > self._spare_bytes:
            return np.inf
        return pairs / (_BLAS_SPEED if self._is_dense(entries) else 1) + size**2 + 4 * entries

    def _gram(self) -> SparseMatrix:
        """Without the penalty, and without centring."""
        (values, _, starts, counts, _), size, count = self._columns, len(self._l1), self._h.shape[1]
        entries = int(counts.sum())
        if self._is_dense(entries):
            rooted = np.lib.stride_tricks.sliding_window_view(values, count)[starts] * np.sqrt(self._h)
            places = np.tile(np.arange(size, dtype=np.int32), size), np.arange(size + 1, dtype=np.int32) * size
            return csr((rooted @ rooted.T).ravel(), *places, size)
        ends, by_row = np.zeros(count + 1, np.uint64), (np.empty(entries), np.empty(entries, np.uint32))
        _by_row(*self._columns[:4], ends, *by_row)
        lengths = np.diff(ends[:-1], prepend=np.uint64(0)).astype(np.int64)
        room = min(size * (size + 1), int(lengths @ (lengths + 1))) // 2
        half = np.empty(room), np.empty(room, np.int32), np.zeros(size + 1, np.int32)
        cursors = ends[:-1] - lengths.astype(np.uint64)
        _half_gram(*self._columns, self._h, self._shares, *by_row, cursors, ends, np.zeros(size), *half)
        upper = csr(half[0][: half[2][-1]], half[1][: half[2][-1]], half[2], size)
        return upper + upper.T


@helper
def _row(indices: Array, start: int, count: int, rows: int, entry: int) -> int:
    return entry if count == rows else uint64(indices[start + entry])


@helper
def _optimum(old: float, slope: float, curvature: float, l1: float) -> float:
    """Soft thresholding."""
    target = curvature * old - slope
    return (target - min(max(target, -l1), l1)) / curvature if curvature > 0 else old * (l1 == 0)


@kernel
def _moments(
    values: Array, indices: Array, starts: Array, counts: Array, outputs: Array, h: Array, sums: Array, squares: Array
) -> None:
    for c in range(len(starts)):
        weights, start, count, first, second = h[outputs[c]], starts[c], counts[c], 0.0, 0.0
        for i in range(count):
            weighted = values[start + i] * weights[_row(indices, start, count, len(weights), i)]
            first, second = first + weighted, second + weighted * values[start + i]
        sums[c], squares[c] = first, second


@kernel
def _sweep(
    values: Array,
    indices: Array,
    starts: Array,
    counts: Array,
    outputs: Array,
    h: Array,
    shares: Array | None,
    slopes: Array,
    order: Array,
    curvature: Array,
    sums: Array,
    means: Array,
    l1: Array,
    l2: Array,
    units: Array,
    origin: Array,
    coef: Array,
    moves: Array,
) -> tuple[float, float]:
    """Moves each coefficient to its own optimum. Gives the model's gain, and the largest violation that was met.

    ``moves`` holds the rows' moves for each output and, with several, their mean under h.
    """
    gain = violation = shift = 0.0
    for c in range(len(coef)):
        shift += means[c] * (coef[c] - origin[c])
    for c in order:
        start, count, output, old = starts[c], counts[c], outputs[c], coef[c]
        slope = slopes[c] + l2[c] * (old - origin[c]) - sums[c] * shift
        slope += weighted_dot(values, indices, start, count, h[output], moves[output])
        if shares is not None:
            slope -= weighted_dot(values, indices, start, count, h[output], moves[len(h)])
        coef[c] = _optimum(old, slope, curvature[c], l1[c])
        move = coef[c] - old
        if move == 0:
            continue
        gain -= move * (slope + 0.5 * curvature[c] * move) + l1[c] * (abs(coef[c]) - abs(old))
        violation, shift = max(violation, abs(move) * curvature[c] / units[c]), shift + means[c] * move
        add_column(values, indices, start, count, move, moves[output])
        if shares is not None:
            for i in range(count):
                row = _row(indices, start, count, h.shape[1], i)
                moves[len(h), row] += move * values[start + i] * shares[output, row]
    return gain, violation


@kernel
def _greedy_sweeps(
    data: Array,
    indices: Array,
    indptr: Array,
    slopes: Array,
    order: Array,
    curvature: Array,
    sums: Array,
    means: Array,
    l1: Array,
    l2: Array,
    units: Array,
    origin: Array,
    coef: Array,
    target: float,
    max_work: int,
) -> tuple[float, float, int]:
    """The same from the Gram matrix, until the violation is within the target. It also gives the work done."""
    gain = shift = 0.0
    for c in range(len(coef)):
        shift += means[c] * (coef[c] - origin[c])
    threshold, work = np.inf, 0
    while True:
        violation, work = 0.0, work + len(order)
        for c in order:
            old = coef[c]
            slope = slopes[c] + l2[c] * (old - origin[c]) - sums[c] * shift
            error = (abs(slope + (l1[c] if old > 0 else -l1[c])) if old else abs(slope) - l1[c]) / units[c]
            violation = max(violation, error)
            if error > threshold:
                coef[c] = _optimum(old, slope, curvature[c] / _OVER_RELAXATION, l1[c])
                move, start, count = coef[c] - old, uint64(indptr[c]), uint64(indptr[c + 1] - indptr[c])
                gain -= move * (slope + 0.5 * curvature[c] * move) + l1[c] * (abs(coef[c]) - abs(old))
                shift, work = shift + means[c] * move, work + int64(count)
                add_column(data, indices, start, count, move, slopes)
        # The last sweep moves nothing, so that its violations still hold.
        if (threshold == np.inf and not violation > target) or work > max_work:
            return gain, violation, work
        threshold = _GREED * violation if violation > target else np.inf


@kernel
def _by_row(
    values: Array, indices: Array, starts: Array, counts: Array, ends: Array, row_values: Array, members: Array
) -> None:
    """Lists each row's entries in the order of the working set. Row i's end at ``ends[i]``."""
    for c in range(len(starts)):
        for i in range(counts[c]):
            ends[_row(indices, starts[c], counts[c], len(ends) - 1, i) + uint64(1)] += uint64(1)
    for row in range(1, len(ends)):
        ends[row] += ends[row - 1]
    for c in range(len(starts)):
        for i in range(counts[c]):
            row = _row(indices, starts[c], counts[c], len(ends) - 1, i)
            row_values[ends[row]], members[ends[row]] = values[starts[c] + i], c
            ends[row] += uint64(1)


@kernel
def _half_gram(
    values: Array,
    indices: Array,
    starts: Array,
    counts: Array,
    outputs: Array,
    h: Array,
    shares: Array | None,
    row_values: Array,
    members: Array,
    cursors: Array,
    ends: Array,
    sums: Array,
    data: Array,
    places: Array,
    indptr: Array,
) -> None:
    """The upper triangle as CSR, with half of the diagonal, by Gustavson's method."""
    stored = 0
    for c in range(len(starts)):
        for i in range(counts[c]):
            row = _row(indices, starts[c], counts[c], h.shape[1], i)
            weighted = values[starts[c] + i] * h[outputs[c], row]
            for entry in range(cursors[row], ends[row]):
                other, product = members[entry], weighted * row_values[entry]
                if shares is not None:
                    product *= (outputs[other] == outputs[c]) - shares[outputs[other], row]
                sums[other] += product
            cursors[row] += uint64(1)
        sums[c] *= 0.5
        for other in range(c, len(starts)):
            if sums[other] != 0:
                data[stored], places[stored], sums[other] = sums[other], other, 0.0
                stored += 1
        indptr[c + 1] = stored
