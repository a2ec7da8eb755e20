"""The columns that a wide sparse matrix uses. A hashed matrix is fitted on those alone, and costs by their number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.sources.base import Source
from gradfit.output.wording import counted, named

_LEAST_WIDTH = 1 << 15  # below this, empty columns cost too little to be worth renumbering the others
_MOST_USED = 0.7  # with a greater share in use, renumbering would cost more than the empty columns do
_MOST_NAMES_MADE = 1000
_SEARCH_COST = 30  # finding a column by binary search, in writes to a table of all the columns


@dataclass(frozen=True, eq=False)
class UsedColumns:
    """Sorted ``indices`` among a matrix's ``width`` columns."""

    indices: Array
    width: int

    @classmethod
    def of(cls, source: Source) -> UsedColumns | None:
        """None unless the rows are sparse, and many of their columns are empty."""
        if not cls.pays(source.columns) or source.entries > _MOST_USED * source.rows * source.columns:
            return None
        used = source.reduce(_stored, source.is_large, merge=lambda left, right: left | right)
        return (
            cls(np.flatnonzero(used), source.columns) if 0 < np.count_nonzero(used) <= _MOST_USED * len(used) else None
        )

    @staticmethod
    def pays(width: int) -> bool:
        """Whether a sparse matrix is wide enough for its empty columns to matter."""
        return width >= _LEAST_WIDTH

    def including(self, matrix: SparseMatrix) -> UsedColumns:
        """These columns, and those that the matrix stores."""
        new = np.unique(matrix.indices[self._places(matrix.indices) < 0])
        return replace(self, indices=np.insert(self.indices, self.indices.searchsorted(new), new)) if len(new) else self

    def narrowed_dataset(self, dataset: Dataset) -> Dataset:
        """``dataset`` must be the one whose columns these are. Its held-out rows may store others."""
        if dataset.source.is_large:
            source = dataset.source.transform(_renumbered, self._table(np.int32), len(self.indices))
        else:
            source = dataset.source.transform(self.narrowed_block)
        held_out = dataset.held_out and dataset.held_out.transform(self.narrowed_block)
        empty = counted(self.width - len(self.indices), "column")
        notes = *dataset.notes, f"Left out {empty} that no row stores. Each has coefficient 0."
        names = self.names(dataset.encoding)
        return replace(dataset, source=source, held_out=held_out, names=names, notes=notes, encoding=None)

    def names(self, encoding: Any = None) -> Sequence[str]:
        """With the ``encoding`` of LIBSVM rows, the columns are numbered from its first index."""
        first = encoding.indices[0] if encoding else 0
        return names_at(NumberedNames(first + self.width), first + self.indices)

    def narrowed(self, matrix: SparseMatrix) -> SparseMatrix:
        """``matrix[:, indices]``. A few rows cost by their nonzeros."""
        places = self._places(matrix.indices)
        kept = places >= 0
        ends = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr].astype(places.dtype)
        return csr(matrix.data[kept], places[kept], ends, len(self.indices))

    def narrowed_block(self, block: Block) -> Block:
        """Rows that are all dense or all sparse, on these columns."""
        if block.sparse is None:
            return replace(block, dense=block.dense[:, self.indices])
        return replace(block, sparse=self.narrowed(block.sparse))

    def widened(self, values: Array, fill: float = 0.0, intercept: bool = True) -> Array:
        """Values for the used columns on the last axis, after the ``intercept``'s if there is one, for all columns."""
        shape = *values.shape[:-1], intercept + self.width
        whole = np.full(shape, fill) if fill else np.zeros(shape)
        whole[..., :intercept], whole[..., intercept + self.indices] = values[..., :intercept], values[..., intercept:]
        return whole

    def _table(self, dtype: DTypeLike) -> Array:
        table = np.full(self.width, -1, dtype)
        table[self.indices] = np.arange(len(self.indices))
        return table

    def _places(self, columns: Array) -> Array:
        """Each column's place among the used ones, or −1."""
        if _SEARCH_COST * len(columns) < self.width and len(self.indices):
            places = self.indices.searchsorted(columns)
            return np.where(self.indices.take(places, mode="clip") == columns, places, -1).astype(columns.dtype)
        return self._table(columns.dtype).take(columns)


def stored_columns(sparse: SparseMatrix) -> tuple[SparseMatrix, Array]:
    """The matrix with a column for each stored value, and where those were. A few rows then cost by their nonzeros."""
    places = np.arange(sparse.nnz, dtype=sparse.indptr.dtype)
    return csr(sparse.data, places, sparse.indptr, sparse.nnz), sparse.indices


def _renumbered(block: Block, places: Array, columns: int) -> Block:
    from gradfit.engine.blocks.renumbering import renumbered

    return replace(block, sparse=renumbered(block.sparse, places, columns))


def _stored(block: Block, large: bool) -> Array:
    used = np.zeros(block.columns, bool)
    if block.sparse is None or block.dense.size:
        return ~used
    if large:
        from gradfit.engine.blocks.renumbering import mark_stored

        mark_stored(block.sparse, used)
    else:
        used[block.sparse.indices] = True
    return used


def names_at(names: Sequence[str], places: Array) -> Sequence[str]:
    found = _NamesOnDemand(names, places)
    return tuple(found) if len(places) <= _MOST_NAMES_MADE else found


class _NamesOnDemand(Sequence[str]):
    """Most columns of a hashed matrix are empty, and naming them all would take longer than the fit."""

    def __init__(self, names: Sequence[str], places: Array) -> None:
        self._names, self._places = names, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        found = self._places[index]
        return _NamesOnDemand(self._names, found) if isinstance(index, slice) else self._names[found]

    def __iter__(self) -> Iterator[str]:
        return map(self._names.__getitem__, self._places.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | _NamesOnDemand) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"<{named(self)}>"
