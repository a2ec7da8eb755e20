"""CSV, TSV and space-separated text.

The ``csv`` module is the authority: it reads small files, and any piece of a large one that Arrow's far quicker
parser can't take as it stands, so that a fault is always reported with its line.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from gradfit.errors import InputError
from gradfit.sources.budget import MB, Budget
from gradfit.sources.threads import ordered_map
from gradfit.tables.options import WHITESPACE, ReadOptions
from gradfit.tables.readers.files import File
from gradfit.tables.readers.layout import Hints, LaidOutTable, is_value
from gradfit.tables.readers.names import MAX_COLUMNS, too_wide
from gradfit.tables.readers.quotes import LONGEST_CELL, pieces, squeezed
from gradfit.tables.values.cells import Batch, Request
from gradfit.tables.values.numerals import find_decimal
from gradfit.tables.values.spellings import loose

PIECE = 2 << 20  # bytes. Below this, importing Arrow takes longer than parsing without it.
_LONG_FILE, _ROOM_FOR_LONG_PIECES = 64 * MB, 4000 * MB
_HEAD = 1 << 18
_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins, since commas also occur within cells
_JSON = re.compile(rb'[\s\[]*\{\s*"[^"\n]*"\s*:')
_QUOTED_OR_FRACTION = re.compile(rb'"[^"\n]*"|(?<![^\s;|])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^\s;|])')


class DelimitedTable(LaidOutTable):
    def __init__(self, file: File, options: ReadOptions, hints: Hints) -> None:
        self._file, self.origin = file, file.origin
        self._skip = options.skip or 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CELL))
        head = b""
        with closing(file.lines(_HEAD, self._skip)) as lines:
            while head.count(b"\n") < 20 and len(head) < LONGEST_CELL and (more := next(lines, b"")):
                head += more
        if not options.sep and _JSON.match(head):
            raise InputError(
                f"{self.origin} holds JSON, not a table. Save rows as CSV or Parquet. A saved model goes first, as in: "
                "gradfit predict MODEL DATA."
            )
        lone = loose(head[:1000].partition(b"\n")[0].decode(errors="ignore").strip('"')) in hints.names
        self._sep = options.sep or _find_separator(head, lone or options.decimal == ",")
        reader = _reader(head, self._sep)
        rows, ends = [], [0]
        for row in islice(reader, 2000):
            if len(row) > MAX_COLUMNS + 1:
                raise too_wide(len(row), self.origin)
            # NumPy and gnuplot write a header as a remark, "# x y", whose hash is no cell.
            remark = self._sep == WHITESPACE and len(row) > 1 and row[0] == "#"
            rows.append([f"# {row[1]}", *row[2:]] if remark else row)
            ends.append(reader.line_num)
        if re.match(rb'".+"\n"1"', head) and {len(row) for row in rows[1:] if row} == {len(rows[0]) + 1}:
            rows[0].insert(0, "")  # R's write.table gives its row numbers no heading
        start = self.lay_out(rows, options, hints)
        self._skip += ends[start]
        self._sample = rows[start:]
        self.decimal = options.decimal or find_decimal(chain(*self._sample), self._sep, hints.decimal)
        if self.decimal == "," and not options.decimal:
            self.notes += (f"Read {self.origin} with a decimal comma.",)

    def batches(self, request: Request) -> Iterator[Batch]:
        first, line = 0, self._skip + 1
        # Each column of a piece has a fixed cost, so a wide or long table needs more rows in one, if memory allows.
        wide = 1 + len(request.columns) // 256
        long = self._file.size > _LONG_FILE and Budget(None).free > _ROOM_FOR_LONG_PIECES
        size = PIECE * min(wide + 3 * (long and not request.values), 2 if request.values else 8)
        with self._file.unchanging(), closing(self._file.lines(size, self._skip)) as text:
            for data, quick in self._parsed(pieces(text, self._sep, self.origin), request):
                batch, lines = quick or self._slowly(data.decode(), first, line, request)
                if quick:
                    batch.first = first
                    batch.lines = range(line, line + lines) if lines == batch.rows else None
                yield batch
                first, line = first + batch.rows, line + lines

    def _parsed(self, texts: Iterator[bytes], request: Request) -> Iterator[tuple[bytes, tuple[Batch, int] | None]]:
        opening = list(islice(texts, 3))
        if sum(map(len, opening)) <= PIECE and len(opening) < 3:
            return iter([(b"".join(opening), None)])
        from gradfit.tables.readers.quick import QuickParser

        parser = QuickParser(self, self._sep, self._sample, request)
        return ordered_map(lambda text: (text, parser.parse(text)), chain(opening, texts))

    def _slowly(self, text: str, first: int, line: int, request: Request) -> tuple[Batch, int]:
        reader = csv.reader(io.StringIO(text), delimiter=self._sep)
        rows, lines, end = [], [], 0
        try:
            for row in reader:
                # With one column, an empty line is how a spreadsheet saves a gap, and predictions must keep its place.
                if len(row) > 1 or (row and not row[0].isspace()) or len(self.names) == 1:
                    rows.append(row or [""])
                    lines.append(line + end)
                end = reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.origin}, line {line + end}: {error}.") from None
        return self.batch_of(rows, lines, first, request), end


def _reader(data: bytes, sep: str) -> Any:
    return csv.reader(io.StringIO(squeezed(data, sep).decode()), delimiter=sep, skipinitialspace=True)


def _find_separator(head: bytes, decimal_comma: bool) -> str:
    """The one that cuts most rows into the same number of cells, and leaves most of those cells as values.

    ``decimal_comma`` settles a file whose rows are all like 1,5: it has one column, and not two.
    """
    head = b"\n".join(head.split(b"\n", 150)[:150])
    merits = {sep: _merit(head, sep) for sep in _SEPARATORS if sep.encode() in head}
    if "," in merits and b"," not in _QUOTED_OR_FRACTION.sub(b"", head):
        # Every comma could be a decimal one, and is if anything else separates the cells.
        others = [merit for sep, merit in merits.items() if sep != ","] + [_merit(head, WHITESPACE)]
        if max(others)[0] > 0.5:
            del merits[","]
        elif decimal_comma:
            return ";"
    best = max(merits, key=lambda sep: merits[sep][0] * (1 + merits[sep][1]), default=",")
    agreement, values = merits.get(best, (0, 0))
    if values:
        return best
    # Spaces occur within cells too, so they need better evidence.
    spaced_agreement, spaced_values = _merit(head, WHITESPACE)
    return WHITESPACE if spaced_values and spaced_agreement >= max(agreement - 0.1, 0.5) else best


def _merit(head: bytes, sep: str) -> tuple[float, float]:
    """The share of rows that have the usual number of cells, and the share of their cells that are values."""
    rows = [row for row in _reader(head, sep) if any(row)]
    lengths = Counter(len(row) for row in rows[len(rows) // 2 :])
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    if usual == 1:
        return 0, 0
    agreeing = [row for row in rows if len(row) == usual]
    cells = [cell.strip() for row in agreeing[-10:] for cell in row[:50] if cell.strip()]
    return len(agreeing) / len(rows), sum(map(is_value, cells)) / max(len(cells), 1)
