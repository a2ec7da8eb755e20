"""Sets up the compiled loop for a run: the quickest of its methods that applies, its settings and its first state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.jit import formula
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.objective import Objective
from gradfit.engine.rules import RULES, Rule
from gradfit.engine.textbook import sums, updates
from gradfit.engine.textbook.loop import OWN_OPTIONS, LoopSettings, LoopState, RuleOptions

_CATCH_UP_COST = 8  # of a stored value, in columns of an update that takes them all
_LEAST_PRODUCT = 500_000  # multiplications in a batch's scores, from which BLAS repays Python's overhead


class LoopMethod(NamedTuple):
    add_up: Callable[..., float]
    move: Callable[..., None]
    flush: Callable[..., None] | None = None


def choose_method(objective: Objective, rule: Rule, lr: float, batch_size: int, head: Block) -> LoopMethod:
    """``head`` is a row of the data, to show how they are stored."""
    source, one_score = objective.source, objective.loss.outputs == 1
    every_column = updates.by_custom_rule if rule.is_custom else updates.every_column
    if batch_size == source.rows and (objective.large or not source.is_local):
        return LoopMethod(sums.already_summed, every_column)  # by the objective's own pass, on every core or worker
    product = batch_size * objective.loss.outputs * head.dense.shape[1]
    if objective.loss.outputs > 4 and 8 <= batch_size < source.rows and product >= _LEAST_PRODUCT:
        return LoopMethod(sums.already_summed, every_column)  # by matrix products
    add_up = sums.row_by_row if one_score else sums.softmax_rows
    if rule.is_custom:
        return LoopMethod(add_up, every_column)
    # On little data, a method of its own would take longer to compile than it saved.
    one_row = one_score and batch_size == 1 and objective.large and not objective.l1.any()
    if head.sparse is None:
        if one_score and batch_size == source.rows:
            return LoopMethod(sums.column_by_column, every_column)
        if one_row and source.columns:
            return LoopMethod(sums.slope_only, updates.along_dense_row)
        return LoopMethod(add_up, every_column)

    stored = batch_size * source.entries / source.rows / max(source.columns, 1)
    centred = rule.scale or head.dense.shape[1] or objective.scaling.centre.any()
    l1, l2 = objective.l1.max(initial=0.0), objective.l2.max(initial=0.0)
    gentle_decay = lr * l2 < 0.5 and not (l2 and callable(rule.schedule))  # a user's schedule may raise the rate
    alike = (objective.l1 == l1).all() and (objective.l2 == l2).all() and gentle_decay
    if not 0 < stored < 1 or centred or rule.step_tol or not alike or (l2 and not rule.linear):
        return LoopMethod(add_up, every_column)
    if rule.idle_without_gradient and not l1:
        if one_row:
            return LoopMethod(sums.slope_only, updates.along_sparse_row, updates.flush_shrinkage)
        return LoopMethod(add_up, updates.stored_columns, updates.flush_shrinkage)
    tabulated = rule.schedule == "constant" and not rule.counts_updates and (rule.idle_without_gradient or not l1)
    if tabulated and stored * _CATCH_UP_COST < 1:
        return LoopMethod(add_up, updates.catching_up, updates.flush_idle)
    return LoopMethod(add_up, every_column)


def rule_formulas(rule: Rule, shared: bool) -> tuple[tuple[Any, ...], int]:
    """The update formulas that the loop is compiled with, and the place of this rule's among them.

    A ``shared`` loop holds every rule. Its steps are slower, but a race compiles it only once.
    """
    if rule.is_custom:
        return (formula(updates.stored_step),), 0
    formulas = [each.update for each in RULES.values()] if shared else [type(rule).update]
    return tuple(map(formula, formulas)), formulas.index(type(rule).update)


def settings_for(
    objective: Objective, rule: Rule, lr: float, batch_size: int, head: Block, scaling: Scaling, method: LoopMethod
) -> LoopSettings:
    # Dense columns are centred as they are read. Sparse ones stay sparse, and are centred through the intercept.
    width = head.dense.shape[1]
    centre = np.concatenate([scaling.centre[:width], objective.scaling.centre[width:] * rule.scale])
    shift = scaling.centre - centre
    return LoopSettings(
        lr=float(lr),
        factors=np.empty(0),
        options=RuleOptions(*(0.0 if rule.is_custom else float(getattr(rule, name, 0)) for name in OWN_OPTIONS)),
        custom_update=0,
        loss_constant=float(objective.loss.constant),
        step_tol=float(rule.step_tol or 0),
        batch_size=int(batch_size),
        weight_unit=objective.source.rows / objective.total_weight,
        intercept=bool(objective.free[0]),
        shifted=bool(shift.any()),
        has_l1=bool(objective.l1.any()),
        centre=centre,
        shift=shift,
        inverse_scale=scaling.inverse_scale * objective.free[1:],
        l1=objective.l1.copy(),
        l2=objective.l2.copy(),
        idling=idling(rule, lr, objective.l2) if method.move is updates.catching_up else np.empty((0, 6)),
    )


def idling(rule: Rule, lr: float, l2: Array) -> Array:
    """Row n is the effect of n updates on a coefficient that no row stores, found by running the rule itself.

    Those updates are linear. A row holds θ from θ, θ from m, m from θ, m from m, v from v, and the number of L1
    thresholds that θ has met, each shrunk by the decay since.
    """

    def updated(theta: float, m: float, v: float) -> Any:
        step, new_m, new_v, _ = rule.update(strength * theta, m, v, lr, 1.0)
        return theta + step, new_m, new_v

    strength = float(l2[0])
    from_theta, from_m, thresholds, table = (1.0, 0.0, 0.0), (0.0, 1.0, 1.0), 0.0, []
    for _ in range(max(256, len(l2) // 32)):  # all the columns are flushed at its end, which must be rare
        table.append((from_theta[0], from_m[0], from_theta[1], from_m[1], from_m[2], thresholds))
        thresholds += from_theta[0]
        from_theta, from_m = updated(*from_theta), updated(*from_m)
    return np.array(table)


def first_state(start: Array, scaling: Scaling, settings: LoopSettings, method: LoopMethod) -> LoopState:
    """``start`` is in the data's units."""
    theta = scaling.from_data_units(start)
    coef = Scaling(settings.shift, scaling.scale).to_data_units(theta)
    outputs, width = theta.shape
    m, v, gradient = np.zeros((3, outputs, width))
    return LoopState(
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
        vectors=np.empty((0, 0, 0)),
    )
