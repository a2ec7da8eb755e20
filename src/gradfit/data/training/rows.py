"""The stored rows of a table, as terms read them. A table on one machine is one part, and on a cluster it is many."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np

from gradfit.data.terms.expressions import Columns, bare_column, undefined
from gradfit.data.terms.text import Documents
from gradfit.data.training.scan import MATRIX, Scan, joined
from gradfit.data.training.split import Split
from gradfit.engine.arrays import Array
from gradfit.engine.sources.base import add

T = TypeVar("T")
Fault = tuple[Literal["missing", "undefined", "unexposed"], str]  # and the column or the factor that it is in


class StoredRows(Columns):
    """Some rows of one stored chunk."""

    def __init__(self, part: Part, index: int, rows: slice | Array = slice(None)) -> None:
        self._part, self._index, self._rows = part, index, rows
        self._chunk, self.scan, self.fills = part.scan.store[index], part.scan, part.fills
        self.rows = len(range(part.scan.sizes[index])[rows]) if isinstance(rows, slice) else len(rows)

    def raw(self, name: str) -> Array:
        """For a column of text, this part's own numbers for its levels."""
        return self.scan.column(self._index, self._chunk, name)[self._rows]

    def matrix(self, names: Sequence[str]) -> Array:
        if self._chunk[MATRIX].shape[1] == len(names):
            matrix = self.scan.matrix(self._index, self._chunk, names)[self._rows]
        else:
            matrix = joined([*map(self.raw, names)], self.rows)
        return (
            np.where(np.isnan(matrix), [self.fills.get(name, 0.0) for name in names], matrix) if self.fills else matrix
        )

    def by_level(self, name: str, key: Hashable, value_of: Callable[[Sequence[str]], Array]) -> Array:
        if name not in self.scan.levels:
            return self.by_spelled_number(name, self.scan.kinds.get(name, "number"), value_of)
        if key not in self._part.tables:
            self._part.tables[key] = value_of(list(self.scan.levels[name].numbers))
        return self._part.tables[key].take(self.raw(name))

    def documents(self, name: str) -> dict[str, Array]:
        arrays = {part: self._chunk[name, part] for part in Documents._fields}
        return arrays | {"codes": np.ascontiguousarray(arrays["codes"][self._rows])}


@dataclass(frozen=True, eq=False)
class Part:
    """One scan's rows, and which of them are for training.

    filling: whether missing numbers are filled in. ``fills`` has the values, once they are known.
    holds:   marks the rows to hold out by their group or time, where the split doesn't choose them at random.
    tables:  what the levels of each text column were last mapped to. It saves looking them up for every chunk.
    """

    scan: Scan
    split: Split
    filling: bool
    fills: dict[str, float] = field(default_factory=dict)
    holds: Callable[[Columns], Array] | None = None
    tables: dict[Hashable, Array] = field(default_factory=dict)
    _faulty: dict[int, Array | None] = field(default_factory=dict)  # by chunk, a bit for each row

    def __sizeof__(self) -> int:
        return self.scan.store.size

    def faults(self, index: int) -> Iterator[tuple[Fault, Array]]:
        """Each reason why some of a chunk's rows can't be used, with a mask of those rows."""
        scan, plan, rows = self.scan, self.scan.plan, StoredRows(replace(self, fills={}), index)
        numeric = {name for name, kind in scan.kinds.items() if kind != "text"}
        for name in plan.required if self.filling else plan.columns:
            if name in numeric and scan.gaps[name]:
                yield ("missing", name), np.isnan(rows.raw(name))
            elif name in scan.levels and name in plan.required:
                yield ("missing", name), rows.raw(name) == 0
        if plan.exposure:
            yield ("unexposed", plan.exposure), rows.raw(plan.exposure) == 0
        for call in plan.computing:
            if not bare_column(call.expression):
                yield ("undefined", call.name), undefined(call.expression, rows, numeric)

    def side(self, index: int, held_out: bool) -> Array:
        """A mask of the chunk's rows that are held out, or of those that aren't, be they usable or not."""
        if self.holds and index < self.split.chunks:
            return self.holds(StoredRows(self, index)) == held_out
        return self.split.select(index, held_out, self.scan.sizes[index])

    def rows(self, index: int, held_out: bool = False, within: slice = slice(None)) -> StoredRows:
        """The usable rows on one side of the split, ``within`` a stretch of the chunk."""
        if index not in self._faulty:
            self.note_faults(index, [rows for _, rows in self.faults(index)])
        used, bits = self.side(index, held_out), self._faulty[index]
        if bits is not None:
            used &= ~np.unpackbits(bits, count=len(used)).view(bool)
        used = used[within]
        return StoredRows(self, index, within if used.all() else np.flatnonzero(used) + (within.start or 0))

    def note_faults(self, index: int, masks: Sequence[Array]) -> None:
        masks = [rows for rows in masks if rows.any()]
        self._faulty[index] = np.packbits(functools.reduce(np.logical_or, masks)) if masks else None


class Parts(ABC):
    """All the parts of a table, wherever they are."""

    @abstractmethod
    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        """``task(part, *args)`` for each part, merged in order. Tasks are module-level functions, so they travel."""

    @abstractmethod
    def changed(self, **fields: Any) -> Self:
        """With these fields of each ``Part`` replaced."""

    def over_rows(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        """``task(rows, *args)`` for the usable training rows of each chunk, merged in order."""
        return self.reduce(_over_rows, task, args, merge, merge=merge)


def _over_rows(part: Part, task: Callable[..., T], args: tuple[Any, ...], merge: Callable[[T, T], T]) -> T:
    return functools.reduce(merge, (task(part.rows(index), *args) for index in range(part.split.chunks)))


@dataclass(frozen=True)
class OnePart(Parts):
    part: Part

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        return task(self.part, *args)

    def changed(self, **fields: Any) -> OnePart:
        return OnePart(replace(self.part, **fields))
