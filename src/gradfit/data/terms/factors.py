"""What terms are products of: numbers, curves and categories, each with what it learned from the training rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TypeAlias, TypeVar

import numpy as np

from gradfit.data.terms.expressions import Columns, Expression, evaluate
from gradfit.data.types.numerals import parse_number
from gradfit.data.types.spellings import as_word
from gradfit.engine.arrays import Array

MISSING_LEVEL, POOLED_LEVEL = "(missing)", "(other)"
_MOST_TABULATED = 1 << 22

X = TypeVar("X", float, Array, "np.polynomial.Polynomial")


@dataclass(frozen=True, eq=False)
class Number:
    """One column of X: a table's column, or arithmetic on some."""

    name: str
    expression: Expression
    width = 1

    def basis(self, x: Array) -> Array:
        return x[:, None]


@dataclass(frozen=True, eq=False)
class Polynomial:
    """The polynomials that are orthonormal over the training rows, by their three-term recurrence.

    With q₀ = 1 / norms[0], column j + 1 is ((x − centres[j])·qⱼ − norms[j]·qⱼ₋₁) / norms[j + 1].
    """

    name: str
    expression: Expression
    centres: tuple[float, ...]
    norms: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.centres)

    def each(self, x: X) -> Iterator[X]:
        previous, current = 0.0 * x, 0.0 * x + 1 / self.norms[0]
        for centre, norm, next_norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            previous, current = current, ((x - centre) * current - norm * previous) / next_norm
            yield current

    def basis(self, x: Array) -> Array:
        return np.stack(list(self.each(x)), axis=1)


@dataclass(frozen=True, eq=False)
class Spline:
    """Piecewise polynomials. ``pieces`` is (1 + breaks, powers, width), with the constant first.

    Piece i holds from ``breaks[i − 1]`` on, in powers of the distance from there. Piece 0 holds before the first break,
    in powers of the distance from that one.
    """

    name: str
    expression: Expression
    breaks: Array
    pieces: Array

    @property
    def width(self) -> int:
        return self.pieces.shape[2]

    @cached_property
    def origins(self) -> Array:
        return np.concatenate([self.breaks[:1], self.breaks])

    def basis(self, x: Array) -> Array:
        # Ages and years have few values, and it is quicker to compute each of them once.
        if whole := whole_numbers(x, len(x) // 4):
            return self._by_horner(whole[0]).take(whole[1], axis=0)
        return self._by_horner(x)

    def _by_horner(self, x: Array) -> Array:
        piece = self.breaks.searchsorted(x, "right")
        distance = (x - self.origins[piece])[:, None]
        values = self.pieces[:, -1].take(piece, axis=0)
        for power in reversed(range(self.pieces.shape[1] - 1)):
            values *= distance
            values += self.pieces[:, power].take(piece, axis=0)
        return values


@dataclass(frozen=True, eq=False)
class Category:
    """A column of text. Each level has a slot, and the slot ``count`` is for those that training never saw.

    levels:    those with a slot of their own. The level "" is that of missing values.
    reference: the slot that goes without an indicator, in terms that need one to.
    rare:      the levels that share one more slot or, if they are too few rows even so, the slot ``host``.
    """

    name: str
    expression: Expression
    levels: tuple[str, ...]
    reference: int = 0
    rare: tuple[str, ...] = ()
    host: int | None = None

    @property
    def pool(self) -> int | None:
        return len(self.levels) if self.rare and self.host is None else None

    @property
    def count(self) -> int:
        return len(self.levels) + (self.pool is not None)

    def label(self, slot: int) -> str:
        return POOLED_LEVEL if slot == len(self.levels) else self.levels[slot] or MISSING_LEVEL

    def slots(self, columns: Columns) -> Array:
        return columns.by_level(self.expression[1], self, self.slots_of)

    def slots_of(self, levels: Sequence[str]) -> Array:
        slots = np.fromiter(map(self.known.get, levels, repeat(self.count)), np.int32, len(levels))
        for at in np.flatnonzero(slots == self.count).tolist():
            if levels[at]:
                slots[at] = self.respelled.get(_plain(levels[at]), self.count)
        return slots

    @cached_property
    def known(self) -> dict[str, int]:
        shared = dict.fromkeys(self.rare, len(self.levels) if self.host is None else self.host)
        return dict(zip(self.levels, range(len(self.levels)), strict=True)) | shared

    @cached_property
    def respelled(self) -> dict[str | float, int]:
        """Lets "MALE" find "male", and 1234 find "01234", unless training told such spellings apart."""
        found: dict[str | float, int] = {}
        for level, slot in self.known.items():
            key = _plain(level)
            found[key] = slot if found.get(key, slot) == slot else self.count
        return found


def _plain(level: str) -> str | float:
    number = parse_number(level.replace(",", "."), ".") if len(level) < 16 else None
    return as_word(level) if number is None else number


@dataclass(frozen=True, eq=False)
class Codes:
    """A category whose levels are the sorted ``values`` of a number, such as a month, a bin or an integer id."""

    name: str
    expression: Expression
    values: Array
    reference: int = 0
    labels: tuple[str, ...] | None = None
    pool = None

    @property
    def count(self) -> int:
        return len(self.values)

    def label(self, slot: int) -> str:
        return self.labels[slot] if self.labels else str(float(self.values[slot])).removesuffix(".0")

    def slots(self, columns: Columns) -> Array:
        return self._lookup.positions(evaluate(self.expression, columns), self.count)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.values)


Numeric: TypeAlias = Number | Polynomial | Spline
Categorical: TypeAlias = Category | Codes


class Lookup:
    """Finds numbers among distinct keys: in a table if those are whole and close together, or else by bisection."""

    def __init__(self, keys: Array) -> None:
        self._order = keys.argsort(kind="stable").astype(np.int32)
        self._keys, self._table = keys[self._order], None
        if whole := whole_numbers(keys, max(1 << 16, min(32 * len(keys), _MOST_TABULATED))):
            self._table = np.full(len(whole[0]) + 2, -1, np.int32)  # with a place at each end for all that lies beyond
            self._table[whole[1] + 1] = np.arange(len(keys))

    def positions(self, wanted: Array, otherwise: int) -> Array:
        if not len(self._keys):
            return np.full(len(wanted), otherwise, np.int32)
        if self._table is None:
            at = self._keys.searchsorted(wanted).clip(max=len(self._keys) - 1)
            return np.where(self._keys[at] == wanted, self._order[at], otherwise)
        with np.errstate(invalid="ignore"):
            at = wanted.astype(np.intp)
        fractional = at != wanted
        at -= int(self._keys[0]) - 1
        found = self._table.take(at, mode="clip")
        found[fractional | (found < 0)] = otherwise
        return found


def whole_numbers(x: Array, most: int) -> tuple[Array, Array] | None:
    """If x holds only whole numbers within a run of at most so many: that run, and each one's place in it."""
    if not len(x) or x[0] != np.floor(x[0]):
        return None
    low, high = x.min(), x.max()
    if not (high - low < most and max(-low, high) < 2**52 and low == np.floor(low)):
        return None
    distance = x - low
    places = distance.astype(np.intp, copy=False)
    return (low + np.arange(int(high - low) + 1), places) if places is distance or (places == distance).all() else None
