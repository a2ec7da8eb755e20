"""A term: the product of some factors, and the columns of X that it becomes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, product
from typing import Literal, TypeAlias

import numpy as np

from gradfit.data.terms.expressions import Columns, columns_of, evaluate
from gradfit.data.terms.factors import Categorical, Category, Codes, Lookup, Number, Numeric, Polynomial, Spline
from gradfit.data.terms.text import Text
from gradfit.engine.arrays import Array

Factor: TypeAlias = Numeric | Categorical | Text
Unseen: TypeAlias = Literal["zero", "mean", "reference"]
MAX_KEY = 2**52  # for a cell, so that it is exact as a float too


@dataclass(frozen=True, eq=False)
class Term:
    """Its categories choose a cell for each row, and its numbers are multiplied into that cell's columns.

    cells:  the combinations of slots that have columns, as sorted keys (see ``cell_keys``). Those with a reference
            level, and those that never occurred, are left out and count as 0. None if the term has no category.
    unseen: what a level that training never saw counts as. Unless it is "zero", a pooled level comes first.
    """

    factors: tuple[Factor, ...]
    cells: Array | None = None
    unseen: Unseen = "mean"
    absorbed: bool = False

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return tuple(dict.fromkeys(name for factor in self.factors for name in columns_of(factor.expression)))

    @cached_property
    def categories(self) -> tuple[Categorical, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, Category | Codes))

    @cached_property
    def numbers(self) -> tuple[Numeric, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, Number | Polynomial | Spline))

    @property
    def text(self) -> Text | None:
        return self.factors[0] if isinstance(self.factors[0], Text) else None

    @property
    def is_dense(self) -> bool:
        return self.cells is None and not self.text

    @property
    def cell_width(self) -> int:
        return math.prod(number.width for number in self.numbers)

    @property
    def width(self) -> int:
        return len(self.text.words) if self.text else self.cell_width * (1 if self.cells is None else len(self.cells))

    def column_names(self) -> Iterator[str]:
        if self.text:
            yield from (f"{self.name}={word}" for word in self.text.words)
            return
        places = list(product(*(range(number.width) for number in self.numbers)))
        for slots in [()] if self.cells is None else zip(*self.cell_slots(self.cells).tolist(), strict=True):
            for place in places:
                at: dict[Factor, int] = dict(zip((*self.categories, *self.numbers), (*slots, *place), strict=True))
                yield ":".join(_part_name(factor, at[factor]) for factor in self.factors)

    @property
    def reference(self) -> str | None:
        """For one category whose reference level has no column, the name that the column would have had."""
        if len(self.factors) > 1 or self.cells is None or self.categories[0].reference in self.cells:
            return None
        return _part_name(self.factors[0], self.categories[0].reference)

    def values(self, columns: Columns) -> Array:
        """(rows, cell_width): the product of its numbers. The last factor's columns change fastest."""
        found, *others = (number.basis(evaluate(number.expression, columns)) for number in self.numbers)
        for other in others:
            found = (found[:, :, None] * other[:, None, :]).reshape(columns.rows, found.shape[1] * other.shape[1])
        return found

    def cell_slots(self, keys: Array) -> Array:
        """(categories, keys): the inverse of ``cell_keys``."""
        return np.array(np.unravel_index(keys, [category.count + 1 for category in self.categories]))

    def positions(self, slots: Sequence[Array], new_rows: bool) -> Array:
        """Each row's place among the cells and then, for new rows, among the spare cells. −1 stands for none."""
        if not new_rows:
            return self._find_own(cell_keys(self.categories, slots))
        slots = [
            found
            if (stand_in := self.stand_in(category)) is None
            else np.where(found < category.count, found, stand_in)
            for category, found in zip(self.categories, slots, strict=True)
        ]
        return self._find_any(cell_keys(self.categories, slots))

    def stand_in(self, category: Categorical) -> int | None:
        """The slot that this category's unseen levels take in this term, if they take one."""
        if self.unseen == "zero":
            return None
        return category.reference if category.pool is None and self.unseen == "reference" else category.pool

    @cached_property
    def spare(self) -> SpareCells:
        """The mean over a large category would fill a whole row of X, so new rows get one column for it instead."""
        keys, cells, shares = [np.empty(0, np.int64)], [np.empty(0, np.intp)], [np.empty(0)]
        if self.cells is not None and self.unseen == "mean":
            averaged = [at for at, category in enumerate(self.categories) if category.pool is None]
            for unseen in (list(each) for size in range(len(averaged)) for each in combinations(averaged, size + 1)):
                slots, counts = self.cell_slots(self.cells), [self.categories[at].count for at in unseen]
                slots[unseen] = np.array(counts)[:, None]
                keys.append(cell_keys(self.categories, list(slots)))
                cells.append(np.arange(len(self.cells)))
                shares.append(np.full(len(self.cells), 1 / math.prod(counts)))
        distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
        return SpareCells(distinct, places, np.concatenate(cells), np.concatenate(shares))

    def effects(self, coef: Array) -> tuple[Array, Array]:
        """The keys of the cells and spare cells, and (outputs, those, cell_width) from its (outputs, width) part."""
        assert self.cells is not None
        own = coef.reshape(len(coef), len(self.cells), self.cell_width)
        return np.concatenate([self.cells, self.spare.keys]), np.concatenate([own, self.spare.means(own)], axis=1)

    @cached_property
    def _find_own(self) -> Callable[[Array], Array]:
        assert self.cells is not None
        return self._finder(self.cells)

    @cached_property
    def _find_any(self) -> Callable[[Array], Array]:
        assert self.cells is not None
        return self._finder(np.concatenate([self.cells, self.spare.keys]))

    def _finder(self, keys: Array) -> Callable[[Array], Array]:
        """From keys to their places among these. Unless few of the possible keys occur, a table has them all."""
        possible = math.prod(category.count + 1 for category in self.categories)
        if possible > max(1 << 16, 16 * len(keys)):
            return partial(Lookup(keys).positions, otherwise=-1)
        table = np.full(possible, -1, np.int32)
        table[keys] = np.arange(len(keys))
        return table.take


@dataclass(frozen=True, eq=False)
class SpareCells:
    """The cells with an unseen level. The one at ``places[i]`` takes ``shares[i]`` of the effect of ``cells[i]``."""

    keys: Array
    places: Array
    cells: Array
    shares: Array

    def means(self, effects: Array) -> Array:
        """(outputs, spare cells, cell_width) from (outputs, cells, cell_width)."""
        found = np.zeros((len(effects), len(self.keys), effects.shape[2]))
        for output, column in product(range(len(effects)), range(effects.shape[2])):
            parts = effects[output, self.cells, column] * self.shares
            found[output, :, column] = np.bincount(self.places, parts, len(self.keys))
        return found


def cell_keys(categories: Sequence[Categorical], slots: Sequence[Array]) -> Array:
    """The slots as the digits of one number. A category's digit runs up to its count, which marks an unseen level."""
    keys = slots[0].astype(np.int64) if len(slots) > 1 else slots[0]
    for category, digit in zip(categories[1:], slots[1:], strict=True):
        keys *= category.count + 1
        keys += digit
    return keys


def _part_name(factor: Factor, place: int) -> str:
    if isinstance(factor, Category | Codes):
        return f"{factor.name}={factor.label(place)}"
    return factor.name if isinstance(factor, Text) or factor.width == 1 else f"{factor.name}[{place + 1}]"
