"""Newton's system for a few large categories, such as workers and firms, from one pass over the rows.

The columns fall into three groups: the levels of the largest category, a head of few columns, and a tail of the other
large categories. The first two are an exact block. Eliminating it leaves a Schur complement on the tail, which is a
sparse matrix less one of low rank. Conjugate gradients run on that, so an iteration costs no pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numba import uint64

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.jit import kernel
from gradfit.engine.blocks.rows import csr_parts, frozen
from gradfit.engine.blocks.tile import Scaling, tiles
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, RowCurvature
from gradfit.engine.solvers.curvature.conjugate_gradients import Iterate, Move, closest, conjugate_gradients
from gradfit.engine.solvers.curvature.exact_block import ExactBlock
from gradfit.engine.solvers.curvature.partition import EXACT_PARAMETERS, Partition

_SMALL_TERM = 64  # columns. A term with no more joins the head
_MAX_LARGE_TERMS = 4  # a row adds an entry to the Hessian for each pair of them
_BYTES_PER_ENTRY = 32  # of the Hessian or of the Schur complement, with the parts that it is summed from
_NO_CURVATURE = 1e-12  # of a tail column's own, which is left once the exact block explains it
_RESOLVED = 1e-20  # of the squared Newton decrement. Iterations are cheap, so a solve goes nearly to rounding error
_MAX_ITERATIONS = 50_000
_SKIPPED = -(2**31)  # the place of a column that is held at 0


def sparse_system(hessian: Hessian, levels: Array) -> SparseSchurSystem | None:
    """None unless the columns are categories that suit it, and the sums fit in memory."""
    objective = hessian.objective
    source, precedence = objective.source, objective.precedence
    if objective.loss.outputs > 1 or not len(levels) or precedence is None:
        return None
    sizes, others = np.bincount(precedence), objective.free[1:].copy()
    others[levels] = False
    in_head = (sizes <= _SMALL_TERM)[precedence] | (np.arange(source.columns) < objective.dense_columns)
    if np.count_nonzero(others & ~in_head) <= _SMALL_TERM:
        in_head[:] = True
    head, tail = np.flatnonzero(others & in_head), np.flatnonzero(others & ~in_head)
    large_terms = np.count_nonzero(sizes > _SMALL_TERM)
    per_row = source.entries / source.rows - objective.dense_columns
    entries = (len(levels) + len(tail)) * (2 + len(head)) + source.rows * large_terms * (large_terms - 1) / 2
    if large_terms > _MAX_LARGE_TERMS or per_row > len(sizes) or entries * _BYTES_PER_ENTRY > 4 * source.spare_bytes:
        return None
    if len(tail) and len(head) + len(tail) <= EXACT_PARAMETERS:  # one Gram matrix then solves for them all exactly
        return None
    sums = _hessian_parts(objective, hessian.curvature, head, levels, tail)
    mixed = sums.pairs[: len(levels), len(levels) :]
    if (np.diff(mixed.indptr).astype(np.float64) ** 2).sum() * _BYTES_PER_ENTRY > 4 * source.spare_bytes:
        return None
    return SparseSchurSystem(hessian, Partition(head, levels), tail, sums, mixed)


class SparseSchurSystem:
    """It has the interface of ``NewtonSystem``, but no iteration reads the rows."""

    def __init__(self, hessian: Hessian, partition: Partition, tail: Array, sums: _Parts, mixed: SparseMatrix) -> None:
        self.hessian, objective, count = hessian, hessian.objective, len(partition.levels)
        self._head, self._levels, self._tail = (
            np.concatenate([[0], partition.columns + 1]),
            partition.levels + 1,
            tail + 1,
        )
        penalty = np.broadcast_to(hessian.penalty_curvature, objective.shape)[0]
        self.diagonal = np.array([penalty])
        self.diagonal[0, self._head] += sums.gram.diagonal()
        self.diagonal[0, np.concatenate([self._levels, self._tail])] += sums.diagonal
        self._gram = sums.gram + np.diag(penalty[self._head])
        self._level_cross, self._tail_cross, self._mixed = sums.cross[:count], sums.cross[count:], mixed
        self.block = ExactBlock(
            hessian, partition, (sums.gram.copy(), self._level_cross, sums.diagonal[:count, None, None].copy())
        )

        own, among = self.diagonal[0, self._levels], sums.pairs[count:, count:]
        self._among = among + among.T + scipy.sparse.diags_array(self.diagonal[0, self._tail])
        undone = (scipy.sparse.diags_array((own > 1e-300) / (own + 1e-300)) @ mixed).T
        self._sparse = scipy.sparse.csr_array(self._among - undone @ mixed)
        self._low_rank = (self._tail_cross - undone @ self._level_cross) @ self.block.factor.basis.T
        left = self._sparse.diagonal() - np.vecdot(self._low_rank, self._low_rank)
        self._scale = (left > _NO_CURVATURE * self.diagonal[0, self._tail]) / (abs(left) + 1e-300)

    def iterates(self, gradient: Array) -> Iterator[Iterate]:
        """The exact block's solution, and then the whole one. If that ran off, a caller may prefer the first."""
        solution = self.block.solve(gradient)
        yield (start := self._iterate(gradient, solution))
        if not len(self._tail):
            return
        residual, gained = start.residual[0, self._tail], float(np.vdot(gradient, solution))
        steps = conjugate_gradients(
            0 * residual,
            residual,
            self._scale.__mul__,
            self._move,
            gained=gained,
            resolved=_RESOLVED,
            most=_MAX_ITERATIONS,
        )
        moves, rest = closest(steps).solution, gradient.copy()
        rest[0, self._head] -= moves @ self._tail_cross
        rest[0, self._levels] -= self._mixed @ moves
        solution = self.block.solve(rest)
        solution[0, self._tail] = moves
        yield self._iterate(gradient, solution)

    def solve(self, gradient: Array) -> Array:
        return closest(self.iterates(gradient)).solution

    def _iterate(self, gradient: Array, solution: Array) -> Iterate:
        residual = np.where(self.block.resolved, 0.0, (gradient - self._times(solution)) * self.hessian.objective.free)
        return Iterate(solution, residual, float(residual[0, self._tail] ** 2 @ self._scale))

    def _move(self, direction: Array) -> Move:
        product = self._sparse @ direction - self._low_rank @ (direction @ self._low_rank)
        return Move(direction, product, float(direction @ product))

    def _times(self, direction: Array) -> Array:
        """The Hessian's product in the head and the tail. A solve leaves no residual in the levels."""
        head, levels, tail = (direction[0, part] for part in (self._head, self._levels, self._tail))
        product = np.zeros_like(direction)
        product[0, self._head] = self._gram @ head + levels @ self._level_cross + tail @ self._tail_cross
        product[0, self._tail] = self._tail_cross @ head + self._mixed.T @ levels + self._among @ tail
        return product


@dataclass(frozen=True, eq=False)
class _Parts:
    """The Hessian without its penalty. The rare columns are the levels and then the tail.

    gram:     (1 + head, 1 + head).
    cross:    (rare, 1 + head).
    diagonal: (rare,).
    pairs:    (rare, rare), above the diagonal.
    """

    gram: Array
    cross: Array
    diagonal: Array
    pairs: SparseMatrix


def _hessian_parts(objective: Objective, curvature: RowCurvature, head: Array, levels: Array, tail: Array) -> _Parts:
    """In the kernel's arrays, the head is the intercept, all the dense columns, and then its own sparse ones."""
    first, rare = objective.dense_columns, np.concatenate([levels, tail])
    common = head[head >= first]
    places = np.full(objective.source.columns - first, _SKIPPED, np.int32)
    places[rare - first], places[common - first] = np.arange(len(rare)), ~(1 + first + np.arange(len(common)))
    shape = len(rare), 2 + first + len(common)
    objective.meter.passes += 1
    source, arguments = objective.source, (objective.scaling, curvature, places, shape)
    if source.in_memory:  # one set of sums is quicker to fill than several are to fill at once and merge
        gram, cross, pairs = _sums(source.reduce(_as_list), *arguments)
    else:
        gram, cross, pairs = source.reduce(_block_sums, *arguments)
    rows, columns, values = map(np.concatenate, zip(*pairs, strict=True))
    kept = np.concatenate([[0], 1 + head[head < first], 1 + first + np.arange(len(common))])
    weight = objective.total_weight
    gram = (gram + np.tril(gram, -1).T)[np.ix_(kept, kept)] / weight
    matrix = scipy.sparse.csr_array((values / weight, (rows, columns)), (len(rare), len(rare)))
    cross /= weight
    return _Parts(gram, cross[:, :-1] if len(kept) == shape[1] - 1 else cross[:, kept], cross[:, -1].copy(), matrix)


Sums = tuple[Array, Array, list[tuple[Array, Array, Array]]]


def _as_list(block: Block) -> list[Block]:
    return [block]


def _block_sums(block: Block, *arguments: Any) -> Sums:
    return _sums([block], *arguments)


@np.errstate(all="ignore")
def _sums(
    blocks: list[Block], scaling: Scaling, curvature: RowCurvature, places: Array, shape: tuple[int, int]
) -> Sums:
    """The last column of the cross products holds the diagonal, so that a rare column's sums lie together."""
    gram, cross, pairs = np.zeros((shape[1] - 1,) * 2), np.zeros(shape), []
    scale = frozen(scaling.inverse_scale[blocks[0].dense.shape[1] :])
    for tile in (tile for block in blocks for tile in tiles(block, scaling, True)):
        assert tile.sparse is not None
        longest = int(np.diff(tile.sparse.indptr).max())
        room = tile.rows * longest * (longest - 1) // 2
        ends, values = np.empty((2, room), np.int32), np.empty(room)
        count = _add_rows(
            frozen(tile.dense.T),
            *csr_parts(tile.sparse),
            scale,
            frozen(curvature.at(tile)[0]),
            frozen(places),
            gram,
            cross,
            ends,
            values,
            np.empty((2, shape[1] + longest), np.int32),
            np.empty((2, shape[1] + longest)),
        )
        pairs.append((ends[0, :count].copy(), ends[1, :count].copy(), values[:count].copy()))
    return gram, cross, pairs


@kernel
def _add_rows(
    dense: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    scale: Array,
    weights: Array,
    places: Array,
    gram: Array,
    cross: Array,
    ends: Array,
    values: Array,
    row_places: Array,
    row_values: Array,
) -> int:
    """Adds to ``gram`` and ``cross``, lists the products of rare columns, and gives the list's length.

    ``places`` gives a rare column's index, or the complement of a head column's. The last two arrays are scratch space
    for one row: its head entries, and its rare ones.
    """
    count, width, last = 0, dense.shape[0], uint64(cross.shape[1] - 1)
    for j in range(width):
        row_places[0, j] = j
    for row in range(uint64(len(weights))):
        weight = weights[row]
        if weight == 0:
            continue
        for j in range(uint64(width)):
            row_values[0, j] = dense[j, row]
        heads, rares = width, 0
        for entry in range(uint64(indptr[row]), uint64(indptr[row + uint64(1)])):
            place, value = places[indices[entry]], data[entry] * scale[indices[entry]]
            if place >= 0:
                row_places[1, uint64(rares)], row_values[1, uint64(rares)] = place, value
                rares += 1
            elif place != _SKIPPED:
                row_places[0, uint64(heads)], row_values[0, uint64(heads)] = ~place, value
                heads += 1
        for a in range(uint64(heads)):
            own, part = row_places[0, a], weight * row_values[0, a]
            for b in range(a + uint64(1)):
                other = row_places[0, b]
                gram[uint64(max(own, other)), uint64(min(own, other))] += part * row_values[0, b]
        for a in range(uint64(rares)):
            own, part = row_places[1, a], weight * row_values[1, a]
            cross[uint64(own), last] += part * row_values[1, a]
            for b in range(uint64(heads)):
                cross[uint64(own), uint64(row_places[0, b])] += part * row_values[0, b]
            for b in range(a):
                low, high = min(own, row_places[1, b]), max(own, row_places[1, b])
                # In a sorted panel most rows repeat the last pair.
                if not (count and ends[0, uint64(count - 1)] == low and ends[1, uint64(count - 1)] == high):
                    ends[0, uint64(count)], ends[1, uint64(count)], values[uint64(count)] = low, high, 0.0
                    count += 1
                values[uint64(count - 1)] += part * row_values[1, b]
    return count
