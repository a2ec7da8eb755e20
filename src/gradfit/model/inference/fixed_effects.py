"""The levels of absorbed categories, and what fixest's small-sample corrections count of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import TermColumns
from gradfit.engine.sources.base import Source
from gradfit.model.inference.weights import Weights, row_weights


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
