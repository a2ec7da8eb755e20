"""Products with a block's rows, inside compiled loops.

A kernel takes a block's storage as four arguments (see ``unpack``). Those that are None cost nothing: Numba drops
their branches. Indices are unsigned, which spares each access a test for a negative index.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.jit import helper, summing_helper

Strided = Any  # (values, pitch, width): one flat array, in which rows or columns start `pitch` values apart
Sparse = Any  # (data, indices, indptr, first column)


def frozen(array: Array) -> Array:
    """A contiguous read-only view. Numba would compile again for each mix of writable and read-only arguments."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


_ABSENT = frozen(np.empty(0))


def row_data(block: Block) -> tuple[Array, Array, Array]:
    """The targets, weights and offset. An absent one is empty."""
    y, weights, offset = (_ABSENT if part is None else frozen(part) for part in (block.y, block.weights, block.offset))
    return y, weights, offset


def unpack(block: Block, centre: Array) -> tuple[Strided, Strided, Sparse, Array | None]:
    """(dense by rows, dense by columns, sparse, the centre again if sparse entries need it)."""
    width = block.dense.shape[1]
    by_row, by_column = strided(block.dense) if width else (None, None)
    if block.sparse is None:
        return by_row, by_column, None, None
    return by_row, by_column, (*csr_parts(block.sparse), np.uint64(width)), centre if centre[width:].any() else None


def csr_parts(matrix: SparseMatrix) -> tuple[Array, Array, Array]:
    indices, indptr = (frozen(part).view(f"u{part.itemsize}") for part in (matrix.indices, matrix.indptr))
    return frozen(_native(matrix.data)), indices, indptr


def strided(dense: Array) -> tuple[Strided, Strided]:
    """A dense array as (by rows, None) or (None, by columns). Only an odd layout is copied."""
    dense = _native(dense)
    for axis in (0, 1):
        pitch, step = dense.strides[axis], dense.strides[1 - axis]
        if pitch >= 0 and (step == dense.itemsize or dense.shape[1 - axis] == 1):
            pitch //= dense.itemsize
            length = (dense.shape[axis] - 1) * pitch + dense.shape[1 - axis]
            values = np.lib.stride_tricks.as_strided(dense, (length,), (dense.itemsize,), writeable=False)
            storage = values, np.uint64(pitch), np.uint64(dense.shape[1])
            return (None, storage) if axis else (storage, None)
    return strided(np.ascontiguousarray(dense))


def _native(array: Array) -> Array:
    if array.dtype == bool:
        return array.view(np.uint8)
    usable = array.dtype.isnative and array.flags.aligned and array.dtype.char not in "eg"
    return array if usable else array.astype(np.float64)


@intrinsic
def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Ask for a value's cache line. An address past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(builder.gep(data, [args[1]]), byte), word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.uint64), generate


@helper
def prefetch(values: Array, start: int, count: int) -> None:
    line = uint64(64 // values.itemsize)
    index = uint64(start)
    while index < uint64(start) + uint64(count):
        _prefetch(values, index)
        index += line


@helper
def prefetch_sparse(sparse: Sparse, row: int) -> None:
    data, indices, indptr, _ = sparse
    count = min(uint64(indptr[row + 1]) - uint64(indptr[row]), uint64(128))
    prefetch(data, indptr[row], count)
    prefetch(indices, indptr[row], count)


@summing_helper
def dense_dot(dense: Strided, row: int, centre: Array, coef: Array) -> float:
    values, pitch, width = dense
    start = uint64(row) * pitch
    total = 0.0
    for j in range(width):
        total += _centred(values[start + j], centre[j]) * coef[j]
    return total


@helper
def dense_add(dense: Strided, row: int, centre: Array, slope: float, gradient: Array) -> None:
    values, pitch, width = dense
    start = uint64(row) * pitch
    for j in range(width):
        gradient[j] += slope * (values[start + j] - centre[j])


@summing_helper
def four_dots(dense: Strided, row: int, centre: Array, coef: Array) -> tuple[float, float, float, float]:
    """Four rows share each load of the centre and the coefficients."""
    values, pitch, width = dense
    a = uint64(row) * pitch
    b, c, d = a + pitch, a + uint64(2) * pitch, a + uint64(3) * pitch
    first = second = third = fourth = 0.0
    for j in range(width):
        first += _centred(values[a + j], centre[j]) * coef[j]
        second += _centred(values[b + j], centre[j]) * coef[j]
        third += _centred(values[c + j], centre[j]) * coef[j]
        fourth += _centred(values[d + j], centre[j]) * coef[j]
    return first, second, third, fourth


@helper
def four_adds(dense: Strided, row: int, centre: Array, slopes: tuple[float, ...], gradient: Array) -> None:
    values, pitch, width = dense
    a = uint64(row) * pitch
    b, c, d = a + pitch, a + uint64(2) * pitch, a + uint64(3) * pitch
    for j in range(width):
        gradient[j] += (slopes[0] * (values[a + j] - centre[j]) + slopes[1] * (values[b + j] - centre[j])) + (
            slopes[2] * (values[c + j] - centre[j]) + slopes[3] * (values[d + j] - centre[j])
        )


@helper
def column_scores(dense: Strided, row: int, count: int, centre: Array, coef: Array, scores: Array) -> None:
    values, pitch, width = dense
    for j in range(width):
        start, middle, weight = j * pitch + uint64(row), centre[j], coef[j]
        for i in range(uint64(count)):
            scores[i] += (values[start + i] - middle) * weight


@summing_helper
def column_adds(dense: Strided, row: int, count: int, centre: Array, slopes: Array, gradient: Array) -> None:
    values, pitch, width = dense
    for j in range(width):
        start, middle, total = j * pitch + uint64(row), centre[j], 0.0
        for i in range(uint64(count)):
            total += _centred(values[start + i], middle) * slopes[i]
        gradient[j] += total


@helper
def sparse_dot(sparse: Sparse, row: int, centre: Array | None, coef: Array) -> float:
    data, indices, indptr, first = sparse
    total = 0.0
    for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
        j = first + indices[entry]
        total += (data[entry] if centre is None else data[entry] - centre[j]) * coef[j]
    return total


@helper
def sparse_add(sparse: Sparse, row: int, centre: Array | None, slope: float, gradient: Array) -> None:
    data, indices, indptr, first = sparse
    for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
        j = first + indices[entry]
        gradient[j] += slope * (data[entry] if centre is None else data[entry] - centre[j])


@helper
def row_dot(
    by_row: Strided,
    by_column: Strided,
    sparse: Sparse,
    sparse_centre: Array | None,
    row: int,
    centre: Array,
    coef: Array,
) -> float:
    total = 0.0
    if by_row is not None:
        total += dense_dot(by_row, row, centre, coef)
    if by_column is not None:
        for j in range(by_column[2]):
            total += (by_column[0][j * by_column[1] + uint64(row)] - centre[j]) * coef[j]
    if sparse is not None:
        total += sparse_dot(sparse, row, sparse_centre, coef)
    return total


@helper
def row_add(
    by_row: Strided,
    by_column: Strided,
    sparse: Sparse,
    sparse_centre: Array | None,
    row: int,
    centre: Array,
    slope: float,
    gradient: Array,
) -> None:
    if by_row is not None:
        dense_add(by_row, row, centre, slope, gradient)
    if by_column is not None:
        for j in range(by_column[2]):
            gradient[j] += slope * (by_column[0][j * by_column[1] + uint64(row)] - centre[j])
    if sparse is not None:
        sparse_add(sparse, row, sparse_centre, slope, gradient)


@helper
def _centred(value: float, centre: float) -> float:
    # Compiled apart from the sums, so that reordering can't multiply before it subtracts.
    return value - centre
