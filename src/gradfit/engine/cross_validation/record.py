"""The record of a cross-validated choice of penalty."""

from dataclasses import dataclass
from typing import Literal

from gradfit.engine.arrays import Array


@dataclass(frozen=True, eq=False)
class Validation:
    """What ``l1="auto"`` or ``l2="auto"`` tried, strongest penalty first.

    strengths:    (grid,) on the standardised coefficients, ``coef * spreads``.
    mean_loss:    (grid,) the weighted mean loss of the rows when held out, in the objective's terms.
    loss_stderr:  (grid,) its standard error, from the differences between the folds.
    path:         (grid, outputs, 1 + columns) [intercept, *coef] in the data's units, averaged over the folds.
    spreads:      (columns,) each column's standard deviation.
    chosen:       the index of the strength taken: that with the least loss, unless the rule was "1se".
    """

    penalty: Literal["l1", "l2"]
    strengths: Array
    mean_loss: Array
    loss_stderr: Array
    path: Array
    spreads: Array
    chosen: int

    @property
    def strength(self) -> float:
        return float(self.strengths[self.chosen])
