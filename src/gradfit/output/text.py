"""Users' text on a terminal."""

import unicodedata
from collections.abc import Sequence

_WIDEST_NAME = 48  # a longer one pushes its own row out, not the whole table


def printable(text: str) -> str:
    """With control characters spelled out, so that a cell of a file can't steer the terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1] for char in text
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table whose first column is set left, and the others right."""
    names = [printable(row[0]) for row in rows]
    name_width = min(max(map(_width, names)), _WIDEST_NAME)
    widths = [max(map(len, column)) + 3 for column in zip(*(row[1:] for row in rows), strict=True)]
    return [
        (name + " " * (name_width - _width(name)) + "".join(map(str.rjust, row[1:], widths))).rstrip()
        for name, row in zip(names, rows, strict=True)
    ]


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
