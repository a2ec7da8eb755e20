"""Opening whatever the caller passed, as tables or as LIBSVM files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gradfit.data.readers.delimited import DelimitedTable
from gradfit.data.readers.files import File
from gradfit.data.readers.header import Hints
from gradfit.data.readers.libsvm import is_libsvm
from gradfit.data.readers.names import Finder, column_names
from gradfit.data.readers.paths import PARQUET, file_names, is_frame, is_stream, is_table
from gradfit.data.types.cells import Batch, Cells, Request, Table
from gradfit.errors import InputError
from gradfit.options import ReadOptions
from gradfit.output.wording import option, shown

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Heading:
    """What the first of several files decides for the others."""

    origin: str
    names: tuple[str, ...]
    header: bool
    decimal: str

    @classmethod
    def of(cls, table: Table) -> "Heading":
        return cls(table.origin, table.names, table.header, table.decimal)

    def added_to(self, hints: Hints) -> Hints:
        return replace(hints, decimal=self.decimal or None, header=self.header)

    def check(self, later: Table) -> None:
        if not later.header and len(later.names) != len(self.names):
            raise InputError(f"{later.origin} has {len(later.names)} columns, but {self.origin} has {len(self.names)}.")


class Input:
    """A frame, a stream, or files with the same columns. A file's first bytes tell its format, not its name.

    arrays:     by role, the values that the caller gave beside a frame.
    unlabelled: for a model trained without a header, that table's width and its target's position.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        hints: Hints,
        arrays: dict[str, Any] | None = None,
        unlabelled: tuple[int, int] | None = None,
    ) -> None:
        if not is_table(data):
            raise InputError(
                f"Expected a file or a data frame, whose columns have names, but got {type(data).__name__}."
            )
        self.options, self._hints, self._unlabelled = options, hints, unlabelled
        self.files: list[File] = []
        self.array_names: dict[str, str] = {}
        self.libsvm = False
        self.table: Table
        if is_frame(data):
            from gradfit.data.readers.frames import FrameTable

            self.table = frame = FrameTable(data, arrays or {})
            self.table.decimal, self.array_names = options.decimal or ".", frame.array_names
            return
        if isinstance(data, str) and is_frame((arrays or {}).get("target")):
            raise InputError(f"The table comes first, and then the target or formula: fit(table, {shown(data)}).")
        if arrays:
            kind = "a stream" if is_stream(data) else "a file"
            raise InputError(f"With {kind}, the {next(iter(arrays))} must be a column's name or position.")
        if is_stream(data):
            from gradfit.data.readers.record_batches import StreamTable

            self.table = StreamTable(data, hints.names)
            self.table.decimal = options.decimal or "."
            return
        self.files = [File(name, options.encoding) for name in file_names(data)]
        first = self.files[0]
        self.libsvm = not first.start.startswith((PARQUET, *_WORKBOOKS)) and not options.sep and is_libsvm(first)
        if not self.libsvm:
            self.table = self._open(first, hints)

    def __enter__(self) -> "Input":
        return self

    def __exit__(self, *error: object) -> None:
        for file in self.files:
            file.close()
        if not self.libsvm:
            self.table.close()

    def _open(self, file: File, hints: Hints) -> Table:
        table: Table
        if file.start.startswith(_WORKBOOKS):
            from gradfit.data.readers.excel import ExcelTable

            table = ExcelTable(file, self.options, hints)
        elif self.options.sheet is not None:
            raise InputError(f"{option('sheet')} was given, but {file.origin} is not a workbook.")
        elif file.start.startswith(PARQUET):
            from gradfit.data.readers.record_batches import ParquetTable

            table = ParquetTable(file, hints.names)
            table.decimal = self.options.decimal or "."
        else:
            table = DelimitedTable(file, self.options, hints)
        if self._unlabelled and not table.header:
            table.names = _names_by_position(table, *self._unlabelled)
        return table

    def batches(self, names: Sequence[str], request: Request, kept: Sequence[str] = ()) -> Iterator[Batch]:
        """The rows of every table in turn. Each is asked for the columns of these names, wherever it has them."""
        for index in range(len(self.files) or 1):
            table = self._later(self.files[index]) if index else self.table
            finder = Finder(table.names, table.origin)
            yield from table.batches(replace(request, columns=finder.positions(names), kept=finder.positions(kept)))

    def _later(self, file: File) -> Table:
        first = Heading.of(self.table)
        table = self._open(file, first.added_to(self._hints))
        first.check(table)
        return table

    def whole_column(self, name: str) -> Iterator[Cells]:
        return (batch.columns[name] for batch in self.batches([name], Request({}, frozenset([name]))))


def _names_by_position(table: Table, width: int, target: int) -> tuple[str, ...]:
    names = column_names([""] * width, table.origin)
    if len(table.names) == width - 1:
        return names[:target] + names[target + 1 :]
    if len(table.names) != width:
        raise InputError(
            f"{table.origin} has no header and {len(table.names)} columns. The model's columns go by position, so it "
            f"needs all {width}, or {width - 1} without the target."
        )
    return names
