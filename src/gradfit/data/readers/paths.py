"""Telling tables from arrays, and finding the files that an argument stands for."""

import glob
import os
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from gradfit.data.types.spellings import natural_order
from gradfit.errors import InputError

STDIN = "-"
PARQUET = b"PAR1"  # what such a file starts with
_FRAME_CLASSES = {"DataFrame", "LazyFrame", "Table", "RecordBatch"}
_FRAME_LIBRARIES = {"pandas", "polars", "pyarrow", "narwhals"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class PartitionFile(str):
    """The path of one file of a partitioned table. A folder named shop=a gives its rows a column, shop, that says a."""

    columns: dict[str, str]


def is_table(data: Any) -> bool:
    """Whether this is a path, a glob, a list of them, "-" for standard input, a frame, or an Arrow stream."""
    return is_frame(data) or _are_paths(data) or is_stream(data)


def is_frame(data: Any) -> bool:
    """Whether this is a pandas, Polars or Arrow frame, or a dict of columns."""
    if isinstance(data, Mapping):
        return not hasattr(data, "tocsr")  # SciPy's dictionary of keys is a matrix
    return any(
        kind.__name__ in _FRAME_CLASSES and kind.__module__.partition(".")[0] in _FRAME_LIBRARIES
        for kind in type(data).__mro__
    )


def is_stream(data: Any) -> bool:
    """Whether this offers Arrow batches and is no frame, as a DuckDB relation or a pyarrow Dataset does."""
    kind = type(data)
    if kind.__module__.startswith("pyarrow._dataset"):
        return hasattr(kind, "to_batches")
    one_column = hasattr(kind, "dtype") or hasattr(kind, "num_chunks")
    return hasattr(kind, "__arrow_c_stream__") and not one_column and not is_frame(data)


def input_paths(data: Any) -> list[Path]:
    """The files that ``data`` stands for, in reading order: none for a frame or standard input."""
    return [Path(name).resolve() for name in file_names(data) if name != STDIN] if _are_paths(data) else []


def file_names(data: Any) -> list[str]:
    """The arguments with their globs and folders expanded. A path that exists is never taken for a pattern."""
    names, roots = [], []
    for item in data if isinstance(data, list | tuple) else [data]:
        name = item if isinstance(item, PartitionFile) else os.path.expanduser(os.fspath(item))
        root = Path(name).parent
        if os.path.isdir(name):
            names += _parquet_files(name)
            root = Path(name)
        elif name == STDIN or os.path.exists(name):
            names.append(name)
        elif matches := [match for match in glob.glob(name, recursive=True) if os.path.isfile(match)]:
            names += sorted(matches, key=natural_order)
            root = Path(*takewhile(lambda part: not glob.has_magic(part), root.parts))
        elif "://" in name:
            raise InputError(f"{name!r} is not a local file. Download it first.")
        else:
            raise InputError(f"No file matches {name!r}." if glob.has_magic(name) else f"No such file: {name!r}.")
        roots.append(root.absolute().parts)
    # The folders that the caller named for all the files alike are where the table is, and no part of it.
    depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*roots, strict=False))))
    return [_with_partition(name, depth) for name in names]


def _parquet_files(folder: str) -> list[str]:
    """Spark and others keep their own records beside the data, under names that start with _ or a dot."""
    names = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(("_", "."))]
        for path in (os.path.join(parent, name) for name in files if not name.startswith(("_", "."))):
            if not _is_parquet(path):
                raise InputError(
                    f"{folder!r} is a folder, and {path!r} in it is not a Parquet file. Name the files to read, as in "
                    f"{os.path.join(folder, '*.csv')!r} or {os.path.join(folder, '**', '*.parquet')!r}."
                )
            names.append(path)
    if not names:
        raise InputError(f"{folder!r} is a folder with no files to read.")
    return sorted(names, key=natural_order)


def _is_parquet(path: str) -> bool:
    try:
        with open(path if os.path.isfile(path) else os.devnull, "rb") as file:  # a pipe would block
            return file.read(len(PARQUET)) == PARQUET
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None


def _with_partition(name: str, depth: int) -> str:
    pairs = [folder.partition("=") for folder in Path(name).absolute().parts[depth:-1] if "=" in folder[1:]]
    if not pairs:
        return name
    from urllib.parse import unquote

    file = PartitionFile(name)
    file.columns = {unquote(key): "" if value == _NULL_PARTITION else unquote(value) for key, _, value in pairs}
    return file


def _are_paths(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)
