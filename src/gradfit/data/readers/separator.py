"""Finding what separates the cells of delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from gradfit.data.readers.header import Row, later_rows
from gradfit.data.readers.quotes import split_line, squeezed
from gradfit.data.types.kinds import is_value
from gradfit.options import WHITESPACE

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins, since commas also occur within cells
# Quoted cells and decimal fractions come first, so a bare comma matches only outside them.
_COMMAS = re.compile(rb'"[^"\n]*"|(?<![^\s;|])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^\s;|])|,')


def _readings(head: bytes, sep: str) -> Iterator[list[Row]]:
    """The rows as quoting has them, then line by line in case a stray quote swallows some."""
    text = squeezed(head, sep).decode()
    yield [row for row in csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True) if any(row)]
    if '"' in text:
        yield [row for line in text.split("\n") if any(row := split_line(line, sep))]


def find_width(head: bytes, sep: str) -> int:
    """How many cells most rows have."""
    return max((_agreement(rows) for rows in _readings(_top(head), sep)), key=lambda found: found[0])[1]


def find_separator(head: bytes, decimal_comma: bool) -> str:
    """The one that cuts most rows into the same number of cells, and leaves most of those cells as values.

    ``decimal_comma`` decides for a file whose rows are all like 1,5: it has one column, and not two.
    """
    head = _top(head)
    merits = {sep: _merit(head, sep) for sep in _SEPARATORS if sep.encode() in head}
    if "," in merits and all(match[0] != b"," for match in _COMMAS.finditer(head)):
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


def _top(head: bytes) -> bytes:
    return b"\n".join(head.split(b"\n", 150)[:150])


def _merit(head: bytes, sep: str) -> tuple[float, float]:
    """The share of rows that have the usual number of cells, and the share of their cells that are values."""
    rows = max(_readings(head, sep), key=lambda rows: _agreement(rows)[0])
    share, usual = _agreement(rows)
    agreeing = [row for row in rows if len(row) == usual > 1]
    cells = [cell.strip() for row in agreeing[-10:] for cell in row[:50] if cell.strip()]
    return share, sum(map(is_value, cells)) / max(len(cells), 1)


def _agreement(rows: list[Row]) -> tuple[float, int]:
    """The share of rows that have the usual number of cells, and that number. A single cell is no agreement."""
    lengths = Counter(map(len, later_rows(rows)))
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    return (sum(len(row) == usual for row in rows) / len(rows) if usual > 1 else 0), usual
