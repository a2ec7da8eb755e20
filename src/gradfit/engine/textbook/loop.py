"""The one compiled loop behind batch, stochastic and mini-batch descent.

It keeps the order, the schedule and the record. How a batch's gradient is summed (``sums.py``) and which coefficients
then move (``updates.py``) are its arguments, like the loss and the rule, so each run compiles only what it uses.
"""

from __future__ import annotations

import math
from collections import namedtuple
from dataclasses import fields
from typing import Any, NamedTuple

from numba import uint64
from numba.extending import overload

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.jit import INLINED, call, helper, kernel, summing_helper
from gradfit.engine.blocks.rows import Sparse, Strided
from gradfit.engine.rules import RULES, Rule

# Stands for ``self`` in a built-in rule's update. It has the options of them all, so that one loop can hold several.
OWN_OPTIONS = sorted({field.name for rule in RULES.values() for field in fields(rule)[len(fields(Rule)) :]})
RuleOptions = namedtuple("RuleOptions", OWN_OPTIONS)  # type: ignore[misc]


class LoopData(NamedTuple):
    """A block, as ``rows.unpack`` and ``rows.row_data`` give it."""

    by_row: Strided
    by_column: Strided
    sparse: Sparse
    sparse_centre: Array | None
    y: Array
    weights: Array
    offset: Array


class LoopSettings(NamedTuple):
    """A standardised column is (x − centre − shift) × inverse_scale. Only sparse columns have a shift."""

    lr: float
    factors: Array  # the schedule's, for each update of this call; empty if it is constant
    options: RuleOptions
    custom_update: int  # the address of a ``CustomUpdate``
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
    idling: Array  # see ``loop_setup.idling``


class LoopState(NamedTuple):
    """The first six are (outputs, columns + 1), with the intercept last so that columns keep their indices."""

    theta: Array
    previous: Array  # theta a step ago, if there is a step_tol
    m: Array
    v: Array
    coef: Array  # theta, restated for x − centre
    gradient: Array  # the sums of the batch in progress
    counts: Array  # updates made, rows in the batch in progress, and 1 once a step was under step_tol
    shrinkage: Array  # (1,): the L2 decay that ``coef`` has yet to undergo
    clocks: Array  # (columns + 1,): the updates that each column has had since the last flush, and that all are due
    scratch: Array
    vectors: Array  # shared with a ``CustomUpdate``


class MiniBatch(NamedTuple):
    """The rows ``order[first:stop]``. If ``resumed``, an earlier call has summed some more."""

    order: Array
    first: int
    stop: int
    resumed: bool


class StepSize(NamedTuple):
    share: float  # of each row in its batch
    lr: float
    t: float


@kernel
def descend(
    add_up: Any,
    loss: Any,
    move: Any,
    flush: Any,
    rule: Any,
    data: LoopData,
    orders: Array,
    lines: int,
    ends_epoch: bool,
    settings: LoopSettings,
    state: LoopState,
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
    first_t, recorded, until_record, step_is_small = t, 0, stride - t % stride, False
    for line in range(lines):
        order, stop = orders[min(line, len(orders) - 1)], 0
        while stop < length and not step_is_small:
            batch = MiniBatch(order, stop, min(length, stop + settings.batch_size - waiting), waiting > 0)
            stop, waiting = batch.stop, waiting + batch.stop - batch.first
            whole_loss = call(add_up, (loss, data, batch, settings, state))
            if recorded:
                losses[recorded - 1] = whole_loss / length

            due = False
            if waiting == settings.batch_size or ends_epoch:
                factor = settings.factors[uint64(t - first_t)] if len(settings.factors) else 1.0
                t += 1
                update = StepSize(1.0 / waiting, settings.lr * factor, float(t))
                call(move, (rule, data, batch, update, settings, state))
                for k in range(uint64(len(theta))):
                    if settings.intercept:
                        g = gradient[k, last] * update.share
                        theta[k, last] += apply(rule, g, state.m, state.v, k, last, update, settings.options)[0]
                    gradient[k, last], coef[k, last] = 0.0, theta[k, last]
                    if settings.shifted:
                        coef[k, last] -= _dot(settings.shift, coef[k])
                step_is_small = settings.step_tol > 0 and _moved(theta, state.previous) < settings.step_tol
                waiting, until_record = 0, until_record - 1
                due = not until_record or step_is_small or (ends_epoch and stop == length)
                until_record = until_record or stride
            if flush is not None:  # noqa: SIM102 (Numba drops only a test that stands alone)
                if due or stop == length:
                    call(flush, (rule, settings, state))
            if due:
                steps[recorded], losses[recorded] = t, math.nan
                _record(coef, settings.centre, path, recorded)
                recorded += 1
    state.counts[0], state.counts[1], state.counts[2] = t, waiting, step_is_small
    return recorded


@helper
def apply(rule: Any, g: float, m: Array, v: Array, k: int, j: int, update: StepSize, options: RuleOptions) -> Any:
    """The rule's step and rate for one parameter, whose state it advances. ``rule`` is from ``rule_formulas``."""
    step, m[k, j], v[k, j], rate = _call_chosen(rule[0], rule[1], (options, g, m[k, j], v[k, j], update.lr, update.t))
    return step, rate


def _call_chosen(formulas: tuple[Any, ...], index: int, arguments: tuple[Any, ...]) -> Any:
    """Inside a kernel, ``call(formulas[index], arguments)``. Each formula has its own type, so that won't compile."""
    raise NotImplementedError


@overload(_call_chosen, jit_options=INLINED, strict=False)
def _compile_call_chosen(formulas: Any, index: Any, arguments: Any) -> Any:
    if len(formulas) == 1:
        return lambda formulas, index, arguments: call(formulas[0], arguments)
    return lambda formulas, index, arguments: (
        _call_chosen(formulas[1:], index - 1, arguments) if index else call(formulas[0], arguments)
    )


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
