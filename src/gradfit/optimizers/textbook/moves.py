"""The ways for the compiled loop to apply the rule to the coefficients. All take the same steps, to rounding.

Each returns the sum of its steps' sizes, which ``step_tol`` is compared with.

A batch of sparse rows stores few of the columns. What the rule does to the others is put off, where it has a closed
form, until a row needs them or the path is recorded. Such a move works on ``coef`` alone, and has a ``settle_``
function that brings everything up to date.
"""

from __future__ import annotations

from typing import Any

from numba import uint64

from gradfit.blocks.jit import call, helper, summing_helper
from gradfit.blocks.rows import Strided
from gradfit.optimizers.textbook.loop import Batch, Data, Settings, State, Update


def every_column(rule: Any, data: Data, batch: Batch, update: Update, settings: Settings, state: State) -> float:
    return _every_column(rule, update, settings, state)


def along_dense_row(rule: Any, data: Data, batch: Batch, update: Update, settings: Settings, state: State) -> float:
    """For one row, without an L1 penalty or step_tol."""
    row, slope = uint64(batch.order[batch.first]), state.gradient[0, -1]
    for j in range(uint64(len(settings.centre))):
        mean = slope * (_dense_value(data.by_row, data.by_column, row, j) - settings.centre[j])
        state.theta[0, j] += _step(rule, mean, 0, j, update, settings, state)[0]
        state.coef[0, j] = state.theta[0, j] * settings.inverse_scale[j]
    return 0.0


def along_sparse_row(rule: Any, data: Data, batch: Batch, update: Update, settings: Settings, state: State) -> float:
    """``stored_columns`` for one row."""
    values, indices = data.sparse[:2]
    slope = state.gradient[0, -1] * _shrink(update, settings, state)
    for entry in _entries(data, batch.order[batch.first]):
        j = indices[entry]
        state.coef[0, j] += _apply(rule, slope * values[entry], 0, j, update, settings, state)[0]
    return 0.0


def stored_columns(rule: Any, data: Data, batch: Batch, update: Update, settings: Settings, state: State) -> float:
    """For a rule that is idle without a gradient. GD's L2 decay is the same for all, so it is one number."""
    if batch.resumed:
        return _every_column(rule, update, settings, state)
    share = update.share * _shrink(update, settings, state)
    for k in range(uint64(len(state.coef))):
        for place in range(batch.first, batch.stop):
            for entry in _entries(data, batch.order[place]):
                j = data.sparse[1][entry]
                state.coef[k, j] += _apply(rule, state.gradient[k, j] * share, k, j, update, settings, state)[0]
                state.gradient[k, j] = 0.0
    return 0.0


def settle_shrinkage(rule: Any, settings: Settings, state: State) -> None:
    _settle_shrinkage(state)


def catching_up(rule: Any, data: Data, batch: Batch, update: Update, settings: Settings, state: State) -> float:
    """Moves the stored columns, then gives those of the next batch the updates that they have missed."""
    if batch.resumed:
        return _every_column(rule, update, settings, state)
    indices, clocks = data.sparse[1], state.clocks
    clocks[-1] += 1
    for place in range(batch.first, batch.stop):
        for entry in _entries(data, batch.order[place]):
            j = indices[entry]
            if clocks[j] < clocks[-1]:
                clocks[j] = clocks[-1]
                for k in range(uint64(len(state.coef))):
                    step, rate = _step(rule, state.gradient[k, j] * update.share, k, j, update, settings, state)
                    state.coef[k, j] = _soft_threshold(state.coef[k, j] + step, rate * settings.l1[0])
                    state.gradient[k, j] = 0.0
    if clocks[-1] == len(settings.idling) - 1:
        _settle_idle(rule, settings, state)
    for place in range(batch.stop, min(batch.stop + settings.batch_size, len(batch.order))):
        for entry in _entries(data, batch.order[place]):
            _catch_up(rule, indices[entry], settings, state)
    return 0.0


def settle_idle(rule: Any, settings: Settings, state: State) -> None:
    _settle_idle(rule, settings, state)


@summing_helper
def _every_column(rule: Any, update: Update, settings: Settings, state: State) -> float:
    theta, gradient, moved = state.theta, state.gradient, 0.0
    for k in range(uint64(len(theta))):
        slope = gradient[k, -1]
        for j in range(uint64(len(settings.centre))):
            scale = settings.inverse_scale[j]
            mean = (gradient[k, j] - settings.shift[j] * slope) * update.share
            step, rate = _step(rule, mean, k, j, update, settings, state)
            new = _soft_threshold(theta[k, j] + step, rate * settings.l1[j] * scale)
            moved += abs(new - theta[k, j])
            theta[k, j], state.coef[k, j], gradient[k, j] = new, new * scale, 0.0
    return moved


@helper
def _step(rule: Any, mean: float, k: int, j: int, update: Update, settings: Settings, state: State) -> Any:
    """The step and the rate for a coefficient, from the mean of slope × value down its column."""
    g = (mean + settings.l2[j] * state.coef[k, j]) * settings.inverse_scale[j]
    return _apply(rule, g, k, j, update, settings, state)


@helper
def _apply(rule: Any, g: float, k: int, j: int, update: Update, settings: Settings, state: State) -> Any:
    m, v = state.m, state.v
    step, m[k, j], v[k, j], rate = call(rule, (g, m[k, j], v[k, j], update.lr, update.t, settings.constants))
    return step, rate


@helper
def _soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@helper
def _dense_value(by_row: Strided, by_column: Strided, row: int, j: int) -> float:
    if by_row is not None:
        return by_row[0][row * by_row[1] + j]
    if by_column is not None:
        return by_column[0][j * by_column[1] + row]
    return 0.0


@helper
def _entries(data: Data, row: int) -> range:
    return range(uint64(data.sparse[2][row]), uint64(data.sparse[2][row + 1]))


@helper
def _shrink(update: Update, settings: Settings, state: State) -> float:
    """Takes this update's L2 decay. Returns what a step must be multiplied by, as the decay owed will shrink it too."""
    if state.shrinkage[0] < 1e-50:
        _settle_shrinkage(state)
    state.shrinkage[0] *= 1.0 - update.lr * settings.l2[0]
    return 1.0 / state.shrinkage[0]


@helper
def _settle_shrinkage(state: State) -> None:
    shrinkage, state.shrinkage[0] = state.shrinkage[0], 1.0
    for k in range(uint64(len(state.coef))):
        for j in range(uint64(state.coef.shape[1] - 1)):
            state.theta[k, j] = state.coef[k, j] = shrinkage * state.coef[k, j]


@helper
def _catch_up(rule: Any, j: int, settings: Settings, state: State) -> None:
    effect = settings.idling[uint64(state.clocks[-1] - state.clocks[j])]
    state.clocks[j] = state.clocks[-1]
    for k in range(uint64(len(state.coef))):
        coef, m = state.coef[k, j], state.m[k, j]
        coef, state.m[k, j] = effect[0] * coef + effect[1] * m, effect[2] * coef + effect[3] * m
        state.v[k, j] *= effect[4]
        if settings.has_l1:
            rate = call(rule, (0.0, 0.0, state.v[k, j], settings.lr, 1.0, settings.constants))[3]
            coef = _soft_threshold(coef, effect[5] * rate * settings.l1[0])
        state.coef[k, j] = coef


@helper
def _settle_idle(rule: Any, settings: Settings, state: State) -> None:
    for j in range(uint64(len(settings.centre))):
        _catch_up(rule, j, settings, state)
        state.clocks[j] = 0
    state.clocks[-1] = 0
    _settle_shrinkage(state)
