"""The one compiled loop behind batch, stochastic and mini-batch descent, on dense and sparse rows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numba import uint64

from gradfit.arrays import Array
from gradfit.blocks import rows, simd
from gradfit.blocks.jit import call, helper, kernel, summing_helper
from gradfit.blocks.rows import Sparse, Strided

_LOOKAHEAD = 6  # rows; a shuffled row is otherwise a wait for memory


class Settings(NamedTuple):
    """The arrays have an entry for each column. A column of the frame is (x − centre − shift) × inverse_scale."""

    lr: float
    decays: bool
    constants: tuple[float, float, float]
    step_tol: float
    batch_size: int
    weight_unit: float  # makes the mean weight 1
    intercept: bool
    touched_only: bool  # whether a step may skip the columns that its rows don't store
    centre: Array
    shift: Array
    inverse_scale: Array  # 0 for a column that is held at 0
    l1: Array
    l2: Array


class State(NamedTuple):
    """The first five are (outputs, columns + 1), with the intercept last so that columns keep their indices.

    ``coef`` restates ``theta`` for x − centre. ``gradient`` holds the sums of the batch in progress.
    """

    theta: Array
    m: Array
    v: Array
    coef: Array
    gradient: Array
    scores: Array  # (3, outputs, 1) and
    work: Array  # (3, 1) are room for one row's loss
    counts: Array  # updates made, rows in the batch in progress, and 1 once a step was under step_tol


@kernel
def descend(
    loss: Any,
    constant: float,
    rule: Any,
    by_row: Strided,
    by_column: Strided,
    sparse: Sparse,
    sparse_centre: Array | None,
    y: Array,
    weights: Array,
    offset: Array,
    order: Array,
    ends_epoch: bool,
    settings: Settings,
    state: State,
    stride: int,
    trail: Array,
    ends: Array,
) -> int:
    """Visit the rows in each line of ``order``, and return how many lines were done. ``loss`` is None for softmax.

    theta is copied to ``ends`` after each line, and to ``trail`` after each update that is a multiple of ``stride``.
    A batch left unfinished is carried to the next call, unless the line ``ends_epoch``.
    """
    theta, coef, gradient, counts, centre = state.theta, state.coef, state.gradient, state.counts, settings.centre
    outputs, last = theta.shape[0], theta.shape[1] - 1
    z = state.scores[0, :, 0]
    recorded, until_record = 0, stride - counts[0] % stride
    shrunk = 1.0  # with touched_only, the L2 decay that the stored coefficients have yet to undergo
    length = order.shape[1]
    for line in range(len(ends)):
        visits = order[line % len(order)]
        position = 0
        while position < length or (ends_epoch and counts[1]):
            first, carried = position, counts[1]
            position = min(length, first + settings.batch_size - carried)
            for place in range(first, position):
                row = visits[place]
                coming = visits[min(place + _LOOKAHEAD, length - 1)]
                _prefetch_row(by_row, sparse, y, coming, visits[min(place + 2 * _LOOKAHEAD, length - 1)])
                weight = weights[row] * settings.weight_unit if len(weights) else 1.0
                if weight == 0:
                    continue
                for k in range(outputs):
                    dot = rows.row_dot(by_row, by_column, sparse, sparse_centre, row, centre, coef[k])
                    z[k] = shrunk * dot + coef[k, last] + (offset[row] if len(offset) else 0.0)
                if loss is None:
                    simd.softmax(state.scores[0], y[row : row + 1], state.work, state.scores[1], state.scores[2])
                    for k in range(outputs):
                        z[k] = state.scores[1, k, 0]
                else:
                    z[0] = call(loss, (z[0], y[row], constant))[1]
                for k in range(outputs):
                    rows.row_add(by_row, by_column, sparse, sparse_centre, row, centre, weight * z[k], gradient[k])
                    gradient[k, last] += weight * z[k]
            counts[1] += position - first
            if counts[1] < settings.batch_size and not ends_epoch:
                break

            lr = settings.lr / math.sqrt(counts[0] + 1) if settings.decays else settings.lr
            counts[0] += 1
            share, t, moved = 1.0 / counts[1], float(counts[0]), 0.0
            counts[1] = 0
            lazy = False
            if sparse is not None:
                lazy = settings.touched_only and not carried
                if lazy:
                    shrunk *= 1.0 - lr * settings.l2[0]
                    for place in range(first, position):
                        _update_touched(rule, settings, state, sparse, visits[place], share / shrunk, lr, t)
            for k in range(outputs):
                if not lazy:
                    moved += _update_columns(rule, settings, state, k, share, lr, t)
                if settings.intercept:
                    g = gradient[k, last] * share
                    step, state.m[k, last], state.v[k, last], _ = call(
                        rule, (g, state.m[k, last], state.v[k, last], lr, t, settings.constants)
                    )
                    theta[k, last] += step
                    moved += abs(step)
                gradient[k, last] = 0.0
                coef[k, last] = theta[k, last] - (0.0 if sparse is None or lazy else _dot(settings.shift, coef[k]))

            until_record -= 1
            if shrunk != 1.0 and (not until_record or position + settings.batch_size > length or shrunk < 1e-50):
                for k in range(outputs):
                    for j in range(uint64(last)):
                        theta[k, j] = coef[k, j] = shrunk * theta[k, j]
                shrunk = 1.0
            if not until_record:
                _copy(theta, trail, recorded)
                recorded, until_record = recorded + 1, stride
            if moved < settings.step_tol:
                counts[2] = 1
                break
        _copy(theta, ends, line)
        if counts[2]:
            return line + 1
    return len(ends)


@summing_helper
def _update_columns(rule: Any, settings: Settings, state: State, k: int, share: float, lr: float, t: float) -> float:
    theta, m, v, coef, gradient = state.theta[k], state.m[k], state.v[k], state.coef[k], state.gradient[k]
    slope, moved = gradient[len(theta) - 1], 0.0
    for j in range(uint64(len(theta) - 1)):
        scale = settings.inverse_scale[j]
        g = ((gradient[j] - settings.shift[j] * slope) * share + settings.l2[j] * coef[j]) * scale
        step, m[j], v[j], rate = call(rule, (g, m[j], v[j], lr, t, settings.constants))
        new = _soft_threshold(theta[j] + step, rate * settings.l1[j] * scale)
        moved += abs(new - theta[j])
        theta[j], coef[j], gradient[j] = new, new * scale, 0.0
    return moved


@helper
def _update_touched(
    rule: Any, settings: Settings, state: State, sparse: Sparse, row: int, share: float, lr: float, t: float
) -> None:
    _, indices, indptr, _ = sparse
    theta, m, v, coef, gradient = state.theta, state.m, state.v, state.coef, state.gradient
    for k in range(uint64(len(theta))):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            j = indices[entry]
            step, m[k, j], v[k, j], _ = call(
                rule, (gradient[k, j] * share, m[k, j], v[k, j], lr, t, settings.constants)
            )
            theta[k, j] = coef[k, j] = theta[k, j] + step
            gradient[k, j] = 0.0


@helper
def _soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@helper
def _prefetch_row(by_row: Strided, sparse: Sparse, y: Array, row: int, later_row: int) -> None:
    rows.prefetch(y, row, 1)
    if by_row is not None:
        rows.prefetch(by_row[0], uint64(row) * by_row[1], min(by_row[2], uint64(256)))
    if sparse is not None:
        rows.prefetch(sparse[2], later_row, 1)
        rows.prefetch_sparse(sparse, row)


@summing_helper
def _dot(short: Array, long: Array) -> float:
    total = 0.0
    for j in range(uint64(len(short))):
        total += short[j] * long[j]
    return total


@helper
def _copy(theta: Array, record: Array, index: int) -> None:
    """Into a record's row, with the intercept first."""
    last = theta.shape[1] - 1
    for k in range(theta.shape[0]):
        record[index, k, 0] = theta[k, last]
        for j in range(uint64(last)):
            record[index, k, j + uint64(1)] = theta[k, j]
