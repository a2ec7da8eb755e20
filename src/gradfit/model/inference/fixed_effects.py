"""Absorbed categories: the groups that have no optimum, and what fixest's small-sample corrections count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.dataset import TermColumns
from gradfit.engine.losses import Loss
from gradfit.engine.objective.problem import Problem
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.model.inference.separated_rows import reweighted
from gradfit.model.inference.weights import Weights, row_weights
from gradfit.output.wording import counted, shown

_CERTAIN = 40.0  # an effect of this size leaves no doubt in float64
_MAX_DOUBLINGS = 10
_FEW_LEVELS, _SAMPLE_ROWS = 64, 4_000
_ROUNDING = 1e-12  # of a sum of squares


@dataclass(frozen=True, eq=False)
class Levels:
    """The absorbed terms' levels, numbered from 0 through all the terms. They are the last columns of X."""

    terms: tuple[TermColumns, ...]

    @classmethod
    def among(cls, terms: Sequence[TermColumns]) -> Levels | None:
        absorbed = tuple(term for term in terms if term.absorbed)
        return cls(absorbed) if absorbed else None

    @property
    def first(self) -> int:
        return int(self.terms[0].columns.start)

    @property
    def count(self) -> int:
        return int(self.terms[-1].columns.stop) - self.first

    def of(self, block: Block) -> Array:
        """Each row's level of each term, (terms, rows), in main memory."""
        if block.sparse is None:
            return np.array([to_host(block.dense[:, t.columns].argmax(axis=1)) + t.columns.start - self.first
                             for t in self.terms])  # fmt: skip
        indices, start = block.sparse.indices, self.first - block.dense.shape[1]
        return (indices[indices >= start] - start if start else indices).reshape(block.rows, -1).T

    def totals(self, levels: Array, per_row: Array) -> Array:
        return sum((np.bincount(each, per_row, self.count) for each in levels), np.zeros(self.count))

    def by_term(self, per_level: Array) -> list[Array]:
        return np.split(per_level, [term.columns.start - self.first for term in self.terms[1:]])


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The problem without the groups that have no optimum, and without some ``aliased`` columns.

    ``effects`` (levels,) is nonzero for those groups.
    """

    problem: Problem
    effects: Array
    notes: tuple[str, ...] = ()
    aliased: tuple[str, ...] = ()

    def completed(self, parameters: Array) -> Array:
        """With effects that predict those groups' limit."""
        parameters = parameters.copy()
        parameters[:, parameters.shape[1] - len(self.effects) :] += self.effects
        return parameters


def left_out(problem: Problem, terms: Sequence[TermColumns]) -> LeftOut:
    """What the absorbed terms take from the problem before it is solved. Without any, that is nothing."""
    left = without_separated_groups(problem, terms)
    problem, aliased = _without_explained_columns(left.problem, terms)
    return replace(left, problem=problem, aliased=aliased)


def without_separated_groups(problem: Problem, terms: Sequence[TermColumns]) -> LeftOut:
    """Leave out each group whose effect would run off, such as one whose counts are all 0.

    That may leave a group of another term with one outcome only, so it is repeated.
    """
    levels, objective = Levels.among(terms), problem.objective
    if levels is None or not objective.loss.can_escape:
        return LeftOut(problem, np.empty(0))
    if objective.loss.is_multiclass:
        raise InputError("Fixed effects need a loss with one score. For softmax, move the category before the bar.")
    effects = np.zeros(levels.count)
    while True:
        rise_harms, fall_harms = objective.source.reduce(_harms, levels, effects != 0, objective.loss)
        signs = 1.0 * (rise_harms == 0) - (fall_harms == 0)
        if not signs.any():
            break
        # A row that was left out in an earlier round must keep its side, whatever its other groups do.
        effects = (len(levels.terms) * effects).clip(-(2**_MAX_DOUBLINGS), 2**_MAX_DOUBLINGS) + signs
    if not effects.any():
        return LeftOut(problem, effects)
    rest = reweighted(problem, objective.source.transform(_without, levels, effects != 0))
    if rest is None:
        names = " or ".join(shown(term.name) for term in levels.terms)
        raise InputError(
            f"The target never varies within a group of {names}, so the fixed effects leave nothing to fit."
        )
    free = objective.free.copy()
    free[1 + levels.first :] &= rise_harms + fall_harms > 0
    groups = [
        f"{counted(count, 'group')} of {shown(term.name)}"
        for term, part in zip(levels.terms, levels.by_term(effects), strict=True)
        if (count := int(np.count_nonzero(part)))
    ]
    rows = counted(problem.targets.weighted_rows - rest.targets.weighted_rows, "row")
    outcome = "has one outcome only" if objective.loss.gives_probabilities else "is always 0"
    note = f"Left out {rows} in {' and '.join(groups)}, whose effects have no optimum: the target {outcome} there."
    return LeftOut(replace(rest, objective=replace(rest.objective, free=free)), _CERTAIN * effects, (note,))


def _without_explained_columns(problem: Problem, terms: Sequence[TermColumns]) -> tuple[Problem, tuple[str, ...]]:
    """Hold at 0 the columns that are constant within each group of an absorbed term, and name them.

    The solver finds those of the largest term and of small ones, which it eliminates exactly. This looks at the others.
    """
    levels, objective = Levels.among(terms), problem.objective
    if levels is None:
        return problem, ()
    sizes = [term.columns.stop - term.columns.start for term in levels.terms]
    iterated = [index for index in np.argsort(sizes)[:-1].tolist() if sizes[index] > _FEW_LEVELS]
    if not iterated:
        return problem, ()
    rows = objective.source.rows
    sample = objective.source.take(np.unique(np.random.default_rng(0).integers(rows, size=_SAMPLE_ROWS)))
    free = objective.free.copy()
    for index in iterated:
        # Most columns show in a few rows that they vary.
        columns = np.flatnonzero(free[1 : 1 + levels.first])
        columns = columns[_have_no_spread(*_group_sums(Tile(sample, objective.scaling, False), levels, index, columns))]
        batches = -(-len(columns) * levels.count * 64 // objective.source.spare_bytes)
        for part in np.array_split(columns, batches) if batches else ():
            sums = objective.over_tiles(_group_sums, levels, index, part, result_size=len(part) * levels.count)
            free[1 + part[_have_no_spread(*sums)]] = False
    names = tuple(problem.names[place - 1] for place in np.flatnonzero(objective.free & ~free).tolist())
    return replace(problem, objective=replace(objective, free=free)), names


def _group_sums(tile: Tile, levels: Levels, term: int, columns: Array) -> tuple[Array, Array, Array]:
    """Each group's number of rows, each column's sum in each group, and each column's sum of squares."""
    used, size = to_host(row_weights(tile.block) > 0), levels.terms[term].columns
    groups = levels.of(tile.block)[term][used] - (size.start - levels.first)
    values = to_host(tile.of_columns(columns).to_dense())[used, 1:].T
    counts, *sums = (np.bincount(groups, each, size.stop - size.start) for each in (None, *values))
    return counts, np.reshape(sums, (len(columns), len(counts))), (values * values).sum(axis=1)


def _have_no_spread(counts: Array, sums: Array, squares: Array) -> Array:
    return squares - (sums * sums) @ (1 / np.maximum(counts, 1)) <= _ROUNDING * squares


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows and levels that count toward the degrees of freedom.

    A row that is alone in a group is fitted exactly and says nothing, so it counts for nothing, as in fixest.
    """

    levels: Levels
    singletons: Array  # a mask of the levels
    counts: Array  # of the other rows, for each level

    @classmethod
    def of(cls, source: Source, levels: Levels, weights: Weights) -> Groups:
        singletons = np.zeros(levels.count, bool)
        while ((counts := source.reduce(_counts, levels, singletons, weights.counts)) == 1).any():
            singletons = singletons | (counts == 1)
        return cls(levels, singletons, counts)

    @property
    def rows(self) -> float:
        return float(self.levels.by_term(self.counts)[0].sum())

    def without_singletons(self, source: Source) -> Source:
        return source.transform(_without, self.levels, self.singletons) if self.singletons.any() else source

    def parameters(self, source: Source, cluster_keys: Sequence[str]) -> int:
        """The effects' number, with the intercept. A term whose every group lies in one cluster doesn't count."""
        counted_terms = np.ones(len(self.levels.terms), bool)
        for key in cluster_keys:
            high, negated_low = source.reduce(_cluster_ranges, self.levels, key, merge=_greater)
            counted_terms &= [part.any() for part in self.levels.by_term(high > -negated_low)]
        sizes = np.array([np.count_nonzero(part) for part in self.levels.by_term(self.counts)])
        return 1 + int((sizes - 1) @ counted_terms)


def _kept(block: Block, found: Array, dropped: Array) -> Array:
    return ~dropped[found].any(axis=0) if dropped.any() else np.ones(block.rows, bool)


def _without(block: Block, levels: Levels, dropped: Array) -> Block:
    kept = _kept(block, levels.of(block), dropped)
    return replace(block, weights=row_weights(block) * namespace(block.y).asarray(kept))


def _harms(block: Block, levels: Levels, dropped: Array, loss: Loss) -> Array:
    """How many rows would be fitted worse if each level's effect rose for ever, and if it fell."""
    found, y = levels.of(block), to_host(block.y)
    kept = _kept(block, found, dropped) & to_host(row_weights(block) > 0)
    harmed = [(loss.margins(np.full((1, block.rows), sign), y) < 0).any(axis=0) for sign in (1.0, -1.0)]
    return np.array([levels.totals(found, kept & each) for each in harmed])


def _counts(block: Block, levels: Levels, dropped: Array, counts: Callable[[Block], Array]) -> Array:
    found = levels.of(block)
    return levels.totals(found, to_host(counts(block)) * _kept(block, found, dropped))


def _greater(left: Array, right: Array) -> Array:
    return np.maximum(left, right)


def _cluster_ranges(block: Block, levels: Levels, key: str) -> Array:
    """Each level's greatest cluster code, and minus its least."""
    used = slice(None) if block.weights is None else to_host(block.weights > 0)
    codes = to_host(block.extras[key])[used].astype(np.int32)
    ranges = np.full((2, levels.count), -(2**31 - 1), np.int32)
    for each in levels.of(block):
        np.maximum.at(ranges[0], each[used], codes)
        np.maximum.at(ranges[1], each[used], -codes)
    return ranges
