"""pandas, Polars and Arrow frames, through Narwhals."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import narwhals
import numpy as np

from gradfit.data.readers.names import column_names
from gradfit.data.types.cells import Batch, Cells, Request, Table
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import shown


class FrameTable(Table):
    """A frame, and arrays that go with its rows. Those count as further columns, after its own."""

    def __init__(self, frame: Any, arrays: dict[str, Any]) -> None:
        self.origin = "the data frame"
        if type(frame).__name__ == "RecordBatch":
            frame = narwhals.dependencies.get_pyarrow().Table.from_batches([frame])
        try:
            frame = narwhals.from_native(frame)
        except narwhals.exceptions.DuplicateError as error:
            raise InputError(f"The data frame repeats a column's name. {error}") from None
        self._frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
        self._labels = self._frame.columns
        self._arrays = [self._aligned(array, role) for role, array in arrays.items()]
        self.names = column_names(self._labels, self.origin)
        self.array_names = {}
        for role, array in arrays.items():
            name = getattr(array, "name", None)
            name = name if isinstance(name, str) and name else "y" if role == "target" else role
            while name in self.names:
                name += "_"
            self.array_names[role] = name
            self.names += (name,)

    def _aligned(self, array: Any, role: str) -> Any:
        array = narwhals.from_native(array, allow_series=True, pass_through=True)
        if isinstance(array, narwhals.DataFrame) and array.shape[1] == 1:
            array = array.get_column(array.columns[0])
        if not isinstance(array, narwhals.Series):
            array = np.asarray(array)
            array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.shape != (len(self._frame),):
            raise InputError(
                f"The data frame has {len(self._frame):,} rows, but the {role} has shape {tuple(array.shape)}. "
                "Give a column's name, or one value for each row."
            )
        return array

    def batches(self, request: Request) -> Iterator[Batch]:
        rows = len(self._frame)
        size = max(1, request.values // max(len(request.columns), 4) if request.values else rows)
        for first in range(0, rows or 1, size):
            part = slice(first, first + size)
            frame = self._frame if size >= rows else self._frame[part]
            columns = {name: _cells(self._column(frame, at, part), name) for name, at in request.columns.items()}
            written = {name: _written(self._column(frame, at, part)) for name, at in request.kept.items()}
            matrix = partial(self._matrix, frame, request.columns)
            yield Batch(self.origin, first, len(frame), columns, written=written, matrix=matrix)

    def _column(self, frame: Any, at: int, part: slice) -> Any:
        own = len(self._labels)
        return frame.get_column(self._labels[at]) if at < own else self._arrays[at - own][part]

    def _matrix(self, frame: Any, positions: dict[str, int], names: Sequence[str]) -> Array | None:
        wanted = [positions[name] for name in names]
        part = frame if wanted == list(range(len(self._labels))) else frame[:, wanted]
        # With mixed types, each library has its own idea of a common one.
        return np.asarray(part.to_numpy(), float) if set(part.schema.dtypes()) == {narwhals.Float64()} else None


def _cells(column: Any, name: str) -> Cells:
    if isinstance(column, narwhals.Series):
        plain = column.dtype.is_float() or column.dtype.is_integer() or column.dtype == narwhals.Boolean
        if not plain or (not column.dtype.is_float() and column.null_count()):
            return _through_arrow(column, name)
        wide = column.dtype in (narwhals.Int128, narwhals.UInt128)
        values = (column.cast(narwhals.Float64) if wide else column).to_numpy()
        if values.dtype == object:
            return _through_arrow(column, name)
        column = values
    if column.dtype.kind in "biuf":
        return Cells(column, declared="boolean" if column.dtype.kind == "b" else None)
    if column.dtype.kind == "c":
        raise InputError(f"Column {shown(name)} holds complex numbers.")
    return _through_arrow(column, name)


def _through_arrow(column: Any, name: str) -> Cells:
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
    absent = column.is_null().to_list() if series else [value is None for value in column]
    values = column.to_list() if series else column
    return pyarrow.array([None if gap else str(value) for value, gap in zip(values, absent, strict=True)])
