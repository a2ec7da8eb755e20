"""Deviance, dispersion and log-likelihood, by the conventions of R's ``lm`` and ``glm``."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.loss_choice import named_loss
from gradfit.model.inference.distributions import chi_squared_deviate
from gradfit.model.inference.weights import SIZE, Weights, row_weights, sizes
from gradfit.output.wording import option

if TYPE_CHECKING:
    from gradfit.model.result import Model

_ROUNDINGS = 8  # of a score, that an exact fit may leave
_BEYOND_CHANCE = 2.326  # the normal deviate that is passed once in a hundred times


@dataclass(frozen=True)
class Likelihood:
    """A number that isn't defined for this model is None.

    parameters:  how many coefficients and fixed effects were estimated.
    freedom:     the residual degrees of freedom.
    estimated:   whether the dispersion was estimated, and not fixed or known.
    fingerprint: a hash of the rows' targets, weights and offsets, in their order.
    """

    deviance: float
    dispersion: float | None
    log_likelihood: float | None
    aic: float | None
    parameters: int
    freedom: float
    estimated: bool
    fingerprint: str


@dataclass(frozen=True)
class Dispersion:
    """``remark`` is what a note on classical standard errors should say of it."""

    value: float
    estimated: bool = False
    remark: str = ""


@dataclass(frozen=True)
class Residuals:
    """Sums over the rows. Pearson's statistic has the variance 2 · count + ``kurtosis`` if the dispersion is 1."""

    count: float
    deviance: float
    pearson: float
    kurtosis: float
    weighted: bool

    @classmethod
    def at(cls, objective: Objective, theta: Array, weights: Weights) -> Residuals:
        sums = objective.over_tiles(_residual_sums, objective.loss, theta, weights, vectors=4 * len(theta))
        count, deviance, pearson, expected, seen, weighted = sums.tolist()
        # Rows with tiny means make the expected kurtosis huge, through events that most likely never happened.
        return cls(count, deviance, pearson, min(expected, seen), bool(weighted))

    def dispersion(self, loss: Loss, freedom: float, asked: float | str | None) -> Dispersion:
        if asked is not None and not isinstance(asked, str):
            return Dispersion(float(asked), remark=f" The dispersion is fixed at {asked:.6g}.")
        freedom += self.count * max(0, loss.outputs - 2)  # a row of several classes has a residual for all but one
        pearson = self.pearson / freedom if freedom > 1e-9 * self.count else math.nan
        if asked or loss.dispersion == "free" or (loss.dispersion == "proportion" and not self.weighted):
            return Dispersion(pearson, True, f" The dispersion is Pearson's, {pearson:.4g}." * (not loss.quadratic))
        if loss.dispersion == "unit" or not self._exceeds_one(pearson, freedom):
            return Dispersion(1.0)
        if loss.dispersion == "count":
            remark = (
                f" The counts vary {pearson:.4g} times as much as the loss assumes, so the errors are scaled by that "
                f"dispersion, as in a quasi-Poisson model. {option('dispersion', '1')} turns this off."
            )
            return Dispersion(pearson, True, remark)
        remark = (
            f" The proportions vary {pearson:.4g} times as much as their trials explain. If no term is missing, the "
            f"trials of a row aren't independent: allow for that with {option('dispersion', 'pearson')}."
        )
        return Dispersion(1.0, remark=remark)

    def _exceeds_one(self, pearson: float, freedom: float) -> bool:
        """By a chi-squared distribution with the statistic's mean and variance (Satterthwaite's approximation)."""
        effective = freedom / (1 + self.kurtosis / (2 * self.count))
        return pearson > 1 and chi_squared_deviate(pearson * effective, effective) > _BEYOND_CHANCE


def is_rounding_error(variance: float, objective: Objective, theta: Array) -> bool:
    """Whether residuals with this variance are no more than the rounding error in the scores."""
    size = (abs(theta) @ (1 + objective.scaling.remoteness)).max() + objective.offset_size + objective.loss.score_unit
    return math.sqrt(max(variance, 0.0)) <= _ROUNDINGS * EPSILON * size


def likelihood(model: Model) -> Likelihood | None:
    training, loss = model.training, model.loss_function
    if training is None or model.status == "diverged" or not loss.dispersion:
        return None
    training.require_unchanged()
    objective, settings = training.problem.objective, training.settings
    weights, parameters = Weights.of(objective.source, model.weight_kind), training.estimated_parameters
    with np.errstate(all="ignore"):
        theta = objective.scaling.from_data_units(model.parameters)
        residuals = Residuals.at(objective, theta, weights)
        freedom = residuals.count - parameters
        dispersion = residuals.dispersion(loss, freedom, settings.dispersion)
        # As in R, only least squares and proportions take weights as sizes here. Elsewhere they multiply each density.
        repeats = weights if loss.quadratic or loss.dispersion == "proportion" else None
        free = loss.dispersion == "free" and (settings.dispersion is None or isinstance(settings.dispersion, str))
        scale = 1.0 if loss.dispersion != "free" else dispersion.value
        if free:
            scale = residuals.deviance / (residuals.count if repeats else objective.total_weight)
        peak, fingerprint = objective.source.reduce(_peak_and_hash, loss, np.float64(scale), repeats)
    exact = free and is_rounding_error(residuals.deviance / objective.total_weight, objective, theta)
    total = math.nan if exact else peak - residuals.deviance / (2 * scale)  # an exact fit's likelihood has no bound
    known = not (math.isnan(total) or weights.ambiguity or weights.kind == "sampling")
    unbiased = not (weights.ambiguity or model.is_penalised)
    constants = free + (settings.loss != "auto" and named_loss(settings.loss).pilot is not None)
    return Likelihood(
        residuals.deviance,
        dispersion.value if unbiased and math.isfinite(dispersion.value) else None,
        total if known else None,
        2 * (parameters + constants - total) if known and unbiased else None,
        parameters,
        freedom,
        dispersion.estimated,
        f"{fingerprint % 2**64:016x}",
    )


def _residual_sums(tile: Tile, loss: Loss, theta: Array, weights: Weights) -> Array:
    z, counts = tile.scores(theta), weights.counts(tile.block)
    value, slope, _ = tile.terms(loss, z)
    size, information = sizes(tile.block, counts), loss.information(z, tile.y) + 1e-300
    squares = size * (slope * (slope / information)).sum(axis=0)
    kurtosis = 1 / (size * information[0])
    # Chance may put one event in a row with a tiny mean, but a larger residual is evidence and not noise.
    parts = 2 * size * value, squares, kurtosis, np.minimum(squares * squares, kurtosis * (1 + kurtosis))
    return np.array([float(counts.sum()), *(float(counts @ part) for part in parts), tile.weights is not None])


def _peak_and_hash(block: Block, loss: Loss, scale: float, weights: Weights | None) -> tuple[float, int]:
    block = replace(block, dense=block.dense[:, :0], sparse=None).on_host()
    counts = row_weights(block)
    if weights and loss.quadratic:
        counts = weights.counts(block)
    elif weights:  # a weight is the number of trials, unless those are given apart
        counts = counts / np.maximum(block.extras.get(SIZE, counts), 1e-300)
    used = counts > 0
    densities = loss.peak_log_density(block.y[used], scale / sizes(block, counts)[used])
    return math.nan if densities is None else float(counts[used] @ densities), _hash(block)


def _hash(block: Block) -> int:
    """A sum of each row's own hash, so it doesn't depend on how the rows are cut into blocks."""
    mixed = np.arange(block.first, block.first + block.rows, dtype=np.uint64)
    for values in (block.y, row_weights(block), np.zeros(1) if block.offset is None else block.offset):
        # In single precision, so that the last digit of a parsed number or of a logarithm doesn't count.
        mixed = (mixed + (values.astype(np.float32) + 0).view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return int(mixed.sum())
