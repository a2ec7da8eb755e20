"""Which rows each fold holds out. A fold is the same rows under other weights, so X is never copied."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling, tiles
from gradfit.engine.losses import LogLinkLoss, Loss
from gradfit.engine.objective import Objective
from gradfit.engine.sources.base import add
from gradfit.errors import InputError

_FEW_PER_FOLD = 40  # with more rows than this, chance alone spreads a class well enough
_NEVER = -1


@dataclass(frozen=True, eq=False)
class Folds:
    """A row's fold is a hash of its index, except for the sorted ``dealt`` rows, whose folds are ``dealt_to``."""

    count: int
    key: int
    dealt: Array
    dealt_to: Array

    def of(self, rows: Array) -> Array:
        """The fold of each of these sorted row indices, or −1 for a row that is never held out."""
        mixed = rows.astype(np.uint64) + np.uint64(self.key)
        for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(32)
        folds = ((mixed >> np.uint64(32)) * np.uint64(self.count) >> np.uint64(32)).astype(np.intp)
        places = np.searchsorted(rows, self.dealt).clip(max=len(rows) - 1)
        present = rows[places] == self.dealt
        folds[places[present]] = self.dealt_to[present]
        return folds

    def of_block(self, block: Block) -> Array:
        return self.of(np.arange(block.first, block.first + block.rows))

    def weights(self, objective: Objective) -> tuple[Array, Array]:
        """The weight that each fold trains on, and the weight that it holds out."""
        totals = objective.source.reduce(_fold_weights, self)
        return np.array([np.delete(totals, 1 + fold).sum() for fold in range(self.count)]), totals[1:]

    def training(self, objective: Objective, fold: int, weight: float, rows: Array | None = None) -> Objective:
        """The objective without the fold. If it is over a sample, ``rows`` gives the sample's indices."""
        return replace(objective, source=objective.source.transform(_without, self, fold, rows), total_weight=weight)

    def held_out_loss(self, objective: Objective, thetas: Array) -> Array:
        """Each fold's summed loss under its own models: (folds, sets, outputs, 1 + columns) to (folds, sets)."""
        objective.meter.passes += 1
        losses = objective.source.reduce(_held_out, self, objective.scaling, objective.loss, objective.large, thetas)
        return np.where(np.isnan(losses), np.inf, losses)


def make_folds(objective: Objective, count: int, seed: int) -> Folds:
    """Rare classes and rare nonzero counts are dealt out evenly, as are all the rows of a small problem.

    A class's only row is never held out: no penalty would help a model that had not seen the class.
    """
    source, loss, rng = objective.source, objective.loss, np.random.default_rng(seed)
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
    return Folds(count, int(rng.integers(1 << 62)), rows, folds)


def _strata(block: Block, loss: Loss) -> Array:
    """Each row's class, or whether its count is positive, from 1 up. A row without weight gets 0."""
    y = to_host(block.y)
    strata = 1 + (y if loss.classifies else (y > 0) & isinstance(loss, LogLinkLoss)).astype(np.intp)
    return strata if block.weights is None else strata * to_host(block.weights > 0)


def _stratum_sizes(block: Block, loss: Loss) -> Array:
    sizes = np.bincount(_strata(block, loss), minlength=1 + max(2, loss.outputs))
    sizes[0] = 0
    return sizes


def _rows_in(block: Block, loss: Loss, wanted: Array) -> list[Array]:
    strata = _strata(block, loss)
    rows = np.flatnonzero(wanted[strata] & (strata > 0))
    return [np.stack([block.first + rows, strata[rows]])]


def _fold_weights(block: Block, folds: Folds) -> Array:
    return np.bincount(1 + folds.of_block(block), to_host(block.weights), 1 + folds.count).astype(np.float64)


def _without(block: Block, folds: Folds, fold: int, rows: Array | None) -> Block:
    labels = folds.of_block(block) if rows is None else folds.of(rows[block.first :][: block.rows])
    kept = namespace(block.y).asarray(labels != fold, dtype=np.float64)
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
