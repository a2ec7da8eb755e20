"""The pieces of a table that workers open one by one: a Dask frame's partitions, or files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gradfit.data import ReadOptions
from gradfit.data.cluster.alignment import partition, same
from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Input
from gradfit.data.readers.names import series_name
from gradfit.data.readers.paths import STDIN, file_names, is_frame, is_stream, is_table
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.workers import Workers
from gradfit.errors import InputError


def is_dask_frame(data: Any) -> bool:
    return is_dask(data) and hasattr(type(data), "columns") and data.ndim == 2


@dataclass(frozen=True)
class FilePiece:
    """``stamp`` is its size and time when it was listed. A file is read again whenever a worker is lost."""

    path: str
    stamp: tuple[int, int]

    def contents(self, values: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        if _stamp(self.path) != self.stamp:
            raise InputError(f"{self.path!r} changed during the fit. Try again when nothing is writing to it.")
        return self.path, {}

    def label(self, source: Input) -> None:
        """A file names itself."""


@dataclass(frozen=True)
class FramePiece:
    """A partition, with a value for each of ``roles``. ``names`` are the columns' names in the whole frame."""

    number: int
    roles: tuple[str, ...]
    names: tuple[str, ...] | None

    def contents(self, values: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        return values[0], dict(zip(self.roles, values[1:], strict=True))

    def label(self, source: Input) -> None:
        source.table.origin = f"partition {self.number} of the data frame"
        source.table.names = self.names or source.table.names


Piece = FilePiece | FramePiece
Located = tuple[Piece, list[Any]]  # with the parts whose values it is opened on


@contextmanager
def opened(piece: Piece, values: Sequence[Any], options: ReadOptions, hints: Hints) -> Iterator[Input]:
    data, arrays = piece.contents(values)
    with Input(data, options, hints, arrays) as source:
        piece.label(source)
        yield source


def empty_like(frame: Any, arrays: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A Dask frame, and the arrays beside it, without their rows."""
    import pandas

    return frame._meta, {role: pandas.Series([], dtype=float, name=series_name(each)) for role, each in arrays.items()}


def find_pieces(
    workers: Workers, data: Any, arrays: dict[str, Any], names: tuple[str, ...] | None = None
) -> list[Located]:
    if is_dask_frame(data):
        parts = partition(workers, data, arrays)
        return [(FramePiece(at, tuple(arrays), names), parts.inputs(at)) for at in range(len(parts.data))]
    if is_frame(data):
        return [
            (
                FramePiece(0, tuple(arrays), names),
                workers.map([(same, [], (each,)) for each in (data, *arrays.values())]),
            )
        ]
    if is_stream(data):
        raise InputError("A cluster's workers can't read this process's stream of batches. Give them files.")
    if not is_table(data):
        raise InputError(f"Expected files or a data frame, whose columns have names, but got {type(data).__name__}.")
    if arrays:
        raise InputError(f"With a file, the {next(iter(arrays))} must be a column's name or position.")
    patterns = [os.path.expanduser(os.fspath(each)) for each in (data if isinstance(data, list | tuple) else [data])]
    if STDIN in patterns:
        raise InputError("A cluster's workers can't read standard input. Give them files.")
    [files] = workers.results([(_list_files, [], (os.getcwd(), patterns))])
    return [(file, []) for file in files]


def _list_files(folder: str, patterns: list[str]) -> list[FilePiece]:
    """On a worker, since the caller's machine may not have the files."""

    def absolute(pattern: str) -> str:
        path = pattern if "://" in pattern else os.path.join(folder, pattern)
        return path if os.path.exists(path) or path == pattern else os.path.join(glob.escape(folder), pattern)

    return [FilePiece(path, _stamp(path)) for path in file_names([*map(absolute, patterns)])]


def _stamp(path: str) -> tuple[int, int]:
    if not os.path.isfile(path):
        raise InputError(f"{path!r} isn't a file on every worker. They must all see the same files, at the same paths.")
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
