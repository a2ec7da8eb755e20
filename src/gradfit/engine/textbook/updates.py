"""The ways for the compiled loop to apply the rule to the coefficients. All take the same steps, to rounding.

A batch of sparse rows stores few of the columns. What the rule does to the others is put off, where it has a closed
form, until a row needs them or the path is recorded. Such a method works on ``coef`` alone, and has a ``flush_``
function that brings everything up to date.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from gradfit.engine.blocks.jit import helper
from gradfit.engine.blocks.rows import Sparse, Strided
from gradfit.engine.textbook.loop import LoopData, LoopSettings, LoopState, MiniBatch, StepSize, apply


def every_column(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    theta, gradient = state.theta, state.gradient
    for k in range(uint64(len(theta))):
        slope = gradient[k, -1]
        for j in range(uint64(len(settings.centre))):
            scale = settings.inverse_scale[j]
            g = _column_gradient(k, j, slope, update, settings, state)
            step, rate = apply(rule, g, state.m, state.v, k, j, update, settings.options)
            new = _soft_threshold(theta[k, j] + step, rate * settings.l1[j] * scale)
            theta[k, j], state.coef[k, j], gradient[k, j] = new, new * scale, 0.0


_every_column = helper(every_column)


def by_custom_rule(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    """A user's rule sees the whole gradient at once. Its steps and rates go into m and v, for ``stored_step``."""
    vectors, columns, one = state.vectors, uint64(len(settings.centre)), uint64(1)
    for k in range(uint64(len(state.theta))):
        slope = state.gradient[k, columns]
        vectors[0, k, 0] = slope * update.share if settings.intercept else 0.0
        for j in range(columns):
            vectors[0, k, j + one] = _column_gradient(k, j, slope, update, settings, state)
    _call_address(settings.custom_update, vectors, update.lr, update.t)
    for k in range(uint64(len(state.theta))):
        state.m[k, columns] = vectors[1, k, 0]
        for j in range(columns):
            if settings.inverse_scale[j]:  # a rule may well give 0 / 0 for a column that is held at 0
                state.m[k, j] = vectors[1, k, j + one]
                state.v[k, j] = vectors[2, k, j + one] if settings.l1[j] else 0.0
    _every_column(rule, data, batch, update, settings, state)


def stored_step(options: Any, g: float, m: float, v: float, lr: float, t: float) -> tuple[float, float, float, float]:
    """The update formula that goes with ``by_custom_rule``."""
    return m, m, v, v


def along_dense_row(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    """For one row, without an L1 penalty."""
    row, slope = uint64(batch.order[batch.first]), state.gradient[0, -1]
    for j in range(uint64(len(settings.centre))):
        mean = slope * (_dense_value(data.by_row, data.by_column, row, j) - settings.centre[j])
        g = _with_l2(mean, settings.l2[j], state.coef[0, j], settings.inverse_scale[j])
        state.theta[0, j] += apply(rule, g, state.m, state.v, 0, j, update, settings.options)[0]
        state.coef[0, j] = state.theta[0, j] * settings.inverse_scale[j]


def along_sparse_row(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    """``stored_columns`` for one row."""
    values, indices = data.sparse[:2]
    slope = state.gradient[0, -1] * _shrink(update, settings, state)
    for entry in _entries(data.sparse, batch.order[batch.first]):
        j = indices[entry]
        state.coef[0, j] += apply(rule, slope * values[entry], state.m, state.v, 0, j, update, settings.options)[0]


def stored_columns(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    """For a rule that is idle without a gradient. GD's L2 decay is the same for all, so it is one number."""
    if batch.resumed:
        _every_column(rule, data, batch, update, settings, state)
        return
    share = update.share * _shrink(update, settings, state)
    for k in range(uint64(len(state.coef))):
        for place in range(batch.first, batch.stop):
            for entry in _entries(data.sparse, batch.order[place]):
                j = data.sparse[1][entry]
                g, state.gradient[k, j] = state.gradient[k, j] * share, 0.0
                state.coef[k, j] += apply(rule, g, state.m, state.v, k, j, update, settings.options)[0]


def flush_shrinkage(rule: Any, settings: LoopSettings, state: LoopState) -> None:
    _flush_shrinkage(state)


def catching_up(
    rule: Any, data: LoopData, batch: MiniBatch, update: StepSize, settings: LoopSettings, state: LoopState
) -> None:
    """Moves the stored columns, then gives those of the next batch the updates that they have missed."""
    if batch.resumed:
        _every_column(rule, data, batch, update, settings, state)
        return
    indices, clocks = data.sparse[1], state.clocks
    clocks[-1] += 1
    for place in range(batch.first, batch.stop):
        for entry in _entries(data.sparse, batch.order[place]):
            j = indices[entry]
            if clocks[j] < clocks[-1]:
                clocks[j] = clocks[-1]
                for k in range(uint64(len(state.coef))):
                    g = _with_l2(state.gradient[k, j] * update.share, settings.l2[0], state.coef[k, j], 1.0)
                    step, rate = apply(rule, g, state.m, state.v, k, j, update, settings.options)
                    state.coef[k, j] = _soft_threshold(state.coef[k, j] + step, rate * settings.l1[0])
                    state.gradient[k, j] = 0.0
    if clocks[-1] == len(settings.idling) - 1:
        _flush_idle(rule, settings, state)
    for place in range(batch.stop, min(batch.stop + settings.batch_size, len(batch.order))):
        for entry in _entries(data.sparse, batch.order[place]):
            _catch_up(rule, indices[entry], settings, state)


def flush_idle(rule: Any, settings: LoopSettings, state: LoopState) -> None:
    _flush_idle(rule, settings, state)


@intrinsic
def _call_address(typing_context: Any, address: Any, array: Any, lr: Any, t: Any) -> Any:
    """Calls the C function void f(double *array, double lr, double t) that is at this address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type, ir.DoubleType(), ir.DoubleType()])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [data, *arguments[2:]])
        return context.get_dummy_value()

    return types.void(address, array, types.float64, types.float64), generate


@helper
def _column_gradient(k: int, j: int, slope: float, update: StepSize, settings: LoopSettings, state: LoopState) -> float:
    mean = (state.gradient[k, j] - settings.shift[j] * slope) * update.share
    return _with_l2(mean, settings.l2[j], state.coef[k, j], settings.inverse_scale[j])


@helper
def _with_l2(mean: float, l2: float, coef: float, inverse_scale: float) -> float:
    """The gradient for a standardised column, from the mean of slope × value down a column."""
    return (mean + l2 * coef) * inverse_scale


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
def _entries(sparse: Sparse, row: int) -> range:
    return range(uint64(sparse[2][row]), uint64(sparse[2][row + 1]))


@helper
def _shrink(update: StepSize, settings: LoopSettings, state: LoopState) -> float:
    """Takes this update's L2 decay. Returns what a step must be multiplied by, as the decay owed will shrink it too."""
    if state.shrinkage[0] < 1e-50:
        _flush_shrinkage(state)
    state.shrinkage[0] *= 1.0 - update.lr * settings.l2[0]
    return 1.0 / state.shrinkage[0]


@helper
def _flush_shrinkage(state: LoopState) -> None:
    shrinkage, state.shrinkage[0] = state.shrinkage[0], 1.0
    for k in range(uint64(len(state.coef))):
        for j in range(uint64(state.coef.shape[1] - 1)):
            state.theta[k, j] = state.coef[k, j] = shrinkage * state.coef[k, j]


@helper
def _catch_up(rule: Any, j: int, settings: LoopSettings, state: LoopState) -> None:
    effect = settings.idling[uint64(state.clocks[-1] - state.clocks[j])]
    state.clocks[j] = state.clocks[-1]
    for k in range(uint64(len(state.coef))):
        coef, m = state.coef[k, j], state.m[k, j]
        coef, state.m[k, j] = effect[0] * coef + effect[1] * m, effect[2] * coef + effect[3] * m
        state.v[k, j] *= effect[4]
        if settings.has_l1:  # so the rule is one that a zero gradient leaves alone
            rate = apply(rule, 0.0, state.m, state.v, k, j, StepSize(1.0, settings.lr, 1.0), settings.options)[1]
            coef = _soft_threshold(coef, effect[5] * rate * settings.l1[0])
        state.coef[k, j] = coef


@helper
def _flush_idle(rule: Any, settings: LoopSettings, state: LoopState) -> None:
    for j in range(uint64(len(settings.centre))):
        _catch_up(rule, j, settings, state)
        state.clocks[j] = 0
    state.clocks[-1] = 0
    _flush_shrinkage(state)
