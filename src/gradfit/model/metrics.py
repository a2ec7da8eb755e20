"""How well a model predicts a set of rows. Every metric is made of sums, so the rows may live anywhere."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import LogLinkLoss, Loss
from gradfit.engine.objective import Objective
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.threads import ordered_map
from gradfit.model.scores import class_codes, gives_probabilities

if TYPE_CHECKING:
    from gradfit.model.result import Model

TITLES = {
    "r2": "R²",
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


@dataclass(frozen=True)
class Metrics:
    """``unscored`` counts further rows whose target the model can't have: a new class, say, or a negative count."""

    values: dict[str, float]
    rows: int
    unscored: int = 0


def measure(model: Model) -> tuple[Metrics | None, Metrics | None]:
    """On the training rows, and on the held-out rows if there are any."""
    training = model.training
    if training is None or model.status == "diverged":
        return None, None
    training.require_unchanged()
    objective, dataset = training.problem.objective, training.dataset
    theta = objective.scaling.from_data_units(model.parameters)

    def on(rows: Objective, values: Array | None) -> Metrics:
        judge = _Judge(objective.loss, theta, values)
        with np.errstate(all="ignore"):
            if model.classes is None:
                return _of_numbers(rows, judge, float(training.problem.targets.start[0]))
            return _of_classes(rows, judge, len(model.classes), gives_probabilities(model.loss_function))

    if dataset.held_out is None:
        return on(objective, None), None
    values = model.classes
    if values is not None and dataset.labels is not None:
        codes = {label: code for code, label in enumerate(dataset.labels)}
        values = tuple(codes[label] for label in values)
    return on(objective, None), on(objective.on(dataset.held_out), np.array(values, float) if values else None)


@dataclass(frozen=True, eq=False)
class _Judge:
    """``class_values`` are the targets that stand for each class, where the rows don't hold class codes already."""

    loss: Loss
    theta: Array
    class_values: Array | None

    def targets(self, rows: Block | Tile) -> tuple[Array, Array, Array, int]:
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


def _of_numbers(objective: Objective, judge: _Judge, start: float) -> Metrics:
    """The baseline of R² and of the deviance explained is the best constant for these rows, with their offset."""
    pull, stiffness = np.array(objective.source.reduce(_constant_sums, judge, start))
    logarithmic = isinstance(judge.loss, LogLinkLoss)
    constant = start + (np.log(pull / stiffness) if logarithmic else pull / stiffness)
    sums, rows, unscored = objective.over_tiles(_number_sums, judge, constant, vectors=2)
    squared, absolute, fitted, baseline = sums[1:] / sums[0]
    explained = 1 - fitted / baseline if baseline > 0 else math.nan
    sizes = {"rmse": np.sqrt(squared), "mae": absolute}
    values = {"deviance_explained": explained, "mean_deviance": 2 * fitted} if logarithmic else {"r2": explained}
    return Metrics({name: float(value) for name, value in (values | sizes).items()}, rows, unscored)


def _constant_sums(block: Block, judge: _Judge, start: float) -> tuple[float, float]:
    """Two sums whose ratio takes the score ``start`` to the best constant: as a factor, for a log link."""
    counted, y, weights, _ = judge.targets(block)
    z = namespace(y).full(len(y), start) if block.offset is None else block.offset[counted] + start
    if not isinstance(judge.loss, LogLinkLoss):
        return float(weights @ (y - z)), float(weights.sum())
    weights = weights * judge.loss.information(z[None], y)[0]
    return float(weights @ (y * np.exp(-z))), float(weights.sum())


def _number_sums(tile: Tile, judge: _Judge, constant: float) -> tuple[Array, int, int]:
    counted, y, weights, unscored = judge.targets(tile)
    z = tile.scores(judge.theta)[0, counted]
    flat = tile.xp.full(len(y), constant) if tile.offset is None else tile.offset[counted] + constant
    miss = judge.loss.mean(z) - y
    if isinstance(judge.loss, LogLinkLoss):
        fitted, baseline = judge.loss.values(tile.xp.stack([z, flat])[:, None], y)
    else:
        fitted, baseline = miss * miss, (flat - y) ** 2
    sums = [weights.sum(), *(weights @ part for part in (miss * miss, abs(miss), fitted, baseline))]
    return np.array([*map(float, sums)]), len(y), unscored


def _of_classes(objective: Objective, judge: _Judge, classes: int, probabilistic: bool) -> Metrics:
    source = objective.source
    in_memory = isinstance(source, MemorySource) and source.rows * _BYTES_PER_SCORE <= source.spare_bytes
    exact = in_memory or source.rows <= _RANKED_ROWS
    stride = 0 if classes > 2 else 1 if exact else source.rows // _SAMPLE
    sums, rows, unscored, kept = objective.over_tiles(_class_sums, judge, stride, vectors=len(judge.theta))
    values = {"log_loss": sums[1] / sums[0]} if probabilistic else {}
    if stride:
        sides = list((ordered_map if objective.large else map)(_joined, zip(*kept, strict=True)))
        values["auc"] = _ranked_auc(*sides) if exact else _binned_auc(objective, judge, [side[0] for side in sides])
    values["accuracy"] = sums[2] / sums[0]
    return Metrics({name: float(value) for name, value in values.items()}, rows, unscored)


def _class_sums(tile: Tile, judge: _Judge, stride: int) -> tuple[Array, int, int, list[list[tuple[Array, ...]]]]:
    """With a stride, also every so many rows' scores and weights, for each of the two classes."""
    counted, y, weights, unscored = judge.targets(tile)
    z = tile.scores(judge.theta)[:, counted]
    sums = weights.sum(), weights @ tile.terms(judge.loss, z, y)[0] if len(y) else 0, weights @ (class_codes(z) == y)
    kept = []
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


def _binned_auc(objective: Objective, judge: _Judge, samples: list[Array]) -> float:
    """The same from a histogram, whose bins are narrowest where a sample found most scores."""
    sample = np.unique(np.concatenate(samples))
    low, centre, high = np.quantile(sample, [0.1, 0.5, 0.9]) if len(sample) else (0, 0, 0)
    counts = objective.over_tiles(_histogram, judge, centre, (high - low) / 2 or 1.0, result_size=16 * _BINS)
    bins = np.arange(_BINS)
    return _ranked_auc((bins, counts[:_BINS]), (bins, counts[_BINS:])) if counts[_BINS:].any() else math.nan


def _histogram(tile: Tile, judge: _Judge, centre: float, spread: float) -> Array:
    counted, y, weights, _ = judge.targets(tile)
    if not len(y):
        return np.zeros(2 * _BINS)
    away = _ranking(tile.scores(judge.theta)[:, counted]) - centre
    bins = ((away / (spread + abs(away)) + 1) * (_BINS / 2)).astype(np.intp).clip(0, _BINS - 1)
    return to_host(np.bincount(bins + _BINS * y.astype(np.intp), weights, minlength=2 * _BINS))
