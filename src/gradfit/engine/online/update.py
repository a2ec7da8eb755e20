"""One chunk's update: minimise its loss plus the summary plus the penalty, then add its expansion there to the summary.

Squared loss is its own expansion, so nothing is lost. Any other is expanded at an estimate that later rows improve
on, but the error that this leaves in a row shrinks as fast as the estimate's own.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.dataset import NumberedNames
from gradfit.engine.losses import Loss
from gradfit.engine.objective.column_statistics import FiniteCheck, column_statistics
from gradfit.engine.objective.core import Meter, Objective, Point
from gradfit.engine.objective.curvature import Hessian, LossCurvature, RowCurvature
from gradfit.engine.objective.problem import limited_blas
from gradfit.engine.online import least_squares
from gradfit.engine.online.known_hessian import KnownHessian
from gradfit.engine.online.one_step import after_one_step
from gradfit.engine.online.prior import mean_score, prior_strengths, started
from gradfit.engine.online.summary import Summary
from gradfit.engine.penalties import penalty_of
from gradfit.engine.solvers.convergence.stopping import StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.sampling import Sample
from gradfit.engine.solvers.loop import descend
from gradfit.engine.solvers.methods import column_store
from gradfit.engine.solvers.methods.gram_newton import GramNewton
from gradfit.engine.solvers.methods.lbfgs import PreconditionedLbfgs
from gradfit.engine.solvers.methods.line_search import LineSearchMethod, last_step
from gradfit.engine.sources.memory import MemorySource
from gradfit.errors import InputError

_MAX_STEPS = 60
_TOL = 0.01  # of one row's loss
_CONSTANT_ROUNDS, _CONSTANT_ROWS = 8, 10_000  # enough for a median to converge, and to be exact
_STALE = 0.002  # of the objective. After a move worth more, the chunk's curvature is measured again for the summary
_MUCH_NEW = 0.3  # a chunk with this share of the rows so far can change the model much


@dataclass(frozen=True, eq=False)
class _WithPast(Objective):
    """The objective over all the rows so far: the chunk's as they are, and the rest as their summary."""

    past: Summary = field(kw_only=True)

    def evaluate(self, theta: Array) -> Point:
        point, past = super().evaluate(theta), self.past.at(theta)
        gradient = point.gradient + past.gradient / self.total_weight * self.free
        return Point(theta, point.value + past.value / self.total_weight, gradient)


def learn(past: Summary, block: Block, loss: Loss, l1: Array, l2: Array) -> Summary:
    """The summary with the chunk's rows added. Its ``parameters`` are the new model.

    y must lie in the loss's domain. NaN or infinity in X raises InputError. l1 and l2 are (columns,), on the mean
    loss of all the rows so far.
    """
    if block.weights is not None and not block.weights.all():
        block = block.take(np.flatnonzero(block.weights))
    if not block.rows:
        return past
    with np.errstate(all="ignore"), limited_blas(block.entries + past.curvature.size):
        if past.is_diagonal and block.sparse is not None and not block.dense.size:
            # Only the columns that the chunk touches need the optimizer.
            touched = past.centre != 0
            touched[block.sparse.indices] = True
            columns = np.flatnonzero(touched)
            part = _learn(past.restricted(columns), select_columns(block, columns), loss, l1[columns], l2[columns])
            summary = part.within(_shrunk(past, part.weight * l1, part.weight * l2), columns)
        else:
            summary = after_one_step(past, block, loss, l1, l2) or _learn(past, block, loss, l1, l2)
    if not np.isfinite(summary.theta.sum() + summary.curvature.sum()):
        raise InputError("This chunk holds values whose squares overflow, so it was not learned. Rescale them.")
    return summary


def _shrunk(past: Summary, l1: Array, l2: Array) -> Summary:
    """Each coefficient's optimum under a diagonal summary alone, now that the summed penalty has grown."""
    diagonal, (l1, l2) = past.curvature[1], (np.concatenate([[0.0], part]) for part in (l1, l2 + prior_strengths(past)))
    theta = penalty_of(l1, l2).proximal(diagonal * past.theta - past.gradient, diagonal)
    theta[:, 0] = past.theta[:, 0]
    return past.at(theta)


def _learn(past: Summary, block: Block, loss: Loss, l1: Array, l2: Array) -> Summary:
    source = MemorySource([block])
    require_finite = FiniteCheck(source, NumberedNames(block.columns))
    weight = float(block.rows if block.weights is None else block.weights.sum())
    share = weight / (past.weight + weight)

    middle = column_statistics(source, past.intercept, require_finite)[0].centre
    centre = past.centre + share * (middle - past.centre)
    centre[block.dense.shape[1] :] *= middle[block.dense.shape[1] :] != 0  # a sparse column's zeros can't be shifted
    summary = replace(
        past.about(centre),
        distances=past.distances + source.reduce(_distances, centre),
        target=past.target + weight * float(np.average(block.y, weights=block.weights)),
        weight=past.weight + weight,
        rows=past.rows + block.rows,
    )
    if not past.rows:
        summary = started(summary)
    objective = _WithPast(
        source,
        summary.loss if loss.pilot else loss,
        summary.scaling,
        l1,
        l2 + prior_strengths(summary) / summary.weight,
        np.concatenate([[past.intercept], np.ones(block.columns, bool)]),
        summary.weight,
        0.0,
        Meter(source.entries + source.rows),
        require_finite,
        block.dense.shape[1],
        past=summary,
    )
    if loss.quadratic and not past.is_diagonal and past.theta.size <= least_squares.MAX_FACTORED:
        return least_squares.with_rows(summary, block, objective)
    if loss.pilot:
        return _with_running_constant(objective, loss, block, share)
    return _minimised(objective, summary.theta)


def _with_running_constant(objective: _WithPast, unfitted: Loss, block: Block, share: float) -> Summary:
    """The loss's constant follows the residuals, and forgets the early ones, which came from a poor model."""
    found = past = objective.past
    old = past.loss.constant if past.rows > block.rows else None
    tile = Tile(block.take(np.arange(0, block.rows, 1 + block.rows // _CONSTANT_ROWS)), past.scaling, compiled=False)
    for _ in range(_CONSTANT_ROUNDS if share > _MUCH_NEW and block.rows > 2 * past.theta.size else 1):
        new = unfitted.fitted_to(tile.scores(found.theta), tile.y, tile.weights).constant
        constant = new if old is None else old * (new / old) ** min(1.0, 2 * share)
        found = _minimised(replace(objective, loss=unfitted.with_constant(constant)), found.theta)
    return found


def _distances(block: Block, centre: Array) -> Array:
    weights, width = np.ones(block.rows) if block.weights is None else block.weights, block.dense.shape[1]
    dense = block.dense - centre[:width]
    sums = [np.stack([weights @ np.abs(dense, out=dense), weights @ np.square(dense, out=dense)])]
    if (sparse := block.sparse) is not None:
        stored, counted = abs(sparse.data - centre[width:][sparse.indices]), np.repeat(weights, np.diff(sparse.indptr))
        sums.append(np.stack([np.bincount(sparse.indices, counted * stored**k, sparse.shape[1]) for k in (1, 2)]))
    return np.hstack(sums)


def _minimised(objective: _WithPast, start: Array) -> Summary:
    """Newton's method, or L-BFGS if the summary is diagonal."""
    past, loss, weight = objective.past, objective.loss, objective.total_weight
    point = objective.evaluate(start)
    if loss.has_log_link:
        # An unusual row can send exp(score) so high that Newton's method would take hundreds of steps to come down.
        null = np.zeros_like(start)
        null[:, 0] = mean_score(past) * past.intercept
        point = min(point, objective.evaluate(null), key=lambda option: option.value)

    remembered = past.curvature / weight
    if past.is_diagonal:
        remembered[0, :, 1:] = 0.0
    chunk = remembered

    def hessian_of(rows: Objective, curvature: RowCurvature) -> Hessian:
        nonlocal chunk
        if loss.has_linear_tails:
            # Outliers have a slope and no curvature, so a summary of them alone would have no minimum.
            curvature = LossCurvature(loss, method.curvature.theta, damping=1.0)
        own = Hessian(rows, curvature)
        chunk = np.stack(own.margins()) if past.is_diagonal else own.rows_matrix()
        return KnownHessian(rows, curvature, known=remembered + chunk)

    tol = 0.0 if loss.quadratic and not past.is_diagonal else _TOL / past.rows
    costs = Costs(objective, tol, proving=False)
    if past.is_diagonal and not objective.penalty.is_smooth:
        from gradfit.engine.solvers.methods.coordinate_descent import CoordinateDescent

        method: LineSearchMethod = CoordinateDescent(objective, tol, column_store(objective), proving=False)
        method.hessian_of = partial(Hessian, extra=remembered[1])
    else:
        method = (
            PreconditionedLbfgs(costs, tol, 0, alone=True)
            if past.is_diagonal
            else GramNewton(costs, tol, 0, Sample(objective))
        )
        method.hessian_of = hessian_of
    state = method.begin(point)
    assert state
    state, _ = descend(method, state, StoppingTest(method.tol), max_steps=_MAX_STEPS)
    if loss.quadratic and not past.is_diagonal:
        return _expanded(objective, state.point, chunk).at(method.finish(state).theta)
    point = last_step(objective, state)
    if not isinstance(method, GramNewton) or method.has_moved_far(point, _STALE):
        method.curvature = LossCurvature(loss, point.theta)
        hessian_of(objective, method.curvature)
    return _expanded(objective, point, chunk)


def _expanded(objective: _WithPast, point: Point, chunk_curvature: Array) -> Summary:
    """The summary of the past and the chunk together, as their expansion at this point."""
    weight = objective.total_weight
    return replace(
        objective.past,
        loss=objective.loss,
        theta=point.theta,
        value=weight * float(point.value - objective.penalty(point.theta)),
        gradient=weight * (point.gradient - objective.ridge * point.theta),
        curvature=objective.past.curvature + weight * chunk_curvature,
    )
