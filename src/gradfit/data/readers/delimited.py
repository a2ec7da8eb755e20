"""CSV, TSV and space-separated text.

The ``csv`` module is the authority: it reads small files, and any piece of a large one that Arrow's far faster
parser can't take as it stands, so that a fault is always reported with its line.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice

from gradfit.data.readers.files import File
from gradfit.data.readers.header import Hints, Row, filled_width
from gradfit.data.readers.layout import TAIL_ROWS, LaidOutTable
from gradfit.data.readers.names import check_width
from gradfit.data.readers.quotes import LONGEST_CELL, RowCutter, split_line
from gradfit.data.readers.separator import find_separator, find_width
from gradfit.data.types.cells import Batch, Request
from gradfit.data.types.spellings import loose
from gradfit.data.types.styles import find_decimal
from gradfit.engine.sources.budget import MB, Budget
from gradfit.engine.sources.threads import ordered_map
from gradfit.errors import InputError
from gradfit.options import WHITESPACE, ReadOptions

PIECE = 2 << 20  # bytes. Below this, importing Arrow takes longer than parsing without it.
_LONG_FILE, _ROOM_FOR_LONG_PIECES = 64 * MB, 4000 * MB
_HEAD, _SAMPLE_ROWS = 1 << 18, 2000
_VERY_WIDE = 2000  # columns
_JSON = re.compile(rb'[\s\[]*\{\s*"[^"\n]*"\s*:')
_MARK_AND_DIGIT = re.compile(rb"[.,]\d")
_FRACTION_CELL = re.compile(rb'[;\n][ "]*+([-+]?\d*+[.,]\d++)[ "]*+(?=[;\n])')


class DelimitedTable(LaidOutTable):
    def __init__(self, file: File, options: ReadOptions, hints: Hints) -> None:
        self._file, self.origin = file, file.origin
        self._skip = options.skip or 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CELL))
        head = self._head()
        if not options.sep and _JSON.match(head):
            raise InputError(
                f"{self.origin} holds JSON, not a table. Save rows as CSV or Parquet. A saved model goes first, as in: "
                "gradfit predict MODEL DATA."
            )
        lone = loose(head.partition(b"\n")[0].decode().strip('"')) in hints.names
        self._sep = options.sep or find_separator(head, lone or options.decimal == ",")
        self._cutter = RowCutter(self._sep, find_width(head, self._sep), self.origin)
        rows, ends = self._sample_rows(head)
        start = self.lay_out(rows, options, hints)
        self._skip += ends[start]
        self._sample = rows[start:]
        self.decimal = options.decimal or find_decimal(self._telling_cells(), self._sep, hints.decimal)
        if self.decimal == "," and not options.decimal:
            self.notes += (f"Read {self.origin} with a decimal comma.",)

    def _head(self) -> bytes:
        head = b""
        with closing(self._file.lines(_HEAD, self._skip)) as lines:
            while head.count(b"\n") < 20 and len(head) < LONGEST_CELL and (more := next(lines, b"")):
                head += more
        return head

    def _sample_rows(self, head: bytes) -> tuple[list[list[str]], list[int]]:
        """Also gives how many lines come before each."""
        text = b"".join(map(self._cutter.mended, self._cutter.pieces([head], whole=False))).decode() or head.decode()
        reader = csv.reader(io.StringIO(text), delimiter=self._sep, skipinitialspace=True)
        rows, ends = [], [0]
        for row in islice(reader, _SAMPLE_ROWS):
            check_width(filled_width(row), self.origin)
            # NumPy and gnuplot write a header as a remark, "# x y", whose hash is no cell.
            remark = self._sep == WHITESPACE and len(row) > 1 and row[0] == "#"
            rows.append([f"# {row[1]}", *row[2:]] if remark else row)
            ends.append(reader.line_num)
        if re.match(rb'".+"\n"1"', head) and {len(row) for row in rows[1:] if row} == {len(rows[0]) + 1}:
            rows[0].insert(0, "")  # R's write.table gives its row numbers no heading
        return rows, ends

    def _telling_cells(self) -> set[str]:
        """Cells that show the decimal mark. Between semicolons either is likely, so the first fractions are sought."""
        cells = set(chain(*self._sample))
        if self._sep == ";" and not _FRACTION_CELL.search("\n".join(("", *cells, "")).encode()):
            with closing(self._file.lines(_HEAD, self._skip)) as texts:
                for data in filter(_MARK_AND_DIGIT.search, texts):
                    if found := _FRACTION_CELL.findall(b"\n" + data):
                        return cells | {cell.decode() for cell in found}
        return cells

    def _batches(self, request: Request) -> Iterator[Batch]:
        first, line = 0, self._skip + 1
        # Each column of a piece has a fixed cost, so a wide or long table needs more rows in one, if memory allows.
        wide = 1 + len(request.columns) // 256
        long = self._file.size > _LONG_FILE and Budget(None).free > _ROOM_FOR_LONG_PIECES
        size = PIECE * min(wide + 3 * (long and not request.values), 2 if request.values else 8)
        with self._file.unchanging(), closing(self._file.lines(size, self._skip)) as text:
            for data, last, parsed in self._parsed(self._cutter.pieces(text), request):
                irregular = last and self.ends_irregularly(self._last_rows(data), first)
                if parsed and not irregular and not self.has_totals(first, parsed[0].rows):
                    batch, lines = parsed
                    batch.first = first
                    batch.lines = range(line, line + lines) if lines == batch.rows else None
                else:
                    batch, lines = self._parsed_by_csv(data, first, line, request, last)
                yield batch
                first, line = first + batch.rows, line + lines

    def _parsed(
        self, texts: Iterator[bytes], request: Request
    ) -> Iterator[tuple[bytes, bool, tuple[Batch, int] | None]]:
        """Each piece, whether it is the last, and what Arrow made of it."""
        opening = list(islice(texts, 3))
        if sum(map(len, opening)) <= PIECE and len(opening) < 3:
            return iter([(b"".join(opening), True, None)])
        from gradfit.data.readers.arrow_csv import ArrowCsvReader

        reader = ArrowCsvReader(self, self._sep, self._sample, request)
        # Each column of a parsed piece takes a few kB, so where memory is short, wide pieces aren't parsed ahead.
        run = map if request.values and len(request.columns) > _VERY_WIDE else ordered_map

        def parse(piece: tuple[bytes, bool]) -> tuple[bytes, bool, tuple[Batch, int] | None]:
            data, last = piece
            parsed = reader.parse(data)
            spans_lines = parsed is not None and parsed[0].rows != parsed[1]
            return data, last, None if spans_lines and self._cutter.may_have_stray_pair(data) else parsed

        return run(parse, _marking_the_last(chain(opening, texts)))

    def _last_rows(self, data: bytes) -> list[list[str]]:
        lines = data[-_HEAD:].decode(errors="ignore").split("\n")[len(data) > _HEAD :]
        filled = (line for line in reversed(lines) if line.strip(self._sep + ' "'))
        return [split_line(line, self._sep) for line in islice(filled, TAIL_ROWS)][::-1]

    def _parsed_by_csv(self, data: bytes, first: int, line: int, request: Request, last: bool) -> tuple[Batch, int]:
        reader = csv.reader(io.StringIO(self._cutter.mended(data).decode()), delimiter=self._sep)
        rows: list[Row] = []
        lines, end = [], 0
        try:
            for row in reader:
                # With one column, an empty line is how a spreadsheet saves a gap, and predictions must keep its place.
                if len(row) > 1 or (row and not row[0].isspace()) or len(self.names) == 1:
                    rows.append(row or [""])
                    lines.append(line + end)
                end = reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.origin}, line {line + end}: {error}.") from None
        return self.batch_of(rows, lines, first, request, last), end


def _marking_the_last(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """A short piece at the end joins the one before it, so that the last has all the footnotes."""
    held = next(pieces)
    for piece in pieces:
        if len(piece) < min(PIECE, _HEAD) // 2:
            held += piece
        else:
            yield held, False
            held = piece
    yield held, True
