"""Finding what separates the cells of delimited text."""

import csv
import io
import re
from collections import Counter
from typing import Any

from gradfit.data.options import WHITESPACE
from gradfit.data.readers.layout import is_value
from gradfit.data.readers.quotes import squeezed

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins, since commas also occur within cells
# Quoted cells and decimal fractions come first, so a bare comma matches only outside them.
_COMMAS = re.compile(rb'"[^"\n]*"|(?<![^\s;|])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^\s;|])|,')


def sample_reader(data: bytes, sep: str) -> Any:
    return csv.reader(io.StringIO(squeezed(data, sep).decode()), delimiter=sep, skipinitialspace=True)


def find_separator(head: bytes, decimal_comma: bool) -> str:
    """The one that cuts most rows into the same number of cells, and leaves most of those cells as values.

    ``decimal_comma`` settles a file whose rows are all like 1,5: it has one column, and not two.
    """
    head = b"\n".join(head.split(b"\n", 150)[:150])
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


def _merit(head: bytes, sep: str) -> tuple[float, float]:
    """The share of rows that have the usual number of cells, and the share of their cells that are values."""
    rows = [row for row in sample_reader(head, sep) if any(row)]
    lengths = Counter(len(row) for row in rows[len(rows) // 2 :])
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    if usual == 1:
        return 0, 0
    agreeing = [row for row in rows if len(row) == usual]
    cells = [cell.strip() for row in agreeing[-10:] for cell in row[:50] if cell.strip()]
    return len(agreeing) / len(rows), sum(map(is_value, cells)) / max(len(cells), 1)
