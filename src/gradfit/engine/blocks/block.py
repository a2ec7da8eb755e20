"""How rows are stored: a dense part beside a sparse part, with their targets."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, SparseMatrix, namespace, to_host


@dataclass(frozen=True, eq=False)
class Block:
    """A slab of rows. Its columns are those of ``dense`` followed by those of ``sparse``.

    dense:   (rows, d), of any real dtype and layout. d may be 0.
    sparse:  a (rows, s) CSR matrix without duplicate entries, or None.
    y:       (rows,) float64. Class labels are held as codes.
    weights, offset: (rows,) float64, or None.
    first:   the index of its first row within its source.
    extras:  further (rows,) arrays by name, such as the clusters' codes. The solver doesn't read them.

    The arrays may be the caller's own, so nothing ever writes to them.
    """

    dense: Array
    sparse: SparseMatrix | None
    y: Array
    weights: Array | None = None
    offset: Array | None = None
    first: int = 0
    extras: dict[str, Array] = field(default_factory=dict)
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def rows(self) -> int:
        return self.dense.shape[0]

    @property
    def columns(self) -> int:
        return self.dense.shape[1] + (0 if self.sparse is None else self.sparse.shape[1])

    @property
    def entries(self) -> int:
        """How many values of X it stores."""
        return self.dense.size + (0 if self.sparse is None else self.sparse.nnz)

    def slab(self, start: int, stop: int) -> Block:
        """A view of consecutive rows."""
        stop = min(stop, self.rows)
        if (start, stop) == (0, self.rows):
            return self
        sparse = None if self.sparse is None else _csr_view(self.sparse, start, stop)
        return self._rebuilt(lambda part: part[start:stop], sparse, self.first + start)

    def take(self, rows: Array) -> Block:
        """A copy of the rows with these indices."""
        sparse = None if self.sparse is None else self.sparse[rows]
        rows = namespace(self.dense).asarray(rows)
        # take is quicker on short rows, but would first copy the whole of an array in any other layout.
        return self._rebuilt(lambda part: part.take(rows, axis=0) if part.flags.c_contiguous else part[rows], sparse, 0)

    def on_host(self) -> Block:
        return self if isinstance(self.dense, np.ndarray) else self._rebuilt(to_host, self.sparse, self.first)

    def to_dense(self) -> Array:
        """All of X as one float64 array. Only for blocks known to be small."""
        dense = self.dense.astype(np.float64)
        return dense if self.sparse is None else np.hstack([dense, self.sparse.toarray()])

    def _rebuilt(self, change: Callable[[Array], Array], sparse: SparseMatrix | None, first: int) -> Block:
        weights, offset = (None if part is None else change(part) for part in (self.weights, self.offset))
        extras = {name: change(part) for name, part in self.extras.items()}
        return Block(change(self.dense), sparse, change(self.y), weights, offset, first, extras)


def stack(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one."""
    head = blocks[0]
    if len(blocks) == 1:
        return head
    sparse = None
    if head.sparse is not None:
        import scipy.sparse

        sparse = scipy.sparse.vstack([block.sparse for block in blocks], format="csr")

    def joined(name: str) -> Array:
        return np.concatenate([getattr(block, name) for block in blocks])

    weights, offset = (None if getattr(head, name) is None else joined(name) for name in ("weights", "offset"))
    extras = {name: np.concatenate([block.extras[name] for block in blocks]) for name in head.extras}
    return Block(joined("dense"), sparse, joined("y"), weights, offset, head.first, extras)


def csr(data: Array, indices: Array, indptr: Array, columns: int) -> SparseMatrix:
    """A CSR matrix over these very arrays. SciPy's constructor would scan them, and copy views."""
    return _compressed("csr", data, indices, indptr, (len(indptr) - 1, columns))


def transposed(matrix: SparseMatrix) -> SparseMatrix:
    """A CSR matrix's transpose, again without a scan."""
    return _compressed("csc", matrix.data, matrix.indices, matrix.indptr, matrix.shape[::-1])


def _compressed(kind: str, data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> SparseMatrix:
    matrix = copy.copy(_empty(kind))
    matrix.data, matrix.indices, matrix.indptr, matrix._shape = data, indices, indptr, shape
    return matrix


@cache
def _empty(kind: str) -> SparseMatrix:
    import scipy.sparse

    return getattr(scipy.sparse, f"{kind}_array")((0, 0))


def _csr_view(matrix: SparseMatrix, start: int, stop: int) -> SparseMatrix:
    low, high = matrix.indptr[start], matrix.indptr[stop]
    return csr(matrix.data[low:high], matrix.indices[low:high], matrix.indptr[start : stop + 1] - low, matrix.shape[1])
