"""Runs an optimizer, records its history and gives the status.

Every status rests on the default optimizer's audit. A textbook run is measured against the optimum that it finds.
"""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

import numpy as np

from gradfit.engine import status
from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.history import Recorder
from gradfit.engine.losses import Squared
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Callback, Outcome, Progress, history_of
from gradfit.engine.solvers.descent import Result
from gradfit.engine.solvers.refine import refined
from gradfit.engine.solvers.working_set import descent

_WAITING_NUMBERS = 1000  # recording short steps one by one would take a tenth of a small fit


def optimise(
    problem: Problem,
    tol: float,
    seed: int,
    start: Array | None = None,
    callback: Callback | None = None,
    every: int = 1,
    proving: bool = True,
) -> tuple[Outcome, Result]:
    """Run the default optimizer, from ``start`` in the data's units or else from the best constant.

    Unless ``proving``, "converged" may be only an estimate, so that status must not reach a user.
    """
    objective, saturated = problem.objective, problem.targets.saturated
    began, passes_before = perf_counter(), objective.meter.passes
    recorder = Recorder(objective.shape[0] * objective.shape[1])
    waiting: list[tuple[int, Array, float, float, float]] = []

    def write_down() -> None:
        steps, thetas, *rest = map(np.array, zip(*waiting, strict=True))
        recorder.add(steps, _in_data_units(problem, thetas), *rest)
        waiting.clear()

    def record(step: int, theta: Array, value: float) -> None:
        passes = objective.meter.passes - passes_before if step else 0.0
        if len(waiting) * theta.size > _WAITING_NUMBERS:
            write_down()
        waiting.append((step, theta, value, passes, perf_counter() - began if step else 0.0))
        if callback and step % every == 0:
            callback(Progress(step, None, value + saturated, passes))

    theta = problem.null_theta()
    null_value = value = objective.value_of_intercept(theta)
    if start is not None:
        given = objective.scaling.from_data_units(start) * objective.free
        if np.isfinite(given_value := objective.evaluate(given).value):
            theta, value = given, given_value
    record(0, theta, value)
    run = descent(objective, theta, null_value, tol, np.random.default_rng(seed), proving)
    step = 0
    for step, point in enumerate(run, 1):
        record(step, point.theta, point.value)
    write_down()
    verdict = run.verdict

    raw = _in_data_units(problem, verdict.point.theta)
    aliased: list[str] = []
    swamped = False
    if verdict.factor and not objective.has_lasso:
        raw = refined(objective, verdict.factor, raw)
        aliased, swamped = _aliased_columns(problem, verdict.factor)
    history = history_of(problem, recorder)
    history.path[-1] = raw.reshape(history.path.shape[1:])

    gap = relative_gap(verdict.excess, verdict, tol)
    value = verdict.point.value + saturated
    outcome = Outcome(
        raw, value, gap, "converged", status.converged_message(gap), history, raw, value, None, tuple(aliased)
    )
    if verdict.escape:
        message, columns = (
            status.no_optimum_message(problem, verdict.escape),
            status.escaping_columns(problem, verdict.escape),
        )
        outcome = replace(outcome, status="no_optimum", message=message, escaping=tuple(columns))
    elif swamped:
        outcome = replace(outcome, status="unfinished", message=status.swamped_message(aliased), gap=np.inf, aliased=())
    elif not verdict.converged:
        outcome = replace(outcome, status="unfinished", message=status.stalled_message(gap, step))
    return outcome, verdict


def relative_gap(excess: float, optimum: Result, tol: float) -> float:
    """The excess over the optimum's value. Where that is 0 to rounding error, the rounding error sets the scale."""
    scale = max(optimum.point.value, optimum.rounding / (tol or 1e-8))
    return max(excess, 0.0) / scale if scale else np.inf if excess > 0 else 0.0


def _in_data_units(problem: Problem, theta: Array) -> Array:
    objective = problem.objective
    raw = objective.scaling.to_data_units(theta)
    if objective.loss.outputs > 1:
        # Softmax is unchanged by a shift common to the classes. Without an L1 penalty, 0 is the natural one.
        raw -= raw.mean(axis=-2, keepdims=True) * (objective.lasso == 0)
    return raw


def _aliased_columns(problem: Problem, factor: CholeskyFactor) -> tuple[list[str], bool]:
    """The columns that repeat earlier ones, and whether they only seem to because huge rows swamp the rest."""
    if not len(factor.dropped):
        return [], False
    objective = factor.hessian.objective
    if not objective.loss.quadratic:
        # Rows that are fitted perfectly have no curvature, but their columns still differ.
        objective = replace(objective, loss=Squared())
        factor = CholeskyFactor(Hessian(objective, UnitCurvature(1)), objective.free)
    names = [problem.names[index - 1] for index in factor.dropped.tolist() if index]
    moved = objective.over_tiles(_rows_moved, factor.null, vectors=len(names) + 1) if names else 0
    return names, bool(np.max(moved) > objective.source.rows / 10)


def _rows_moved(tile: Tile, null: Array) -> Array:
    moved = abs(to_host(tile.dot(null))) > (abs(null) @ (1e-6 + 16 * EPSILON * tile.scaling.remoteness))[:, None]
    return (moved if tile.weights is None else moved & to_host(tile.weights > 0)).sum(axis=1)
