"""Sets up the compiled loop for a run: the quickest of its methods that applies, its settings and its first state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.objective import Objective
from gradfit.engine.rules import Rule
from gradfit.engine.textbook import moves, sums
from gradfit.engine.textbook.loop import Settings, State

_CATCH_UP_COST = 8  # of a stored value, in columns of a move that takes them all
_LEAST_PRODUCT = 500_000  # multiplications in a batch's scores, from which BLAS repays Python's overhead


class Method(NamedTuple):
    add_up: Callable[..., float]
    move: Callable[..., None]
    settle: Callable[..., None] | None = None


_SUMMED_OUTSIDE = Method(sums.already_summed, moves.every_column)


def choose_method(objective: Objective, rule: Rule, lr: float, batch_size: int, head: Block) -> Method:
    """``head`` is a row of the data, to show how they are stored."""
    source, one_score = objective.source, objective.loss.outputs == 1
    if batch_size == source.rows and (objective.large or not source.is_local):
        return _SUMMED_OUTSIDE  # by the objective's own pass, on every core or worker
    product = batch_size * objective.loss.outputs * head.dense.shape[1]
    if objective.loss.outputs > 4 and 8 <= batch_size < source.rows and product >= _LEAST_PRODUCT:
        return _SUMMED_OUTSIDE  # by matrix products
    add_up = sums.row_by_row if one_score else sums.softmax_rows
    # On little data, a method of its own would take longer to compile than it saved.
    one_row = one_score and batch_size == 1 and objective.large and not objective.l1.any()
    if head.sparse is None:
        if one_score and batch_size == source.rows:
            return Method(sums.column_by_column, moves.every_column)
        if one_row and source.columns:
            return Method(sums.slope_only, moves.along_dense_row)
        return Method(add_up, moves.every_column)

    stored = batch_size * source.entries / source.rows / max(source.columns, 1)
    centred = rule.scale or head.dense.shape[1] or objective.scaling.centre.any()
    l1, l2 = objective.l1.max(initial=0.0), objective.l2.max(initial=0.0)
    alike = (objective.l1 == l1).all() and (objective.l2 == l2).all() and lr * l2 < 0.5
    if not 0 < stored < 1 or centred or rule.step_tol or not alike or (l2 and not rule.linear):
        return Method(add_up, moves.every_column)
    if rule.idle_without_gradient and not l1:
        if one_row:
            return Method(sums.slope_only, moves.along_sparse_row, moves.settle_shrinkage)
        return Method(add_up, moves.stored_columns, moves.settle_shrinkage)
    tabulated = rule.schedule == "constant" and not rule.counts_updates and (rule.idle_without_gradient or not l1)
    if tabulated and stored * _CATCH_UP_COST < 1:
        return Method(add_up, moves.catching_up, moves.settle_idle)
    return Method(add_up, moves.every_column)


def settings_for(
    objective: Objective, rule: Rule, lr: float, batch_size: int, head: Block, frame: Scaling, method: Method
) -> Settings:
    # Dense columns are centred as they are read. Sparse ones stay sparse, and are centred through the intercept.
    width = head.dense.shape[1]
    centre = np.concatenate([frame.centre[:width], objective.scaling.centre[width:] * rule.scale])
    shift = frame.centre - centre
    return Settings(
        lr=float(lr),
        decays=rule.schedule == "sqrt",
        constants=rule.constants,
        loss_constant=float(objective.loss.constant),
        step_tol=float(rule.step_tol or 0),
        batch_size=int(batch_size),
        weight_unit=objective.source.rows / objective.total_weight,
        intercept=bool(objective.free[0]),
        shifted=bool(shift.any()),
        has_l1=bool(objective.l1.any()),
        centre=centre,
        shift=shift,
        inverse_scale=frame.inverse_scale * objective.free[1:],
        l1=objective.l1.copy(),
        l2=objective.l2.copy(),
        idling=idling(rule, lr, objective.l2) if method.move is moves.catching_up else np.empty((0, 6)),
    )


def idling(rule: Rule, lr: float, l2: Array) -> Array:
    """Row n is the effect of n updates on a coefficient that no row stores, found by running the rule itself.

    Those updates are linear. A row holds θ from θ, θ from m, m from θ, m from m, v from v, and the number of L1
    thresholds that θ has met, each shrunk by the decay since.
    """

    def updated(theta: float, m: float, v: float) -> Any:
        step, m, v, _ = rule.update(strength * theta, m, v, lr, 1.0, rule.constants)
        return theta + step, m, v

    strength = float(l2[0])
    from_theta, from_m, thresholds, table = (1.0, 0.0, 0.0), (0.0, 1.0, 1.0), 0.0, []
    for _ in range(max(256, len(l2) // 32)):  # all the columns are settled at its end, which must be rare
        table.append((from_theta[0], from_m[0], from_theta[1], from_m[1], from_m[2], thresholds))
        thresholds += from_theta[0]
        from_theta, from_m = updated(*from_theta), updated(*from_m)
    return np.array(table)


def first_state(start: Array, frame: Scaling, settings: Settings, method: Method) -> State:
    """``start`` is in the data's units."""
    theta = frame.from_data_units(start)
    coef = Scaling(settings.shift, frame.scale).to_data_units(theta)
    outputs, width = theta.shape
    m, v, gradient = np.zeros((3, outputs, width))
    return State(
        np.roll(theta, -1, axis=1),
        np.roll(theta, -1, axis=1),
        m,
        v,
        np.roll(coef, -1, axis=1),
        gradient,
        counts=np.zeros(3, np.int64),
        shrinkage=np.ones(1),
        clocks=np.zeros(width, np.int32),
        scratch=np.empty((4, max(3, outputs), 1) if method.add_up is sums.softmax_rows else (2, 1, sums.RUN)),
    )
