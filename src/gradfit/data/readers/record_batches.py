"""Tables that come as Arrow record batches: Parquet files, and streams such as a DuckDB relation."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from gradfit.data.arrow_arrays import text_array
from gradfit.data.readers.arrow import cells_of
from gradfit.data.readers.files import File, shared_reader
from gradfit.data.readers.names import column_names
from gradfit.data.types.cells import Batch, Cells, Request, Table
from gradfit.data.types.spellings import loose
from gradfit.engine.sources.spill import temporary_file, writing_to_disk
from gradfit.errors import InputError
from gradfit.output.wording import named, option

_BATCH_BYTES = 1 << 22
_LEAST_ROWS = 128  # each column of a batch has a fixed cost
_PAGE_BYTES, _READER_BYTES = 1 << 20, 1 << 13  # what reading one column of a Parquet file holds: a page, and its state
_OPEN_BYTES, _OPEN_BYTES_UNLIMITED = 1 << 25, 1 << 30  # for all the columns that are read at once
Part: TypeAlias = pyarrow.RecordBatch | pyarrow.Table


class RecordBatchTable(Table):
    """``constants`` are further columns that have one value throughout, as a partition's folders give them."""

    def __init__(self, schema: pyarrow.Schema, wanted: frozenset[str], constants: dict[str, str]) -> None:
        # A frame's index is no column of it, so a saved index is one only for a caller who names it.
        index = {name for name in _pandas_index(schema) if loose(name) not in wanted}
        self._fields = [name for name in schema.names if name not in index and not name.startswith("__index_level_")]
        if len(set(self._fields)) < len(self._fields):
            raise InputError(f"{self.origin} has two columns with the same name.")
        self._constants = {name: value for name, value in constants.items() if name not in schema.names}
        self.names = column_names([*self._fields, *self._constants], self.origin)
        if labels := [name for name in schema.names if name in index and not name.startswith("__index_level_")]:
            self.notes = (f"Left out the saved index, {named(labels)}. To use it, put it in {option('features')}.",)

    @abstractmethod
    def _record_batches(self, fields: list[str], request: Request) -> Iterator[Part]:
        """At least one, with at least these fields."""

    def batches(self, request: Request) -> Iterator[Batch]:
        stored, values = len(self._fields), list(self._constants.values())
        fields = [self._fields[at] for at in sorted({*request.columns.values(), *request.kept.values()}) if at < stored]
        first = 0
        for part in self._record_batches(fields or self._fields[:1], request):
            batch, zeros = Batch(self.origin, first, part.num_rows, {}), np.zeros(part.num_rows, np.int32)
            for name, at in request.columns.items():
                cells = (
                    cells_of(part[self._fields[at]], name) if at < stored else Cells(None, [values[at - stored]], zeros)
                )
                batch.columns[name] = cells if self.decimal == "." else replace(cells, decimal=self.decimal)
            for name, at in request.kept.items():
                batch.written[name] = (
                    part[self._fields[at]] if at < stored else text_array(*[values[at - stored]] * part.num_rows)
                )
            yield batch
            first += part.num_rows


class ParquetTable(RecordBatchTable):
    def __init__(self, file: File, wanted: frozenset[str]) -> None:
        self._file, self.origin = file, file.origin
        with self._opened() as parquet:
            schema = parquet.schema_arrow
        super().__init__(schema, wanted, file.partition)

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        with self._file.unchanging(), self._file.opened() as stream:
            try:
                # With a buffer for each column, a row group is read in parts, however large it is.
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=1 << 12, pre_buffer=False, page_checksum_verification=True
                )
            except pyarrow.ArrowException as error:
                raise InputError(f"{self.origin} is not a readable Parquet file: {error}") from None

    def _record_batches(self, fields: list[str], request: Request) -> Iterator[Part]:
        with self._opened() as parquet:
            if not parquet.metadata.num_rows:
                yield parquet.schema_arrow.empty_table()
                return
            size = max(_LEAST_ROWS, _BATCH_BYTES // (8 * max(len(fields), 4) + _text_bytes(parquet, fields)))
            column_bytes = _READER_BYTES + min(_PAGE_BYTES, 8 * parquet.metadata.row_group(0).num_rows)
            at_once = (_OPEN_BYTES if request.values else _OPEN_BYTES_UNLIMITED) // column_bytes
            # Many narrow strips would cost more than they save.
            if len(fields) <= 2 * at_once:
                yield from parquet.iter_batches(size, columns=fields, use_threads=False)
                return
            strips = [fields[start : start + at_once] for start in range(0, len(fields), at_once)]
            for group in range(parquet.metadata.num_row_groups):
                yield from _read_in_strips(parquet, group, strips, size)


def _read_in_strips(
    parquet: pyarrow.parquet.ParquetFile, group: int, strips: list[list[str]], size: int
) -> Iterator[pyarrow.Table]:
    """A row group that is too wide to have a page of every column in memory. A temporary file turns it into rows."""
    with temporary_file() as copy:
        starts = []
        for strip in strips:
            starts.append(copy.tell())
            parts = parquet.iter_batches(size, [group], strip, use_threads=False)
            if (first := next(parts, None)) is None:
                return
            with pyarrow.ipc.new_stream(copy, first.schema) as writer:
                for part in chain([first], parts):
                    with writing_to_disk():
                        writer.write_batch(part)
        cursors = [shared_reader(copy) for _ in strips]
        for cursor, start in zip(cursors, starts, strict=True):
            cursor.seek(start)
        names = [name for strip in strips for name in strip]
        for parts in zip(*map(pyarrow.ipc.open_stream, cursors), strict=True):
            yield pyarrow.table([column for part in parts for column in part.columns], names)


def _text_bytes(parquet: pyarrow.parquet.ParquetFile, fields: list[str]) -> int:
    """About how much text a row has in these fields, in the row group that has most."""
    wanted, metadata = set(fields), parquet.metadata
    leaves = enumerate(map(parquet.schema.column, range(metadata.num_columns)))
    texts = {at: leaf.path for at, leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path in wanted}
    if not texts:
        return 0
    groups = map(metadata.row_group, range(0, metadata.num_row_groups, 1 + metadata.num_row_groups // 100))
    stored = max(
        sum(each.column(at).total_uncompressed_size for at in texts) // (each.num_rows or 1) for each in groups
    )
    # Text that repeats is stored once, so its size shows only when it is read.
    first = next(parquet.iter_batches(_LEAST_ROWS, columns=list(texts.values()), use_threads=False))
    plain = [column for column in first.columns if not pyarrow.types.is_dictionary(column.type)]
    return max(stored, sum(column.nbytes for column in plain) // (first.num_rows or 1))


class StreamTable(RecordBatchTable):
    """A stream may be readable only once, or in another order each time, so it is first copied to a temporary file."""

    origin = "the Arrow stream"

    def __init__(self, stream: object, wanted: frozenset[str]) -> None:
        self._copy = temporary_file()
        try:
            reader = _stream_reader(stream)
            super().__init__(reader.schema, wanted, {})
            self._write(reader)
        except BaseException as error:
            self.close()
            if isinstance(error, pyarrow.ArrowException | OSError):
                raise InputError(f"Can't read {self.origin}: {error}") from None
            raise

    def _write(self, reader: pyarrow.RecordBatchReader) -> None:
        with pyarrow.ipc.new_stream(self._copy, reader.schema) as writer:
            for part in reader:
                size = max(_LEAST_ROWS, _BATCH_BYTES * part.num_rows // (part.nbytes or 1))
                with writing_to_disk():
                    for start in range(0, part.num_rows, size):
                        writer.write_batch(part.slice(start, size))
        with writing_to_disk():
            self._copy.flush()

    def _record_batches(self, fields: list[str], request: Request) -> Iterator[Part]:
        reader = pyarrow.ipc.open_stream(shared_reader(self._copy))
        yield next(iter(reader), None) or reader.schema.empty_table()
        yield from reader

    def close(self) -> None:
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            self._copy.close()


def _stream_reader(stream: object) -> pyarrow.RecordBatchReader:
    if scanner := getattr(
        type(stream), "scanner", None
    ):  # a pyarrow Dataset, which would otherwise read many files ahead
        stream = scanner(stream, batch_readahead=1, fragment_readahead=1)
    to_reader = getattr(type(stream), "to_reader", None)
    return to_reader(stream) if to_reader else pyarrow.RecordBatchReader.from_stream(stream)


def _pandas_index(schema: pyarrow.Schema) -> list[str]:
    try:
        columns = (schema.pandas_metadata or {}).get("index_columns", ())
        return [name for name in columns if isinstance(name, str)]
    except (ValueError, TypeError, AttributeError):  # any program may have written it
        return []
