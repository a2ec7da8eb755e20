"""The one compiled loop behind batch, stochastic and mini-batch descent.

It keeps the order, the schedule and the record. How a batch's gradient is summed (``sums.py``) and which coefficients
then move (``moves.py``) are its arguments, like the loss and the rule, so each run compiles only what it uses.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numba import uint64

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.jit import call, helper, kernel, summing_helper
from gradfit.engine.blocks.rows import Sparse, Strided
from gradfit.engine.textbook.choice import call_chosen


class Data(NamedTuple):
    """A block, as ``rows.unpack`` and ``rows.row_data`` give it."""

    by_row: Strided
    by_column: Strided
    sparse: Sparse
    sparse_centre: Array | None
    y: Array
    weights: Array
    offset: Array


class Settings(NamedTuple):
    """A column of the frame is (x − centre − shift) × inverse_scale. Only sparse columns have a shift."""

    lr: float
    decays: bool
    constants: tuple[float, float, float]
    loss_constant: float
    step_tol: float
    batch_size: int
    weight_unit: float  # makes the mean weight 1
    intercept: bool
    shifted: bool
    has_l1: bool
    centre: Array
    shift: Array
    inverse_scale: Array  # 0 for a column that is held at 0
    l1: Array
    l2: Array
    idling: Array  # see ``plan.idling``


class State(NamedTuple):
    """The first six are (outputs, columns + 1), with the intercept last so that columns keep their indices."""

    theta: Array
    previous: Array  # theta a step ago, if there is a step_tol
    m: Array
    v: Array
    coef: Array  # theta, restated for x − centre
    gradient: Array  # the sums of the batch in progress
    counts: Array  # updates made, rows in the batch in progress, and 1 once a step was under step_tol
    shrinkage: Array  # (1,): the L2 decay that ``coef`` has yet to undergo
    clocks: Array  # (columns + 1,): the updates that each column has had since the last settling, and that all are due
    scratch: Array


class Batch(NamedTuple):
    """The rows ``order[first:stop]``. If ``resumed``, an earlier call has summed some more."""

    order: Array
    first: int
    stop: int
    resumed: bool


class Update(NamedTuple):
    share: float  # of each row in its batch
    lr: float
    t: float


@kernel
def descend(
    add_up: Any,
    loss: Any,
    move: Any,
    settle: Any,
    rule: Any,
    data: Data,
    orders: Array,
    lines: int,
    ends_epoch: bool,
    settings: Settings,
    state: State,
    stride: int,
    steps: Array,
    path: Array,
    losses: Array,
) -> int:
    """Visit the rows in ``lines`` lines of ``orders``, which may have one line for all. Returns the steps recorded.

    Those are the multiples of ``stride``, the ends of epochs, and a step under step_tol. Each gets a place in
    ``steps``, in ``path`` (in the data's units) and in ``losses`` (the mean loss there, or NaN). A batch left
    unfinished is carried to the next call, unless the line ``ends_epoch``.
    """
    theta, coef, gradient, last = state.theta, state.coef, state.gradient, uint64(len(settings.centre))
    t, waiting, length = state.counts[0], state.counts[1], orders.shape[1]
    recorded, until_record, settled = 0, stride - t % stride, False
    for line in range(lines):
        order, stop = orders[min(line, len(orders) - 1)], 0
        while stop < length and not settled:
            batch = Batch(order, stop, min(length, stop + settings.batch_size - waiting), waiting > 0)
            stop, waiting = batch.stop, waiting + batch.stop - batch.first
            whole_loss = call(add_up, (loss, data, batch, settings, state))
            if recorded:
                losses[recorded - 1] = whole_loss / length

            due = False
            if waiting == settings.batch_size or ends_epoch:
                t += 1
                update = Update(1.0 / waiting, settings.lr / math.sqrt(t) if settings.decays else settings.lr, float(t))
                call(move, (rule, data, batch, update, settings, state))
                for k in range(uint64(len(theta))):
                    if settings.intercept:
                        g = gradient[k, last] * update.share
                        theta[k, last] += apply(rule, g, state.m, state.v, k, last, update, settings.constants)[0]
                    gradient[k, last], coef[k, last] = 0.0, theta[k, last]
                    if settings.shifted:
                        coef[k, last] -= _dot(settings.shift, coef[k])
                settled = settings.step_tol > 0 and _moved(theta, state.previous) < settings.step_tol
                waiting, until_record = 0, until_record - 1
                due = not until_record or settled or (ends_epoch and stop == length)
                until_record = until_record or stride
            if settle is not None:  # noqa: SIM102 (Numba drops only a test that stands alone)
                if due or stop == length:
                    call(settle, (rule, settings, state))
            if due:
                steps[recorded], losses[recorded] = t, math.nan
                _record(coef, settings.centre, path, recorded)
                recorded += 1
    state.counts[0], state.counts[1], state.counts[2] = t, waiting, settled
    return recorded


@helper
def apply(rule: Any, g: float, m: Array, v: Array, k: int, j: int, update: Update, constants: Any) -> Any:
    """The rule's step and rate for one parameter, whose state it advances. ``rule`` is from ``choice_of``."""
    step, m[k, j], v[k, j], rate = call_chosen(rule[0], rule[1], (g, m[k, j], v[k, j], update.lr, update.t, constants))
    return step, rate


@helper
def _moved(theta: Array, previous: Array) -> float:
    total = 0.0
    for k in range(uint64(len(theta))):
        for j in range(uint64(theta.shape[1])):
            total += abs(theta[k, j] - previous[k, j])
            previous[k, j] = theta[k, j]
    return total


@helper
def _record(coef: Array, centre: Array, path: Array, place: int) -> None:
    for k in range(uint64(len(coef))):
        path[place, k, 0] = coef[k, len(centre)] - _dot(centre, coef[k])
        for j in range(uint64(len(centre))):
            path[place, k, j + uint64(1)] = coef[k, j]


@summing_helper
def _dot(short: Array, long: Array) -> float:
    total = 0.0
    for j in range(uint64(len(short))):
        total += short[j] * long[j]
    return total
