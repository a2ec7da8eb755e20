"""pandas, Polars and Arrow frames, through Narwhals, and dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import narwhals
import numpy as np

from gradfit.data.readers.names import column_names, series_name
from gradfit.data.readers.row_index import require_same_order
from gradfit.data.types.cells import Batch, Cells, Request, Table
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import shown

Column: TypeAlias = narwhals.Series[Any] | Array
_TEXT_BYTES_PER_CELL = 64  # where memory is short, longer text counts as several cells


class FrameTable(Table):
    """A frame, and arrays that go with its rows. Those count as further columns, after its own."""

    origin = "the data frame"

    def __init__(self, data: Any, arrays: dict[str, Any]) -> None:
        beside = {f"the {role}": array for role, array in arrays.items()}
        self._frame = None if isinstance(data, Mapping) else _collected(data)
        self._labels = [] if self._frame is None else self._frame.columns
        if self._frame is None:
            if all(value is None or isinstance(value, str) or not hasattr(value, "__len__") for value in data.values()):
                data = {name: [value] for name, value in data.items()}  # one row
            beside = {f"column {name!r}": values for name, values in data.items()} | beside
        require_same_order({"the data": data} | beside)
        self._arrays = [as_column(values) for values in beside.values()]
        first = self._arrays[0].shape if self._arrays else ()
        self._rows = len(self._frame) if self._frame is not None else first[0] if first else 0
        for what, column in zip(beside, self._arrays, strict=True):
            if column.shape != (self._rows,):
                raise InputError(
                    f"The data frame has {self._rows:,} rows, but {what} has shape {tuple(column.shape)}. "
                    "Give one value for each row."
                )
        self.names = column_names(list(data) if self._frame is None else self._labels, self.origin)
        self.array_names = {}
        for role, array in arrays.items():
            name = series_name(array) or ("y" if role == "target" else role)
            while name in self.names:
                name += "_"
            self.array_names[role] = name
            self.names += (name,)

    def batches(self, request: Request) -> Iterator[Batch]:
        size = max(1, request.values // self._cells_per_row(request) if request.values else self._rows)
        for first in range(0, self._rows or 1, size):
            part = slice(first, first + size)
            frame = self._frame if self._frame is None or size >= self._rows else self._frame[part]
            columns = {name: column_cells(self._column(frame, at, part), name) for name, at in request.columns.items()}
            if self.decimal != ".":
                columns = {name: replace(cells, decimal=self.decimal) for name, cells in columns.items()}
            written = {name: _written(self._column(frame, at, part)) for name, at in request.kept.items()}
            matrix = None if frame is None else partial(self._matrix, frame, request.columns)
            yield Batch(self.origin, first, min(size, self._rows - first), columns, written=written, matrix=matrix)

    def _cells_per_row(self, request: Request) -> int:
        cells = max(len(request.columns), 4)
        if self._rows < 10_000 or self._frame is None:
            return cells
        schema = self._frame.schema
        labels = [self._labels[at] for at in request.columns.values() if at < len(self._labels)]
        texts = [self._frame.get_column(label).head(64) for label in labels if schema[label] == narwhals.String]
        return cells + sum(len(str(text)) for column in texts for text in column) // (64 * _TEXT_BYTES_PER_CELL)

    def _column(self, frame: narwhals.DataFrame[Any] | None, at: int, part: slice) -> Column:
        own = len(self._labels)
        return frame.get_column(self._labels[at]) if frame is not None and at < own else self._arrays[at - own][part]

    def _matrix(self, frame: narwhals.DataFrame[Any], positions: dict[str, int], names: Sequence[str]) -> Array | None:
        wanted = [positions[name] for name in names]
        part = frame if wanted == list(range(len(self._labels))) else frame[:, wanted]
        # With mixed types, each library has its own idea of a common one.
        return np.asarray(part.to_numpy(), float) if set(part.schema.dtypes()) == {narwhals.Float64()} else None


def _collected(frame: Any) -> narwhals.DataFrame[Any]:
    if type(frame).__name__ == "RecordBatch":
        frame = narwhals.dependencies.get_pyarrow().Table.from_batches([frame])
    try:
        frame = narwhals.from_native(frame)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"The data frame repeats a column's name. {error}") from None
    return frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame


def as_column(values: Any) -> Column:
    """Any sequence as a series or an array. It keeps a categorical's type, and a masked value becomes a gap."""
    library = type(values).__module__.partition(".")[0]
    if library == "pandas" and not hasattr(values, "iloc"):  # a Categorical or an Index
        values = narwhals.dependencies.get_pandas().Series(values)
    elif library == "pyarrow" and hasattr(values, "buffers"):
        values = narwhals.dependencies.get_pyarrow().chunked_array([values])
    column = narwhals.from_native(values, allow_series=True, pass_through=True)
    if isinstance(column, narwhals.DataFrame) and column.shape[1] == 1:
        column = column.get_column(column.columns[0])
    if isinstance(column, narwhals.Series):
        return column
    try:
        array = np.asarray(values)
    except ValueError:  # sequences of several lengths, which are refused by name once they are read
        array = np.fromiter(values, object)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        array = np.array(values, object)  # so that a NaN among words stays a gap
    if type(values).__module__.startswith("numpy.ma") and np.ma.is_masked(values):
        array = array.astype(array.dtype if array.dtype.kind == "f" else object)
        array[values.mask] = np.nan
    return array[:, 0] if array.shape[1:] == (1,) else array


def column_cells(column: Column, name: str) -> Cells:
    if isinstance(column, narwhals.Series) and getattr(getattr(column.to_native(), "dtype", None), "kind", "") == "c":
        column = column.to_numpy()
    if isinstance(column, narwhals.Series):
        dtype = column.dtype
        plain = dtype.is_float() or dtype.is_integer() or dtype == narwhals.Boolean
        if not plain or (not dtype.is_float() and column.null_count()):
            return _through_arrow(column, name)
        wide = dtype in (narwhals.Int128, narwhals.UInt128)
        values = (column.cast(narwhals.Float64) if wide else column).to_numpy()
        if values.dtype == object:
            return _through_arrow(column, name)
        column = values
    if column.dtype.kind in "biuf":
        return Cells(column, declared="boolean" if column.dtype.kind == "b" else None)
    if column.dtype.kind == "c":
        raise InputError(f"Column {shown(name)} holds complex numbers.")
    return _through_arrow(column, name)


def _through_arrow(column: Column, name: str) -> Cells:
    from gradfit.data.readers.arrow import cells_of

    return cells_of(_written(column), name)


def _written(column: Any) -> Any:
    import pyarrow

    series = isinstance(column, narwhals.Series)
    with suppress(pyarrow.ArrowException, TypeError, OverflowError):  # as for Python objects of several types
        array = column.to_arrow() if series else pyarrow.array(column, from_pandas=True)
        # pandas' periods and intervals mean more as they print than as Arrow stores them.
        if not isinstance(getattr(array.type, "value_type", array.type), pyarrow.BaseExtensionType):
            return array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array
    absent = column.is_null().to_list() if series else [value is None or value != value for value in column]
    values = column.to_list() if series else column
    return pyarrow.array([None if gap else str(value) for value, gap in zip(values, absent, strict=True)])
