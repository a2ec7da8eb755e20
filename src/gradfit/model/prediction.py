"""Applying a model to new rows, from an array or from a table."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data import EncodedRows, Encoding, ReadOptions, encode_rows, is_table
from gradfit.data.inputs import matrix_parts, require_rows, row_values
from gradfit.data.inputs.gpu import gpu_block, in_main_memory
from gradfit.data.readers.input import Input
from gradfit.data.readers.layout import Hints
from gradfit.data.readers.paths import file_names, is_frame
from gradfit.data.terms.features import Number, offset_of
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import NumberedNames
from gradfit.engine.losses import LogLinkLoss
from gradfit.engine.sources.gpu import is_gpu_array
from gradfit.errors import DataWarning, DivergedError, InputError
from gradfit.model.scores import Finish, as_they_are, predicted
from gradfit.output.wording import counted, in_flags, listed, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_SCORES_AT_ONCE = 1 << 22  # with thousands of classes, a batch's scores would dwarf its rows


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
            cause = f"missing {by_column(self.lacking)}" if self.lacking else "every cell is empty"
            found.append(f"No prediction for {self.unpredicted:,} of {counted(self.rows, 'row')}: {cause}.")
        if self.unseen and model.encoding.indices:
            found.append(f"Indices that training never saw were ignored in {counted(self.unseen.total(), 'row')}.")
        elif self.unseen:
            found.append(f"Unseen levels were taken as the pooled or reference level: {by_column(self.unseen)}.")
        if self.filled:
            found.append(f"Missing numbers were filled with the training mean: {by_column(self.filled)}.")
        return found


def predictions(
    model: Model, finish: Finish, data: Any, offset: Any, exposure: Any, read_options: dict[str, Any]
) -> Array:
    """``finish`` of the scores, which are NaN for the rows of a table that can't be predicted."""
    if not is_table(data):
        if read_options:
            raise InputError(f"{next(iter(read_options))} is for files, but the data is an array.")
        _require_ready(model, offset, exposure)
        block = _array_block(model, data)
        if offset is not None or exposure is not None:
            block = replace(block, offset=_shift(offset, exposure, block.rows))
        return predicted(block, model.parameters, model.column_names, finish)

    # Values given beside a table can't be matched to its rows until those have all been counted.
    beside = [None if isinstance(given, str) else given for given in (offset, exposure)]
    at_once = all(given is None for given in beside)
    tally, parts = Tally(), []
    for batch, z in table_scores(model, data, ReadOptions(**read_options), offset=offset, exposure=exposure):
        tally.add(batch)
        parts.append(finish(z) if at_once else z)
    for sentence in tally.sentences(model):
        warnings.warn(sentence, DataWarning, stacklevel=3)
    whole = np.concatenate(parts, axis=-1)
    return whole if at_once else finish(whole + _shift(beside[0], beside[1], tally.rows))


def table_scores(
    model: Model, data: Any, options: ReadOptions, keep: Any = (), offset: Any = None, exposure: Any = None
) -> Iterator[tuple[EncodedRows, Array]]:
    """Each batch with its scores. An offset or exposure that is given replaces the model's own column.

    Those given by a column's name are included in the scores. Those given as values are the caller's to add.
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
    size = _SCORES_AT_ONCE // len(model.parameters)
    for batch in (part for whole in encode_rows(encoding, data, options, keep) for part in whole.cut(size)):
        z = predicted(batch.block, model.parameters, model.column_names, as_they_are)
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
    if exposure is not None and not isinstance(model.loss_function, LogLinkLoss):
        raise InputError(f"An exposure needs the poisson, gamma or tweedie loss, and this model's is {model.loss}.")


def _array_block(model: Model, data: Any) -> Block:
    encoding, width = model.encoding, len(model.column_names)
    if isinstance(data, dict):
        raise InputError("The rows are a dict. Make it a data frame: pandas.DataFrame(columns), or DataFrame([row]).")
    if encoding is not None and not encoding.indices and width != len(encoding.numbers):
        raise InputError(
            "This model encodes categories or missing values, so it needs a file or a data frame with the columns "
            f"{listed([*map(shown, encoding.columns)])}, not an array."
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
    return Encoding(tuple(map(Number, names))), options
