"""The grid of strengths, the way along it, and the choice."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.cross_validation.auto import Auto
from gradfit.engine.cross_validation.auto import is_auto as is_wholly_auto
from gradfit.engine.cross_validation.folds import Folds, make_folds
from gradfit.engine.cross_validation.path import Path
from gradfit.engine.cross_validation.record import Validation
from gradfit.engine.dataset import PartlyAuto
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, LossCurvature, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.convergence.stopping import StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.loop import descend_in_turn
from gradfit.engine.solvers.loss_constant import with_fitted_constant
from gradfit.engine.solvers.methods import methods_for
from gradfit.output.wording import in_flags, option

Penalty = Literal["l1", "l2"]
_PER_DECADE = {"l1": 6.0, "l2": 2.5}
_PATIENCE = 4  # strengths past the best, before a rising or level curve ends the search
_COSTLY_PATIENCE = 2  # the same for a rising curve on many columns, where each weaker strength costs more than the last
_RISE, _LEVEL = 0.02, 1e-4  # the relative changes in the held-out loss that count as a turn upward, and as none
_CONSTANT_ROUNDS, _CONSTANT_CHANGE = 3, 1.25  # a loss's constant that moves by less than this factor keeps its strength
_STRONGEST_RIDGE, _WEAKEST_RIDGE = 100, 1e-4  # times a column's curvature, and times that of one row in it
_LASSO_DECADES = 5.0


@dataclass(frozen=True, eq=False)
class Tuned:
    """The problem under the chosen penalty, and a ``start`` near its optimum in the data's units."""

    problem: Problem
    start: Array
    validation: Validation
    notes: tuple[str, ...]


def is_auto(strength: Any) -> bool:
    return isinstance(strength, PartlyAuto) or is_wholly_auto(strength)


def tune(problem: Problem, l1: Any, l2: Any, seed: int) -> Tuned:
    """Choose each strength that is "auto". If both are, l1 is chosen alone, and then l2 beside it."""
    given: dict[Penalty, Any] = {"l1": l1, "l2": l2}
    wanted = {name: _request(value, len(problem.names)) for name, value in given.items() if is_auto(value)}
    problem = problem.with_penalty(*(wanted[name].fixed if name in wanted else value for name, value in given.items()))
    spreads, squares = _spreads(problem.objective)

    def search(problem: Problem) -> Tuned:
        notes: tuple[str, ...] = ()
        for penalty, request in wanted.items():
            tuned = _search(problem, penalty, request, spreads, squares, seed)
            problem, notes = tuned.problem, notes + tuned.notes
        return replace(tuned, notes=notes)

    unfitted = problem.objective.loss
    if not unfitted.pilot:
        return search(problem)
    # A loss's constant follows the residuals, which follow the penalty. Few rows leave none without a penalty.
    roomy = problem.targets.weighted_rows > 4 * len(spreads)
    fitted = with_fitted_constant(
        problem if roomy else search(problem.with_loss(unfitted.pilot)).problem, unfitted, seed
    )[0]
    for _ in range(_CONSTANT_ROUNDS):
        loss = fitted.objective.loss
        tuned = search(problem.with_loss(loss))
        fitted, start = with_fitted_constant(tuned.problem, unfitted, seed)
        if 1 / _CONSTANT_CHANGE < fitted.objective.loss.constant / loss.constant < _CONSTANT_CHANGE:
            return replace(tuned, problem=fitted, start=start)
    return tuned


def _request(strength: Any, columns: int) -> PartlyAuto:
    if not isinstance(strength, PartlyAuto):
        strength = PartlyAuto(strength, np.ones(columns, bool), np.zeros(columns))
    auto = Auto() if isinstance(strength.auto, str) else strength.auto
    return PartlyAuto(auto, strength.chosen, np.where(strength.chosen, 0.0, strength.fixed))


def _spreads(objective: Objective) -> tuple[Array, Array]:
    """What each coefficient is multiplied by before it is penalised, and each column's variance in those units.

    It is the column's standard deviation, or its size about 0 without an intercept. But that would leave a rare level
    or word all but unpenalised. So indicators and sparse columns keep their own units, and any other column that is
    mostly 0 is measured where it isn't.
    """
    (means,), (squares,) = Hessian(objective, UnitCurvature(1)).margins()
    if not np.isfinite(squares).all():
        objective.require_finite()
    scaling, dense = objective.scaling, objective.dense_columns
    variances = (np.maximum(squares - means**2 * objective.free[0], 1e-14 * squares) * objective.free)[
        1:
    ] * scaling.scale**2
    spreads = np.where(scaling.centre == 0, 1.0, np.sqrt(variances))
    nonzero, ones, sizes = objective.source.reduce(_nonzero_sums) / objective.total_weight
    ordinary = np.where(nonzero < 0.5, np.sqrt(sizes / (nonzero + 1e-300)), np.sqrt(variances[:dense]))
    spreads[:dense] = np.where(ones == nonzero, 1.0, ordinary)
    spreads[variances == 0] = 1.0
    return spreads, variances / spreads**2


def _nonzero_sums(block: Block) -> Array:
    """For each dense column: the weight of the rows where it isn't 0, and where it is 1, and its weighted squares."""
    sums, size = np.zeros((3, block.dense.shape[1])), 1 + (1 << 16) // (1 + block.dense.shape[1])
    for start in range(0, block.rows, size):
        dense, weights = block.dense[start : start + size], block.weights
        for total, part in zip(sums, (dense != 0, dense == 1, np.square(dense, dtype=np.float64)), strict=True):
            total += to_host(part.sum(axis=0) if weights is None else weights[start : start + size] @ part)
    return sums


def _search(
    problem: Problem, penalty: Penalty, request: PartlyAuto, spreads: Array, squares: Array, seed: int
) -> Tuned:
    auto, objective = request.auto, problem.objective
    unit = request.chosen * spreads ** (1 if penalty == "l1" else 2)

    def penalties(strength: float) -> dict[str, Any]:
        return {"l1": objective.l1, "l2": objective.l2, penalty: request.fixed + strength * unit}

    folds = make_folds(objective, auto.folds, seed)
    training, held_out = folds.weights(objective)
    null, curvature = _without_columns(objective, problem.null_theta(), seed)
    if auto.strengths:
        grid = np.array(auto.strengths)
    elif penalty == "l1":
        grid = _lasso_grid(objective, null, unit)
    else:
        grid = _ridge_grid(curvature * squares[request.chosen], problem.targets.weighted_rows)

    def path_from(first: int, count: int) -> Path:
        return Path(replace(objective, **penalties(grid[first])), folds, training[:count], null, seed)

    def follow(path: Path, strengths: Array, patience: int) -> tuple[Array, list[Array]]:
        """The folds' held-out losses, and their mean model, at each strength until the curve has turned."""
        # Scoring several strengths at once saves passes, but a costly path should stop as soon as it can.
        batch = 1 if not path.is_cheap else 16 if auto.strengths else 5
        losses, thetas = [], []
        for first in range(0, len(strengths), batch):
            found = np.stack([path.advance(**penalties(strength)) for strength in strengths[first:][:batch]], axis=1)
            losses.append(folds.held_out_loss(objective, found))
            thetas.extend(found.mean(axis=0))
            if not auto.strengths and _is_past_best(np.hstack(losses).sum(axis=0), patience, not path.is_cheap):
                break
        return np.hstack(losses), thetas

    path, first = path_from(0, folds.count), 0
    patience = _PATIENCE if path.is_cheap else _COSTLY_PATIENCE
    if penalty == "l2" and objective.large and not (path.is_cheap or auto.strengths):
        # One fold of much data finds the neighbourhood. A lasso needs every step of its path, but a ridge doesn't.
        first, patience = max(0, int(follow(path_from(0, 1), grid, 1)[0].argmin()) - 1), 1
    while True:
        losses, thetas = follow(path_from(first, folds.count) if first else path, grid[first:], patience)
        mean = losses.sum(axis=0) / held_out.sum()
        stderr = np.sqrt(held_out @ (losses / held_out[:, None] - mean) ** 2 / held_out.sum() / (folds.count - 1))
        chosen = auto.choose(mean, stderr)
        if chosen or not first:
            break
        first = max(0, first - _COSTLY_PATIENCE)

    parameters, grid = objective.scaling.to_data_units(np.array(thetas)), grid[first:][: len(mean)]
    if objective.loss.outputs > 1:
        parameters[..., 0] -= parameters[..., 0].mean(axis=1, keepdims=True)
    validation = Validation(penalty, grid, mean + problem.targets.saturated, stderr, parameters, spreads, chosen)
    problem = problem.with_penalty(**penalties(grid[chosen]))
    return Tuned(problem, parameters[chosen], validation, (_note(validation, folds, request),))


def _without_columns(objective: Objective, theta: Array, seed: int) -> tuple[Array, float]:
    """The best model that knows nothing of X, given that of the mean, and the loss's mean curvature there."""
    bare = objective.restricted(np.empty(0, np.intp))
    # The mean is that model already, unless there are offsets or outliers to allow for.
    if bare.free[0] and (bare.offset_size or bare.loss.has_linear_tails):
        methods = methods_for(Costs(bare, 1e-10, proving=False), 1e-10, seed)
        theta[:, :1] = descend_in_turn(methods, theta[:, :1].copy(), StoppingTest(1e-10))[1].point.theta
    curvature = Hessian(bare, LossCurvature(bare.loss, theta[:, :1], damping=1.0)).margins()[0].mean()
    return theta, float(curvature)


def _lasso_grid(objective: Objective, null: Array, unit: Array) -> Array:
    """From just above the least strength that holds every coefficient at 0."""
    slopes = abs(objective.evaluate(null).gradient[:, 1:]).max(axis=0) * objective.scaling.scale
    return _grid(1.01 * (slopes[unit > 0] / unit[unit > 0]).max(initial=0.0), _LASSO_DECADES, _PER_DECADE["l1"])


def _ridge_grid(curvatures: Array, rows: int) -> Array:
    """From a strength that leaves almost nothing of the coefficients, to one that takes almost nothing away."""
    curvatures = curvatures[curvatures > 0]
    mean = float(curvatures.mean()) if len(curvatures) else 1.0
    reach = _STRONGEST_RIDGE * max(1.0, len(curvatures) / rows)
    return _grid(reach * mean, np.log10(reach * rows / _WEAKEST_RIDGE), _PER_DECADE["l2"])


def _grid(top: float, decades: float, per_decade: float) -> Array:
    """Each strength has three digits, so that the one which is printed is the one which was used."""
    strengths = (top or 1.0) * 10.0 ** (-np.arange(round(decades * per_decade) + 1) / per_decade)
    return np.array([float(f"{strength:.3g}") for strength in strengths])


def _is_past_best(losses: Array, patience: int, costly: bool) -> bool:
    best = int(losses.argmin())
    waited = len(losses) - 1 - best >= (patience if best or patience == 1 else _PATIENCE)
    if waited and losses[-1] > max((1 + _RISE * (patience > 1)) * losses[best], losses[-2]):
        return True
    if not costly or len(losses) <= _PATIENCE:
        return False
    return bool(losses[-_PATIENCE:].min() > (1 - _LEVEL) * losses[:-_PATIENCE].min())


def _note(validation: Validation, folds: Folds, request: PartlyAuto) -> str:
    name, count, strength = validation.penalty, len(validation.strengths), f"{validation.strength:.12g}"
    ends = {count - 1: "weakest", 0: "strongest"}
    place = f"the {ends.get(validation.chosen, 'best') if count > 2 else 'best'} of {count} tried"
    if request.auto.rule == "1se":
        place = f"the strongest of {count} tried that is within one standard error of the best"
    choice = f"{folds.count}-fold cross-validation{folds.description} chose {name} = {strength}"
    if (validation.spreads[request.chosen] == 1).all():
        again = option(name, strength)
    else:
        choice += " on standardised coefficients"
        again = f"--{name} auto --strengths {strength}" if in_flags.get() else f"{name}=gradfit.Auto([{strength}])"
    return f"{choice}, {place}." + f" To fit the same model again, give {again}." * bool(request.chosen.all())
