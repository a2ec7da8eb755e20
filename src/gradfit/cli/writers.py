"""Predictions as CSV or Parquet, a batch at a time."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from gradfit.cli.csv_lines import csv_lines
from gradfit.data.arrow_arrays import number_array, text_array
from gradfit.engine.arrays import Array
from gradfit.engine.sources.threads import ordered_map
from gradfit.errors import InputError
from gradfit.model import scores
from gradfit.model.result import Model
from gradfit.output.atomic import replacing
from gradfit.output.text import printable

_UNWRITABLE = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".zip", ".bz2", ".xz", ".zst", ".npy"}
_CELLS_AT_ONCE = 1 << 18


def output_table(model: Model, kept: dict[str, Any], z: Array, ends: Array | None = None) -> pa.Table:
    """The kept columns, the prediction, each class's probability, and an interval's ends. Unscored rows have nulls."""
    known = ~np.isnan(z[0])
    if model.classes is None:
        own = {"prediction": number_array(scores.means(model.loss_function, z), known)}
    else:
        codes = number_array(scores.class_codes(z), known)
        own = {"prediction": _labels(model.classes).take(codes)}
        if model.loss_function.gives_probabilities:
            for label, chances in zip(model.classes, model.loss_function.probabilities(z), strict=True):
                own[f"probability_{label}"] = number_array(chances, known)
    if ends is not None:
        own |= {"low": number_array(ends[0], known), "high": number_array(ends[1], known)}
    columns = dict(kept)
    for name, values in own.items():
        while name in columns:
            name += "_"
        columns[name] = values
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _labels(classes: tuple[Any, ...]) -> pa.Array:
    if isinstance(classes[0], str):
        return text_array(*classes)
    numbers = np.array(classes)
    return number_array(numbers.astype(float) if numbers.dtype == object else numbers)  # integers past 64 bits


def writer_for(output: str | None) -> Callable[[Iterator[pa.Table]], None]:
    """By the file's extension. None is CSV on standard output."""
    name = (output or "").lower()
    suffix = PurePath(name.removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq") and output and name.endswith(suffix):
        return partial(_write_parquet, output)
    if suffix in {*_UNWRITABLE, ".parquet", ".pq"}:
        raise InputError(f"--output {output!r}: predictions are written as .csv, .tsv, .csv.gz or .parquet.")
    return partial(_write_text, output, "\t" if suffix == ".tsv" else ",")


def _write_parquet(output: str, tables: Iterator[pa.Table]) -> None:
    import pyarrow.parquet

    first = _widened(next(tables))
    # A dictionary of floats that never repeat would only cost time.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with (
        replacing(output) as file,
        pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer,
    ):
        for table in itertools.chain([first], tables):
            try:
                table = table.cast(first.schema)
            except pa.ArrowException as error:
                raise InputError(f"A column in --keep changes its type from one file to another: {error}") from None
            writer.write_table(table)


def _widened(table: pa.Table) -> pa.Table:
    """With room in each dictionary for the levels of later batches."""
    fields = [
        field.with_type(pa.dictionary(pa.int32(), field.type.value_type))
        if pa.types.is_dictionary(field.type)
        else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def _write_text(output: str | None, separator: str, tables: Iterator[pa.Table]) -> None:
    first = next(tables)  # most faults show in the first batch, before anything has been written
    header = pa.Table.from_arrays([*map(text_array, first.column_names)], first.column_names)
    size = max(1, _CELLS_AT_ONCE // first.num_columns)
    pieces = (
        table.slice(start, size)
        for table in itertools.chain([header, first], tables)
        for start in range(0, len(table), size)
    )
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if output is None else stack.enter_context(replacing(output))
        if output and output.lower().endswith(".gz"):
            import gzip

            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file))
        on_terminal = file.isatty()
        for text in ordered_map(partial(csv_lines, separator), pieces):
            file.write(_without_controls(text) if on_terminal else text)


def _without_controls(text: pa.Buffer) -> bytes:
    """A file gets each cell as it is, but a terminal would obey its escape codes."""
    return re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text.to_pybytes().decode()).encode()
