"""Naming a table's columns, and finding the ones that the caller means."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

from gradfit.data.types.spellings import loose, tidy
from gradfit.errors import InputError
from gradfit.options import several
from gradfit.output.wording import listed, option, shown

MAX_COLUMNS = 200_000


def column_names(headings: Sequence[object], origin: str) -> tuple[str, ...]:
    """Distinct names. An unnamed column is called by its position, and repeated names are told apart by theirs."""
    check_width(len(headings), origin)
    names = [tidy(str(heading)) or f"column{position}" for position, heading in enumerate(headings, 1)]
    while len(set(names)) < len(names):
        uses = Counter(names)
        names = [name if uses[name] == 1 else f"{name} (column {position})" for position, name in enumerate(names, 1)]
    return tuple(names)


def split_names(text: str) -> list[str]:
    """The names in a flag such as --features a,b. A Chinese keyboard types full-width commas."""
    return [name for name in re.split("[,，、]", text) if name.strip()]


def series_name(values: Any) -> str | None:
    """The name of a series, or of the only column of a frame. What a Dask array calls its name is only a key."""
    columns = getattr(values, "column_names" if hasattr(type(values), "column_names") else "columns", None)
    if hasattr(type(values), "columns") and columns is not None:
        name = columns[0] if len(columns) == 1 else None
    else:
        name = None if hasattr(type(values), "chunks") else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{origin} has {columns:,} columns, and the limit for a table is {MAX_COLUMNS:,}.")


class Finder:
    """Looks up the columns of one table."""

    def __init__(self, names: Sequence[str], origin: str) -> None:
        self._names, self._origin = names, origin
        self._exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for position, key in enumerate(map(loose, self._names)):
            found[key] = None if key in found else position
        return found

    def named(self, name: str) -> int | None:
        name = tidy(name)
        return self._exact[name] if name in self._exact else self._loose.get(loose(name))

    def one(self, column: Any, role: str) -> str:
        """The name of the column with this name or, failing that, at this position."""
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise InputError(f"{option(role)} takes a column's name or position, not {shown(column)}.")
        text = str(column).strip()
        position = self.named(text)
        if position is None and re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= len(self._names):
            position = int(text) - 1
        if position is None:
            counting = f" Positions run from 1 to {len(self._names)}." if text.lstrip("-").isdecimal() else ""
            raise InputError(f"For {option(role)}, {self._lacks([text])}{counting}")
        return self._names[position]

    def many(self, columns: Any, role: str) -> list[str]:
        found = []
        for item in several(columns):
            whole = not isinstance(item, str) or self.named(item) is not None
            found += [self.one(part, role) for part in ([item] if whole else split_names(item))]
        return list(dict.fromkeys(found))

    def positions(self, names: Iterable[str]) -> dict[str, int]:
        """Where these columns of another table, or of a model, stand in this one."""
        found = {name: self.named(name) for name in names}
        # A column that has its own exact match can't stand in for a similar name as well.
        present = {
            name: position
            for name, position in found.items()
            if position is not None and (self._names[position] == name or self._names[position] not in found)
        }
        uses = Counter(present.values())
        if absent := [name for name in found if name not in present or uses[present[name]] > 1]:
            raise InputError(self._lacks(absent))
        return present

    def _lacks(self, absent: list[str]) -> str:
        import difflib

        close = [name for name in self._names if name.startswith(f"{absent[0]} (column ")]
        close = close or difflib.get_close_matches(absent[0], self._names[:5000], 1, 0.7)
        guess = f" Did you mean {' or '.join(map(shown, close))}?" if close and len(absent) == 1 else ""
        return (
            f"{self._origin} has no column {listed([shown(name) for name in absent])}.{guess} "
            f"Its columns are {listed([shown(name) for name in self._names], 30)}."
        )
