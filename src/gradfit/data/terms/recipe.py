"""The stored recipe that turns a table's rows into the columns of X."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import Any

from gradfit.data.readers.libsvm import MAX_INDEX
from gradfit.data.readers.names import MAX_COLUMNS
from gradfit.data.terms.features import MISSING_LEVEL, Category, Number
from gradfit.data.types.dates import ORDERS
from gradfit.errors import InputError


@dataclass(frozen=True)
class Encoding:
    """X has the numbers, then the indicators of filled numbers, then the categories' indicators.

    offset, exposure: the columns that hold them. None if there was none, or if it was given as an array.
    na:          the caller's own markers for a missing value.
    decimal, date_format: as in training. They settle what a new file leaves in doubt.
    unlabelled:  if the table had no header, its width and its target's position counted from 0.
    indices:     for LIBSVM, the first index and the number of columns. There are then no numbers or categories.
    """

    numbers: tuple[Number, ...] = ()
    categories: tuple[Category, ...] = ()
    offset: str | None = None
    exposure: str | None = None
    na: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    unlabelled: tuple[int, int] | None = None
    indices: tuple[int, int] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """A distinct name for each column of X."""
        if self.indices:
            first, count = self.indices
            return tuple(f"x{index}" for index in range(first, first + count))
        names = [number.name for number in self.numbers]
        names += [f"{number.name}={MISSING_LEVEL}" for number in self.numbers if number.flagged]
        names += [name for category in self.categories for name in category.names]
        distinct: dict[str, None] = {}
        for name in names:
            while name in distinct:  # a level that is really called "(other)", say
                name += "'"
            distinct[name] = None
        return tuple(distinct)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table needs for predicting."""
        features: tuple[Number | Category, ...] = (*self.numbers, *self.categories)
        return tuple(dict.fromkeys([*(each.name for each in features), *filter(None, (self.offset, self.exposure))]))

    def extended(self, parameters: Any) -> Any:
        return parameters

    def to_json(self) -> dict[str, Any]:
        """Plain lists, text and finite numbers."""
        return _as_lists(asdict(self))

    @classmethod
    def from_json(cls, stored: Any) -> Encoding:
        """The inverse of ``to_json``. Anything that it couldn't have written is refused."""
        parts = _checked(cls, stored)
        parts["numbers"] = tuple(Number(**_checked(Number, each)) for each in parts["numbers"])
        parts["categories"] = tuple(Category(**_checked(Category, each)) for each in parts["categories"])
        encoding = cls(**parts)
        names = [each.name for each in (*parts["numbers"], *parts["categories"])]
        _require(len(set(names)) == len(names), "a column appears twice")
        _require(not encoding.indices or not encoding.columns, "it has both LIBSVM indices and columns")
        _require(len({number.fill is None for number in encoding.numbers}) < 2, "only some numbers have a fill")
        for number in encoding.numbers:
            _require(number.fill is not None or not number.flagged, "a number is flagged but never filled")
        for category in encoding.categories:
            levels = {*category.levels, *category.rare}
            _require(len(levels) == len(category.levels) + len(category.rare), "a level appears twice")
            _require(category.width > 0 and category.reference not in category.rare, "a category's levels are amiss")
        return encoding


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(type(item) is int for item in value)


_VALID = {
    "numbers": lambda value: isinstance(value, list),
    "categories": lambda value: isinstance(value, list),
    "offset": lambda value: value is None or _is_name(value),
    "exposure": lambda value: value is None or _is_name(value),
    "na": _are_texts,
    "decimal": lambda value: value in (None, ".", ","),
    "date_format": lambda value: value is None or _is_name(value),
    "unlabelled": lambda value: value is None or (_is_pair(value) and 0 <= value[1] < value[0] <= MAX_COLUMNS),
    "indices": lambda value: (
        value is None or (_is_pair(value) and value[0] in (0, 1) and 0 < value[1] <= MAX_INDEX + 1)
    ),
    "name": _is_name,
    "kind": lambda value: value in ("number", "boolean", "date", "time"),
    "fill": lambda value: value is None or (type(value) in (int, float) and abs(value) < 1.79e308),
    "flagged": lambda value: isinstance(value, bool),
    "date_order": lambda value: value is None or value in ORDERS,
    "levels": _are_texts,
    "reference": lambda value: isinstance(value, str),
    "rare": _are_texts,
}


def _checked(kind: type, stored: Any) -> dict[str, Any]:
    keys = [field.name for field in fields(kind)]
    _require(isinstance(stored, dict) and set(stored) == set(keys), f"expected the fields {', '.join(keys)}")
    for key in keys:
        _require(_VALID[key](stored[key]), f"its field {key!r} is not valid")
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise InputError(f"The model's encoding is damaged: {fault}.")
