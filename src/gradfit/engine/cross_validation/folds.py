"""Which rows each fold holds out. A fold is the same rows under other weights, so X is never copied."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling, tiles
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.sources.base import add
from gradfit.errors import InputError

_FEW_PER_FOLD = 40  # with more rows than this, chance alone spreads a class well enough
_NEVER = -1
_TIME_SAMPLE = 200_000  # rows that place the periods' ends


@dataclass(frozen=True, eq=False)
class Folds(ABC):
    """``description`` completes "5-fold cross-validation ...". Unless ``forward``, a fold trains on all the others."""

    description: ClassVar[str]
    forward: ClassVar[bool] = False
    count: int

    @abstractmethod
    def of_block(self, block: Block, rows: Array | None = None) -> Array:
        """Each row's fold, or −1 if it is never held out. For a block of a sample, ``rows`` is the whole sample."""

    def trains(self, labels: Array, fold: int) -> Array:
        """Which of the rows with these labels the fold's model is fitted to."""
        return labels < fold if self.forward else labels != fold

    def weights(self, objective: Objective) -> tuple[Array, Array]:
        """The weight that each fold trains on, and the weight that it holds out."""
        totals, labels = objective.source.reduce(_fold_weights, self), np.arange(_NEVER, self.count)
        return np.array([totals[self.trains(labels, fold)].sum() for fold in range(self.count)]), totals[1:]

    def training(self, objective: Objective, fold: int, weight: float, rows: Array | None = None) -> Objective:
        """The objective without the fold. If it is over a sample, ``rows`` gives the sample's indices."""
        return replace(objective, source=objective.source.transform(_without, self, fold, rows), total_weight=weight)

    def held_out_loss(self, objective: Objective, thetas: Array) -> Array:
        """Each fold's summed loss under its own models: (folds, sets, outputs, 1 + columns) to (folds, sets)."""
        objective.meter.passes += 1
        losses = objective.source.reduce(_held_out, self, objective.scaling, objective.loss, objective.large, thetas)
        return np.where(np.isnan(losses), np.inf, losses)


@dataclass(frozen=True, eq=False)
class RandomFolds(Folds):
    """A row's fold is a hash of its index, except for the sorted ``dealt`` rows, whose folds are ``dealt_to``."""

    description = ""
    key: int
    dealt: Array
    dealt_to: Array

    def of_block(self, block: Block, rows: Array | None = None) -> Array:
        return self.of(
            np.arange(block.first, block.first + block.rows) if rows is None else rows[block.first :][: block.rows]
        )

    def of(self, rows: Array) -> Array:
        """The fold of each of these sorted row indices."""
        mixed = rows.astype(np.uint64) + np.uint64(self.key)
        for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(32)
        folds = ((mixed >> np.uint64(32)) * np.uint64(self.count) >> np.uint64(32)).astype(np.intp)
        places = np.searchsorted(rows, self.dealt).clip(max=len(rows) - 1)
        present = rows[places] == self.dealt
        folds[places[present]] = self.dealt_to[present]
        return folds


@dataclass(frozen=True, eq=False)
class GroupFolds(Folds):
    description = " by group"
    of_group: Array

    def of_block(self, block: Block, rows: Array | None = None) -> Array:
        return self.of_group.take(to_host(block.extras["groups"]), mode="clip").astype(np.intp)


@dataclass(frozen=True, eq=False)
class TimeFolds(Folds):
    """Forward chaining: a fold is the period after one of the ``ends``, and the first period is never held out."""

    description = " forward in time"
    forward = True
    ends: Array

    def of_block(self, block: Block, rows: Array | None = None) -> Array:
        return np.searchsorted(self.ends, to_host(block.extras["time"])) - 1


def make_folds(objective: Objective, count: int, seed: int) -> Folds:
    """By the groups or the time that the rows carry, and otherwise at random. Few rows give fewer folds."""
    extras, rng = objective.source.take(np.arange(1)).extras, np.random.default_rng(seed)
    if "groups" not in extras and "time" not in extras:
        return _random_folds(objective, count, rng)
    folds = _time_folds(objective, count) if "time" in extras else _group_folds(objective, count, rng)
    sizes, labels = objective.source.reduce(_strata_by_fold, folds, objective.loss), np.arange(_NEVER, folds.count)
    for fold in range(folds.count):
        seen = sizes[folds.trains(labels, fold)].sum(axis=0)[1:] > 0
        if seen.sum() < 2 if objective.loss.classifies else objective.loss.has_log_link and not seen[1]:
            lack = "one class" if objective.loss.classifies else "targets of 0"
            raise InputError(
                f"With cross-validation{folds.description}, one fold would be fitted to {lack} only. Use fewer folds, "
                "or give the penalty's strength as a number."
            )
    return folds


def _group_folds(objective: Objective, count: int, rng: np.random.Generator) -> Folds:
    """The groups are dealt back and forth from the largest down, so that the folds have about as many rows."""
    sizes = objective.source.reduce(_group_sizes, merge=_padded_sum)
    order = np.lexsort((rng.random(len(sizes)), -sizes))
    count = min(count, int(np.count_nonzero(sizes)))
    if count < 2:
        raise InputError("Cross-validation by group needs at least two groups, but the rows have one.")
    turn, of_group = np.arange(len(order)) % (2 * count), np.empty(len(order), np.int8)
    of_group[order] = np.minimum(turn, 2 * count - 1 - turn)
    return GroupFolds(count, of_group)


def _time_folds(objective: Objective, count: int) -> Folds:
    """One more period than folds, with about as many rows in each. Rows of one time stay together."""
    times = np.concatenate(objective.source.reduce(_sampled_times, 1 + objective.source.rows // _TIME_SAMPLE))
    ends = np.unique(np.quantile(times, np.arange(1, count + 1) / (count + 1), method="inverted_cdf"))
    distinct = np.unique(times)
    ends = distinct[:-1] if len(distinct) <= count + 1 else ends[ends < distinct[-1]]
    if len(ends) < 2:
        raise InputError("Cross-validation in time needs at least three periods: one to start from, and two to test.")
    return TimeFolds(len(ends), ends)


def _random_folds(objective: Objective, count: int, rng: np.random.Generator) -> Folds:
    """Rare classes and rare nonzero counts are dealt out evenly, as are all the rows of a small problem.

    A class's only row is never held out: no penalty would help a model that had not seen the class.
    """
    source, loss = objective.source, objective.loss
    sizes = source.reduce(_stratum_sizes, loss)
    rare = sizes <= _FEW_PER_FOLD * count
    rows = strata = np.empty(0, np.intp)
    if sizes[rare].any():
        rows, strata = np.concatenate(source.reduce(_rows_in, loss, rare), axis=1)
    shared = np.flatnonzero(sizes[strata] > 1)
    if rare.all():
        count = min(count, len(shared))
    if count < 2:
        raise InputError(
            "There are too few rows to choose a penalty by cross-validation"
            f"{', which needs two of one class' if loss.classifies else ''}. Give its strength as a number."
        )
    folds = np.full(len(rows), _NEVER)
    folds[shared[np.lexsort((rng.random(len(shared)), strata[shared]))]] = np.arange(len(shared)) % count
    return RandomFolds(count, int(rng.integers(1 << 62)), rows, folds)


def _strata(block: Block, loss: Loss) -> Array:
    """Each row's class, or whether its count is positive, from 1 up. A row without weight gets 0."""
    y = to_host(block.y)
    strata = 1 + (y if loss.classifies else (y > 0) & loss.has_log_link).astype(np.intp)
    return strata if block.weights is None else strata * to_host(block.weights > 0)


def _stratum_sizes(block: Block, loss: Loss) -> Array:
    sizes = np.bincount(_strata(block, loss), minlength=1 + max(2, loss.outputs))
    sizes[0] = 0
    return sizes


def _rows_in(block: Block, loss: Loss, wanted: Array) -> list[Array]:
    strata = _strata(block, loss)
    rows = np.flatnonzero(wanted[strata] & (strata > 0))
    return [np.stack([block.first + rows, strata[rows]])]


def _strata_by_fold(block: Block, folds: Folds, loss: Loss) -> Array:
    width = 1 + max(2, loss.outputs)
    cells = (1 + folds.of_block(block)) * width + _strata(block, loss)
    return np.bincount(cells, minlength=(1 + folds.count) * width).reshape(-1, width)


def _weighted(block: Block, key: str) -> Array:
    return to_host(block.extras[key] if block.weights is None else block.extras[key][block.weights > 0])


def _group_sizes(block: Block) -> Array:
    return np.bincount(_weighted(block, "groups"))


def _padded_sum(left: Array, right: Array) -> Array:
    size = max(len(left), len(right))
    return np.pad(left, (0, size - len(left))) + np.pad(right, (0, size - len(right)))


def _sampled_times(block: Block, stride: int) -> list[Array]:
    """One row from each stretch of ``stride``, at a place that varies so that no period in the data matches it."""
    rows = np.arange(block.first, block.first + block.rows)
    chosen = rows % stride == (rows // stride * 0.6180339887498949 % 1 * stride).astype(np.intp)
    return [_weighted(replace(block, dense=block.dense[:, :0], sparse=None).take(np.flatnonzero(chosen)), "time")]


def _fold_weights(block: Block, folds: Folds) -> Array:
    weights = None if block.weights is None else to_host(block.weights)
    return np.bincount(1 + folds.of_block(block), weights, 1 + folds.count).astype(np.float64)


def _without(block: Block, folds: Folds, fold: int, rows: Array | None) -> Block:
    kept = namespace(block.y).asarray(folds.trains(folds.of_block(block, rows), fold), dtype=np.float64)
    return replace(block, weights=kept if block.weights is None else kept * block.weights)


def _held_out(block: Block, folds: Folds, scaling: Scaling, loss: Loss, large: bool, thetas: Array) -> Array:
    def losses(part: Block, own: Array) -> Array:
        pieces = tiles(part, scaling, large, own[..., 0].size, own.size)
        return reduce(add, (loss.values(t.scores(own), t.y) @ t.weighted(t.dense[:, 0]) for t in pieces))

    labels, totals = folds.of_block(block), np.zeros(thetas.shape[:2])
    # Rows are gathered a cacheful at a time, or as many as outweigh a copy of the models.
    size = max(1, max(1 << 17, 4 * thetas[0].size) * block.rows // (block.entries + 4 * block.rows))
    with np.errstate(all="ignore"):
        for fold, own in enumerate(thetas):
            rows = np.flatnonzero(labels == fold)
            for start in range(0, len(rows), size):
                totals[fold] += to_host(losses(block.take(rows[start : start + size]), own))
    return totals
