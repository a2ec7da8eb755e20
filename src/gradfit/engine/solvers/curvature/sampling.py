"""The rows that stand for all the others when curvature is measured."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, LossCurvature, RowCurvature, relative_moves
from gradfit.engine.sources.samples import reweighted_rows

_PROBES = 4  # random directions; a rough leverage is enough to draw by
_UNIFORM, _BY_LEVERAGE, _BY_SLOPE = 0.25, 0.5, 0.25  # the shares of a sample that is drawn by importance
_BY_COLUMNS = 0.7  # the share of a sample for rare columns that isn't uniform
_CLEAR_MOVE = 1e4  # times the rounding error in a squared move
_ESSENTIAL = 100  # a row whose chance comes out this far above 1 is what the pass was for
_LUCKY = 0.3  # a row that was drawn with less chance than this can't be relied on to be there
_DOMINANT, _TIMES_MEAN = 0.25, 10  # a row dominates a direction if its leverage is past both


@dataclass(frozen=True, eq=False)
class Sample:
    """An estimate of the objective from some rows, each weighted by the inverse of its ``chance`` of being drawn.

    ``chance`` is None when these are all the rows. ``searched`` lists the parameters that an earlier sample found no
    curvature for, and for which every row that has some was then taken.
    """

    objective: Objective
    rows: Array | None = None
    chance: Array | None = None
    searched: frozenset[int] = frozenset()
    by_importance: bool = False

    @property
    def is_partial(self) -> bool:
        return self.chance is not None


def uniform_sample(objective: Objective, size: int, rng: np.random.Generator) -> Sample:
    total = objective.source.rows
    if size >= total:
        return Sample(objective)
    # One row from each of equal stretches, which also spreads them over sorted data.
    edges = np.arange(size + 1) * total // size
    lengths = np.diff(edges)
    return _gather(objective, edges[:-1] + (rng.random(size) * lengths).astype(np.intp), 1 / lengths)


def importance_sample(
    objective: Objective, size: int, previous: Sample, factor: CholeskyFactor, theta: Array, rng: np.random.Generator
) -> Sample:
    """One pass that favours high leverage and steep slopes, and takes every row that moves where none did before."""
    probes = factor.probes(_PROBES, rng)
    if len(factor.null):
        # Scaled so that a move well above rounding error counts as a leverage of 1.
        noise = factor.null**2 @ factor.noise + 1e-30 * factor.diagonal.max() + 1e-200
        blind = rng.standard_normal((2, len(noise))) / np.sqrt(_CLEAR_MOVE * noise.sum()) @ factor.null
        probes = np.concatenate([probes, blind.reshape(2, *objective.shape)])
    curvature = LossCurvature(objective.loss, theta)
    slopes = previous.objective.over_tiles(_total_slope, curvature, vectors=len(theta))
    rates = (
        _UNIFORM * size / objective.source.rows,
        _BY_LEVERAGE * size / (max(1, len(factor.basis)) * objective.total_weight),
        _BY_SLOPE * size / slopes if slopes else 0.0,
    )
    seed = int(rng.integers(1 << 62))
    drawn = objective.over_tiles(_draw, curvature, probes, rates, seed, vectors=probes[..., 0].size)
    rows, chance = (np.concatenate(part) for part in zip(*drawn, strict=True))

    searched = frozenset(factor.dropped.tolist())
    if len(rows) > 2 * size:
        # Halve the ordinary rows first.
        thinning = np.where(chance > _ESSENTIAL, 1.0, size / len(rows))
        if thinning.sum() > 2 * size:
            thinning, searched = np.full(len(rows), 2 * size / len(rows)), frozenset()
        kept = rng.random(len(rows)) < thinning
        rows, chance = rows[kept], (np.minimum(chance, 1.0) * thinning)[kept]
    chance = np.minimum(chance, 1.0)
    if previous.rows is not None and previous.chance is not None and previous.by_importance:
        # The probes are noisy, and must not lose a rare direction that was found before.
        certain = previous.rows[previous.chance == 1][:size]
        rows, first = np.unique(np.concatenate([certain, rows]), return_index=True)
        chance = np.concatenate([np.ones(len(certain)), chance])[first]
    if not len(rows):
        return Sample(objective)
    return replace(_gather(objective, rows, chance), searched=searched, by_importance=True)


def rare_column_sample(hessian: Hessian, diagonal: Array, size: int, rng: np.random.Generator) -> Sample:
    """One pass that favours the rows which hold much of some column's curvature, given as the Hessian's diagonal."""
    objective = hessian.objective
    shares = np.where(objective.free & (diagonal > 1e-300), 1 / diagonal, 0.0)
    total = float((diagonal - objective.ridge) @ shares) * objective.total_weight
    arguments = hessian.curvature, shares * (_BY_COLUMNS * size / (total + 1e-300))
    drawn = objective.over_tiles(
        _draw_by_columns, *arguments, (1 - _BY_COLUMNS) * size / objective.source.rows, int(rng.integers(1 << 62))
    )
    rows, chance = (np.concatenate(part) for part in zip(*drawn, strict=True))
    return _gather(objective, rows, np.minimum(chance, 1.0))


def is_thin(sample: Sample, factor: CholeskyFactor, rng: np.random.Generator) -> bool:
    """Whether some direction rests on no rows, or on a few that were drawn by luck."""
    if sample.chance is None:
        return False
    if not sample.searched.issuperset(factor.dropped.tolist()):
        return True
    if sample.by_importance:
        return False
    probes = factor.probes(2 * _PROBES, rng)
    objective = sample.objective
    limit = max(_DOMINANT, _TIMES_MEAN * len(factor.basis) / len(sample.chance)) * objective.total_weight
    arguments = factor.hessian.curvature, probes, sample.chance, limit
    return bool(len(probes)) and objective.over_tiles(_count_lucky, *arguments, vectors=probes[..., 0].size) > 0


def leverage(h: Array, moves: Array) -> Array:
    """(outputs, rows), from each row's moves along ``CholeskyFactor.probes``, times the total weight."""
    moves = relative_moves(h, moves)
    return h * np.einsum("pkn,pkn->kn", moves, moves)


def _gather(objective: Objective, rows: Array, chance: Array) -> Sample:
    return Sample(objective.on(reweighted_rows(objective.source, rows, chance)), rows, chance)


def _total_slope(tile: Tile, curvature: LossCurvature) -> float:
    return float(tile.weighted(abs(tile.terms(curvature.loss, tile.scores(curvature.theta))[1])).sum())


def _draw(
    tile: Tile, curvature: LossCurvature, probes: Array, rates: tuple[float, ...], seed: int
) -> list[tuple[Array, Array]]:
    value, slope, h = tile.terms(curvature.loss, tile.scores(curvature.theta))
    chance = rates[2] * tile.weighted(abs(slope).sum(axis=0))
    if len(probes):
        chance += rates[1] * leverage(tile.weighted(curvature.floored(value, slope, h)), tile.dot(probes)).sum(axis=0)
    chance += rates[0] if tile.weights is None else rates[0] * (tile.weights > 0)
    return _drawn(tile, chance, seed)


def _draw_by_columns(
    tile: Tile, curvature: RowCurvature, shares: Array, least: float, seed: int
) -> list[tuple[Array, Array]]:
    return _drawn(tile, least + curvature.at(tile)[0] * tile.row_squares(shares), seed)


def _drawn(tile: Tile, chance: Array, seed: int) -> list[tuple[Array, Array]]:
    """The indices of the rows that are drawn, and their chances."""
    # Written so that a row which overflowed to NaN is drawn.
    drawn = np.flatnonzero(~(tile.xp.random.default_rng([seed, tile.block.first]).random(tile.rows) >= chance))
    return [(tile.block.first + to_host(drawn), np.fmin(to_host(chance[drawn]), np.inf))]


def _count_lucky(tile: Tile, curvature: LossCurvature, probes: Array, chance: Array, limit: float) -> int:
    dominant = leverage(curvature.at(tile), tile.dot(probes)).max(axis=0) > limit
    return int((dominant & (tile.own(chance) < _LUCKY)).sum())
