"""How one column of a table becomes columns of X."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.data.types.cells import Kind
from gradfit.data.types.numerals import parse_number
from gradfit.data.types.spellings import as_word
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import csr

MISSING_LEVEL, POOLED_LEVEL = "(missing)", "(other)"


@dataclass(frozen=True)
class Number:
    """A column that becomes one number.

    fill:       what stands in for a missing value. Without it, such a row can't be used.
    flagged:    whether an indicator marks the rows that were filled.
    date_order: how 01/02/2024 was read in training.
    """

    name: str
    kind: Kind = "number"
    fill: float | None = None
    flagged: bool = False
    date_order: str | None = None


@dataclass(frozen=True)
class Category:
    """A column that becomes indicators. The level "" is that of missing values.

    levels:    those with an indicator. The reference is among them only in a model without an intercept.
    rare:      those that share one more indicator, after the others.
    """

    name: str
    levels: tuple[str, ...]
    reference: str
    rare: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={level or MISSING_LEVEL}" for level in self.levels + (POOLED_LEVEL,) * bool(self.rare)]

    def slots(self, levels: Sequence[str]) -> tuple[Array, Array]:
        """For each level, its indicator (-1 for none), and whether training never saw it."""
        known = self._slots
        found = [known[level] if level in known else self._respelled_slot(level) for level in levels]
        otherwise = len(self.levels) if self.rare else known[self.reference]
        slots = np.array([otherwise if slot is None else slot for slot in found], np.int32)
        return slots, np.array([slot is None for slot in found], bool)

    def _respelled_slot(self, level: str) -> int | None:
        return self._respelled.get(_plain(level)) if level else None

    @cached_property
    def _slots(self) -> dict[str, int]:
        own = {level: slot for slot, level in enumerate(self.levels)}
        return {self.reference: -1} | dict.fromkeys(self.rare, len(self.levels)) | own

    @cached_property
    def _respelled(self) -> dict[str | float, int | None]:
        """Lets "MALE" find "male", and 1234 find "01234", unless training told such spellings apart."""
        found: dict[str | float, int | None] = {}
        for level, slot in self._slots.items():
            key = _plain(level)
            found[key] = slot if found.get(key, slot) == slot else None
        return found


def _plain(level: str) -> str | float:
    number = parse_number(level.replace(",", "."), ".") if len(level) < 16 else None
    return as_word(level) if number is None else number


def dense_part(numbers: Sequence[Number], matrix: Array) -> Array:
    """The numbers' columns with their gaps filled, then the indicators of those gaps."""
    if not any(number.fill is not None for number in numbers):
        return matrix
    gaps = np.isnan(matrix)
    filled = np.where(gaps, np.array([number.fill for number in numbers], np.float64), matrix)
    return np.hstack([filled, gaps[:, [number.flagged for number in numbers]]])


def sparse_part(categories: Sequence[Category], slots: Sequence[Array]) -> Array | None:
    """The indicators as CSR, from each category's slot for each row."""
    if not categories:
        return None
    starts = np.cumsum([0, *(category.width for category in categories)], dtype=np.int32)
    table = np.stack(slots, axis=1)
    marked = table >= 0
    indices = (table + starts[:-1])[marked]
    indptr = np.zeros(len(table) + 1, np.int32 if len(indices) < 2**31 else np.int64)
    np.cumsum(marked.sum(axis=1), out=indptr[1:])
    return csr(np.ones(len(indices)), indices.astype(indptr.dtype, copy=False), indptr, int(starts[-1]))


def offset_of(offset: Array | None, exposure: Array | None) -> Array | None:
    """The offset plus the log of the exposure. No exposure gives minus infinity, and so a mean of zero."""
    if exposure is None:
        return offset
    with np.errstate(divide="ignore"):
        return np.log(exposure) + (0 if offset is None else offset)


def joined(columns: Sequence[Array], rows: int) -> Array:
    """Columns as one C-ordered matrix."""
    return np.stack(columns, axis=1) if columns else np.zeros((rows, 0))
