"""How well a model predicts a set of rows. Every metric is made of sums, so the rows may live anywhere."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling, Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.threads import ordered_map
from gradfit.model.scores import class_codes

if TYPE_CHECKING:
    from gradfit.model.result import Model

TITLES = {
    "r2": "R-squared",
    "deviance_explained": "deviance explained",
    "mean_deviance": "mean deviance",
    "rmse": "RMSE",
    "mae": "MAE",
    "log_loss": "log loss",
    "auc": "AUC",
    "accuracy": "accuracy",
}
_RANKED_ROWS = 100_000  # so few scores may travel from any source
_BYTES_PER_SCORE = 40  # while they are ranked
_SAMPLE, _BINS = 2_000, 1 << 13
_MAX_STEPS = 50  # toward the best constant
_LAST_STEP = 1e-7  # the loss is then within about its square of the least


@dataclass(frozen=True)
class Metrics:
    """``unscored`` counts further rows whose target the model can't have: a new class, say, or a negative count."""

    values: dict[str, float]
    rows: int
    unscored: int = 0


@dataclass(frozen=True, eq=False)
class Scorer:
    """``class_values`` are the targets that stand for each class, where the rows don't hold class codes already."""

    loss: Loss
    theta: Array
    class_values: Array | None = None

    def targets(self, rows: Block | Tile) -> tuple[Array | slice, Array, Array, int]:
        """Which rows count, their targets and weights, and how many more should have counted."""
        y, xp = rows.y, namespace(rows.y)
        weights = xp.ones(len(y)) if rows.weights is None else rows.weights
        usable = np.isfinite(y) & np.isfinite(weights) & (weights > 0)
        if self.class_values is not None:
            values = xp.asarray(self.class_values)
            codes = xp.searchsorted(values[:-1], y)
            usable &= values[codes] == y
            y = codes.astype(np.float64)
        elif (invalid := self.loss.invalid(y)) is not None:
            usable &= ~invalid
        if usable.all():
            return slice(None), y, weights, 0
        return usable, y[usable], weights[usable], int((~usable & (weights != 0)).sum())


def measure(model: Model) -> tuple[Metrics | None, Metrics | None]:
    """On the training rows, and on the held-out rows if there are any."""
    training = model.training
    if training is None or model.status == "diverged":
        return None, None
    training.require_unchanged()
    objective = training.problem.objective

    def on(rows: Objective, scorer: Scorer) -> Metrics:
        with np.errstate(all="ignore"):
            if model.classes is None:
                found = _of_numbers(rows, scorer, float(training.problem.targets.start[0]))
            else:
                found = _of_classes(rows, scorer, len(model.classes))
        names = [name for name in objective.loss.metrics if name in found.values]
        return replace(found, values={name: float(found.values[name]) for name in names})

    own = on(objective, Scorer(objective.loss, objective.scaling.from_data_units(model.parameters)))
    held_out = held_out_rows(model, model.parameters)
    return own, held_out and on(*held_out)


def held_out_losses(model: Model, parameters: Array) -> Array | None:
    """The held-out rows' mean loss under each of (sets, outputs, 1 + columns), without the penalty."""
    with np.errstate(all="ignore"):
        if not (held_out := held_out_rows(model, parameters)):
            return None
        rows, scorer = held_out
        sums, weight = rows.over_tiles(_loss_sums, scorer, vectors=parameters[..., 0].size)
        return np.where(np.isnan(sums), np.inf, sums) / weight


def held_out_rows(model: Model, parameters: Array) -> tuple[Objective, Scorer] | None:
    """Those rows may have further columns, for the levels that training never saw."""
    if model.training is None or (source := model.training.dataset.held_out) is None:
        return None
    objective, dataset = model.training.problem.objective, model.training.dataset
    extended = dataset.for_held_out(parameters.reshape(-1, parameters.shape[-1])).reshape(*parameters.shape[:-1], -1)
    added = 0, extended.shape[-1] - parameters.shape[-1]
    scaling = Scaling(
        np.pad(objective.scaling.centre, added), np.pad(objective.scaling.scale, added, constant_values=1)
    )
    values = model.classes
    if values is not None and dataset.labels is not None:
        codes = {label: code for code, label in enumerate(dataset.labels)}
        values = tuple(codes[label] for label in values)
    scorer = Scorer(objective.loss, scaling.from_data_units(extended), np.array(values, float) if values else None)
    return replace(objective, source=source, scaling=scaling), scorer


def _loss_sums(tile: Tile, scorer: Scorer) -> tuple[Array, float]:
    counted, y, weights, _ = scorer.targets(tile)
    if not len(y):
        return np.zeros(len(scorer.theta)), 0.0
    values, saturated = scorer.loss.values(tile.scores(scorer.theta)[..., counted], y), scorer.loss.saturated(y)
    return to_host((values if saturated is None else values + saturated) @ weights), float(weights.sum())


def _of_numbers(objective: Objective, scorer: Scorer, start: float) -> Metrics:
    """The baseline of R² and of the deviance explained is the best constant for these rows, with their offset."""
    constant = _best_constant(objective, scorer, start)
    sums, rows, unscored = objective.over_tiles(_number_sums, scorer, constant, vectors=2)
    squared, absolute, fitted, baseline = sums[1:] / sums[0]
    explained = 1 - fitted / baseline if baseline > 0 else math.nan
    values = {"r2": explained, "deviance_explained": explained, "mean_deviance": 2 * fitted}
    return Metrics(values | {"rmse": np.sqrt(squared), "mae": absolute}, rows, unscored)


def _best_constant(objective: Objective, scorer: Scorer, constant: float) -> float:
    """By Fisher scoring. With a log link each step is a ratio of means, which is exact for most losses."""
    for _ in range(_MAX_STEPS):
        residual, information = objective.source.reduce(_constant_sums, scorer, constant)
        step = residual / information
        if "r2" in scorer.loss.metrics:
            return constant + step
        step = np.log1p(max(step, -1 + 1e-12)) if scorer.loss.has_log_link else np.clip(step, -2, 2)
        constant += step
        if not abs(step) > _LAST_STEP:
            break
    return constant


def _constant_sums(block: Block, scorer: Scorer, constant: float) -> Array:
    counted, y, weights, _ = scorer.targets(block)
    z = namespace(y).full(len(y), constant) if block.offset is None else block.offset[counted] + constant
    if "r2" in scorer.loss.metrics:
        return np.array([float(weights @ (y - z)), float(weights.sum())])
    slope, information = scorer.loss.terms(z[None], y)[1][0], scorer.loss.information(z[None], y)[0]
    return np.array([-float(weights @ slope), float(weights @ information)])


def _number_sums(tile: Tile, scorer: Scorer, constant: float) -> tuple[Array, int, int]:
    counted, y, weights, unscored = scorer.targets(tile)
    z = tile.scores(scorer.theta)[0, counted]
    flat = tile.xp.full(len(y), constant) if tile.offset is None else tile.offset[counted] + constant
    miss = scorer.loss.mean(z) - y
    if "r2" in scorer.loss.metrics:
        fitted, baseline = miss * miss, (flat - y) ** 2
    else:
        fitted, baseline = (tile.terms(scorer.loss, each[None], y)[0] for each in (z, flat))
    sums = [weights.sum(), *(weights @ part for part in (miss * miss, abs(miss), fitted, baseline))]
    return np.array([*map(float, sums)]), len(y), unscored


def _of_classes(objective: Objective, scorer: Scorer, classes: int) -> Metrics:
    source = objective.source
    in_memory = isinstance(source, MemorySource) and source.rows * _BYTES_PER_SCORE <= source.spare_bytes
    exact = in_memory or source.rows <= _RANKED_ROWS
    stride = 0 if classes > 2 else 1 if exact else source.rows // _SAMPLE
    sums, rows, unscored, kept = objective.over_tiles(_class_sums, scorer, stride, vectors=len(scorer.theta))
    values = {"log_loss": sums[1] / sums[0]}
    if stride:
        sides = list((ordered_map if objective.large else map)(_joined, zip(*kept, strict=True)))
        values["auc"] = _ranked_auc(*sides) if exact else _binned_auc(objective, scorer, [side[0] for side in sides])
    values["accuracy"] = sums[2] / sums[0]
    return Metrics(values, rows, unscored)


def _class_sums(tile: Tile, scorer: Scorer, stride: int) -> tuple[Array, int, int, list[list[tuple[Array, ...]]]]:
    """With a stride, also every so many rows' scores and weights, for each of the two classes."""
    counted, y, weights, unscored = scorer.targets(tile)
    z = tile.scores(scorer.theta)[:, counted]
    sums = weights.sum(), weights @ tile.terms(scorer.loss, z, y)[0] if len(y) else 0, weights @ (class_codes(z) == y)
    kept: list[list[tuple[Array, ...]]] = []
    if stride:
        score, code, weight = (to_host(part[::stride]) for part in (_ranking(z), y, weights))
        sides = np.flatnonzero(code == 0), np.flatnonzero(code)
        kept.append([(score[side],) if tile.weights is None else (score[side], weight[side]) for side in sides])
    return np.array([*map(float, sums)]), len(y), unscored, kept


def _ranking(z: Array) -> Array:
    return z[0] if len(z) == 1 else z[1] - z[0]


def _joined(parts: tuple[tuple[Array, ...], ...]) -> tuple[Array, Array | None]:
    """One class's scores in order, and their weights if they have any."""
    score, *weights = map(np.concatenate, zip(*parts, strict=True))
    if not weights:
        score.sort()
        return score, None
    order = np.argsort(score)
    return score[order], weights[0][order]


def _ranked_auc(negative: tuple[Array, Array | None], positive: tuple[Array, Array | None]) -> float:
    """The chance that a positive row outscores a negative one, with a tie counting half."""
    (lows, low_weights), (highs, high_weights) = negative, positive
    if not (len(lows) and len(highs)):
        return math.nan
    below: Array = np.searchsorted(lows, highs)
    through, tied = below.copy(), lows.take(below, mode="clip") == highs
    through[tied] = np.searchsorted(lows, highs[tied], "right")
    if low_weights is None:
        return (below.mean() + through.mean()) / (2 * len(lows))
    running = np.concatenate([[0.0], np.cumsum(low_weights)])
    return np.average(running[below] + running[through], weights=high_weights) / (2 * running[-1])


def _binned_auc(objective: Objective, scorer: Scorer, samples: list[Array]) -> float:
    """The same from a histogram, whose bins are narrowest where a sample found most scores."""
    sample = np.unique(np.concatenate(samples))
    low, centre, high = np.quantile(sample, [0.1, 0.5, 0.9]) if len(sample) else (0, 0, 0)
    counts = objective.over_tiles(_histogram, scorer, centre, (high - low) / 2 or 1.0, result_size=16 * _BINS)
    bins = np.arange(_BINS)
    return _ranked_auc((bins, counts[:_BINS]), (bins, counts[_BINS:])) if counts[_BINS:].any() else math.nan


def _histogram(tile: Tile, scorer: Scorer, centre: float, spread: float) -> Array:
    counted, y, weights, _ = scorer.targets(tile)
    if not len(y):
        return np.zeros(2 * _BINS)
    away = _ranking(tile.scores(scorer.theta)[:, counted]) - centre
    bins = ((away / (spread + abs(away)) + 1) * (_BINS / 2)).astype(np.intp).clip(0, _BINS - 1)
    return to_host(np.bincount(bins + _BINS * y.astype(np.intp), weights, minlength=2 * _BINS))
