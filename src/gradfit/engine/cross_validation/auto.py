"""What a user can choose about cross-validation."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gradfit.errors import InputError

MAX_FOLDS, MAX_STRENGTHS = 100, 1000


@dataclass(frozen=True)
class Auto:
    """A strength to be chosen by cross-validation. ``l2="auto"`` is short for ``l2=Auto()``.

    strengths:  those to try, on standardised coefficients. By default they suit the data.
    folds:      how many parts the rows are split into.
    """

    strengths: Any = None
    folds: int = 5

    def __post_init__(self) -> None:
        if not (isinstance(self.folds, Integral) and 2 <= self.folds <= MAX_FOLDS):
            raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS}, not {self.folds!r}.")
        if self.strengths is None:
            return
        try:
            grid = np.asarray(self.strengths, dtype=np.float64)
        except (TypeError, ValueError):
            grid = np.empty(0)
        if not (grid.ndim == 1 and 0 < len(grid) <= MAX_STRENGTHS and ((grid > 0) & (grid < np.inf)).all()):
            raise InputError(f"strengths must be a list of 1 to {MAX_STRENGTHS:,} positive, finite numbers.")
        object.__setattr__(self, "strengths", tuple(np.unique(grid)[::-1].tolist()))


def is_auto(strength: Any) -> bool:
    return isinstance(strength, Auto) or (isinstance(strength, str) and strength == "auto")
