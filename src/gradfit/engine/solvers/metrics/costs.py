"""A rough model of what each kind of work costs, used to choose between them.

The unit is the time that a fused pass spends on one value of X. The constants were fitted by eye on one machine.
They decide only how fast a fit is, never what it finds.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from gradfit.engine.objective import Objective

_FLOPS_PER_UNIT = 12  # multiply-adds that BLAS does in that time
_DRAW = 25  # choosing a row for a sample
_CALL = 100_000  # Python's overhead for any pass


@dataclass(frozen=True)
class Costs:
    objective: Objective

    @property
    def _per_row(self) -> float:
        return self.objective.source.entries / self.objective.source.rows + 1

    def one_pass(self, rows: float) -> float:
        outputs, width = self.objective.shape
        sparse = 2.0 if self._per_row < width else 1.0
        per_row = self._per_row * sparse * (1 if outputs == 1 else 2 + outputs / 4) + 15 * outputs**1.3
        return _CALL + rows * per_row / self.objective.source.speed + 20 * outputs * width

    def factor(self, rows: float) -> float:
        outputs, width = self.objective.shape
        speed = 1 if self._per_row < width else _FLOPS_PER_UNIT
        gram = max(1, math.comb(outputs, 2)) * (self._per_row**2 / 2 / speed + 2 * self._per_row)
        factorisations = 6 if self.objective.has_lasso else 1  # an active set changes several times in each step
        factoring = factorisations * (outputs * width) ** 3 / _FLOPS_PER_UNIT
        return 2 * self.one_pass(rows) + rows * gram / self.objective.source.speed + factoring

    def gram_step(self) -> float:
        """Under an L1 penalty, a step also corrects the Gram matrix and solves with it many times."""
        outputs, width = self.objective.shape
        return self.one_pass(self.objective.source.rows) + 100 * (outputs * width) ** 2 * self.objective.has_lasso

    def row_space(self) -> float:
        source = self.objective.source
        speed = 1 if self._per_row < source.columns else _FLOPS_PER_UNIT
        return source.rows * (source.entries / speed + 10 * source.columns + source.rows**2 / _FLOPS_PER_UNIT)

    def two_levels(self) -> tuple[int, int]:
        """How many columns a ``TwoLevel`` should solve for exactly, and on how many rows. 0 if it wouldn't pay."""
        objective, source = self.objective, self.objective.source
        head = int(min(1024, source.columns / 4, (6 * self.one_pass(source.rows)) ** (1 / 3)))
        rows = int(min(max(source.rows / 8, 16 * head), source.spare_bytes / (32 * self._per_row)))
        # It was no gain for softmax, or with fewer rows than columns.
        suits = objective.loss.outputs == 1 and not objective.has_lasso
        suits &= 10 * self._per_row < source.columns < source.rows
        return (head, rows) if suits and head >= 100 and 16 * head <= rows <= source.rows / 4 else (0, 0)

    def sample_size(self, tol: float) -> int:
        """The number of rows to measure curvature on that should finish soonest. It may be all of them."""
        source = self.objective.source
        if not self.objective.large:
            return source.rows
        outputs, width = self.objective.shape
        quadratic = self.objective.loss.quadratic
        builds = 1 if quadratic else 3
        whole = self.one_pass(source.rows)
        best = (builds + (not quadratic)) * self.factor(source.rows) + (2 if quadratic else 7) * whole, source.rows
        dimension = width * max(1, outputs / 2)
        # A sample is a copy, and may grow to twice this size when it is drawn by importance.
        size = min(source.rows / 7, max(source.spare_bytes / (32 * self._per_row), 8 * dimension))
        while size >= max(2.5 * dimension, 2000):
            # Each pass cuts the excess by about the ratio of rows to columns.
            passes = math.ceil(math.log(8 / tol) / math.log(size / dimension))
            cost = passes * whole + builds * self.factor(size) + 10 * self.one_pass(size) + _DRAW * size
            best = min(best, (cost, int(size)))
            size /= 1.2
        return best[1]
