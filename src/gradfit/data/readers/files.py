"""Opening a file or standard input, as often as needed, as bytes or as text."""

import codecs
import io
import os
import re
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import IO, Any

from gradfit.data.readers.paths import STDIN, PartitionFile
from gradfit.engine.sources.spill import temporary_file, writing_to_disk
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_LONGEST_LINE = 1 << 26


class File:
    """One input. A pipe can be read only once, so it is first copied to a temporary file."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.origin = "standard input" if name == STDIN else name if name.isprintable() else repr(name)
        self._name, self._encoding = name, encoding
        self.partition = name.columns if isinstance(name, PartitionFile) else {}
        self._copy: IO[bytes] | None = None
        self._stamp = self._current_stamp()
        self.size = self._stamp[0] if self._stamp else 0
        with self._reading():
            if name == STDIN:
                self._copy = _copied(sys.stdin.buffer)
            elif not os.path.isfile(name):
                with open(name, "rb") as pipe:
                    self._copy = _copied(pipe)
        with self.opened() as stream:
            self.start = stream.read(8)

    @contextmanager
    def opened(self) -> Iterator[IO[Any]]:
        with self._reading(), open(self._name, "rb") if self._copy is None else shared_reader(self._copy) as stream:
            yield stream

    def lines(self, size: int, skip: int = 0) -> Generator[bytes, None, None]:
        """Whole lines as UTF-8, about ``size`` bytes at a time, each ending with a bare newline."""
        for data in self._cut_at_lines(size):
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if skip:
                *skipped, data = data.split(b"\n", skip)
                skip -= len(skipped)
            if data:
                yield data

    def _cut_at_lines(self, size: int) -> Iterator[bytes]:
        with self.opened() as stream:
            for magic, module in _COMPRESSIONS.items():
                if re.match(magic, self.start):
                    stream = import_module(module).open(stream)
            text = io.TextIOWrapper(stream, self._encoding, newline="") if self._encoding else None
            rest, opening = bytearray(), True
            while data := text.read(size).encode() if text else stream.read(size):
                if opening:
                    data, opening = data.removeprefix(codecs.BOM_UTF8), False
                # A return at the very end may yet be followed by its newline.
                cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
                if cut:
                    whole, rest = b"".join((rest, memoryview(data)[:cut])), bytearray()
                    yield _validated(whole)
                rest += data[cut:]
                if len(rest) > _LONGEST_LINE:
                    raise InputError(f"{self.origin} has a line of more than {_LONGEST_LINE:,} bytes, the limit.")
            if rest:
                yield _validated(bytes(rest) + b"\n")

    def changed(self) -> bool:
        return self._copy is None and self._current_stamp() != self._stamp

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Refuse what was read in this block if the file changed. A half-written row is then only a symptom."""
        try:
            yield
        except InputError:
            if not self.changed():
                raise
        if self.changed():
            raise InputError(f"{self.origin} changed while it was being read. Try again when nothing is writing to it.")

    def close(self) -> None:
        if self._copy is not None:
            self._copy.close()

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._name)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(
                f"{self.origin} is not {shown(self._encoding) if self._encoding else 'UTF-8'} text, Parquet or a "
                f"workbook. If it is text, name its encoding: {option('encoding', 'gbk')} for GBK, which Excel writes "
                "in Chinese Windows, or cp1252, big5 or utf-16."
            ) from None
        except (OSError, EOFError, zlib.error, import_module("lzma").LZMAError) as error:
            raise InputError(f"Can't read {self.origin}: {getattr(error, 'strerror', None) or error}.") from None


def _validated(data: bytes) -> bytes:
    if not data.isascii():
        data.decode()
    return data


def _copied(pipe: IO[bytes]) -> IO[bytes]:
    copy = temporary_file()
    while piece := pipe.read(1 << 20):
        with writing_to_disk():
            copy.write(piece)
            copy.flush()
    return copy


def shared_reader(shared: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Cursor(shared))


class _Cursor(io.RawIOBase):
    """A position of its own in a file that others read too."""

    def __init__(self, shared: Any) -> None:
        self._shared, self._position = shared, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._shared.seek(self._position)
        self._position = self._shared.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._shared.seek(self._position)
        count = self._shared.readinto(buffer)
        self._position += count
        return count
