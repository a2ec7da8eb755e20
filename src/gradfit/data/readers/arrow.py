"""Arrow columns as cells. They are read through their buffers, because Arrow's ``to_numpy`` imports pandas."""

from typing import Any

import numpy as np
import pyarrow
from pyarrow import types

from gradfit.data.types.cells import Cells
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT_TYPES = (types.is_string, types.is_large_string, types.is_string_view, types.is_binary, types.is_large_binary)


def cells_of(column: Any, name: str = "") -> Cells:
    if isinstance(column, pyarrow.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if types.is_null(kind) or not len(column):
        return Cells(np.full(len(column), np.nan))
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        if letter != "f" and column.null_count and kind.bit_width == 64 and _beyond_floats(column):
            return cells_of(column.cast(pyarrow.string()))
        return Cells(_values(column, letter, np.nan))
    if types.is_boolean(kind):
        return Cells(_values(column.cast(pyarrow.uint8()), "u", np.nan), declared="boolean")
    if types.is_decimal(kind):
        return cells_of(column.cast(pyarrow.string()).cast(pyarrow.float64()))
    if types.is_date(kind):
        return Cells(_values(column, "i", np.nan) / (1 if types.is_date32(kind) else 86_400_000), declared="date")
    if types.is_timestamp(kind):
        return Cells(_values(column, "i", np.nan) / (86_400 * _PER_SECOND[kind.unit]), declared="date")
    if types.is_time(kind) or types.is_duration(kind):
        return Cells(_values(column, "i", np.nan) / (3600 * _PER_SECOND[kind.unit]), declared="time")
    if types.is_dictionary(kind):
        texts, codes = cells_of(column.dictionary, name).distinct()
        rows = _values(column.indices.cast(pyarrow.int32()), "i", -1)
        order = [texts[code] for code in codes] if kind.ordered else ()
        return Cells(texts=[*texts, ""], codes=np.append(codes, len(texts))[rows], declared="text", order=order)
    if any(test(kind) for test in _TEXT_TYPES):
        try:
            coded = (column if types.is_string(kind) else column.cast(pyarrow.large_string())).dictionary_encode()
        except pyarrow.ArrowInvalid:
            raise InputError(
                f"Column {shown(name)} holds bytes that aren't text. Leave it out with {option('exclude')}."
            ) from None
        texts = coded.dictionary.to_pylist()
        return Cells(texts=[*texts, ""], codes=_values(coded.indices, "i", len(texts)))
    if isinstance(kind, pyarrow.BaseExtensionType):
        return Cells(texts=["" if value is None else str(value) for value in column.to_pylist()])
    raise InputError(
        f"Column {shown(name)} holds {shown(kind)}, which can't be fitted. Leave it out with {option('exclude')}."
    )


def _beyond_floats(column: Any) -> bool:
    """Whether its integers are so long that two codes could round to the same float."""
    return bool((np.abs(_values(column, "i", 0)) > 2**53).any())


def _values(column: Any, letter: str, missing: float) -> Array:
    validity, data = column.buffers()[:2]
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, f"{letter}{column.type.bit_width // 8}", rows.stop)[rows]
    if not column.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows]
    return np.where(present, values, missing)
