"""Parsing the pieces of a large delimited file with Arrow, which releases the GIL. It is told every type."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.csv

from gradfit.data.readers.arrow import cells_of
from gradfit.data.readers.header import Row
from gradfit.data.readers.layout import LaidOutTable
from gradfit.data.types.cells import Batch, Cells, Request
from gradfit.data.types.numerals import parse_number

_CACHED_BYTES = 1 << 20
_WIDE = 256  # columns
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))).replace("\n", "")  # all that str.strip removes


class ArrowCsvReader:
    def __init__(self, table: LaidOutTable, sep: str, sample: Sequence[Row], request: Request) -> None:
        self._table, self._sep, self._request = table, sep, request
        width = len(table.names)
        self._fields = max([width, *(length for length, _ in Counter(map(len, sample)).most_common(1))])
        self._surplus = range(width, self._fields)  # after a trailing separator
        self._wanted = sorted({*request.columns.values(), *request.kept.values(), *self._surplus})
        spellings = {case(marker) for marker in request.markers for case in (str, str.lower, str.upper)}
        self._nulls = sorted(space + marker for marker in spellings for space in ("", " "))
        rows = [row for row in sample[:50] if len(row) >= width]
        self._numeric = {
            at
            for name, at in request.columns.items()
            if table.decimal and name not in request.as_text and all(self._is_number(row[at]) for row in rows)
        } - set(request.kept.values())
        # These may turn out to be codes such as 007, whose zeros Arrow would drop.
        self._digits = {at for at in self._numeric if all(self._is_digits(row[at]) for row in rows)}
        self._blank_row = re.compile(rb'\n[%b"]*\n' % re.escape((sep + _SPACES).encode()))

    def _is_number(self, cell: str) -> bool:
        return cell in self._nulls or parse_number(cell, self._table.decimal) is not None

    def _is_digits(self, cell: str) -> bool:
        return cell in self._nulls or cell.strip().isdecimal()

    def parse(self, data: bytes) -> tuple[Batch, int] | None:
        """The piece's rows and how many lines they take, or None if it holds anything irregular."""
        quoted = b'"' in data
        if not self._sep.isascii():
            return None
        numeric = self._numeric - self._zero_padded(data, quoted) if self._digits else set(self._numeric)
        if (table := self._read(data, quoted, self._wanted, numeric)) is None:
            return None
        parsed = dict(zip(self._wanted, table.columns, strict=False))
        if any("".join(cells_of(parsed[at]).texts).strip() for at in self._surplus):
            return None
        # A column with a number in every row shows, without another scan, that no row is blank.
        full = any(column.type == pyarrow.float64() and not column.null_count for column in parsed.values())
        if not full and self._blank_row.search(b"\n" + data):
            return None
        if any(self._may_repeat(heading, numeric, data) for heading in self._table.headings):
            return None
        columns = {name: self._cells(parsed[at], data, at) for name, at in self._request.columns.items()}
        written = {name: parsed[at].combine_chunks() for name, at in self._request.kept.items()}
        rows = table.num_rows
        return Batch(self._table.origin, 0, rows, columns, written=written), data.count(b"\n") if quoted else rows

    def _may_repeat(self, heading: Row, numeric: set[int], data: bytes) -> bool:
        """A column that was parsed as numbers shows, without another scan, that its heading isn't there."""
        if any(at < len(heading) and not self._is_number(heading[at]) for at in numeric):
            return False
        words = (re.escape(cell.strip().encode()) for cell in heading if cell.strip() and '"' not in cell)
        return re.search((rb'[ "%b]+' % re.escape(self._sep.encode())).join(words), data) is not None

    def _zero_padded(self, piece: bytes, quoted: bool) -> set[int]:
        """Which of the columns of digits have a cell that starts like 007."""
        data, sep = np.frombuffer(b"\n" + piece, np.uint8), ord(self._sep)
        before, zero, after = data[:-2], data[1:-1], data[2:]
        # A space, a quote, a tab and a newline all come before the comma in ASCII.
        padded = (zero == ord("0")) & (after - np.uint8(ord("0")) < 10) & ((before < ord(",")) | (before == sep))
        if not padded.any():
            return set()
        edges = np.flatnonzero((data == sep) | (data == ord("\n")))
        if quoted:
            edges = edges[np.flatnonzero(data == ord('"')).searchsorted(edges) % 2 == 0]
        if (len(edges) - 1) % self._fields or (data[edges[:: self._fields]] != ord("\n")).any():
            return self._digits
        columns = (edges.searchsorted(np.flatnonzero(padded), "right") - 1) % self._fields
        return self._digits.intersection(np.flatnonzero(np.bincount(columns)).tolist())

    def _cells(self, column: pyarrow.ChunkedArray, data: bytes, at: int) -> Cells:
        cells, decimal = cells_of(column), self._table.decimal
        if cells.numbers is None:
            return replace(cells, decimal=decimal)

        def as_written() -> Cells:
            table = self._read(data, b'"' in data, [at], set())
            assert table is not None
            return cells_of(table.column(0))

        return Cells(cells.numbers, decimal=decimal, as_written=as_written)

    def _read(self, data: bytes, quoted: bool, wanted: list[int], numeric: set[int]) -> pyarrow.Table | None:
        names = [str(at) for at in range(self._fields)]
        # Columns are converted one by one, which is quicker from the cache. Cutting among quotes takes another scan.
        block = len(data) + 1 if quoted else _CACHED_BYTES * (1 + self._fields // _WIDE)
        # Arrow builds a table of about 15 kB from these spellings for every column, so a wide piece gets only its own.
        nulls = self._nulls if len(wanted) < _WIDE else [text for text in self._nulls if text.encode() in data]
        while True:
            types = {str(at): pyarrow.float64() if at in numeric else pyarrow.string() for at in wanted}
            try:
                return pyarrow.csv.read_csv(
                    pyarrow.BufferReader(data),
                    pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
                    pyarrow.csv.ParseOptions(delimiter=self._sep, newlines_in_values=quoted, ignore_empty_lines=False),
                    pyarrow.csv.ConvertOptions(
                        column_types=types,
                        include_columns=list(types) or names[:1],
                        null_values=nulls,
                        true_values=[],
                        false_values=[],
                        decimal_point=self._table.decimal or ".",
                        check_utf8=False,
                    ),
                )
            except pyarrow.ArrowInvalid as error:
                # A column with a cell that isn't plainly a number is handed over as text, to be converted later.
                failed = re.match(r"In CSV column #(\d+)", str(error))
                if not failed or int(failed[1]) not in numeric:
                    return None
                numeric.remove(int(failed[1]))
