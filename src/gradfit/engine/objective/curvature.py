"""The objective's second derivatives, in the forms that optimizers ask for.

Each row has a curvature h of shape (outputs,). With one output it is the loss's second derivative. With several it
stands for diag(h) − hhᵀ / Σh, since moving all of a row's scores together changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Protocol

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective.core import Objective

LEAST_DAMPING = 1e-8
_NARROW = 32  # columns, up to which one product for all the pairs of classes beats one for each


class RowCurvature(Protocol):
    def at(self, tile: Tile) -> Array:
        """The weighted curvature, (outputs, rows)."""


@dataclass(frozen=True, eq=False)
class LossCurvature:
    """The loss's own curvature at theta.

    A badly fitted row can have a slope but no curvature, and would ask for an endless step. It gets at least
    ``damping`` times the curvature of the parabola that has its value and slope and falls to 0. Once steps have failed,
    a well-fitted row gets some too, to keep its move in proportion to its distance from a bad fit.
    """

    loss: Loss
    theta: Array
    damping: float = LEAST_DAMPING

    def at(self, tile: Tile) -> Array:
        if self.loss.quadratic:
            return UnitCurvature(1).at(tile)
        return self.at_scores(tile, self.scores(tile))

    def scores(self, tile: Tile) -> Array:
        return tile.scores(self.theta)

    def at_scores(self, tile: Tile, z: Array) -> Array:
        h = self.floored(*tile.terms(self.loss, z))
        if self.damping > LEAST_DAMPING and self.loss.can_escape:
            depth = z if len(z) == 1 else z - z.max(axis=0)
            h = np.maximum(h, 0.1 * self.damping / (1 + depth * depth))
        return tile.weighted(h)

    def floored(self, value: Array, slope: Array, curvature: Array) -> Array:
        if len(slope) > 1 and math.exp(-float(value.max())) > self.damping:
            return curvature  # no row's own class has a probability under the floor
        return np.maximum(curvature, self.damping * slope * (slope / np.where(value > 0, 2 * value, np.inf)))


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredCurvature(LossCurvature):
    """The same, kept with the scores as (outputs, rows) for all the rows, so that many passes can share it."""

    z: Array
    h: Array

    def at(self, tile: Tile) -> Array:
        return tile.own(self.h)

    def scores(self, tile: Tile) -> Array:
        return tile.own(self.z)


def curvature_at(objective: Objective, theta: Array, damping: float = LEAST_DAMPING) -> LossCurvature:
    """For use in several passes. It is stored if the rows are in memory, and there is room."""
    curvature, source = LossCurvature(objective.loss, theta, damping), objective.source
    fits = source.in_memory and 32 * len(theta) * source.rows <= source.spare_bytes
    return stored_curvature(objective, curvature) if fits else curvature


def stored_curvature(objective: Objective, curvature: LossCurvature) -> StoredCurvature:
    parts = objective.over_tiles(_scores_and_curvatures, curvature, vectors=len(curvature.theta))
    z, h = (np.hstack(part) for part in zip(*parts, strict=True))
    return StoredCurvature(curvature.loss, curvature.theta, curvature.damping, z=z, h=h)


def _scores_and_curvatures(tile: Tile, curvature: LossCurvature) -> list[tuple[Array, Array]]:
    z = curvature.scores(tile)
    return [(z, curvature.at_scores(tile, z))]


@dataclass(frozen=True)
class UnitCurvature:
    """The same curvature for every row, which makes the Hessian a multiple of the columns' own Gram matrix."""

    outputs: int
    size: float = 1.0

    def at(self, tile: Tile) -> Array:
        return tile.weighted(tile.xp.full((self.outputs, tile.rows), self.size))


def relative_moves(h: Array, moves: Array) -> Array:
    """Score moves (..., outputs, rows) less the part that the loss can't see. The Hessian's form is Σ h · move²."""
    if len(h) == 1:
        return moves
    total = h.sum(axis=0)
    return moves - ((h * moves).sum(axis=-2) / (total + (total == 0)))[..., None, :]


@dataclass(frozen=True, eq=False)
class Hessian:
    """Σ XᵀDX / total weight + the L2 term + an ``extra`` diagonal, over theta flattened. Each method is one pass."""

    objective: Objective
    curvature: RowCurvature
    extra: Array | None = None

    @cached_property
    def penalty_curvature(self) -> Array:
        return self.objective.ridge if self.extra is None else self.objective.ridge + self.extra

    def matrix(self) -> Array:
        return self.with_penalty(self.rows_matrix())

    def rows_matrix(self) -> Array:
        """The same without the penalty."""
        objective = self.objective
        outputs, width = objective.shape
        matrix = objective.over_tiles(
            _gram,
            self.curvature,
            vectors=outputs * (width if outputs > 1 and width <= _NARROW else 1),
            result_size=outputs * width * width,
        )
        matrix /= objective.total_weight
        return matrix

    def with_penalty(self, matrix: Array) -> Array:
        """Adds the penalty's curvature in place."""
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal().reshape(self.objective.shape) + self.penalty_curvature
        return matrix

    def times(self, directions: Array) -> Array:
        """Hv for each of (..., outputs, 1 + columns)."""
        return self.times_rows(directions) + self.penalty_curvature * directions

    def times_rows(self, directions: Array) -> Array:
        """The same without the penalty."""
        objective, curvature = self.objective, self.curvature
        if isinstance(curvature, StoredCurvature) and objective.large and directions.size == directions.shape[-1]:
            product = objective.weighted_product(curvature.h[0], directions.reshape(1, -1)).reshape(directions.shape)
        else:
            product = objective.over_tiles(_times, curvature, directions, vectors=directions[..., 0].size)
        return product / objective.total_weight

    def along(self, directions: Array) -> tuple[Array, Array]:
        """VHVᵀ and VH for the flattened directions in V's rows.

        VHVᵀ is summed from the rows' moves, so it keeps the digits that ``matrix`` loses where they nearly cancel.
        """
        objective = self.objective
        shaped = directions.reshape(-1, *objective.shape)
        form, product = objective.over_tiles(_along, self.curvature, shaped, vectors=shaped[..., 0].size)
        ridge = (self.penalty_curvature * shaped).reshape(directions.shape)
        weight = objective.total_weight
        return form / weight + ridge @ directions.T, product.reshape(directions.shape) / weight + ridge

    def margins(self) -> tuple[Array, Array]:
        """Σ h·x and Σ h·x² for each output and column, without the L2 term: the intercept's row and the diagonal."""
        first, second = self.objective.over_tiles(_margins, self.curvature, vectors=self.objective.loss.outputs)
        return first / self.objective.total_weight, second / self.objective.total_weight


def row_curvatures(hessian: Hessian) -> Array:
    """Each row's curvature, for a loss with one output. Only for rows known to be few."""
    return np.concatenate(hessian.objective.over_tiles(_curvatures, hessian.curvature))


def _curvatures(tile: Tile, curvature: RowCurvature) -> list[Array]:
    return [to_host(curvature.at(tile)[0])]


def class_pairs(h: Array) -> Iterator[tuple[int, int, Array]]:
    """(a, b, each row's second derivative in its scores a and b), for a ≤ b."""
    if len(h) == 1:
        yield 0, 0, h[0]
        return
    total = h.sum(axis=0)
    share = h / (total + (total == 0))
    for a, b in combinations_with_replacement(range(len(h)), 2):
        yield a, b, h[a] * (share[:a].sum(axis=0) + share[a + 1 :].sum(axis=0) if a == b else -share[b])


def _gram(tile: Tile, curvature: RowCurvature) -> Array:
    return gram(tile, curvature.at(tile))


def gram(tile: Tile, h: Array) -> Array:
    """The tile's part of the Hessian, for these curvatures."""
    if len(h) == 1:
        return tile.gram(h[0])
    # A sum over pairs of classes has no cancellation, however sure a row is of its class.
    total = h.sum(axis=0)
    share = h / (total + (total == 0))
    width = 1 + tile.block.columns
    if tile.sparse is None and width <= _NARROW and tile.xp is np:
        rooted = ((h / np.sqrt(total + (total == 0)))[:, None] * tile.dense.T).reshape(-1, tile.rows)
        matrix, own = -(rooted @ rooted.T).reshape(len(h), width, len(h), width), np.arange(len(h))
        matrix[own, :, own] = 0.0
        matrix[own, :, own] = -matrix.sum(axis=2)
        return matrix.reshape(len(h) * width, -1)
    matrix = np.zeros((len(h), width, len(h), width))
    for a, b in combinations(range(len(h)), 2):
        pair = tile.gram(h[a] * share[b])
        matrix[a, :, a] += pair
        matrix[b, :, b] += pair
        matrix[a, :, b] = matrix[b, :, a] = -pair
    return matrix.reshape(len(h) * width, -1)


def _times(tile: Tile, curvature: RowCurvature, directions: Array) -> Array:
    h = curvature.at(tile)
    return tile.tdot(h * relative_moves(h, tile.dot(directions)))


def _along(tile: Tile, curvature: RowCurvature, directions: Array) -> tuple[Array, Array]:
    h = curvature.at(tile)
    moves = relative_moves(h, tile.dot(directions))
    rooted = (np.sqrt(h) * moves).reshape(len(directions), -1)
    return to_host(rooted @ rooted.T), tile.tdot(h * moves)


def _margins(tile: Tile, curvature: RowCurvature) -> tuple[Array, Array]:
    h = curvature.at(tile)
    if len(h) > 1:
        total = h.sum(axis=0)
        h = h * np.maximum(1 - h / (total + (total == 0)), 1e-16)
    return tile.moments(h)
