"""Encoding new rows for prediction: one for each row of the input, whether or not it can be predicted."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Input
from gradfit.data.readers.names import Finder, split_names
from gradfit.data.terms.encoding import Encoding, Variable, offset_of
from gradfit.data.terms.expressions import Columns, bare_column, column, evaluate, undefined
from gradfit.data.terms.factors import Category, Lookup, Number
from gradfit.data.terms.libsvm import indexed_block, libsvm_chunks
from gradfit.data.terms.text import Documents
from gradfit.data.types.cells import Batch, Kind, Request
from gradfit.data.types.convert import Converter, refuse
from gradfit.data.types.numerals import Markers
from gradfit.data.types.spellings import loose
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.errors import InputError
from gradfit.options import ReadOptions, several
from gradfit.output.wording import option, shown

_BATCH_CELLS = 1 << 22


@dataclass(frozen=True)
class EncodedRows:
    """Consecutive rows of the input.

    block:    its offset includes the log of the exposure, and it has the encoding's spare columns.
    unusable: marks the rows that can't be predicted. The block has zeros for them.
    kept:     for each column to keep, an Arrow array of its cells as they were written.
    unseen, lacking, filled: by name, how many rows had a new level, lacked a number, or had one filled in.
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


@dataclass(frozen=True)
class Target:
    """How to read the target of new rows, to set beside their predictions. ``classes`` are the model's."""

    number: Number
    variables: tuple[Variable, ...]
    classes: tuple[Any, ...] | None

    @classmethod
    def of(cls, encoding: Encoding, name: str, classes: tuple[Any, ...] | None) -> Target:
        """Where the model doesn't know how its target was written, that is read from the column of this name."""
        kind: Kind = "text" if classes and isinstance(classes[0], str | bool) else "number"
        own = encoding.target_variables if encoding.target else (Variable(name, kind),)
        trials = (Variable(encoding.trials),) if encoding.trials else ()
        return cls(encoding.target or Number(name, column(name)), own + trials, classes)

    def values(self, columns: Columns) -> Array:
        """Numbers, or positions among the classes. NaN stands for a missing value or a new class."""
        if not bare_column(self.number.expression) or self.variables[0].kind != "text":
            return self.coded(evaluate(self.number.expression, columns))
        classes = Category("", self.number.expression, tuple(map(str, self.classes or ())))
        slots = classes.slots(columns)
        return np.where(slots < classes.count, slots, np.nan)

    def coded(self, y: Array) -> Array:
        if self.classes is None:
            return np.where(np.isfinite(y), y, np.nan)
        slots = Lookup(np.array(self.classes, np.float64)).positions(y, -1)
        return np.where(slots < 0, np.nan, slots)


def encode_rows(
    encoding: Encoding, data: Any, options: ReadOptions, keep: Any = (), target: Target | None = None
) -> Iterator[EncodedRows]:
    """Every row of a table, in order and in at least one batch. ``keep`` names columns to pass through as written.

    With a ``target``, the blocks have it as ``y``, and have the trials and the exposure among their extras.
    """
    first, also = 0, [*several(keep), *(variable.name for variable in (target.variables if target else ()))]
    with open_like(encoding, data, options, also=also) as source:
        batches = (
            _from_libsvm(encoding, source, keep, target)
            if source.libsvm
            else _from_table(encoding, source, options, keep, target)
        )
        for rows in batches:
            yield replace(rows, block=replace(rows.block, first=first))
            first += rows.block.rows


def open_like(
    encoding: Encoding, data: Any, options: ReadOptions, arrays: dict[str, Any] | None = None, also: Sequence[Any] = ()
) -> Input:
    """Open an input that should have the encoding's columns, and ``also`` some others."""
    names = frozenset(map(loose, [*encoding.columns, *(part for name in also for part in split_names(str(name)))]))
    hints = Hints(names, Markers(encoding.na), encoding.decimal, not encoding.unlabelled)
    source = Input(data, options, hints, arrays, encoding.unlabelled)
    if source.libsvm != bool(encoding.indices):
        trained, given = ("a table", "LIBSVM text") if source.libsvm else ("LIBSVM text", "a table")
        raise InputError(f"The model was fitted to {trained}, but these rows are {given}.")
    return source


def converter_like(encoding: Encoding, source: Input, options: ReadOptions) -> Converter:
    variables = encoding.variables + encoding.target_variables
    orders = {variable.name: variable.date_order for variable in variables}
    styles = {variable.name: variable.style for variable in variables if variable.style}
    date_format = options.date_format or encoding.date_format
    return Converter(Markers(encoding.na), date_format, source.whole_column, orders, usual_styles=styles)


def _from_libsvm(encoding: Encoding, source: Input, keep: Any, target: Target | None) -> Iterator[EncodedRows]:
    if several(keep):
        raise InputError(f"{option('keep')} names columns, and LIBSVM text has none.")
    for chunk in libsvm_chunks(source, labelled=target is not None):
        block = indexed_block(chunk, encoding)
        assert block.sparse is not None
        beyond = np.count_nonzero(np.diff(block.sparse.indptr) != np.diff(chunk["indptr"]))
        y = target.coded(block.y) if target else np.zeros(block.rows)
        unseen = +Counter({"index": int(beyond)})
        yield EncodedRows(replace(block, y=y), np.zeros(block.rows, bool), unseen=unseen)


def _from_table(
    encoding: Encoding, source: Input, options: ReadOptions, keep: Any, target: Target | None
) -> Iterator[EncodedRows]:
    finder = Finder(source.table.names, source.table.origin)
    if encoding.exposure and finder.named(encoding.exposure) is None:
        raise InputError(
            f"{source.table.origin} has no column {shown(encoding.exposure)}, which is the model's exposure. Add it, "
            "filled with 1 to predict rates."
        )
    converter = replace(converter_like(encoding, source, options), predicting=True)
    variables = (*encoding.variables, *(target.variables if target else ()))
    names = list(dict.fromkeys([*encoding.columns, *(variable.name for variable in variables)]))
    as_text = frozenset(variable.name for variable in variables if variable.kind == "text")
    # Curves and products make a row wider than it was read.
    widening = max(1, sum(term.cell_width for term in encoding.terms) // max(4, len(encoding.variables)))
    request = Request({}, as_text, markers=converter.markers.spellings, values=_BATCH_CELLS // widening)
    # Rows of bare separators keep their place among the others. Those that a spreadsheet leaves at the end are no rows.
    waiting: list[EncodedRows] = []
    for batch in source.batches(names, request, finder.many(keep, "keep")):
        rows = _encoded(encoding, batch, converter, target)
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


class _BatchColumns(Columns):
    def __init__(self, encoding: Encoding, batch: Batch, converter: Converter) -> None:
        self._encoding, self._batch, self._converter = encoding, batch, converter
        self.rows, self.fills = batch.rows, encoding.fills
        self.kinds: dict[str, Kind] = dict.fromkeys(filter(None, (encoding.offset, encoding.exposure)), "number")
        self.kinds |= {variable.name: variable.kind for variable in encoding.variables if variable.kind != "text"}
        self._numbers = {name: converter.numbers(batch, name, kind) for name, kind in self.kinds.items()}

    def gaps(self) -> dict[str, Array]:
        return {name: np.isnan(values) for name, (values, missing) in self._numbers.items() if missing}

    def raw(self, name: str) -> Array:
        return self._numbers[name][0]

    def by_level(self, name: str, key: Hashable, value_of: Callable[[Sequence[str]], Array]) -> Array:
        if name in self.kinds:
            return self.by_spelled_number(name, self.kinds[name], value_of)
        levels, codes = self._converter.levels(self._batch.columns[name], self._encoding.levels_of(name))
        return value_of(levels)[codes]

    def documents(self, name: str) -> dict[str, Array]:
        return Documents.of(self._batch.columns[name], self._converter.markers)._asdict()


def _encoded(encoding: Encoding, batch: Batch, converter: Converter, target: Target | None) -> EncodedRows:
    columns = _BatchColumns(encoding, batch, converter)
    real = np.ones(batch.rows, bool) if batch.blank is None else ~batch.blank

    def counted(masks: dict[str, Array]) -> Counter[str]:
        return +Counter({name: int(np.count_nonzero(rows & real)) for name, rows in masks.items()})

    gaps = columns.gaps()
    filled = {name: gaps.pop(name) for name in list(gaps) if name in encoding.fills}
    gaps |= {name: undefined(expression, columns, columns.kinds) for name, expression in encoding.computed.items()}
    unusable = functools.reduce(np.logical_or, gaps.values(), ~real)

    dense, sparse, offset, slots = encoding.design(columns, new_rows=True)
    if encoding.offset:
        offset = columns.raw(encoding.offset) + (0 if offset is None else offset)
    if encoding.exposure:
        exposure = columns.raw(encoding.exposure)
        refuse(batch, encoding.exposure, exposure < 0, "is a negative exposure")
        offset = offset_of(offset, exposure)
    if unusable.any():
        dense[unusable] = 0
        offset = None if offset is None else np.where(unusable, 0, offset)
        if sparse is not None:
            sparse.data[unusable.repeat(np.diff(sparse.indptr))] = 0
    unseen = {category.name: (found == category.count) & ~unusable for category, found in slots.items()}
    block = Block(dense, sparse, np.zeros(batch.rows), None, offset)
    if target:
        own = _BatchColumns(Encoding(target.variables, exposure=encoding.exposure), batch, converter)
        amounts = {"trials": encoding.trials, "exposure": encoding.exposure}
        block = replace(
            block, y=target.values(own), extras={key: own.raw(name) for key, name in amounts.items() if name}
        )
    return EncodedRows(block, unusable, batch.written, counted(unseen), counted(gaps), counted(filled))
