"""The middle of a sandwich covariance: the variance of the gradient, as the rows or their clusters show it.

It is measured along the directions of the classical covariance's root, in which it is near the identity matrix.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.dataset import ExtraColumn
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian
from gradfit.model.inference.weights import Weights, row_weights

CLUSTER_KEYS = "cluster", "cluster2"
_BYTES_PER_SUM = 48  # a cluster's sum is held several times over while parts are merged


@dataclass(frozen=True, eq=False)
class Gradients:
    """Each row's part in the gradient at theta."""

    loss: Loss
    theta: Array
    weights: Weights

    def slopes(self, tile: Tile) -> Array:
        return tile.weighted(tile.terms(self.loss, tile.scores(self.theta))[1])

    def independent_slopes(self, tile: Tile) -> Array:
        """Their squares sum as those of the independent rows that each row stands for."""
        counts = self.weights.counts(tile.block)
        return self.slopes(tile) / np.sqrt(counts + (counts == 0))

    def at(self, tile: Tile) -> Array:
        """As a curvature, whose Hessian is the gradient's variance."""
        return self.independent_slopes(tile) ** 2


def row_variance(objective: Objective, gradients: Gradients, root: Array, by_gram: bool) -> Array:
    """Every row on its own. A Gram matrix is quicker on sparse columns, but needs them few and well conditioned."""
    if by_gram:
        return root[:, 0] @ Hessian(objective, gradients).matrix() @ root[:, 0].T * objective.total_weight
    return objective.over_tiles(_row_products, gradients, root, vectors=root[..., 0].size, result_size=len(root) ** 2)


def cluster_variances(
    objective: Objective, gradients: Gradients, root: Array, columns: list[ExtraColumn]
) -> list[tuple[Array, int]]:
    """The variance and the number of clusters, for each column and then, of two, for their pairs of levels.

    If the clusters' sums don't fit in memory, each of several passes takes a share of the clusters.
    """
    levels = [column.levels or 1 for column in columns]
    clusters = sum(levels) + (len(levels) - 1) * min(math.prod(levels), objective.source.rows)
    passes = math.ceil(clusters * len(root) * _BYTES_PER_SUM / max(objective.source.spare_bytes, 1 << 24))
    found = [(np.zeros((len(root), len(root))), 0)] * (2 * len(levels) - 1)
    for share in range(passes):
        totals = objective.over_tiles(
            _cluster_sums, gradients, root, levels, share, passes, vectors=root[..., 0].size, result_size=len(root) ** 2
        )
        for index, total in enumerate(totals):
            sums = total.merged().parts[0][1]
            found[index] = found[index][0] + sums @ sums.T, found[index][1] + sums.shape[1]
    return found


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    """Pairs of codes (clusters,) and sums (directions, clusters). They are merged once they have doubled in size."""

    parts: list[tuple[Array, Array]]

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        joined = _ClusterSums(self.parts + other.parts)
        return joined.merged() if sum(len(codes) for codes, _ in joined.parts) > 2 * len(self.parts[0][0]) else joined

    def merged(self) -> _ClusterSums:
        if len(self.parts) == 1:
            return self
        return _ClusterSums.of(*(np.concatenate(part, axis=-1) for part in zip(*self.parts, strict=True)))

    @staticmethod
    def of(codes: Array, values: Array) -> _ClusterSums:
        if codes.max(initial=0) < 4 * len(codes):  # counting is then quicker than sorting
            present = np.flatnonzero(np.bincount(codes))
            return _ClusterSums([(present, np.array([np.bincount(codes, row)[present] for row in values]))])
        present, places = np.unique(codes, return_inverse=True)
        return _ClusterSums([(present, np.array([np.bincount(places, row) for row in values]))])


def _along(tile: Tile, slopes: Array, root: Array) -> Array:
    return (tile.dot(root) * slopes).sum(axis=1)


def _row_products(tile: Tile, gradients: Gradients, root: Array) -> Array:
    parts = _along(tile, gradients.independent_slopes(tile), root)
    return to_host(parts @ parts.T)


def _cluster_sums(
    tile: Tile, gradients: Gradients, root: Array, levels: list[int], share: int, passes: int
) -> tuple[_ClusterSums, ...]:
    parts = to_host(_along(tile, gradients.slopes(tile), root))
    groupings = [to_host(tile.block.extras[key]).astype(np.int64) for key in CLUSTER_KEYS[: len(levels)]]
    keys = list(groupings)
    if len(levels) == 2:
        groupings.append(groupings[0] * levels[1] + groupings[1])
        keys.append(keys[0] + keys[1])
    weighted, found = to_host(row_weights(tile.block)) > 0, []
    for codes, key in zip(groupings, keys, strict=True):
        used = weighted if passes == 1 else weighted & (key % passes == share)
        found.append(_ClusterSums.of(codes, parts) if used.all() else _ClusterSums.of(codes[used], parts[:, used]))
    return tuple(found)
