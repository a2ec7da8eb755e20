"""Cutting delimited text into pieces that end between rows, though a quoted cell may span lines."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from gradfit.errors import InputError
from gradfit.tables.cells import shown
from gradfit.tables.options import WHITESPACE
from gradfit.tables.readers.files import whole_lines

LONGEST_CELL = 1 << 24
_QUOTE = ord('"')


def pieces(stream: IO[str], sep: str, size: int, origin: str) -> Iterator[str]:
    """Whole rows, about ``size`` characters at a time, in the one form that both parsers read alike."""
    unfinished = ""
    while text := whole_lines(stream, max(size, len(unfinished)), origin):
        text = unfinished + squeezed(text, sep)
        text, cut = _regular(text, sep, origin) if '"' in text else (text, len(text))
        unfinished = text[cut:]
        if len(unfinished) > LONGEST_CELL:
            break
        if cut:
            yield text[:cut]
    if unfinished:
        raise _unclosed(unfinished, origin)


def squeezed(text: str, sep: str) -> str:
    """With single spaces between cells, if runs of spaces and tabs separate them."""
    return "\n".join(" ".join(line.split()) for line in text.split("\n")) if sep == WHITESPACE else text


def _regular(text: str, sep: str, origin: str) -> tuple[str, int]:
    """The text without spaces round its quoted cells, and where its last whole row ends."""
    if _quotes_pair_up(text, sep):
        return text, len(text)
    edge, spaces = re.escape(sep), "" if sep == WHITESPACE else " *+"
    quoted = re.compile(rf'(?<![^{edge}\n]){spaces}("(?:[^"]++|"")*+("?))(?:{spaces}(?=[{edge}\n])|(?=(.))|\Z)')
    left_open = False

    def trimmed(match: re.Match[str]) -> str:
        nonlocal left_open
        left_open = not match[2]
        if match[3] and "\n" in match[1]:  # it was closed by the quote that opens another cell
            raise _unclosed(match[1], origin)
        return match[1]

    text = quoted.sub(trimmed, text)
    if not left_open:
        return text, len(text)
    masked = quoted.sub(lambda match: "x" * len(match[0]), text)
    return text, masked.rfind("\n") + 1


def _quotes_pair_up(text: str, sep: str) -> bool:
    """A quick proof for the usual file: every quote opens a cell, closes one, or is doubled."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    if len(quotes) % 2 or not sep.isascii():
        return False
    edges = np.zeros(256, bool)
    edges[[ord(sep), ord("\n"), _QUOTE]] = True
    # The text ends with a newline, which also serves as what comes before its start.
    return bool(edges[data[quotes[::2] - 1]].all() and edges[data[quotes[1::2] + 1]].all())


def _unclosed(text: str, origin: str) -> InputError:
    line = text.partition("\n")[0]
    return InputError(f"{origin} has a quote that is never closed, in {shown(line)}.")
