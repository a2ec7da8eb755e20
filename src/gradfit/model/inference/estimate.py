"""From a fitted model to its standard errors, by the conventions of R's ``glm``, ``sandwich`` and ``fixest``."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective
from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.driver import optimise
from gradfit.model.inference.errors import ROUNDING, Covariance, Errors
from gradfit.model.inference.fixed_effects import Groups, Levels
from gradfit.model.inference.information import Inverse, inverse_information, partial_inverse_information
from gradfit.model.inference.likelihood import Residuals, is_rounding_error
from gradfit.model.inference.sandwich import CLUSTER_KEYS, Gradients, cluster_variances, row_variance
from gradfit.model.inference.separated_rows import remaining_rows, unit_direction
from gradfit.model.inference.weights import Weights
from gradfit.output.wording import counted, in_flags, named, option, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model
    from gradfit.model.training import Training

MAX_PARAMETERS = 3_000
_BYTES_PER_ENTRY = 24  # the Hessian, its factor and the basis
_CHEAP_WORK = 5e8  # products in the Hessian: a tenth of a second or two
_CLOSE = 1e-8  # a gap from which one approximate Newton step leaves the errors about six digits
_POLISHED = 1e-13  # a tolerance that leaves the errors six digits
_FEW_CLUSTERS = 20  # with fewer, intervals are too narrow by more than a few points of coverage
_NO_ROWS_LEFT = "there are no more rows than coefficients, so none is left to estimate the noise"


class _Unavailable(Exception):
    """Its text completes "No standard errors: ..."."""


@dataclass(frozen=True)
class _Sample:
    """What the small-sample corrections count. ``absorbed`` says whether they are fixest's."""

    rows: float
    parameters: int
    absorbed: bool

    @property
    def freedom(self) -> float:
        if self.rows - self.parameters <= 1e-9 * self.rows:
            raise _Unavailable(_NO_ROWS_LEFT)
        return self.rows - self.parameters


@dataclass(frozen=True, eq=False)
class _Middle:
    """The covariance is rootᵀ · middle · root. ``description`` completes "Standard errors are ..."."""

    matrix: Array | float
    description: str
    freedom: float
    remark: str = ""


def errors_are_cheap(problem: Problem) -> bool:
    objective = problem.objective
    source, (outputs, width) = objective.source, objective.shape
    per_row = outputs * (1 + source.entries / source.rows)
    return source.rows * per_row**2 + (outputs * width) ** 3 / 2 < _CHEAP_WORK


def standard_errors(model: Model, wanted: bool = True) -> Errors:
    """At the optimum. If they aren't ``wanted``, nothing is computed, but any deeper reason is still given."""
    try:
        training = _checked_training(model)
        if not wanted:
            remedy = "Ask for them with --stderr" if in_flags.get() else "Read model.stderr first"
            raise _Unavailable(f"they take another pass over the rows. {remedy}")
        training.require_unchanged()
        with np.errstate(all="ignore"):
            return _estimate(model, training)
    except _Unavailable as reason:
        return Errors(None, f"No standard errors: {reason}.")


def _checked_training(model: Model) -> Training:
    if model.status in ("unfinished", "diverged"):
        run = "the run diverged" if model.status == "diverged" else "the run is unfinished"
        raise _Unavailable(f"{run}, and they describe only the optimum")
    if model.is_penalised:
        raise _Unavailable("a penalty pulls the coefficients toward 0, so the usual intervals would mislead")
    if not model.loss_function.dispersion:
        raise _Unavailable(f"the {model.loss} loss is not a likelihood")
    if model.training is None:
        raise _Unavailable("the model doesn't have its training rows")
    if model.status == "no_optimum" and model.optimizer:
        raise _Unavailable("there is no optimum to be uncertain about")
    size = len(model.parameters) * len(_reported(model)[0])
    if size > MAX_PARAMETERS:
        raise _Unavailable(f"the model has {size:,} coefficients, and their limit is {MAX_PARAMETERS:,}")
    if size * model.parameters.size * _BYTES_PER_ENTRY > model.training.problem.objective.source.spare_bytes:
        raise _Unavailable(f"the covariance of {size:,} coefficients doesn't fit in the memory allowed")
    return model.training


def _reported(model: Model) -> tuple[Array, list[str]]:
    """The columns of theta that get a covariance, and the largest categories that are left out to keep them few."""
    kept, skipped = np.ones(model.estimates.shape[-1], bool), []
    categories = [term for term in model.terms if term.categories and not term.absorbed]
    for term in sorted(categories, key=lambda term: term.columns.start - term.columns.stop):
        if kept.sum() > MAX_PARAMETERS and len(model.parameters) == 1:
            kept[1:][term.columns] = False
            skipped.append(term.name)
    return np.flatnonzero(kept), skipped


def _estimate(model: Model, training: Training) -> Errors:
    weights = Weights.of(training.problem.objective.source, model.weight_kind)
    if weights.ambiguity:
        raise _Unavailable(weights.ambiguity)
    levels, (columns, skipped) = Levels.among(training.dataset.terms), _reported(model)
    partial = bool(levels or skipped)
    objective, inverse, remark = _information(model, training, columns if partial else None)
    keys = [key for key in CLUSTER_KEYS if key in training.dataset.extras]
    sandwich = bool(keys) or model.robust or weights.kind == "sampling"

    unreported = np.delete(training.estimated[: model.estimates.shape[-1]], columns)
    parameters = len(inverse.root) + int(unreported.sum())
    if levels:
        groups = Groups.of(objective.source, levels, weights)
        objective = objective.on(groups.without_singletons(objective.source))
        sample = _Sample(groups.rows, parameters + groups.parameters(objective.source, keys), True)
    else:
        sample = _Sample(objective.source.reduce(weights.count), parameters + (partial and model.has_intercept), False)
    if weights.kind == "frequency" and sample.rows <= sample.parameters < model.rows:
        precision = option("weight_kind", "precision")
        raise _Unavailable(f"the weights count as only {sample.rows:.3g} rows. If they are precisions, set {precision}")

    gradients = Gradients(objective.loss, inverse.theta, weights)
    if keys:
        middle = _clustered(objective, gradients, inverse, sample, training, keys)
    elif sandwich:
        middle = _robust(objective, gradients, inverse, sample)
    else:
        middle = _classical(objective, gradients, sample, training.settings.dispersion)
    noise = float(np.max(middle.matrix)) * sample.rows / objective.total_weight
    if objective.loss.dispersion == "free" and is_rounding_error(noise, objective, inverse.theta):
        middle = _Middle(0.0, "0, because the model fits every row exactly", middle.freedom)
    covariance, estimated = _covariance(objective, inverse, middle.matrix, columns, partial)
    if covariance.is_indefinite and (levels or covariance.has_negative_variance):
        covariance = covariance.without_negative_eigenvalues()
        remark += " The covariance had negative eigenvalues, which were set to 0."
    stderr = np.full(np.atleast_2d(model.estimates).shape, np.nan)
    stderr[:, columns] = np.where(estimated, covariance.stderr(), np.nan)
    if skipped:
        remark += f" The levels of {named(skipped)} are too many to get any, so nor does the intercept."
    if model.status == "no_optimum" and np.isnan(stderr).all():
        raise _Unavailable("there is no optimum to be uncertain about")
    tests = "z tests" if middle.freedom == math.inf else f"t tests on {middle.freedom:,.10g} degrees of freedom"
    tests = tests if np.any(middle.matrix) else "there is no noise to test against"
    note = f"Standard errors are {middle.description}; {tests}.{middle.remark}{weights.note}{remark}"
    return Errors(
        stderr.reshape(model.estimates.shape), note, float(middle.freedom), None if skipped else covariance, sandwich
    )


def _information(model: Model, training: Training, wanted: Array | None) -> tuple[Objective, Inverse, str]:
    """The rows that inform the coefficients, the inverse information of all or the ``wanted`` ones, and a remark."""
    problem, optimum, direction, remark = training.problem, training.optimum, None, ""
    if model.status == "no_optimum":
        remark = " Coefficients that have no optimum have none."
        found = training.outcome.separating_direction
        if problem.objective.loss.is_multiclass and found is not None:
            direction = unit_direction(found)
        elif rest := remaining_rows(problem, training.outcome, training.settings.seed):
            problem, optimum = rest
            remark = f" They come from the {counted(problem.targets.weighted_rows, 'row')} that aren't separated."
        else:
            raise _Unavailable("there is no optimum to be uncertain about")
    objective = replace(problem.objective, free=training.estimated)
    if wanted is not None:
        if not (objective.loss.quadratic or objective.large):  # a fit within tol can be off by its square root
            optimum = optimise(problem, _POLISHED, training.settings.seed, optimum)[0].parameters
        inverse = partial_inverse_information(objective, objective.scaling.from_data_units(optimum), wanted)
    else:
        closer = _after_last_step(model, training)
        theta = objective.scaling.from_data_units(optimum) if closer is None else closer
        inverse = inverse_information(objective, theta, direction, polish=closer is None)
    if model.status == "converged" and len(inverse.dropped):
        shared = named(sorted({problem.names[column - 1] for column in inverse.dropped.tolist() if column}))
        if wanted is None or len(inverse.root) == 0:
            raise _Unavailable(f"the effect of {shared} can't be told from that of the others. Leave such columns out")
        remark = f" The large categories explain {shared}, so a coefficient without an error is arbitrary."
    if not len(inverse.root):
        raise _Unavailable("no coefficient was estimated")
    return objective, inverse, remark


def _after_last_step(model: Model, training: Training) -> Array | None:
    """On many rows, the step that a converged solver didn't need brings theta close enough, and costs no pass."""
    outcome, large = training.outcome, training.problem.objective.large
    if not (large and model.status == "converged" and not model.optimizer and model.known_gap <= _CLOSE):
        return None
    return None if outcome.point is None or outcome.step is None else outcome.point.theta + outcome.step


def _classical(objective: Objective, gradients: Gradients, sample: _Sample, asked: float | str | None) -> _Middle:
    loss = objective.loss
    if loss.dispersion == "unit" and asked is None:
        value, estimated, remark = 1.0, False, ""
    else:
        residuals = Residuals.at(objective, gradients.theta, gradients.weights)
        found = residuals.dispersion(loss, sample.rows - sample.parameters, asked)
        value, estimated, remark = found.value, found.estimated, found.remark
    if estimated:
        return _Middle(value, "classical", sample.freedom, remark)
    if sample.absorbed and not loss.quadratic:
        value *= (sample.rows - 1) / sample.freedom
    return _Middle(value, "classical", math.inf, remark)


def _robust(objective: Objective, gradients: Gradients, inverse: Inverse, sample: _Sample) -> _Middle:
    quadratic = objective.loss.quadratic
    variance = row_variance(objective, gradients, inverse.root, by_gram=inverse.gram_is_enough)
    if quadratic or sample.absorbed:
        return _Middle(
            variance * sample.rows / sample.freedom, "robust (HC1)", sample.freedom if quadratic else math.inf
        )
    return _Middle(variance, "robust (HC0)", math.inf)


def _clustered(
    objective: Objective, gradients: Gradients, inverse: Inverse, sample: _Sample, training: Training, keys: list[str]
) -> _Middle:
    columns, quadratic = [training.dataset.extras[key] for key in keys], objective.loss.quadratic
    found = cluster_variances(objective, gradients, inverse.root, columns)
    counts = [count for _, count in found]
    fewest = min(counts)
    if fewest < 2:
        raise _Unavailable(f"{shown(columns[counts.index(fewest)].name)} has only one cluster")
    # Rows that share both clusters were counted twice. The sandwich package corrects each part for its own clusters.
    sizes = [fewest] * len(found) if sample.absorbed else counts
    variance = sum(
        sign * size / (size - 1) * part for sign, size, (part, _) in zip((1, 1, -1), sizes, found, strict=False)
    )
    if quadratic or sample.absorbed:
        variance = variance * (sample.rows - 1) / sample.freedom
    by = " and ".join(f"{shown(each.name)} ({count:,} clusters)" for each, count in zip(columns, counts, strict=False))
    remark = " With so few clusters they may be too small." * (fewest < _FEW_CLUSTERS)
    return _Middle(variance, f"clustered by {by}", fewest - 1 if quadratic else math.inf, remark)


def _covariance(
    objective: Objective, inverse: Inverse, middle: Array | float, columns: Array, partial: bool
) -> tuple[Covariance, Array]:
    """Of these columns of theta, and a mask of those that were estimated. A ``partial`` inverse has no intercept."""
    root, separating = inverse.root[..., columns], inverse.null[..., columns]
    if partial:
        root, separating = (part * (columns > 0) for part in (root, separating))
    estimated = np.count_nonzero(root, axis=(0, 1)) > 0
    if isinstance(middle, np.ndarray):
        sizes, axes = np.linalg.eigh(middle)
        signs = np.where(sizes < -1e-12 * abs(sizes).max(), -1.0, 1.0)
        root = np.tensordot((axes * np.sqrt((signs * sizes).clip(0))).T, root, 1)
    else:
        root, signs = root * math.sqrt(middle), np.ones(len(root))
    if objective.loss.is_multiclass:  # as the coefficients are
        root, separating = (part - part.mean(axis=1, keepdims=True) for part in (root, separating))
    separating = separating / abs(separating).max(axis=(1, 2), keepdims=True, initial=1e-300)
    separating[abs(separating) < ROUNDING] = 0.0
    units = np.concatenate([[1.0], objective.scaling.inverse_scale[columns[1:] - 1]])
    centre = objective.scaling.centre[columns[1:] - 1] * (not partial)
    return Covariance(root * units, signs, centre, separating * units), estimated
