"""A table's rows as delimited text. Arrow's writer quotes every text, and makes a lone empty cell a blank line."""

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from gradfit.data.arrow_arrays import number_array, text_array
from gradfit.data.readers.arrow import cells_of
from gradfit.errors import InputError
from gradfit.output.wording import shown

_FORMULA = r"^[\s\x00-\x1f\p{Z}]*[=+\-@＝＋－＠](?s:.)|^[\t\r]"
_NUMBER = r"^ *[+\-]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+\-]?[0-9]+)? *$"
_NEEDS_QUOTES = r'[",;\t\r\n]'  # a spreadsheet may split at any of the usual separators
_NOTHING, _QUOTE, _APOSTROPHE, _TRUE, _FALSE = text_array("", '"', "'", "True", "False")


def csv_lines(separator: str, table: pa.Table) -> pa.Buffer:
    empty = '""' if table.num_columns == 1 else ""
    ends = separator * (table.num_columns - 1) + "\n"
    columns = zip(table.column_names, table.columns, ends, strict=True)
    cells = [_ended_cells(name, values.combine_chunks(), end, empty) for name, values, end in columns]
    lines = pc.binary_join_element_wise(*cells, _NOTHING)
    return lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int32)[len(lines)]]


def _ended_cells(name: str, values: pa.Array, end: str, empty: str) -> pa.Array:
    """Each with the separator or newline that follows it."""

    def through_arrow() -> pa.Array:
        cells, ending = _cells(name, values), text_array(end)[0]
        return pc.binary_join_element_wise(cells, ending, _NOTHING, null_handling="replace", null_replacement=empty)

    if values.type != pa.float64():
        return through_arrow()
    # orjson finds a float's shortest digits several times as fast as Arrow, but JSON has only finite numbers.
    numbers = np.ascontiguousarray(cells_of(values).numbers)
    text = np.frombuffer(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8).copy()
    text[[0, -1]] = ord(",")  # in place of the brackets
    commas = np.flatnonzero(text == ord(",")).astype(np.int32)
    text[commas] = ord(end)
    cells = pa.Array.from_buffers(pa.string(), len(numbers), [None, pa.py_buffer(commas + 1), pa.py_buffer(text)])
    finite = np.isfinite(numbers)
    return cells if finite.all() else pc.if_else(number_array(finite), cells, through_arrow())


def _cells(name: str, values: pa.Array) -> pa.Array:
    """What a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, _TRUE, _FALSE)
    try:
        text = values.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"Column {shown(name)} holds {values.type}, which CSV can't. Write Parquet.") from None
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return text
    risky = pc.match_substring_regex(text, _FORMULA)
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(risky, pc.binary_join_element_wise(_APOSTROPHE, text, _NOTHING), text)
    awkward = pc.match_substring_regex(text, _NEEDS_QUOTES)
    if awkward.true_count:
        quoted = pc.binary_join_element_wise(_QUOTE, pc.replace_substring(text, '"', '""'), _QUOTE, _NOTHING)
        text = pc.if_else(awkward, quoted, text)
    return text
