"""Parsing the pieces of a large delimited file with Arrow, which releases the GIL. It is told every type."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from gradfit.tables.cells import Batch, Request, Table
from gradfit.tables.numerals import parse_number
from gradfit.tables.readers.arrow import cells_of
from gradfit.tables.readers.layout import Row


class QuickParser:
    def __init__(self, table: Table, sep: str, sample: Sequence[Row], request: Request) -> None:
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
        self._padding = np.zeros(256, bool)
        self._padding[list(f'{sep} \t"'.encode())] = True
        self._blank_row = re.compile(rf'^[{re.escape(sep)} \t"]+$', re.MULTILINE)

    def _is_number(self, cell: str) -> bool:
        return cell in self._nulls or parse_number(cell, self._table.decimal) is not None

    def parse(self, text: str) -> tuple[Batch, int] | None:
        """The piece's rows and how many lines they take, or None if it holds anything irregular."""
        data = text.encode()
        characters = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(characters == ord("\n"))
        padded = self._padding[characters[ends - 1]] & self._padding[characters[np.append(0, ends[:-1] + 1)]]
        if not self._sep.isascii() or (padded.any() and self._blank_row.search(text)):
            return None
        parsed = self._read(data, set(self._numeric))
        if parsed is None or any("".join(cells_of(parsed[str(at)]).texts).strip() for at in self._surplus):
            return None
        request, decimal = self._request, self._table.decimal
        columns = {name: replace(cells_of(parsed[str(at)]), decimal=decimal) for name, at in request.columns.items()}
        written = {name: parsed[str(at)].combine_chunks() for name, at in request.kept.items()}
        return Batch(self._table.origin, 0, parsed.num_rows, columns, written=written), len(ends)

    def _read(self, data: bytes, numeric: set[int]) -> Any:
        names = [str(at) for at in range(self._fields)]
        while True:
            types = {str(at): pyarrow.float64() if at in numeric else pyarrow.string() for at in self._wanted}
            try:
                return pyarrow.csv.read_csv(
                    pyarrow.BufferReader(data),
                    pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                    pyarrow.csv.ParseOptions(delimiter=self._sep, newlines_in_values=b'"' in data),
                    pyarrow.csv.ConvertOptions(
                        column_types=types,
                        include_columns=list(types) or names[:1],
                        null_values=self._nulls,
                        decimal_point=self._table.decimal or ".",
                        check_utf8=False,
                    ),
                )
            except pyarrow.ArrowInvalid as error:
                # A column with a cell that isn't plainly a number is handed over as text, to be judged there.
                failed = re.match(r"In CSV column #(\d+)", str(error))
                if not failed or int(failed[1]) not in numeric:
                    return None
                numeric.remove(int(failed[1]))
