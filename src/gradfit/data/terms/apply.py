"""Encoding new rows for prediction: one for each row of the input, whether or not it can be predicted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.options import ReadOptions, several
from gradfit.data.readers.input import Input
from gradfit.data.readers.layout import Hints
from gradfit.data.readers.names import Finder
from gradfit.data.terms.features import dense_part, offset_of, sparse_part
from gradfit.data.terms.indexed import indexed_block, libsvm_chunks
from gradfit.data.terms.recipe import Encoding
from gradfit.data.types.cells import Batch, Request
from gradfit.data.types.convert import Converter, refuse
from gradfit.data.types.numerals import Markers
from gradfit.data.types.spellings import loose
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

_BATCH_CELLS = 1 << 22


@dataclass(frozen=True)
class EncodedRows:
    """Consecutive rows of the input.

    block:    its ``y`` is zero, and its offset includes the log of the exposure.
    unusable: marks the rows that can't be predicted. The block has zeros for what they lack.
    kept:     for each column to keep, an Arrow array of its cells as they were written.
    unseen, lacking, filled: by column, how many rows had a new level, lacked a number, or had one filled in.
    """

    block: Block
    unusable: Array
    kept: dict[str, Any] = field(default_factory=dict)
    unseen: Counter[str] = field(default_factory=Counter)
    lacking: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)

    def cut(self, size: int) -> Iterator[EncodedRows]:
        """In parts of at most so many rows. The first carries the counts."""
        rows = self.block.rows
        yield self if rows <= size else replace(self, **_part(self, 0, size))
        for start in range(size, rows, size):
            yield EncodedRows(**_part(self, start, min(start + size, rows)))


def encode_rows(encoding: Encoding, data: Any, options: ReadOptions, keep: Any = ()) -> Iterator[EncodedRows]:
    """Every row of a table, in order and in at least one batch. ``keep`` names columns to pass through as written."""
    first = 0
    with open_like(encoding, data, options) as source:
        for rows in (
            _from_libsvm(encoding, source, keep) if source.libsvm else _from_table(encoding, source, options, keep)
        ):
            yield replace(rows, block=replace(rows.block, first=first))
            first += rows.block.rows


def open_like(encoding: Encoding, data: Any, options: ReadOptions, arrays: dict[str, Any] | None = None) -> Input:
    """Open an input that should have the encoding's columns."""
    hints = Hints(
        frozenset(map(loose, encoding.columns)), Markers(encoding.na), encoding.decimal, not encoding.unlabelled
    )
    source = Input(data, options, hints, arrays, encoding.unlabelled)
    if source.libsvm != bool(encoding.indices):
        trained, given = ("a table", "LIBSVM text") if source.libsvm else ("LIBSVM text", "a table")
        raise InputError(f"The model was fitted to {trained}, but these rows are {given}.")
    return source


def converter_like(encoding: Encoding, source: Input, options: ReadOptions) -> Converter:
    orders = {number.name: number.date_order for number in encoding.numbers}
    return Converter(Markers(encoding.na), options.date_format or encoding.date_format, source.whole_column, orders)


def _from_libsvm(encoding: Encoding, source: Input, keep: Any) -> Iterator[EncodedRows]:
    if several(keep):
        raise InputError(f"{option('keep')} names columns, and LIBSVM text has none.")
    for chunk in libsvm_chunks(source, labelled=False):
        block = indexed_block(chunk, encoding)
        beyond = np.count_nonzero(np.diff(block.sparse.indptr) != np.diff(chunk["indptr"]))  # type: ignore[union-attr]
        unseen = +Counter({"index": int(beyond)})
        yield EncodedRows(replace(block, y=np.zeros(block.rows)), np.zeros(block.rows, bool), unseen=unseen)


def _from_table(encoding: Encoding, source: Input, options: ReadOptions, keep: Any) -> Iterator[EncodedRows]:
    finder = Finder(source.table.names, source.table.origin)
    if encoding.exposure and finder.named(encoding.exposure) is None:
        raise InputError(
            f"{source.table.origin} has no column {shown(encoding.exposure)}, which is the model's exposure. Add it, "
            "filled with 1 to predict rates."
        )
    converter = replace(converter_like(encoding, source, options), predicting=True)
    as_text = frozenset(category.name for category in encoding.categories)
    request = Request({}, as_text, markers=converter.markers.spellings, values=_BATCH_CELLS)
    # Rows of bare separators keep their place among the others. Those that a spreadsheet leaves at the end are no rows.
    waiting: list[EncodedRows] = []
    for batch in source.batches(encoding.columns, request, finder.many(keep, "keep")):
        rows = _encoded(encoding, batch, converter)
        end = batch.end
        if end:
            yield from waiting
            waiting.clear()
        if not waiting:
            yield rows if end == batch.rows else replace(rows, **_part(rows, 0, end))
        if end < batch.rows:
            waiting.append(EncodedRows(**_part(rows, end, batch.rows)))


def _part(rows: EncodedRows, start: int, stop: int) -> dict[str, Any]:
    kept = {name: cells[start:stop] for name, cells in rows.kept.items()}
    return {"block": rows.block.slab(start, stop), "unusable": rows.unusable[start:stop], "kept": kept}


def _encoded(encoding: Encoding, batch: Batch, converter: Converter) -> EncodedRows:
    real = np.ones(batch.rows, bool) if batch.blank is None else ~batch.blank
    unusable = ~real
    unseen, lacking, filled = Counter[str](), Counter[str](), Counter[str]()

    def read(name: str, kind: Any = "number", fills: bool = False) -> Array:
        values, missing = converter.numbers(batch, name, kind)
        if not missing:
            return values
        gaps = np.isnan(values)
        (filled if fills else lacking)[name] = int(np.count_nonzero(gaps & real))
        if fills:
            return values
        unusable[gaps] = True
        return np.where(gaps, 1.0 if name == encoding.exposure else 0.0, values)

    columns = [read(number.name, number.kind, number.fill is not None) for number in encoding.numbers]
    offset, exposure = (read(name) if name else None for name in (encoding.offset, encoding.exposure))
    if encoding.exposure and exposure is not None:
        refuse(batch, encoding.exposure, exposure < 0, "is a negative exposure")
    slots = []
    for category in encoding.categories:
        levels, codes = converter.levels(batch.columns[category.name])
        slot, new = category.slots(levels)
        slots.append(slot[codes])
        unseen[category.name] = int(np.count_nonzero(new[codes] & real))
    # Scoring takes either order, and this one is a plain copy.
    dense = dense_part(encoding.numbers, np.array(columns).reshape(len(columns), batch.rows).T)
    block = Block(
        dense, sparse_part(encoding.categories, slots), np.zeros(batch.rows), None, offset_of(offset, exposure)
    )
    return EncodedRows(block, unusable, batch.written, +unseen, +lacking, +filled)
