"""Applying a model to new rows, from an array or from a table."""

from __future__ import annotations

import math
import os
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data import EncodedRows, Encoding, ReadOptions, encode_rows, is_table
from gradfit.data.inputs import matrix_parts, require_rows, row_values
from gradfit.data.inputs.gpu import gpu_block, in_main_memory
from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Input
from gradfit.data.readers.names import MAX_COLUMNS
from gradfit.data.readers.paths import file_names, is_frame
from gradfit.data.terms.apply import Target
from gradfit.data.terms.encoding import offset_of
from gradfit.data.terms.factors import Categorical
from gradfit.data.terms.term import Term
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import NumberedNames
from gradfit.engine.sources.gpu import is_gpu_array
from gradfit.errors import DataWarning, DivergedError, InputError
from gradfit.model.one_row import NOT_CLEAN, RowScorer, is_row
from gradfit.model.scores import Finish, as_they_are, predicted
from gradfit.options import refuse_unknown
from gradfit.output.wording import counted, in_flags, listed, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_SCORES_AT_ONCE = 1 << 22  # with thousands of classes, a batch's scores would dwarf its rows
_row_scorers: weakref.WeakKeyDictionary[Model, RowScorer] = weakref.WeakKeyDictionary()


@dataclass
class Tally:
    """What couldn't be taken as it stood, over all the batches of a table."""

    rows: int = 0
    unpredicted: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    lacking: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)

    def add(self, batch: EncodedRows) -> None:
        self.rows += batch.block.rows
        self.unpredicted += int(np.count_nonzero(batch.unusable))
        self.unseen += batch.unseen
        self.lacking += batch.lacking
        self.filled += batch.filled

    def sentences(self, model: Model) -> list[str]:
        def by_column(counts: Counter[str]) -> str:
            return listed([f"{shown(name)} in {counted(count, 'row')}" for name, count in counts.most_common()])

        found = []
        if self.unpredicted:
            computed = model.encoding.computed if model.encoding else {}
            valueless = Counter({name: rows for name, rows in self.lacking.items() if name in computed})
            causes = {"missing": self.lacking - valueless, "no finite value of": valueless}
            cause = "; ".join(f"{words} {by_column(by)}" for words, by in causes.items() if by) or "every cell is empty"
            found.append(f"No prediction for {self.unpredicted:,} of {counted(self.rows, 'row')}: {cause}.")
        if self.unseen and model.encoding.indices:
            found.append(f"Indices that training never saw were ignored in {counted(self.unseen.total(), 'row')}.")
        elif self.unseen:
            ways = " or ".join(
                sorted(
                    {
                        _taken_as(term, each)
                        for term in model.encoding.terms
                        for each in term.categories
                        if each.name in self.unseen
                    }
                )
            )
            found.append(f"Unseen levels were taken as {ways}: {by_column(self.unseen)}.")
        if self.filled:
            found.append(f"Missing numbers were filled with the training mean: {by_column(self.filled)}.")
        return found


def _taken_as(term: Term, category: Categorical) -> str:
    if term.unseen == "zero":
        return "having no effect"
    if category.pool is not None:
        return "the pooled level"
    return "the reference level" if term.unseen == "reference" else "the mean of the levels"


def predictions(
    model: Model,
    finish: Finish,
    data: Any,
    offset: Any,
    exposure: Any,
    read_options: dict[str, Any],
    per_block: Callable[[Block], Array] | None = None,
) -> Any:
    """``finish`` of the scores, which are NaN for the rows of a table that can't be predicted.

    The rows lie on the result's last axis, which one row given as a dict goes without.
    per_block: replaces the scores and ``finish``. Its blocks of a table have the encoding's spare columns.
    """
    if read_options:
        refuse_unknown(read_options, [*ReadOptions.declared.keys() - {"bad_rows"}, "offset", "exposure"], "predict")
    if is_row(data):
        z = None if per_block or read_options else _row_score(model, data, offset, exposure)
        if z is not None:
            return finish(z)[..., 0][()]
        columns = {name: [value] for name, value in data.items()}
        return _of_table(model, finish, columns, offset, exposure, read_options, per_block)[..., 0][()]
    if is_table(data):
        return _of_table(model, finish, data, offset, exposure, read_options, per_block)
    if read_options:
        raise InputError(f"{next(iter(read_options))} is for files, but the data is an array.")
    _require_ready(model, offset, exposure)
    block = _array_block(model, data)
    if offset is not None or exposure is not None:
        block = replace(block, offset=_shift(offset, exposure, block.rows))
    return per_block(block) if per_block else predicted(block, model.parameters, model.column_names, finish)


def _row_score(model: Model, row: dict[str, Any], offset: Any, exposure: Any) -> Array | None:
    """(outputs, 1), or None if the row needs the care that a table gets."""
    encoding = model.encoding
    if (scorer := _row_scorers.get(model)) is None:
        if model.status == "diverged" or (encoding.indices if encoding else len(model.column_names) > MAX_COLUMNS):
            return None
        scorer = _row_scorers[model] = RowScorer(encoding or Encoding.of_numbers(model.column_names), model.parameters)
    try:
        score = scorer.score(row)
        if model.offset or offset is not None:
            score = score + _amount(row, offset, encoding and encoding.offset, encoding)
        if model.exposure or exposure is not None:
            if not model.loss_function.has_log_link:
                return None
            score = score + math.log(_amount(row, exposure, encoding and encoding.exposure, encoding))
    except NOT_CLEAN:
        return None
    if isinstance(score, np.ndarray):
        return score[:, None].copy() if np.isfinite(score).all() else None
    return np.array(score, ndmin=2) if math.isfinite(score) else None


def _amount(row: dict[str, Any], given: Any, column: Any, encoding: Encoding | None) -> float:
    """A row's offset or exposure: the number that was given, or else the one in the column."""
    value = row[given] if isinstance(given, str) else row[column] if given is None else given
    if not isinstance(value, int | float) or (encoding and encoding.na and value in Markers(encoding.na).numbers):
        raise TypeError("not a plain number")
    return value


def _of_table(
    model: Model,
    finish: Finish,
    data: Any,
    offset: Any,
    exposure: Any,
    read_options: dict[str, Any],
    per_block: Callable[[Block], Array] | None,
) -> Array:
    # Values given beside a table can't be matched to its rows until those have all been counted.
    beside = [None if isinstance(given, str) else given for given in (offset, exposure)]
    at_once = all(given is None for given in beside)
    tally, parts, batches = Tally(), [], []
    for batch, z in table_scores(model, data, ReadOptions(**read_options), offset=offset, exposure=exposure):
        tally.add(batch)
        if per_block:
            batches.append(batch)
        else:
            parts.append(finish(z) if at_once else z)
    for sentence in tally.sentences(model):
        warnings.warn(sentence, DataWarning, stacklevel=4)
    shift = None if at_once else _shift(beside[0], beside[1], tally.rows)
    if per_block:
        return np.concatenate([_per_block(per_block, batch, shift) for batch in batches], axis=-1)
    whole = np.concatenate(parts, axis=-1)
    return whole if shift is None else finish(whole + shift)


def _per_block(function: Callable[[Block], Array], batch: EncodedRows, shift: Array | None) -> Array:
    block = batch.block
    if shift is not None:
        own = shift[block.first : block.first + block.rows]
        block = replace(block, offset=own if block.offset is None else own + block.offset)
    return np.where(batch.unusable, np.nan, function(block))


def table_scores(
    model: Model,
    data: Any,
    options: ReadOptions,
    keep: Any = (),
    offset: Any = None,
    exposure: Any = None,
    with_target: bool = False,
) -> Iterator[tuple[EncodedRows, Array]]:
    """Each batch with its scores. An offset or exposure that is given replaces the model's own column.

    Those given by a column's name are included in the scores. Those given as values are the caller's to add.
    ``with_target`` gives the blocks their ``y``, as class codes for a classifier, and NaN where it is missing or new.
    """
    encoding = model.encoding
    _require_ready(
        model,
        offset if offset is not None or encoding is None else encoding.offset,
        exposure if exposure is not None or encoding is None else encoding.exposure,
    )
    if encoding is None:
        encoding, options = _plain_encoding(model, data, options)
    for role, given in (("offset", offset), ("exposure", exposure)):
        if given is not None:
            encoding = replace(encoding, **{role: given if isinstance(given, str) else None})
    size, parameters = _SCORES_AT_ONCE // len(model.parameters), encoding.extended(model.parameters)
    target = Target.of(encoding, model.target, model.classes) if with_target else None
    for batch in (part for whole in encode_rows(encoding, data, options, keep, target) for part in whole.cut(size)):
        z = predicted(batch.block, parameters, model.column_names, as_they_are)
        z[:, batch.unusable] = np.nan
        yield batch, z


def _require_ready(model: Model, offset: Any, exposure: Any) -> None:
    if model.status == "diverged":
        raise DivergedError(f"This model can't predict. {model.message}")
    if model.exposure and exposure is None:
        remedy = "Name its column with --exposure" if in_flags.get() else "For rates, pass exposure=1"
        raise InputError(f"This model was fitted with an exposure, so predict needs one. {remedy}.")
    if model.offset and offset is None:
        remedy = "Name its column with --offset" if in_flags.get() else "To go without, pass offset=0"
        raise InputError(f"This model was fitted with an offset, so predict needs one. {remedy}.")
    if exposure is not None and not model.loss_function.has_log_link:
        raise InputError(f"An exposure needs the poisson, gamma or tweedie loss, and this model's is {model.loss}.")


def _array_block(model: Model, data: Any) -> Block:
    encoding, width = model.encoding, len(model.column_names)
    if encoding and not encoding.indices and (width != len(encoding.plain_columns or ()) or encoding.offsets):
        raise InputError(
            "This model encodes categories, missing values or a formula, so it needs a file or a data frame with "
            f"the columns {listed([*map(shown, encoding.columns)])}, not an array."
        )
    if is_gpu_array(data):
        block = gpu_block(data)
    else:
        dense, sparse = matrix_parts(data)
        block = Block(dense, sparse, np.empty(len(dense)))
    if block.columns != width:
        hint = " For a single row, pass [row]." if block.columns == 1 and block.rows == width else ""
        raise InputError(f"X has {counted(block.columns, 'column')}, but the model has {width:,}.{hint}")
    return block


def _shift(offset: Any, exposure: Any, rows: int) -> Array | None:
    """offset + log(exposure). Unlike a fit, a prediction can use no exposure: its mean is 0."""
    offset = row_values("offset", in_main_memory(offset), rows)
    exposure = row_values("exposure", in_main_memory(exposure), rows)
    if offset is not None:
        require_rows(np.isfinite(offset), offset, "An offset must be finite")
    if exposure is not None:
        require_rows((exposure >= 0) & (exposure < np.inf), exposure, "An exposure must be 0 or more")
    return offset_of(offset, exposure)


def _plain_encoding(model: Model, data: Any, options: ReadOptions) -> tuple[Encoding, ReadOptions]:
    """For a model fitted to an array: the table's columns by name or, if the model has no names, in their order."""
    names = model.column_names
    # A pipe can be read only once, so its heading can't be looked at first.
    if isinstance(names, NumberedNames) and (is_frame(data) or all(map(os.path.isfile, file_names(data)))):
        with Input(data, options, Hints(frozenset(), Markers(()))) as source:
            if source.libsvm:
                raise InputError("The model was fitted to an array, but these rows are LIBSVM text.")
            table = source.table
        if len(table.names) < len(names) or not set(table.names).issuperset(names):
            if len(table.names) != len(names) or not set(table.names).isdisjoint(names):
                raise InputError(
                    f"The model was fitted to an array without names, so {table.origin} must have its "
                    f"{counted(len(names), 'column')} in order and no others, or call them x0, x1 and so on. "
                    f"It has {listed([*map(shown, table.names)])}."
                )
            names, options = table.names, options if table.header else replace(options, header=False)
    return Encoding.of_numbers(names), options
