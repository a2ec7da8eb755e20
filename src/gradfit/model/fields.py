"""Reading the fields of a JSON object that can't be trusted."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError

T = TypeVar("T")


class Fields:
    """One object of the file. Each method returns a field, or refuses it by name."""

    def __init__(self, stored: dict[str, Any], prefix: str = "") -> None:
        self.stored, self._prefix = stored, prefix

    def require(self, key: str, holds: object) -> None:
        if not holds:
            raise InputError(f"Its field {self._prefix + key!r} is {'not valid' if key in self.stored else 'missing'}.")

    def get(self, key: str, *kinds: type) -> Any:
        """None is allowed where ``kinds`` includes its type."""
        self.require(key, key in self.stored and type(self.stored[key]) in kinds)
        return self.stored[key]

    def absent(self, key: str) -> bool:
        return self.stored.get(key, ...) is None

    def part(self, key: str) -> Fields:
        return Fields(self.get(key, dict), f"{self._prefix}{key}.")

    def parts(self, key: str) -> list[Fields]:
        self.require(key, set(map(type, self.get(key, list))) <= {dict})
        return [Fields(each, f"{self._prefix}{key}[{at}].") for at, each in enumerate(self.stored[key])]

    def name(self, key: str) -> str:
        self.require(key, self.get(key, str))
        return self.stored[key]

    def choice(self, key: str, choices: Any) -> Any:
        self.require(key, self.get(key, str) in choices)
        return self.stored[key]

    def count(self, key: str, below: int = 2**63) -> int:
        self.require(key, 0 <= self.get(key, int) < below)
        return self.stored[key]

    def whole_numbers(self, key: str, shape: tuple[int] | None = None) -> Array:
        """A list of integers from 0 up."""
        stored = self.get(key, list)
        self.require(key, set(map(type, stored)) <= {int} and (shape is None or shape == (len(stored),)))
        self.require(key, min(stored, default=0) >= 0 and max(stored, default=0) < 2**63)
        return np.array(stored, np.int64)

    def vector(self, key: str, rising: bool = False) -> Array:
        """A list of one or more finite numbers."""
        values = self.numbers(key)
        self.require(key, values.ndim == 1 and len(values) and (not rising or (values[1:] > values[:-1]).all()))
        return values

    def texts(self, key: str) -> tuple[str, ...]:
        self.require(key, set(map(type, self.get(key, list))) <= {str})
        return tuple(self.stored[key])

    def numbers(self, key: str, *shapes: tuple[int, ...], finite: bool = True, least: float = -math.inf) -> Array:
        """An array in one of these shapes, if any are given. Unless it must be ``finite``, null is NaN."""
        try:
            cells = np.array(self.get(key, list, int, float, type(None)), object)
            valid = cells.ndim <= 3 and set(map(type, cells.flat)) <= {int, float, type(None)}
            values = cells.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            valid = False
        self.require(key, valid and (not shapes or values.shape in shapes) and not (values < least).any())
        self.require(key, not finite or np.isfinite(values).all())
        return values

    def number(self, key: str, null: float, least: float = -math.inf) -> float:
        return null if self.absent(key) else float(self.numbers(key, (), least=least))

    def built(self, key: str, kinds: dict[str, Callable[..., T]]) -> T:
        """An instance of the class that the field names, from the options beside the name."""
        part = self.part(key)
        options = {option: value for option, value in part.stored.items() if option != "name"}
        for option, value in options.items():
            if type(value) in (int, float):
                part.numbers(option)
        try:
            return kinds[part.choice("name", kinds)](**options)
        except (TypeError, OverflowError):
            raise InputError(f"Its field {key!r} is not valid.") from None
