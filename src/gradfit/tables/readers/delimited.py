"""CSV, TSV and space-separated text.

The ``csv`` module is the authority: it reads small files, and any piece of a large one that Arrow's far quicker
parser can't take as it stands, so that a fault is always reported with its line.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from gradfit.errors import InputError
from gradfit.sources.threads import ordered_map
from gradfit.tables.cells import Batch, Request
from gradfit.tables.numerals import find_decimal
from gradfit.tables.options import WHITESPACE, ReadOptions
from gradfit.tables.readers.files import File, whole_lines
from gradfit.tables.readers.layout import Hints, LaidOutTable, Row, is_value
from gradfit.tables.readers.quotes import LONGEST_CELL, pieces, squeezed

PIECE = 2 << 20  # characters. Below this, importing Arrow takes longer than parsing without it.
_HEAD = 1 << 18
_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins, since commas also occur within cells


class DelimitedTable(LaidOutTable):
    def __init__(self, file: File, options: ReadOptions, hints: Hints) -> None:
        self._file, self.origin = file, file.origin
        self._skip = options.skip or 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CELL))
        with self._opened() as stream:
            head = whole_lines(stream, _HEAD, self.origin)
            while (
                head.count("\n") < 20 and len(head) < LONGEST_CELL and (more := whole_lines(stream, _HEAD, self.origin))
            ):
                head += more
        if "\0" in head[:1000]:
            raise file.wrong_encoding()
        head = head.removeprefix("\ufeff")
        self._sep = options.sep or _find_separator(head)
        reader = _reader(head, self._sep)
        rows, ends = [], [0]
        for row in islice(reader, 2000):
            rows.append(row)
            ends.append(reader.line_num)
        start = self.lay_out([_without_hash(row, self._sep) for row in rows[:3]] + rows[3:], options, hints)
        self._skip += ends[start]
        self._sample = rows[start:]
        self.decimal = options.decimal or find_decimal(chain(*self._sample), self._sep, hints.decimal)
        if self.decimal == "," and not options.decimal:
            self.notes += (f"Read {self.origin} with a decimal comma.",)

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        with self._file.text() as stream:
            for _ in islice(stream, self._skip):
                pass
            yield stream

    def batches(self, request: Request) -> Iterator[Batch]:
        first, line = 0, self._skip + 1
        with self._opened() as stream:
            try:
                for text, quick in self._parsed(stream, request):
                    batch, lines = quick or self._slowly(text, first, line, request)
                    if quick:
                        batch.first, batch.lines = first, range(line, line + lines) if lines == batch.rows else None
                    yield batch
                    first, line = first + batch.rows, line + lines
            except InputError:
                self._file.check_unchanged()  # a half-written row is a symptom
                raise
        self._file.check_unchanged()

    def _parsed(self, stream: IO[str], request: Request) -> Iterator[tuple[str, tuple[Batch, int] | None]]:
        texts = pieces(stream, self._sep, PIECE, self.origin)
        opening = [text.removeprefix("\ufeff") for text in islice(texts, 2)] or [""]
        if len(opening) == 1:
            return iter([(opening[0], None)])
        from gradfit.tables.readers.quick import QuickParser

        parser = QuickParser(self, self._sep, self._sample, request)
        return ordered_map(lambda text: (text, parser.parse(text)), chain(opening, texts))

    def _slowly(self, text: str, first: int, line: int, request: Request) -> tuple[Batch, int]:
        reader = csv.reader(io.StringIO(text), delimiter=self._sep)
        rows, lines, end = [], [], 0
        try:
            for row in reader:
                if len(row) > 1 or (row and not row[0].isspace()):
                    rows.append(row)
                    lines.append(line + end)
                end = reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.origin}, line {line + end}: {error}.") from None
        return self.batch_of(rows, lines, first, request), end


def _reader(text: str, sep: str) -> "csv._reader":
    return csv.reader(io.StringIO(squeezed(text, sep)), delimiter=sep, skipinitialspace=True)


def _without_hash(row: Row, sep: str) -> Row:
    """NumPy and gnuplot write a header as a comment: "# x y"."""
    if len(row) > 1 and not any(map(is_value, row[1:])):
        if sep == WHITESPACE and row[0] == "#":
            return row[1:]
        return [row[0].removeprefix("# "), *row[1:]]
    return row


def _find_separator(head: str) -> str:
    """The one that cuts most rows into the same number of cells, and leaves most of those cells as values."""
    head = "\n".join(head.split("\n", 150)[:150])
    merits = {sep: _merit(head, sep) for sep in _SEPARATORS if sep in head}
    best = max(merits, key=lambda sep: merits[sep][0] * (1 + merits[sep][1]), default=",")
    agreement, values = merits.get(best, (0, 0))
    if values:
        return best
    # Spaces occur within cells too, so they need better evidence.
    spaced_agreement, spaced_values = _merit(head, WHITESPACE)
    return WHITESPACE if spaced_values and spaced_agreement >= max(agreement - 0.1, 0.5) else best


def _merit(head: str, sep: str) -> tuple[float, float]:
    """The share of rows that have the usual number of cells, and the share of their cells that are values."""
    rows = [row for row in _reader(head, sep) if any(row)]
    lengths = Counter(len(row) for row in rows[len(rows) // 2 :])
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    if usual == 1:
        return 0, 0
    agreeing = [row for row in rows if len(row) == usual]
    cells = [cell.strip() for row in agreeing[-10:] for cell in row[:50] if cell.strip()]
    return len(agreeing) / len(rows), sum(map(is_value, cells)) / max(len(cells), 1)
