"""The ways for the compiled loop to add a batch's gradient to ``state.gradient``.

Each returns the summed loss if the batch was all the rows and it came free, and otherwise NaN.
"""

from __future__ import annotations

import math
from typing import Any

from numba import uint64

from gradfit.engine.arrays import Array
from gradfit.engine.blocks import rows, simd
from gradfit.engine.blocks.jit import call, helper, summing_helper
from gradfit.engine.blocks.rows import Sparse, Strided
from gradfit.engine.textbook.loop import LoopData, LoopSettings, LoopState, MiniBatch

RUN = 256  # rows whose losses are computed together
_LOOKAHEAD = 6  # rows; a shuffled row is otherwise a wait for memory


def row_by_row(loss: Any, data: LoopData, batch: MiniBatch, settings: LoopSettings, state: LoopState) -> float:
    for place in range(batch.first, batch.stop):
        slope = _slope(loss, data, batch.order, place, settings, state)
        _add(data, uint64(batch.order[place]), slope, settings, state.gradient[0])
    return math.nan


def slope_only(loss: Any, data: LoopData, batch: MiniBatch, settings: LoopSettings, state: LoopState) -> float:
    """A single row's gradient is its slope times the row, so the move can read it from there."""
    state.gradient[0, -1] = _slope(loss, data, batch.order, batch.first, settings, state)
    return math.nan


def softmax_rows(loss: None, data: LoopData, batch: MiniBatch, settings: LoopSettings, state: LoopState) -> float:
    scores, slopes, probabilities, work = state.scratch[0], state.scratch[1], state.scratch[2], state.scratch[3]
    for place in range(batch.first, batch.stop):
        _prefetch(data, batch.order, place)
        row = batch.order[place]
        weight = _weight(data, row, settings)
        if weight:
            for k in range(len(state.coef)):
                scores[k, 0] = _score(data, row, settings, state, k)
            simd.softmax(scores[: len(state.coef)], data.y[row : row + 1], work, slopes, probabilities)
            for k in range(len(state.coef)):
                _add(data, row, weight * slopes[k, 0], settings, state.gradient[k])
    return math.nan


def column_by_column(loss: Any, data: LoopData, batch: MiniBatch, settings: LoopSettings, state: LoopState) -> float:
    """All the rows of a small dense block, stored by columns. Every loop runs along the rows, to be vectorised."""
    coef, gradient, z, values = state.coef[0], state.gradient[0], state.scratch[0, 0], state.scratch[1, 0]
    total = 0.0
    for start in range(uint64(0), uint64(len(data.y)), uint64(RUN)):
        count = uint64(min(RUN, len(data.y) - start))
        for i in range(count):
            z[i] = coef[-1] + (data.offset[start + i] if len(data.offset) else 0.0)
        rows.column_scores(data.by_column, start, count, settings.centre, coef, z)
        for i in range(count):
            value, slope, _ = call(loss, (z[i], data.y[start + i], settings.loss_constant))
            weight = _weight(data, start + i, settings)
            values[i], z[i] = (weight * value, weight * slope) if weight else (0.0, 0.0)
        value_sum, slope_sum = _sums(values, z, count)
        total += value_sum
        gradient[-1] += slope_sum
        rows.column_adds(data.by_column, start, count, settings.centre, z, gradient)
    return total


def already_summed(loss: None, data: None, batch: MiniBatch, settings: LoopSettings, state: LoopState) -> float:
    return math.nan


@helper
def _slope(loss: Any, data: LoopData, order: Array, place: int, settings: LoopSettings, state: LoopState) -> float:
    row = uint64(order[place])
    slope = call(loss, (_score(data, row, settings, state, 0), data.y[row], settings.loss_constant))[1]
    _prefetch(data, order, place)  # here, the processor is only waiting for the loss
    weight = _weight(data, row, settings)
    return weight * slope if weight else 0.0  # a row without weight may have overflowed


@helper
def _score(data: LoopData, row: int, settings: LoopSettings, state: LoopState, k: int) -> float:
    dot = rows.row_dot(*data[:4], row, settings.centre, state.coef[k])
    return state.shrinkage[0] * dot + (state.coef[k, -1] + (data.offset[row] if len(data.offset) else 0.0))


@helper
def _weight(data: LoopData, row: int, settings: LoopSettings) -> float:
    return data.weights[row] * settings.weight_unit if len(data.weights) else 1.0


@helper
def _add(data: LoopData, row: int, slope: float, settings: LoopSettings, gradient: Array) -> None:
    rows.row_add(*data[:4], row, settings.centre, slope, gradient)
    gradient[-1] += slope


@summing_helper
def _sums(left: Array, right: Array, count: int) -> tuple[float, float]:
    first = second = 0.0
    for i in range(count):
        first += left[i]
        second += right[i]
    return first, second


@helper
def _prefetch(data: LoopData, order: Array, place: int) -> None:
    """Asks memory for the rows that come after this place in the order."""
    last = len(order) - 1
    soon, later = order[min(place + _LOOKAHEAD, last)], order[min(place + 2 * _LOOKAHEAD, last)]
    rows.prefetch(data.y, soon, 1)
    rows.prefetch(data.weights, soon, min(1, len(data.weights)))
    rows.prefetch(data.offset, soon, min(1, len(data.offset)))
    _prefetch_values(*data[:3], soon, later)


@helper
def _prefetch_values(by_row: Strided, by_column: Strided, sparse: Sparse, soon: int, later: int) -> None:
    if by_row is not None:
        rows.prefetch(by_row[0], uint64(soon) * by_row[1], min(by_row[2], uint64(256)) + uint64(7))
    if by_column is not None:
        for j in range(min(by_column[2], uint64(256))):
            rows.prefetch(by_column[0], j * by_column[1] + uint64(soon), 1)
    if sparse is not None:
        rows.prefetch(sparse[2], later, 1)
        rows.prefetch_sparse(sparse, soon)
