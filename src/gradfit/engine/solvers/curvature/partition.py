"""Which of many columns are solved for exactly: one large category, and as many others as a Gram matrix can hold."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.objective import Objective

EXACT_PARAMETERS = 2048  # a Gram matrix of this size is factored in a fraction of a second
_LEAST_LEVELS = 64  # fewer are as quick in the Gram matrix
_BYTES_PER_ENTRY = 32  # a matrix, its factor, and the parts that they are summed from


@dataclass(frozen=True, eq=False)
class Partition:
    """Sorted indices of X's columns. The intercept and the ``columns`` get a Gram matrix.

    No row holds two of the ``levels``, so their own Hessian is diagonal, and they can be eliminated.
    """

    columns: Array
    levels: Array = field(default_factory=lambda: np.empty(0, np.intp))


def exact_partition(objective: Objective, levels: Array, diagonal: Array, head: int) -> Partition:
    """All the other columns if they fit. Or else the unpenalised ones if they fit, and at least ``head`` parameters.

    Those are the columns whose penalty is least beside their scale, as a duality gap is loosest there.
    """
    outputs, spare = objective.loss.outputs, max(objective.source.spare_bytes, 1 << 22)
    others = np.setdiff1d(np.flatnonzero(objective.free[1:]), levels, assume_unique=True)
    dense = int(np.count_nonzero(others < objective.dense_columns))
    if len(levels) * outputs**2 * (1 + min(dense, head)) * _BYTES_PER_ENTRY > spare:
        others, levels = np.union1d(others, levels), levels[:0]
    room = int(min(EXACT_PARAMETERS, (spare / _BYTES_PER_ENTRY) ** 0.5)) // outputs
    if len(others) <= room:
        return Partition(others, levels)
    unpenalised = np.count_nonzero(objective.unpenalised[1 + others])
    size = min(room, max(head // outputs, unpenalised if unpenalised <= room else 0))
    # A column far from 0 is the likeliest to have a near twin.
    weight = diagonal.sum(axis=0) * (1 + objective.scaling.remoteness**2)
    looseness = np.log(weight + 1e-300) - np.log(objective.ridge + objective.lasso**2 + 1e-300)
    return Partition(np.sort(others[np.argsort(-looseness[1 + others], kind="stable")[:size]]), levels)


def largest_category(objective: Objective) -> Array:
    """The most sparse columns that could be found of which no row holds two, or none if they are few.

    Finding the largest such set is hard, so two are tried: the longest run of neighbours, as one-hot encoders write
    them, and the columns that are the rarest in each of their rows, which needs no order.
    """
    first = objective.dense_columns
    usable = objective.free[1 + first :] & (objective.scaling.centre[first:] == 0)
    if np.count_nonzero(usable) <= _LEAST_LEVELS:
        return np.empty(0, np.intp)
    if objective.precedence is not None and np.bincount(objective.precedence).argmax() == 0:  # a table's terms tell
        levels = np.flatnonzero(usable & (objective.precedence[first:] == 0))
        return first + levels[: -1 if len(levels) > _LEAST_LEVELS else 0]
    counts = objective.source.reduce(_counts)
    rarity = np.argsort(np.argsort(np.where(usable, counts, np.inf), kind="stable"))
    following, beaten = objective.source.reduce(_conflicts, usable, rarity, merge=_merge_conflicts)

    ends = np.minimum.accumulate(following[::-1])[::-1]
    usable_before = np.concatenate([[0], np.cumsum(usable)])
    start = int((usable_before[ends] - usable_before[:-1]).argmax())
    run = start + np.flatnonzero(usable[start : ends[start]])
    levels = max(run, np.flatnonzero(usable & ~beaten), key=len)
    # The last level stays with the other columns. If the levels sum to the intercept, it is then the aliased one.
    return first + levels[: -1 if len(levels) > _LEAST_LEVELS else 0]


def _counts(block: Block) -> Array:
    assert block.sparse is not None
    return np.bincount(block.sparse.indices, minlength=block.sparse.shape[1])


def _conflicts(block: Block, usable: Array, rarity: Array) -> tuple[Array, Array]:
    """For each usable column, the nearest later one that shares a row with it, and whether a rarer one does."""
    matrix, width = block.sparse, len(usable)
    assert matrix is not None
    kept = usable[matrix.indices]
    row, column = np.repeat(np.arange(block.rows), np.diff(matrix.indptr))[kept], matrix.indices[kept]
    shared = row[1:] == row[:-1]
    if (shared & (column[1:] < column[:-1])).any():
        column = np.sort(row * width + column) % width
    following, beaten = np.full(width, width), np.zeros(width, bool)
    np.minimum.at(following, column[:-1][shared], column[1:][shared].astype(following.dtype))
    rarest = np.full(block.rows, width)
    np.minimum.at(rarest, row, rarity[column])
    beaten[column[rarity[column] > rarest[row]]] = True
    return following, beaten


def _merge_conflicts(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(left[0], right[0]), left[1] | right[1]
