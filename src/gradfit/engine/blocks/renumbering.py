"""Compiled loops over a large sparse matrix's column indices. NumPy would first copy them all to 64 bits."""

import numpy as np

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import csr
from gradfit.engine.blocks.jit import kernel
from gradfit.engine.blocks.rows import frozen


def mark_stored(matrix: SparseMatrix, used: Array) -> None:
    """Set ``used`` to True at each column that the matrix stores."""
    _mark(_unsigned(matrix.indices), used)


def renumbered(matrix: SparseMatrix, places: Array, columns: int) -> SparseMatrix:
    """The matrix with column j at ``places[j]``. Its values aren't copied."""
    indices = np.empty_like(matrix.indices)
    _look_up(_unsigned(matrix.indices), places, indices)
    return csr(matrix.data, indices, matrix.indptr, columns)


def _unsigned(indices: Array) -> Array:
    return frozen(indices).view(f"u{indices.itemsize}")


@kernel
def _mark(indices: Array, used: Array) -> None:
    for entry in range(len(indices)):
        used[indices[entry]] = True


@kernel
def _look_up(indices: Array, places: Array, found: Array) -> None:
    for entry in range(len(indices)):
        found[entry] = places[indices[entry]]
