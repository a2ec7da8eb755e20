"""Telling tables from arrays, and finding the files that an argument stands for."""

import glob
import os
from pathlib import Path
from typing import Any

from gradfit.data.types.spellings import natural_order
from gradfit.errors import InputError

STDIN = "-"
_FRAME_CLASSES = {"DataFrame", "LazyFrame", "Table", "RecordBatch"}
_FRAME_LIBRARIES = {"pandas", "polars", "pyarrow", "narwhals"}


def is_table(data: Any) -> bool:
    """Whether this is a path, a glob, a list of them, "-" for standard input, or a pandas, Polars or Arrow frame."""
    return is_frame(data) or _are_paths(data)


def is_frame(data: Any) -> bool:
    return any(
        kind.__name__ in _FRAME_CLASSES and kind.__module__.partition(".")[0] in _FRAME_LIBRARIES
        for kind in type(data).__mro__
    )


def input_paths(data: Any) -> list[Path]:
    """The files that ``data`` stands for, in reading order: none for a frame or standard input."""
    return [Path(name).resolve() for name in file_names(data) if name != STDIN] if _are_paths(data) else []


def file_names(data: Any) -> list[str]:
    """The arguments with their globs expanded. A path that exists is never taken for a pattern."""
    names = []
    for item in data if isinstance(data, list | tuple) else [data]:
        name = os.path.expanduser(os.fspath(item))
        if os.path.isdir(name):
            raise InputError(f"{name!r} is a folder. Name its files, as in {os.path.join(name, '*.csv')!r}.")
        if name == STDIN or os.path.exists(name):
            names.append(name)
        elif matches := [match for match in glob.glob(name, recursive=True) if os.path.isfile(match)]:
            names += sorted(matches, key=natural_order)
        elif "://" in name:
            raise InputError(f"{name!r} is not a local file. Download it first.")
        else:
            raise InputError(f"No file matches {name!r}." if glob.has_magic(name) else f"No such file: {name!r}.")
    return names


def _are_paths(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)
