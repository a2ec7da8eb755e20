"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow
import pyarrow.parquet

from gradfit.data.readers.arrow import cells_of
from gradfit.data.readers.files import File
from gradfit.data.readers.names import column_names
from gradfit.data.types.cells import Batch, Request, Table
from gradfit.errors import InputError

_BATCH_CELLS = 1 << 19


class ParquetTable(Table):
    def __init__(self, file: File) -> None:
        self._file, self.origin = file, file.origin
        with self._opened() as parquet:
            # pandas saves a frame's index as columns of this name.
            self._fields = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        if len(set(self._fields)) < len(self._fields):
            raise InputError(f"{self.origin} has two columns with the same name.")
        self.names = column_names(self._fields, self.origin)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self._file.unchanging(), self._file.opened() as stream:
            try:
                # With a buffer, a row group is read in parts, however large it is.
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
            except pyarrow.ArrowException as error:
                raise InputError(f"{self.origin} is not a readable Parquet file: {error}") from None

    def batches(self, request: Request) -> Iterator[Batch]:
        fields = [self._fields[at] for at in sorted({*request.columns.values(), *request.kept.values()})]
        first = 0
        with self._opened() as parquet:
            size = max(256, _BATCH_CELLS // max(len(fields), 4))
            empty = [parquet.schema_arrow.empty_table()] if not parquet.metadata.num_rows else None
            for part in empty or parquet.iter_batches(size, columns=fields, use_threads=False):
                columns = {name: cells_of(part[self._fields[at]], name) for name, at in request.columns.items()}
                written = {name: part[self._fields[at]] for name, at in request.kept.items()}
                yield Batch(self.origin, first, part.num_rows, columns, written=written)
                first += part.num_rows
