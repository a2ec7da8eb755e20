"""The grid of strengths, the walk along it, and the choice."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.cross_validation.auto import Auto, is_auto
from gradfit.engine.cross_validation.folds import make_folds
from gradfit.engine.cross_validation.path import Path
from gradfit.engine.cross_validation.record import Validation
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, LossCurvature, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.loss_constant import with_fitted_constant
from gradfit.engine.solvers.newton import optimum

Penalty = Literal["l1", "l2"]
_PER_DECADE = {"l1": 6.0, "l2": 2.5}
_PATIENCE = 4  # strengths past the best, before a rising or level curve ends the walk
_COSTLY_PATIENCE = 2  # the same for a rising curve on many columns, where each weaker strength costs more than the last
_HUBER_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Tuned:
    """The problem under the chosen penalty, and a ``start`` near its optimum in the data's units."""

    problem: Problem
    start: Array
    validation: Validation
    notes: tuple[str, ...]


def tune(problem: Problem, l1: Any, l2: Any, seed: int) -> Tuned:
    """Choose each strength that is "auto". If both are, l1 is chosen alone, and then l2 beside it."""
    given: dict[Penalty, Any] = {"l1": l1, "l2": l2}
    wanted = {name: Auto() if isinstance(value, str) else value for name, value in given.items() if is_auto(value)}
    problem = problem.with_penalty(*(0.0 if name in wanted else value for name, value in given.items()))
    spreads = _spreads(problem.objective)

    def search(problem: Problem) -> Tuned:
        notes: tuple[str, ...] = ()
        for penalty, auto in wanted.items():
            tuned = _search(problem, penalty, auto, spreads, seed)
            problem, notes = tuned.problem, notes + tuned.notes
        return replace(tuned, notes=notes)

    unfitted = problem.objective.loss
    if not unfitted.pilot:
        return search(problem)
    # Huber's threshold follows the residuals, which follow the penalty. Few rows leave none without a penalty.
    roomy = problem.targets.weighted_rows > 4 * len(spreads)
    settled = with_fitted_constant(
        problem if roomy else search(problem.with_loss(unfitted.pilot)).problem, unfitted, seed
    )[0]
    for _ in range(_HUBER_ROUNDS):
        loss = settled.objective.loss
        tuned = search(problem.with_loss(loss))
        settled, start = with_fitted_constant(tuned.problem, unfitted, seed)
        if 0.8 < settled.objective.loss.constant / loss.constant < 1.25:
            return replace(tuned, problem=settled, start=start)
    return tuned


def _spreads(objective: Objective) -> Array:
    """Each column's standard deviation. Without an intercept nothing can be centred, so it is taken about 0."""
    (means,), (squares,) = Hessian(objective, UnitCurvature(1)).margins()
    if not np.isfinite(squares).all():
        objective.require_finite()
    variances = np.maximum(squares - means**2 * objective.free[0], 1e-14 * squares) * objective.free
    return np.sqrt(variances[1:]) * objective.scaling.scale


def _search(problem: Problem, penalty: Penalty, auto: Auto, spreads: Array, seed: int) -> Tuned:
    objective = problem.objective

    def penalties(strength: float) -> dict[str, Any]:
        own = strength * spreads if penalty == "l1" else strength * spreads**2
        return {"l1": objective.l1, "l2": objective.l2, penalty: own}

    folds = make_folds(objective, auto.folds, seed)
    training, held_out = folds.weights(objective)
    null, curvature = _without_columns(problem, seed)
    grid = np.array(auto.strengths or _default_grid(problem, penalty, null, curvature, spreads))
    path = Path(replace(objective, **penalties(grid[0])), folds, training, null, seed)

    # Scoring several strengths at once saves passes, but a costly path should stop as soon as it can.
    batch = 1 if not path.is_cheap else 16 if auto.strengths else 5
    losses = np.empty((folds.count, 0))
    thetas: list[Array] = []
    for first in range(0, len(grid), batch):
        found = np.stack([path.advance(**penalties(strength)) for strength in grid[first : first + batch]], axis=1)
        losses = np.hstack([losses, folds.held_out_loss(objective, found)])
        thetas.extend(found.mean(axis=0))
        if not auto.strengths and _is_past_best(losses.sum(axis=0), costly=not path.is_cheap):
            break

    mean = losses.sum(axis=0) / held_out.sum()
    variance = held_out @ (losses / held_out[:, None] - mean) ** 2 / held_out.sum() / (folds.count - 1)
    chosen = int(mean.argmin())
    parameters = objective.scaling.to_data_units(np.array(thetas))
    if objective.loss.outputs > 1:
        parameters[..., 0] -= parameters[..., 0].mean(axis=1, keepdims=True)
    validation = Validation(
        penalty, grid[: len(mean)], mean + problem.targets.saturated, np.sqrt(variance), parameters, spreads, chosen
    )
    problem = problem.with_penalty(**penalties(grid[chosen]))
    return Tuned(problem, parameters[chosen], validation, (_note(validation, folds.count),))


def _without_columns(problem: Problem, seed: int) -> tuple[Array, float]:
    """The best model that knows nothing of X, and the loss's mean curvature there."""
    bare, theta = problem.objective.restricted(np.empty(0, np.intp)), problem.null_theta()
    # The mean is that model already, unless there are offsets or outliers to allow for.
    if problem.intercept and (bare.offset_size or bare.loss.has_linear_tails):
        mean = theta[:, :1]
        theta[:, :1] = optimum(bare, mean, bare.value_of_intercept(mean), 1e-10, np.random.default_rng(seed)).theta
    curvature = Hessian(bare, LossCurvature(bare.loss, theta[:, :1], damping=1.0)).margins()[0].mean()
    return theta, float(curvature)


def _default_grid(problem: Problem, penalty: Penalty, null: Array, curvature: float, spreads: Array) -> Array:
    """From a strength that leaves almost nothing of the coefficients, to one that takes almost nothing away."""
    objective, rows = problem.objective, problem.targets.weighted_rows
    if penalty == "l1":
        pull = abs(objective.evaluate(null).gradient[:, 1:]).max(axis=0) * objective.scaling.scale
        # Just above the least strength that holds every coefficient at 0.
        top, decades = 1.0001 * (pull[spreads > 0] / spreads[spreads > 0]).max(initial=0.0), 5.0
    else:
        reach = 100 * max(1.0, np.count_nonzero(spreads) / rows)
        top, decades = reach * curvature, np.log10(reach * rows * 1e4)
    steps = np.arange(round(decades * _PER_DECADE[penalty]) + 1)
    return (top or 1.0) * 10.0 ** (-steps / _PER_DECADE[penalty])


def _is_past_best(losses: Array, costly: bool) -> bool:
    best = int(losses.argmin())
    waited = len(losses) - 1 - best >= (_COSTLY_PATIENCE if costly and best else _PATIENCE)
    if waited and losses[-1] > max(1.02 * losses[best], losses[-2]):
        return True
    if not costly or len(losses) <= _PATIENCE:
        return False
    return bool(losses[-_PATIENCE:].min() > (1 - 1e-4) * losses[:-_PATIENCE].min())


def _note(validation: Validation, folds: int) -> str:
    name, count = validation.penalty, len(validation.strengths)
    ends = {count - 1: "weakest", 0: "strongest"}
    place = ends.get(validation.chosen, "best") if count > 2 else "best"
    return (
        f"{folds}-fold cross-validation chose {name} = {validation.strength:.3g} on standardised coefficients, the "
        f"{place} of {count} tried. The model's {name} holds it in each column's units, and refits the same model."
    )
