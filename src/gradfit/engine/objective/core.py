"""The objective's value and gradient."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.compiled import kernels_for
from gradfit.engine.blocks.tile import Scaling, Tile, tiles
from gradfit.engine.losses import Loss, Squared
from gradfit.engine.penalties import Penalty, penalty_of
from gradfit.engine.sources.base import Source, T, add

_UNSCALED = Scaling(np.empty(0), np.empty(0))


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters with the objective there, measured from the saturated loss, and its gradient without the L1 term."""

    theta: Array
    value: float
    gradient: Array


@dataclass
class Meter:
    """Counts the work of a fit in passes over all the rows. Samples and column subsets count their share."""

    entries: int
    passes: float = 0.0


@dataclass(frozen=True, eq=False)
class Objective:
    """Weighted mean loss + Σ l1·|w| + ½ Σ l2·w², as a function of theta.

    theta is (outputs, 1 + columns): the intercept and coefficients for the standardised columns.
    l1 and l2 are (columns,), in the data's own units. ``free`` (1 + columns,) is False where theta stays at 0:
    an absent intercept, or a constant column. ``require_finite`` raises if X holds NaN or infinity.
    X's first ``dense_columns`` are dense. Of columns that repeat one another, those of least ``precedence`` are kept.
    """

    source: Source
    loss: Loss
    scaling: Scaling
    l1: Array
    l2: Array
    free: Array
    total_weight: float
    offset_size: float  # the mean magnitude of the offsets
    meter: Meter
    require_finite: Callable[[], None] = field(repr=False)
    dense_columns: int = 0
    precedence: Array | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.loss.outputs, len(self.free)

    @cached_property
    def large(self) -> bool:
        return self.source.is_large or self.source.rows * self.loss.outputs > 1_000_000

    @cached_property
    def lasso(self) -> Array:
        """The L1 strength on each column of theta."""
        return np.concatenate([[0.0], self.l1 * self.scaling.inverse_scale])

    @cached_property
    def ridge(self) -> Array:
        """The L2 strength on each column of theta."""
        return np.concatenate([[0.0], self.l2 * self.scaling.inverse_scale * self.scaling.inverse_scale])

    @cached_property
    def penalty(self) -> Penalty:
        return penalty_of(self.lasso, self.ridge)

    @cached_property
    def unpenalised(self) -> Array:
        return self.free & (self.lasso == 0) & (self.ridge == 0)

    @cached_property
    def may_lack_optimum(self) -> bool:
        return self.loss.can_escape and bool(self.unpenalised[1:].any())

    def rounding(self, theta: Array, diagonal: Array) -> float:
        """The excess that rounding each score would cause, given the Hessian's diagonal."""
        roots = np.sqrt(diagonal).reshape(self.shape)
        sizes = abs(theta)
        sizes[:, 0] += self.offset_size + self.loss.score_unit
        size = np.vecdot(roots, sizes)
        return 2 * EPSILON**2 * float(size.dot(size))

    def evaluate(self, theta: Array) -> Point:
        """One pass. An overflow gives a value of infinity."""
        if self.large:
            value, gradient = self._reduce(_evaluate_large, self.scaling, self.loss, theta)
        else:
            value, gradient = self.over_tiles(_evaluate, self.loss, theta, vectors=len(theta))
        if not math.isfinite(value + gradient.sum()):
            self.require_finite()
            return Point(theta, np.inf, gradient)
        gradient = (gradient / self.total_weight + self.ridge * theta) * self.free
        return Point(theta, float(value / self.total_weight + self.penalty(theta)), gradient)

    def value_of_intercept(self, theta: Array) -> float:
        """The value where every coefficient is 0, without reading X."""
        known, key = self._intercept_values, theta[:, 0].tobytes()
        if key not in known:
            known[key] = self.source.reduce(_intercept_value, self.scaling, self.loss, theta, self.large)
        return float(known[key] / self.total_weight)

    @cached_property
    def _intercept_values(self) -> dict[bytes, float]:
        return {}

    def values(self, thetas: Array) -> Array:
        """The value at each of (sets, outputs, 1 + columns), in as few passes as the cache allows."""
        if self.large and len(thetas) <= 2:
            return np.array([self.evaluate(theta).value for theta in thetas])
        sets = max(1, max(128, (1 << 15) // self.source.rows) // self.loss.outputs)
        parts = np.array_split(thetas, -(-len(thetas) // sets))
        totals = [self.over_tiles(_values, self.loss, part, vectors=part[..., 0].size) for part in parts]
        values = np.concatenate(totals) / self.total_weight + self.penalty(thetas)
        return np.where(np.isnan(values), np.inf, values)

    def values_in_data_units(self, parameters: Array) -> Array:
        """The same, for parameters of the raw columns."""
        return self.values(self.scaling.from_data_units(parameters)) if len(parameters) else np.empty(0)

    def over_tiles(self, task: Callable[..., T], *args: Any, vectors: int = 1, result_size: int = 0) -> T:
        """The sum of ``task(tile, *args)`` over all the rows. The task holds about ``vectors`` numbers a row."""
        sizes = vectors, result_size or vectors * len(self.free)
        return self._reduce(_over_tiles, self.scaling, self.large, sizes, task, args)

    def on(self, source: Source) -> Objective:
        """The same objective over other rows, whose weights stand for all of these."""
        return replace(self, source=source)

    def restricted(self, columns: Array) -> Objective:
        """The objective with every other coefficient held at 0. It copies these columns, given as sorted indices."""
        return self.of_columns(columns).on(self.source.transform(select_columns, columns, self.large))

    def of_columns(self, columns: Array) -> Objective:
        """These columns' scaling and penalty. Its source is still that of all the columns, so it can't make a pass."""
        return replace(
            self,
            scaling=self.scaling.of_columns(columns),
            l1=self.l1[columns],
            l2=self.l2[columns],
            free=self.free[np.concatenate([[0], columns + 1])],
            dense_columns=int(np.searchsorted(columns, self.dense_columns)),
            precedence=None if self.precedence is None else self.precedence[columns],
        )

    def weighted_product(self, weights: Array, direction: Array) -> Array:
        """Xᵀ diag(weights) X · direction by the fused pass, for one output and large rows in main memory."""
        return self._reduce(_weighted_product, self.scaling, weights, direction)

    def _reduce(self, task: Callable[..., T], *args: Any) -> T:
        self.meter.passes += (self.source.entries + self.source.rows) / self.meter.entries
        return self.source.reduce(task, *args)


@np.errstate(all="ignore")
def _over_tiles(
    block: Block, scaling: Scaling, large: bool, sizes: tuple[int, int], task: Callable[..., T], args: tuple[Any, ...]
) -> T:
    return reduce(add, (task(tile, *args) for tile in tiles(block, scaling, large, *sizes)))


def _evaluate(tile: Tile, loss: Loss, theta: Array) -> tuple[float, Array]:
    value, slope, _ = tile.terms(loss, tile.scores(theta))
    return float(tile.weighted(value).sum()), tile.tdot(tile.weighted(slope))


def _values(tile: Tile, loss: Loss, thetas: Array) -> Array:
    values = loss.values(tile.scores(thetas), tile.y)
    return to_host(values @ tile.weighted(tile.dense[:, 0]))


def _intercept_value(block: Block, scaling: Scaling, loss: Loss, theta: Array, large: bool) -> float:
    if loss.classifies and block.offset is None:  # every row of a class then has the same loss
        y, weights = block.y, block.weights
        if loss.outputs > 1:
            totals = to_host(np.bincount(y.astype(np.intp), weights, loss.outputs))
        else:
            whole, events = (block.rows, y.sum()) if weights is None else (weights.sum(), weights @ y)
            totals = np.array([float(whole - events), float(events)])
        return float(loss.terms(theta[:, :1] * np.ones(len(totals)), np.arange(len(totals), dtype=float))[0] @ totals)
    if large and loss.outputs == 1 and (kernels := kernels_for(block.dense)):
        arguments = loss.formula, loss.constant, scaling.centre, theta[0, 0], theta[0, 1:]
        return kernels.fused_pass(block, *arguments, flat=True)[0]
    bare = Block(block.dense[:, :0], None, block.y, block.weights, block.offset)
    return sum(
        float(tile.weighted(tile.terms(loss, tile.scores(theta[:, :1]))[0]).sum())
        for tile in tiles(bare, _UNSCALED, large, len(theta))
    )


def _weighted_product(block: Block, scaling: Scaling, weights: Array, direction: Array) -> Array:
    # It is the gradient of a weighted least-squares fit to zeros.
    rows = Block(block.dense, block.sparse, np.zeros(block.rows), weights[block.first :][: block.rows])
    return _evaluate_large(rows, scaling, Squared(), direction)[1]


def _evaluate_large(block: Block, scaling: Scaling, loss: Loss, theta: Array) -> tuple[float, Array]:
    kernels = kernels_for(block.dense)
    if loss.outputs > 1 or not kernels:
        # Several scores a row make a matrix product, which BLAS does best on tiles that stay in the cache.
        return _over_tiles(block, scaling, True, (loss.outputs, theta.size), _evaluate, (loss, theta))

    coef = theta[0, 1:] * scaling.inverse_scale
    value, slope, gradient = kernels.fused_pass(
        block, loss.formula, loss.constant, scaling.centre, theta[0, 0], coef, flat=False
    )
    return value, np.concatenate([[slope], gradient * scaling.inverse_scale])[None]
