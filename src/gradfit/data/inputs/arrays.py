"""Arrays and sparse matrices as blocks. Large ones are viewed, never copied."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.data.readers.names import series_name
from gradfit.data.readers.row_index import require_same_order
from gradfit.data.terms.encoding import offset_of
from gradfit.data.types.spellings import alike, class_order, typed_labels
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.memory import MemorySource
from gradfit.errors import InputError
from gradfit.output.wording import listed, shown

MAX_COLUMNS = 50_000_000
_COPIED_VALUES = 1_000_000  # a copy this small is cheap, and lets the caller reuse the array


def array_dataset(
    data: Any, target: Any, weights: Any, offset: Any, exposure: Any, names: Sequence[str] | None
) -> Dataset:
    if target is None or isinstance(target, str):
        raise InputError("With an array as the data, the target must be an array too: fit(X, y).")
    require_same_order(
        {"X": data, "the target": target, "the weights": weights, "the offset": offset, "the exposure": exposure}
    )
    dense, sparse = matrix_parts(data)
    rows = len(dense)
    if dense.size <= _COPIED_VALUES:
        dense = dense.copy()
    y, labels = coded_target(target, rows)
    block = Block(dense, sparse, y, row_values("weights", weights, rows), total_offset(offset, exposure, rows))
    return named_dataset(MemorySource([block]), names, target, labels, offset, exposure)


def named_dataset(
    source: Source, names: Sequence[str] | None, target: Any, labels: tuple[Any, ...] | None, offset: Any, exposure: Any
) -> Dataset:
    """The dataset of an array's rows, wherever they are held."""
    return Dataset(
        source,
        column_names(names, source.columns),
        series_name(target) or "y",
        labels,
        exposure is not None,
        notes=label_notes(labels),
        offset=offset is not None,
    )


def label_notes(labels: tuple[Any, ...] | None) -> tuple[str, ...]:
    if not (labels and isinstance(labels[0], str) and (groups := alike(labels, np.ones(len(labels))))):
        return ()
    spellings = listed([" and ".join(shown(labels[at]) for at in group) for group in groups])
    return (f"These labels differ only in case or spacing, and are fitted as separate classes: {spellings}.",)


def column_names(names: Sequence[str] | None, columns: int) -> Sequence[str]:
    if names is not None and (len(names) != columns or len(set(names)) != len(names)):
        raise InputError(f"names must give {columns} different names, one for each column.")
    return NumberedNames(columns) if names is None else tuple(map(str, names))


def matrix_parts(data: Any) -> tuple[Array, Array | None]:
    """X as a block's dense and sparse parts. A vector is one column."""
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        sparse = _as_csr(data)
        return np.empty((sparse.shape[0], 0)), sparse
    dense = _numbers("X", data)
    if dense.ndim == 1:
        dense = dense[:, None]
    if dense.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {dense.shape}.")
    return dense, None


def coded_target(target: Any, rows: int) -> tuple[Array, tuple[Any, ...] | None]:
    """The target as float64. Text, booleans and categoricals become positions in their labels, which are returned too.

    The labels are sorted, unless the target is an ordered categorical.
    """
    if categorical := _categorical(target, rows):
        return categorical
    values = _vector("The target", _unmasked("The target", target), rows)
    if values.dtype.kind in "UST":
        distinct, codes = np.unique(values, return_inverse=True)
        positions, labels = _coded_labels((distinct.astype(str) if values.dtype.kind == "S" else distinct).tolist())
        return positions[codes], labels
    items = values.tolist() if values.dtype.kind == "O" else []
    kinds = set(map(type, items))
    if values.dtype == bool or (kinds and kinds <= {bool, np.bool_}):
        return values.astype(np.float64), (False, True)
    if not any(issubclass(kind, str) for kind in kinds):
        return np.ascontiguousarray(_numbers("The target", values), np.float64), None
    if not all(issubclass(kind, str) for kind in kinds):
        row = next(row for row, item in enumerate(items) if not isinstance(item, str))
        raise InputError(f"The target holds labels, but row {row} (counting from 0) holds {items[row]!r}.")
    return _coded_labels(items)


def declared_order(target: Any) -> tuple[Any, ...] | None:
    """The levels of an ordered pandas or Dask categorical, from the lowest."""
    dtype = getattr(target, "dtype", None)
    return tuple(dtype.categories.tolist()) if dtype is not None and getattr(dtype, "ordered", False) else None


def _categorical(target: Any, rows: int) -> tuple[Array, tuple[Any, ...]] | None:
    """As ``coded_target``, for a categorical of pandas, Polars or Arrow. The same reader serves beside a frame."""
    if type(target).__module__.partition(".")[0] not in ("pandas", "polars", "pyarrow"):
        return None
    types = getattr(target, "dtypes", None) if hasattr(target, "columns") else getattr(target, "dtype", None)
    if not re.search(r"(?i)categor|enum|dictionary", str(getattr(target, "type", None) if types is None else types)):
        return None
    from gradfit.data.readers.frames import as_column, column_cells

    column = as_column(target)
    if len(column.shape) != 1:
        return None
    cells = column_cells(column, series_name(target) or "y")
    if cells.declared != "text":
        return None
    texts, codes = cells.distinct()
    _vector("The target", codes, rows)
    if (gaps := np.array([not text for text in texts])[codes]).any():
        raise InputError(f"The target is missing in row {gaps.argmax()} (counting from 0). Remove such rows.")
    used = [texts[code] for code in np.unique(codes).tolist()]
    label_of = dict(zip(used, typed_labels(used), strict=True))
    labels = tuple(label_of[text] for text in cells.order if text in label_of) or class_order(label_of.values())
    position = {label: at for at, label in enumerate(labels)}
    return np.array([position[label_of[text]] if text in label_of else 0 for text in texts], np.float64)[codes], labels


def _coded_labels(items: list[str]) -> tuple[Array, tuple[str, ...]]:
    labels = class_order(set(items))
    code = {label: float(position) for position, label in enumerate(labels)}
    return np.array([code[item] for item in items]), tuple(map(str, labels))


def row_values(what: str, given: Any, rows: int) -> Array | None:
    """One float64 for each row."""
    if given is None:
        return None
    if isinstance(given, str):
        raise InputError(f"With an array as the data, {what} must be an array too, not the name {given!r}.")
    values = _numbers(what, given)
    return np.ascontiguousarray(np.full(rows, values) if not values.ndim else _vector(what, values, rows), np.float64)


def total_offset(offset: Any, exposure: Any, rows: int) -> Array | None:
    """offset + log(exposure)."""
    offset, exposure = row_values("offset", offset, rows), row_values("exposure", exposure, rows)
    if exposure is None:
        return offset
    remedy = " A row with no exposure says nothing about the rate, so leave it out."
    require_rows((exposure > 0) & (exposure < np.inf), exposure, "An exposure must be positive", remedy)
    return offset_of(offset, exposure)


def require_rows(valid: Array, values: Array, rule: str, remedy: str = "") -> None:
    """Refuse the first row that breaks the rule."""
    if not valid.all():
        row = valid.argmin()
        raise InputError(f"{rule}, but row {row} (counting from 0) holds {values[row]:g}.{remedy}")


def _vector(what: str, values: Array, rows: int) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{what} must have one value for each row, but its shape is {values.shape}.")
    if len(values) != rows:
        raise InputError(f"{what} has {len(values):,} values, but X has {rows:,} rows.")
    return values


def _unmasked(what: str, given: Any) -> Array:
    if "numpy.ma" in sys.modules and np.ma.is_masked(given):
        row = np.argwhere(given.mask)[0, 0]
        raise InputError(f"{what} has a masked value in row {row} (counting from 0). Remove or fill such rows.")
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(f"{what} isn't a rectangular array: {error}") from None


def _numbers(what: str, given: Any) -> Array:
    values = _unmasked(what, given)
    if values.dtype.kind in "biuf":
        return values
    try:
        if values.dtype.kind in "OUS":
            return values.astype(np.float64)
        problem = f"its dtype is {values.dtype}"
    except (TypeError, ValueError) as error:
        problem = str(error)
    raise InputError(f"{what} must hold real numbers ({problem}). For text and dates, pass a data frame.")


def _as_csr(matrix: Any) -> Array:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"A sparse X must be a matrix of real numbers, not {matrix.ndim}-dimensional {matrix.dtype}.")
    if matrix.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {matrix.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    matrix = matrix.tocsr()
    indptr, columns = matrix.indptr, matrix.shape[1]
    # A view of our own: SciPy tidies a matrix in place when it is asked about it.
    view = csr(matrix.data[: indptr[-1]], matrix.indices[: indptr[-1]], indptr, columns)
    # The kernels trust the indices, so a damaged matrix must stop here.
    unsigned = view.indices.view(f"u{view.indices.itemsize}")
    if (
        indptr[0]
        or len(view.data) != indptr[-1]
        or (np.diff(indptr) < 0).any()
        or (view.nnz and unsigned.max() >= columns)
    ):
        raise InputError("The sparse X is damaged: its indices point outside it.")
    if view.has_canonical_format:
        return view
    if view.nnz > 1_000_000:
        from gradfit.engine.blocks import kernels, rows

        if not kernels.has_duplicates(*rows.csr_parts(view)[1:], np.full(columns, -1)):
            return view
    view = view.astype(np.float64, copy=True)
    view.sum_duplicates()
    return view
