"""What a user can choose about cross-validation."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.keywords import CheckedKeywords
from gradfit.errors import InputError

MAX_FOLDS, MAX_STRENGTHS = 100, 1000


@dataclass(frozen=True)
class Auto(CheckedKeywords):
    """A strength to be chosen by cross-validation. ``l2="auto"`` is short for ``l2=Auto()``.

    strengths:  those to try, on standardised coefficients. By default they suit the data.
    folds:      how many parts the rows are split into.
    groups:     a column, or an array, whose groups each stay in one fold: a person's rows, say.
    time:       a column, or an array. Each fold is then a period, which is predicted from the rows before it.
    rule:       "min" takes the least held-out loss, and "1se" the strongest penalty within a standard error of that.
    """

    strengths: Any = None
    folds: int = 5
    groups: Any = None
    time: Any = None
    rule: Literal["min", "1se"] = "min"

    def __post_init__(self) -> None:
        if not (isinstance(self.folds, Integral) and 2 <= self.folds <= MAX_FOLDS):
            raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS}, not {self.folds!r}.")
        if not (isinstance(self.rule, str) and self.rule in ("min", "1se")):
            raise InputError(f'rule must be "min" or "1se", not {self.rule!r}.')
        if self.groups is not None and self.time is not None:
            raise InputError("The folds can follow groups or time, but not both.")
        if self.strengths is None:
            return
        try:
            grid = np.asarray(self.strengths, dtype=np.float64)
        except (TypeError, ValueError):
            grid = np.empty(0)
        if not (grid.ndim == 1 and 0 < len(grid) <= MAX_STRENGTHS and ((grid > 0) & (grid < np.inf)).all()):
            raise InputError(f"strengths must be a list of 1 to {MAX_STRENGTHS:,} positive, finite numbers.")
        object.__setattr__(self, "strengths", tuple(np.unique(grid)[::-1].tolist()))

    def choose(self, mean_loss: Array, loss_stderr: Array) -> int:
        """The index of the strength to take, of those tried from the strongest down."""
        best = int(mean_loss.argmin())
        if self.rule == "min" or not np.isfinite(loss_stderr[best]):
            return best
        return int((mean_loss <= mean_loss[best] + loss_stderr[best]).argmax())


def is_auto(strength: Any) -> bool:
    return isinstance(strength, Auto) or (isinstance(strength, str) and strength == "auto")
