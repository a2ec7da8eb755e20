"""Cutting delimited text into pieces that end between rows, though a quoted cell may span lines."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.data.options import WHITESPACE
from gradfit.errors import InputError
from gradfit.output.wording import shown

LONGEST_CELL = 1 << 24
_QUOTE = ord('"')


def pieces(lines: Iterable[bytes], sep: str, origin: str) -> Iterator[bytes]:
    """Whole rows, in the one form that both parsers read alike."""
    unfinished = b""
    for data in lines:
        data, unfinished = unfinished + squeezed(data, sep), b""
        if b'"' in data and not _quotes_pair_up(data, sep):
            text, cut = _regular(data.decode(), sep, origin)
            data, unfinished = text[:cut].encode(), text[cut:].encode()
        if len(unfinished) > LONGEST_CELL:
            break
        if data:
            yield data
    if unfinished:
        raise _unclosed(unfinished.decode(), origin)


def squeezed(data: bytes, sep: str) -> bytes:
    """With single spaces between cells, if runs of spaces and tabs separate them."""
    return b"\n".join(b" ".join(line.split()) for line in data.split(b"\n")) if sep == WHITESPACE else data


def _regular(text: str, sep: str, origin: str) -> tuple[str, int]:
    """The text without spaces round its quoted cells, and where its last whole row ends."""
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


def _quotes_pair_up(piece: bytes, sep: str) -> bool:
    """A quick proof for the usual file: every quote opens a cell, closes one, or is doubled."""
    data = np.frombuffer(piece, np.uint8)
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
