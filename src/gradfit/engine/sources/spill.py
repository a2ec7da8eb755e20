"""Rows that don't fit in memory: kept in a temporary file, and brought in a block at a time.

The file has no name, so it vanishes with the last object that uses it, or with the process however that ends.
"""

from __future__ import annotations

import functools
import io
import math
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any, cast

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.budget import SURELY_FITS, Budget, address_limit
from gradfit.engine.sources.threads import ordered_map, single_threaded_blas, thread_count, using_threads
from gradfit.errors import InputError

Chunk = dict[Hashable, Array]
_ALIGNMENT = 64
# Without it Linux refuses a private mapping that is larger than memory. Python names the flag only from 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


def temporary_file() -> IO[bytes]:
    import tempfile

    with writing_to_disk():
        return tempfile.TemporaryFile(prefix="gradfit-")


@contextmanager
def writing_to_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        import tempfile

        raise InputError(
            f"Can't keep the rows in the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Free some disk space there, or set TMPDIR to a folder with more."
        ) from None


@dataclass(frozen=True)
class _Extent:
    """Where a chunk lies in the file, and the type, shape and offset of each of its arrays."""

    start: int
    size: int
    arrays: dict[Hashable, tuple[np.dtype, tuple[int, ...], int]]


class _SpillFile:
    """Chunks on disk. The pages of one count as the process's memory only until its arrays are dropped."""

    def __init__(self) -> None:
        self._file = temporary_file()
        self.close = weakref.finalize(self, _discard, self._file)
        self._size = 0
        self._pages: mmap.mmap | None = None
        self._lock = threading.Lock()
        # A mapping of the whole file would count against an address limit, and on Windows against the page file.
        self._maps = hasattr(mmap, "MADV_DONTNEED") and address_limit() == math.inf

    def write(self, chunk: Chunk) -> _Extent:
        file, arrays = self._file, {}
        with self._lock, writing_to_disk():
            file.seek(0, os.SEEK_END)  # reading moves the position, and on some systems so does mapping
            file.write(bytes(-file.tell() % mmap.PAGESIZE))
            start = file.tell()
            for key, array in chunk.items():
                arrays[key] = (array.dtype, array.shape, file.tell() - start)
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
            file.flush()
            self._size = file.tell()
        return _Extent(start, self._size - start, arrays)

    def read(self, extent: _Extent) -> Chunk:
        if pages := self._mapping(extent.start + extent.size):
            data = np.frombuffer(pages, np.uint8, extent.size, extent.start)
            pages.madvise(mmap.MADV_WILLNEED, extent.start, extent.size)
            weakref.finalize(data, pages.madvise, mmap.MADV_DONTNEED, extent.start, extent.size).atexit = False
        else:
            data = np.empty(extent.size, np.uint8)
            with self._lock:
                self._file.seek(extent.start)
                cast(io.BufferedIOBase, self._file).readinto(data.data)
        return {key: np.ndarray(shape, dtype, data, offset) for key, (dtype, shape, offset) in extent.arrays.items()}

    def _mapping(self, end: int) -> mmap.mmap | None:
        """One mapping serves every pass, since Python on macOS flushes the disk for each new one."""
        with self._lock:
            if self._maps and (self._pages is None or len(self._pages) < end):
                # A private mapping makes the arrays writable, so that Numba needs no second version of its kernels.
                flags = mmap.MAP_PRIVATE | (_NO_RESERVE if sys.platform == "linux" else 0)
                try:
                    self._pages = mmap.mmap(self._file.fileno(), self._size, flags)
                except OSError:  # the system won't promise that much memory
                    self._maps, self._pages = False, None
            return self._pages


class Store:
    """A list of chunks of arrays, which moves to disk when it outgrows its share of the budget."""

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self._chunks: list[Chunk] = []
        self._extents: list[_Extent] = []
        self._file: _SpillFile | None = None
        self.size = 0

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def __len__(self) -> int:
        return len(self._chunks) + len(self._extents)

    def append(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)
        self.size += sum(array.nbytes for array in chunk.values())
        if not self.spilled and self._budget and self.size > SURELY_FITS and self.size > self._budget.shares.rows:
            self._file = _SpillFile()
        if self._file:
            self._extents += map(self._file.write, self._chunks)
            self._chunks.clear()

    def __getitem__(self, index: int) -> Chunk:
        return self._chunks[index] if self._file is None else self._file.read(self._extents[index])

    def release(self, index: int) -> None:
        """Forget a chunk that won't be asked for again."""
        if self._file is None:
            self._chunks[index] = {}

    def clear(self) -> None:
        if self._file is not None:
            self._file.close()
        self._chunks, self._extents, self._file, self.size = [], [], None, 0


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries once more to write what a full disk refused
        file.close()


class SpillSource(Source):
    """Blocks that are made afresh for every pass, a few ahead of the one in use."""

    def __init__(self, loaders: Sequence[Callable[[], Block]], budget: Budget) -> None:
        self._budget, self.spare_bytes = budget, budget.shares.solver
        self.rows = self.columns = self.entries = 0
        self._loaders: list[tuple[Callable[[], Block], int]] = []
        for load, (rows, columns, entries) in zip(loaders, ordered_map(_measure, loaders), strict=True):
            if rows:
                self._loaders.append((load, self.rows))
            self.rows, self.columns, self.entries = self.rows + rows, columns, self.entries + entries

    def _block(self, index: int) -> Block:
        load, first = self._loaders[index]
        return replace(load(), first=first)

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        with single_threaded_blas, using_threads(min(thread_count(), self._budget.threads)):
            results = ordered_map(lambda index: task(self._block(index), *args), range(len(self._loaders)))
            return functools.reduce(merge, results)

    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        def changed(index: int) -> Block:
            return change(self._block(index), *args)

        return SpillSource([functools.partial(changed, index) for index in range(len(self._loaders))], self._budget)

    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        count = len(self._loaders)
        return ordered_map(self._block, range(count) if rng is None else rng.permutation(count))


def _measure(load: Callable[[], Block]) -> tuple[int, int, int]:
    block = load()
    return block.rows, block.columns, block.entries
