"""Standard errors, from sums over the rows, so that they work wherever the rows live."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Gamma, Logistic, Loss, Poisson, Softmax, Squared, Tweedie
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, LossCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.errors import InputError
from gradfit.model.distributions import critical_value, two_sided_tail
from gradfit.output.wording import in_flags, named, option

if TYPE_CHECKING:
    from gradfit.model.result import Model, Training

MAX_PARAMETERS = 3_000
_BYTES_PER_ENTRY = 24  # the Hessian, its factor and the basis
_CHEAP_WORK = 5e8  # products in the Hessian: a tenth of a second or two
_SAFE_INFLATION = 1e4  # up to this variance inflation, a Gram matrix alone leaves eleven digits
_SETTLED_MOVE = 1e-7  # in the scores; the errors change by about this share
_WITH_DISPERSION = Squared | Gamma | Tweedie
_WITH_LIKELIHOOD = _WITH_DISPERSION | Logistic | Softmax | Poisson


@dataclass(frozen=True, eq=False)
class Errors:
    """``note`` says what kind they are or, where ``stderr`` is None, why there are none.

    freedom: the degrees of freedom of the t distribution for tests and intervals. Infinite for the normal one.
    """

    stderr: Array | None
    note: str
    freedom: float = math.inf

    def __post_init__(self) -> None:
        if self.stderr is not None:
            self.stderr.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Array | None, str, float]]:
        return Errors, (self.stderr, self.note, self.freedom)

    def pvalues(self, estimates: Array) -> Array | None:
        if self.stderr is None:
            return None
        with np.errstate(all="ignore"):
            ratios = estimates / self.stderr
        return np.reshape([two_sided_tail(ratio, self.freedom) for ratio in ratios.ravel().tolist()], ratios.shape)

    def intervals(self, estimates: Array, level: float) -> Array | None:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        if self.stderr is None:
            return None
        with np.errstate(over="ignore"):
            reach = critical_value(float(level), self.freedom) * self.stderr
            return np.stack([estimates - reach, estimates + reach], axis=-1)


def errors_are_cheap(problem: Problem) -> bool:
    objective = problem.objective
    source, (outputs, width) = objective.source, objective.shape
    per_row = outputs * (1 + source.entries / source.rows)
    return source.rows * per_row**2 + (outputs * width) ** 3 / 2 < _CHEAP_WORK


def standard_errors(model: Model, wanted: bool = True) -> Errors:
    """At the optimum. If they aren't ``wanted``, nothing is computed, but any deeper reason is still given."""
    if reason := _obstacle(model):
        return _none(reason)
    if not wanted:
        remedy = "Ask for them with --stderr" if in_flags.get() else "Read model.stderr first"
        return _none(f"they take another pass over the rows. {remedy}")
    assert model.training
    model.training.require_unchanged()
    with np.errstate(all="ignore"):
        return _estimate(model, model.training)


def _none(reason: str) -> Errors:
    return Errors(None, f"No standard errors: {reason}.")


def _obstacle(model: Model) -> str | None:
    if model.status != "converged":
        return {
            "no_optimum": "there is no optimum to be uncertain about",
            "unfinished": "the run is unfinished, and they describe only the optimum",
            "diverged": "the run diverged",
        }[model.status]
    if np.any(model.l1) or np.any(model.l2):
        return "a penalty pulls the coefficients toward 0, so the usual intervals would mislead"
    if not isinstance(model.loss_function, _WITH_LIKELIHOOD):
        return f"the {model.loss} loss is not a likelihood"
    if model.training is None:
        return "the model doesn't have its training rows"
    size = model.parameters.size
    if size > MAX_PARAMETERS:
        return f"the model has {size:,} coefficients, and their limit is {MAX_PARAMETERS:,}"
    if size * size * _BYTES_PER_ENTRY > model.training.problem.objective.source.spare_bytes:
        return f"the covariance of {size:,} coefficients doesn't fit in the memory allowed"
    return None


def _estimate(model: Model, training: Training) -> Errors:
    problem = training.problem
    objective, loss = problem.objective, problem.objective.loss
    theta, factor = _at_optimum(objective, objective.scaling.from_data_units(training.optimum), model.robust)
    dropped = {problem.names[column - 1] for column in (factor.dropped % len(objective.free)).tolist() if column}
    if shared := sorted(dropped.difference(model.aliased)):
        return _none(
            f"the effect of {named(shared)} can't be told from that of earlier columns. Leave such columns out"
        )

    repeats = model.weight_kind == "frequency"
    count = objective.total_weight if repeats else problem.targets.weighted_rows
    basis, weighted = factor.basis, bool(objective.source.reduce(_has_weights))
    freedom = count - len(basis)
    if freedom <= 1e-9 * count and isinstance(loss, _WITH_DISPERSION):
        if repeats and weighted and problem.targets.weighted_rows > len(basis):
            precision = option("weight_kind", "precision")
            return _none(f"the weights count as only {count:.3g} rows. If they are precisions, set {precision}")
        return _none("there are no more rows than coefficients, so none is left to estimate the noise")

    inflation = (np.einsum("ij,ij->j", basis, basis) * factor.diagonal).max(initial=0)
    delicate = inflation > _SAFE_INFLATION
    if delicate:
        basis = np.linalg.solve(np.linalg.cholesky(factor.hessian.along(basis)[0]), basis)
    # The covariance of theta is rootᵀ·root, so a variance is a sum of squares, and nothing cancels in it.
    root = basis / math.sqrt(objective.total_weight)
    if model.robust:
        correction = count / freedom if loss.quadratic else 1.0
        root = _sandwiched(objective, root, _SquaredSlopes(loss, theta, repeats), correction, delicate)
    elif isinstance(loss, _WITH_DISPERSION):
        root *= math.sqrt(objective.over_tiles(_pearson, loss, theta) / freedom)

    raw = objective.scaling.to_data_units(root.reshape(-1, *objective.shape))
    if loss.outputs > 1:
        raw -= raw.mean(axis=1, keepdims=True)  # as the coefficients are
    stderr = np.hypot.reduce(raw, axis=0, initial=0.0)
    stderr[:, ~basis.reshape(-1, *objective.shape).any(axis=(0, 1))] = np.nan
    student = loss.quadratic and not model.robust
    note = _description(model, freedom if student else None, weighted)
    return Errors(stderr[0] if loss.outputs == 1 else stderr, note, float(freedom) if student else math.inf)


def _sandwiched(objective: Objective, root: Array, slopes: _SquaredSlopes, correction: float, delicate: bool) -> Array:
    """The root of the robust covariance, from that of the classical one."""
    if delicate or objective.loss.outputs > 1:
        shaped = root.reshape(-1, *objective.shape)
        meat = objective.over_tiles(_meat, slopes, shaped, vectors=shaped[..., 0].size, result_size=len(root) ** 2)
    else:
        meat = root @ Hessian(objective, slopes).matrix() @ root.T * objective.total_weight
    sizes, axes = np.linalg.eigh(meat * correction)
    return (axes * np.sqrt(sizes.clip(0))).T @ root


def _at_optimum(objective: Objective, theta: Array, robust: bool) -> tuple[Array, CholeskyFactor]:
    """The curvature there. A fit within ``tol`` can be off by its square root, so a Newton step may come first."""

    def whitened(theta: Array) -> CholeskyFactor:
        # A sandwich doesn't trust the model, so its bread is the curvature that was seen, not the one expected.
        curvature = LossCurvature(objective.loss, theta, 0.0) if robust else _Information(objective.loss, theta)
        return CholeskyFactor(Hessian(objective, curvature), objective.free)

    factor = whitened(theta)
    if objective.loss.quadratic:
        return theta, factor
    point = objective.evaluate(theta)
    step = factor.solve(point.gradient)
    settled = np.vdot(step, point.gradient) <= _SETTLED_MOVE**2 * factor.diagonal[0]
    if settled or objective.evaluate(theta - step).value > point.value * (1 + 1e-13):
        return theta, factor
    del factor
    return theta - step, whitened(theta - step)


def _description(model: Model, freedom: float | None, weighted: bool) -> str:
    loss = model.loss_function
    kind = f"robust (HC{int(loss.quadratic)})" if model.robust else "classical"
    if not model.robust and isinstance(loss, Gamma | Tweedie):
        kind += ", with Pearson's estimate of the dispersion"
    tests = "z tests" if freedom is None else f"t tests on {freedom:,.10g} degrees of freedom"
    meaning = "repeated rows" if model.weight_kind == "frequency" else "precisions"
    return f"Standard errors are {kind}; {tests}." + f" Weights count as {meaning}." * weighted


@dataclass(frozen=True, eq=False)
class _Information:
    """The curvature that the model expects of each row."""

    loss: Loss
    theta: Array

    def at(self, tile: Tile) -> Array:
        return tile.weighted(self.loss.information(tile.scores(self.theta), tile.y))


@dataclass(frozen=True, eq=False)
class _SquaredSlopes:
    """Each row's part in the gradient's variance: a weight repeats the row, or else it scales the row's slope."""

    loss: Loss
    theta: Array
    repeats: bool

    def slopes(self, tile: Tile) -> Array:
        slope = self.loss.terms(tile.scores(self.theta), tile.y)[1]
        return slope if tile.weights is None else slope * (np.sqrt(tile.weights) if self.repeats else tile.weights)

    def at(self, tile: Tile) -> Array:
        return self.slopes(tile) ** 2


def _meat(tile: Tile, rows: _SquaredSlopes, directions: Array) -> Array:
    pulls = (tile.dot(directions) * rows.slopes(tile)).sum(axis=1)
    return to_host(pulls @ pulls.T)


def _pearson(tile: Tile, loss: Loss, theta: Array) -> float:
    """Σ weight · (y − mean)² / variance."""
    z = tile.scores(theta)
    return float(tile.weighted(loss.terms(z, tile.y)[1] ** 2 / loss.information(z, tile.y)).sum())


def _has_weights(block: Block) -> bool:
    return block.weights is not None
