"""Cutting delimited text into pieces that end between rows, though a quoted cell may span lines.

Many programs never quote, so a cell of theirs may simply begin with a quote, as in "great or 15". Such a stray
quote is known by the lines that it would swallow: they are whole rows as they stand.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.data.types.kinds import is_value
from gradfit.errors import InputError
from gradfit.options import WHITESPACE
from gradfit.output.wording import shown

LONGEST_CELL = 1 << 24
_QUOTE, _NEWLINE = ord('"'), ord("\n")


def squeezed(data: bytes, sep: str) -> bytes:
    """With single spaces between cells, if runs of spaces and tabs separate them."""
    return b"\n".join(b" ".join(line.split()) for line in data.split(b"\n")) if sep == WHITESPACE else data


def split_line(line: str, sep: str) -> list[str]:
    """The cells of one line, in which a quote counts only if it encloses a whole cell."""
    if '"' not in line:
        return line.split(sep)
    edge = re.escape(sep)
    cells = re.findall(rf'(?: *+"((?:[^"]++|"")*+)" *?|([^{edge}]*+)){edge}', line + sep)
    return [quoted or plain for quoted, plain in cells]


class RowCutter:
    """For a table whose rows have ``width`` cells."""

    def __init__(self, sep: str, width: int, origin: str) -> None:
        self._sep, self._width, self._origin = sep, width, origin

    def pieces(self, lines: Iterable[bytes], whole: bool = True) -> Iterator[bytes]:
        """Whole rows, in the one form that both parsers read alike.

        whole: False if these are only the file's first lines, whose last row may be cut short.
        """
        unfinished = b""
        for data in lines:
            data, unfinished = unfinished + squeezed(data, self._sep), b""
            if b'"' in data and not self._is_regular(data):
                data, unfinished = self._regular(data.decode(), ended=False)
            if len(unfinished) > LONGEST_CELL:
                data, unfinished = (data + self._regular(unfinished.decode(), ended=True)[0]), b""
            if data:
                yield data
        if unfinished:
            try:
                yield self._regular(unfinished.decode(), ended=True)[0]
            except InputError:
                if whole:
                    raise

    def _is_regular(self, piece: bytes) -> bool:
        """A quick proof for the usual file: every quote opens a cell, closes one, or is doubled."""
        data = np.frombuffer(piece, np.uint8)
        quotes = np.flatnonzero(data == _QUOTE)
        if len(quotes) % 2 or not self._sep.isascii():
            return False
        edges = np.zeros(256, bool)
        edges[[ord(self._sep), _NEWLINE, _QUOTE]] = True
        # The text ends with a newline, which also serves as what comes before its start.
        return bool(edges.take(data.take(quotes[::2] - 1)).all() and edges.take(data.take(quotes[1::2] + 1)).all())

    def mended(self, piece: bytes) -> bytes:
        """With any pair of stray quotes escaped. ``pieces`` leaves this to the parsers, which see the need."""
        return self._regular(piece.decode(), ended=True)[0] if self.may_have_stray_pair(piece) else piece

    def may_have_stray_pair(self, piece: bytes) -> bool:
        """Whether quotes enclose a line break that has a whole row after it."""
        if b'"' not in piece or not self._sep.isascii():
            return False
        data = np.frombuffer(piece, np.uint8)
        breaks = np.flatnonzero(data == _NEWLINE)
        enclosed = np.flatnonzero(np.flatnonzero(data == _QUOTE).searchsorted(breaks[:-1]) % 2)
        separators = np.flatnonzero(data == ord(self._sep)).searchsorted(breaks)
        suspects = enclosed[separators[enclosed + 1] - separators[enclosed] >= self._width - 1]
        return any(self._are_rows([piece[breaks[at] + 1 : breaks[at + 1]].decode()]) for at in suspects.tolist())

    def _regular(self, text: str, ended: bool) -> tuple[bytes, bytes]:
        """The whole rows, with stray quotes escaped and no spaces round quoted cells, and the text after them.

        ended: whether no more text follows, so that an open quote will never be closed.
        """
        edge, spaces = re.escape(self._sep), "" if self._sep == WHITESPACE else " *+"
        quoted = re.compile(rf'(?<![^{edge}\n]){spaces}("(?:[^"]++|"")*+("?))(?:{spaces}(?=[{edge}\n])|(?=(.))|\Z)')
        plain = re.compile(rf"[^{edge}\n]*")
        parts: list[str] = []
        done = row_start = row_parts = 0
        while match := quoted.search(text, done):
            parts.append(text[done : match.start()])
            if (newline := text.rfind("\n", done, match.start())) >= 0:
                parts[-1:] = text[done : newline + 1], text[newline + 1 : match.start()]
                row_start, row_parts = newline + 1, len(parts) - 1
            cell, done, closed = match[1], match.end(), match[2] and not match[3]
            if not match[2] and not ended:
                return "".join(parts[:row_parts]).encode(), text[row_start:].encode()
            if "\n" in cell or (match[3] and self._sep in cell):
                if closed:
                    lines = text[row_start : text.index("\n", done)].split("\n")
                    stray = '""' not in cell and self._are_rows(lines)  # only a program that quotes doubles them
                else:
                    line = text[row_start : text.index("\n", match.start())]
                    stray = len(split_line(line, self._sep)) == self._width
                if stray and (literal := plain.match(text, match.start(1))):
                    cell, done = '"' + literal[0].replace('"', '""') + '"', literal.end()
                elif not closed and "\n" in cell:
                    line = cell.partition("\n")[0]
                    raise InputError(f"{self._origin} has a quote that is never closed, in {shown(line)}.")
            parts.append(cell)
        return "".join((*parts, text[done:])).encode(), b""

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether each line is a row. Prose has commas too, so unless tabs separate the cells, two must be values."""
        needed = 0 if self._sep == "\t" else 2
        valued = set(range(self._width))
        for line in filter(None, lines):
            cells = split_line(line, self._sep)
            if len(cells) != self._width or self._width == 1:
                return False
            if needed:
                valued = {at for at in valued if is_value(cells[at].strip())}
        return len(valued) >= needed
