"""The compiled passes over a large block in main memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64
from numba.core.codegen import get_host_cpu_features

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks import rows, simd
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.blocks.jit import call, formula, kernel, summing_helper
from gradfit.engine.blocks.rows import Sparse, Strided, frozen

_BY_COLUMN_RUN = 512  # rows at a time; shorter runs down a column defeat the hardware's prefetching
# The fewest rows at a time, whose losses fill a vector, and their bytes at most. With more, the processor can't fetch
# the next rows while it works on these.
_LEAST_RUN, _RUN_BYTES = (8, 19_200) if "+avx512f" in get_host_cpu_features() else (4, 3200)


def fused_pass(
    block: Block, loss: Callable[..., Any], constant: float, centre: Array, intercept: float, coef: Array, flat: bool
) -> tuple[float, float, Array]:
    """Σ loss, Σ slope and Σ slope · (x − centre), each weighted, in one read of X. If ``flat``, X is taken as 0."""
    gradient = np.zeros(len(coef))
    centre = frozen(centre)
    storage = rows.unpack(block, centre)
    row_bytes = (block.dense.nbytes + 12 * (block.entries - block.dense.size)) / block.rows
    vectors = min(16, max(1, round(_RUN_BYTES / _LEAST_RUN / (row_bytes + 1))))
    run = _BY_COLUMN_RUN if flat or storage[1] else _LEAST_RUN * vectors
    value, slope = _fused_pass(
        formula(loss),
        constant,
        *storage,
        centre,
        intercept,
        frozen(coef),
        flat,
        *rows.row_data(block),
        gradient,
        np.empty((3, run)),
    )
    return value, slope, gradient


@kernel
def _fused_pass(
    loss: Any,
    constant: float,
    by_row: Strided,
    by_column: Strided,
    sparse: Sparse,
    sparse_centre: Array | None,
    centre: Array,
    intercept: float,
    coef: Array,
    flat: bool,
    y: Array,
    weights: Array,
    offset: Array,
    gradient: Array,
    scratch: Array,
) -> tuple[float, float]:
    # A short run of rows stays in the cache between its scores and its gradient, and its losses share vectors.
    run = scratch.shape[1]
    z, values, slopes = scratch[0], scratch[1], scratch[2]
    value_sum = slope_sum = 0.0
    for start in range(0, len(y), run):
        count = min(run, len(y) - start)
        used = 0 if flat else count
        fours = used - used % 4
        for i in range(uint64(count)):
            z[i] = intercept
        if by_row is not None:
            for i in range(0, fours, 4):
                scores = rows.four_dots(by_row, start + i, centre, coef)
                for member in range(4):
                    z[uint64(i + member)] += scores[member]
            for i in range(fours, used):
                z[i] += rows.dense_dot(by_row, start + i, centre, coef)
        if by_column is not None:
            rows.column_scores(by_column, start, used, centre, coef, z)
        if sparse is not None:
            for i in range(used):
                z[i] += rows.sparse_dot(sparse, start + i, sparse_centre, coef)
        if len(offset):
            for i in range(uint64(count)):
                z[i] += offset[uint64(start) + i]

        for i in range(uint64(count)):
            values[i], slopes[i], _ = call(loss, (z[i], y[uint64(start) + i], constant))
        if len(weights):
            for i in range(uint64(count)):
                weight = weights[uint64(start) + i]
                values[i] = weight * values[i] if weight else 0.0  # a row without weight may have overflowed
                slopes[i] = weight * slopes[i] if weight else 0.0
        value_sum += _sum(values, count)
        slope_sum += _sum(slopes, count)

        if by_row is not None:
            for i in range(0, fours, 4):
                # Memory would otherwise stand idle while the gradient is summed from the cache.
                rows.prefetch(by_row[0], uint64(start + run + i) * by_row[1], min(uint64(4) * by_row[2], uint64(1024)))
                four = slopes[i], slopes[i + 1], slopes[i + 2], slopes[i + 3]
                rows.four_adds(by_row, start + i, centre, four, gradient)
            for i in range(fours, used):
                rows.dense_add(by_row, start + i, centre, slopes[i], gradient)
        if by_column is not None:
            rows.column_adds(by_column, start, used, centre, slopes, gradient)
        if sparse is not None:
            for i in range(used):
                rows.prefetch_sparse(sparse, min(start + run + i, len(y) - 1))
                rows.sparse_add(sparse, start + i, sparse_centre, slopes[i], gradient)
    return value_sum, slope_sum


@summing_helper
def _sum(values: Array, count: int) -> float:
    total = 0.0
    for i in range(uint64(count)):
        total += values[i]
    return total


def terms(loss: Callable[..., Any], constant: float, z: Array, y: Array) -> Array:
    """(3, rows): value, slope and curvature. Several times as fast as the same formula on NumPy arrays."""
    found = np.empty((3, len(y)))
    _terms(formula(loss), constant, frozen(z), frozen(y), found)
    return found


@kernel
def _terms(loss: Any, constant: float, z: Array, y: Array, found: Array) -> None:
    for i in range(uint64(len(y))):
        found[0, i], found[1, i], found[2, i] = call(loss, (z[i], y[i], constant))


def softmax_terms(z: Array, y: Array) -> tuple[Array, Array, Array]:
    """The compiled twin of ``Softmax.terms``."""
    slope, probability = np.empty((2, *z.shape))
    work = np.empty((3, len(y)))
    _softmax_terms(frozen(z), frozen(y), work, slope, probability)
    return work[0], slope, probability


@kernel
def _softmax_terms(z: Array, y: Array, work: Array, slope: Array, probability: Array) -> None:
    simd.softmax(z, y, work, slope, probability)


def standardised(dense: Array, centre: Array, inverse_scale: Array) -> Array:
    """A column of ones beside (dense − centre) × inverse_scale."""
    by_row, by_column = rows.strided(dense)
    shape = len(dense), 1 + dense.shape[1]
    out = np.empty(shape if by_column is None else shape[::-1])
    _standardised(by_row, by_column, frozen(centre), frozen(inverse_scale), out)
    return out if by_column is None else out.T


@kernel
def _standardised(by_row: Strided, by_column: Strided, centre: Array, inverse_scale: Array, out: Array) -> None:
    one = uint64(1)
    if by_row is not None:
        values, pitch, width = by_row
        for i in range(uint64(out.shape[0])):
            out[i, 0] = 1.0
            for j in range(width):
                out[i, j + one] = (values[i * pitch + j] - centre[j]) * inverse_scale[j]
    if by_column is not None:
        values, pitch, width = by_column
        for i in range(uint64(out.shape[1])):
            out[0, i] = 1.0
        for j in range(width):
            for i in range(uint64(out.shape[1])):
                out[j + one, i] = (values[j * pitch + i] - centre[j]) * inverse_scale[j]


@kernel
def sparse_gram(data: Array, indices: Array, indptr: Array, weights: Array, half: Array) -> None:
    """Adds to ``half`` a matrix whose sum with its transpose is Xᵀ diag(weights) X."""
    for row in range(len(weights)):
        stop = uint64(indptr[row + 1])
        for entry in range(uint64(indptr[row]), stop):
            j, weighted = indices[entry], weights[row] * data[entry]
            half[j, j] += 0.5 * weighted * data[entry]
            for other in range(entry + uint64(1), stop):
                half[j, indices[other]] += weighted * data[other]


@kernel
def sparse_moments(data: Array, indices: Array, indptr: Array, scale: Array, weights: Array, found: Array) -> None:
    """Adds Σ weight · x and Σ weight · x² to ``found`` (columns, 2), for x = value × scale."""
    for row in range(len(weights)):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            j = indices[entry]
            x = data[entry] * scale[j]
            found[j, 0] += weights[row] * x
            found[j, 1] += weights[row] * x * x


@kernel
def sparse_sizes(data: Array, indices: Array, indptr: Array, weights: Array, found: Array) -> None:
    """Fills (columns, 2) with each column's greatest magnitude in the rows that have weight, and its count."""
    for row in range(len(indptr) - 1):
        counted = not len(weights) or weights[row] > 0
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            j = indices[entry]
            found[j, 0] = max(found[j, 0], abs(float(data[entry])) * counted)
            found[j, 1] += 1.0


def sparse_columns(matrix: SparseMatrix, columns: Array) -> SparseMatrix:
    """``matrix[:, columns]``, for sorted columns. Several times as fast as SciPy's."""
    place = np.full(matrix.shape[1], -1, dtype=matrix.indices.dtype)
    place[columns] = np.arange(len(columns))
    parts = rows.csr_parts(matrix)
    # Only the pages that are written to take memory.
    data, indices = np.empty(matrix.nnz + 1, parts[0].dtype), np.empty(matrix.nnz + 1, place.dtype)
    indptr = np.zeros_like(matrix.indptr)
    _sparse_columns(*parts, place, data, indices, indptr)
    for part in (data, indices):
        part.resize(indptr[-1], refcheck=False)
    return csr(data, indices, indptr, len(columns))


@kernel
def _sparse_columns(
    data: Array, indices: Array, indptr: Array, place: Array, new_data: Array, new_indices: Array, new_indptr: Array
) -> None:
    kept = uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            # Always written and only sometimes kept, as a branch here can't be predicted.
            new_data[kept], new_indices[kept] = data[entry], place[indices[entry]]
            kept += uint64(place[indices[entry]] >= 0)
        new_indptr[row + 1] = kept


@kernel
def has_duplicates(indices: Array, indptr: Array, last_row: Array) -> bool:
    """Whether a row stores a column twice. ``last_row`` has a place for each column, and starts at −1."""
    for row in range(len(indptr) - 1):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            if last_row[indices[entry]] == row:
                return True
            last_row[indices[entry]] = row
    return False
