"""A rough model of what each kind of work costs, used to choose between methods.

The unit is the time that a fused pass spends on one value of X. The constants were fitted by eye on one machine.
They decide only how fast a fit is, never what it finds.
"""

from __future__ import annotations

import math
from functools import cached_property

from gradfit.engine.objective import Objective
from gradfit.engine.solvers.curvature.partition import EXACT_PARAMETERS
from gradfit.engine.solvers.curvature.row_space import has_few_rows

FAIR_TRIAL = 30  # passes that a cheap method gets, beyond the cost of what would replace it

_FLOPS_PER_UNIT = 12  # multiply-adds that BLAS does in that time
_DRAW = 60  # choosing a row for a sample
_CALL = 100_000  # Python's overhead for any pass
_SAMPLE_BYTES = 32  # for each value: a sample is a copy, and may double when it is drawn by importance
_MAX_GRAM_PARAMETERS = 4096  # up to here, a Gram matrix is the second choice
_SMALL_GRAM, _SMALL_LASSO = 256, 600  # parameters, up to which it is the first choice whatever the rows
_MAX_CLASS_BLOCK = 1100  # columns: room for the usual embeddings, of up to 1,024
_COMPILED_PRODUCTS = 2_000_000  # in a pass; with fewer, a fit ends before Numba has been imported
_POLISHING = 1e-12  # a tolerance under this is for the last digits, which come after the bound
_COSTLY_GRAM = 20  # passes
_QUICK_GRAM = 1e8  # about a tenth of a second, and the surest way to rounding error
_TALL = 50  # rows for each parameter, from which a sample's Gram matrix beats coordinate descent


class Costs:
    """For reaching ``tol`` on this objective. If ``proving``, the excess must also be bounded."""

    def __init__(self, objective: Objective, tol: float, proving: bool = True) -> None:
        self.objective, self.tol, self.proving = objective, tol, proving
        self._outputs, self._width = objective.shape
        self._parameters, self._rows = self._outputs * self._width, objective.source.rows
        self._per_row = objective.source.entries / self._rows + 1
        self._sparse = self._per_row < self._width
        self._pass = self._one_pass(self._rows)
        self.sample_size = self._sample_size() if objective.large and self._gram_fits(EXACT_PARAMETERS) else self._rows
        gram = self._gram(self.sample_size)
        self.gram_in_passes = gram / self._pass if self._gram_fits(_MAX_GRAM_PARAMETERS) else math.inf
        # Under an L1 penalty, a step also corrects the Gram matrix and solves with it many times.
        self.gram_in_steps = gram / (self._pass + (0 if objective.penalty.is_smooth else 100 * self._parameters**2))

    @property
    def gram_is_costly(self) -> bool:
        return self._parameters > _SMALL_GRAM and self.gram_in_passes > _COSTLY_GRAM

    @property
    def starts_with_gram(self) -> bool:
        objective = self.objective
        if not self._gram_fits(EXACT_PARAMETERS):
            return False
        if not (self.gram_is_costly or self._parameters > _SMALL_LASSO):
            return True
        if not objective.penalty.is_smooth:
            tall = not self._sparse and self._rows > _TALL * self._parameters
            return self._parameters <= _SMALL_LASSO and (tall or not objective.large)
        # A penalty gives a cheap method a duality gap, so a costly Gram matrix can wait.
        quick = self.tol <= _POLISHING and self._gram(self.sample_size) <= _QUICK_GRAM
        return quick or not self.gram_is_costly or bool(objective.unpenalised[1:].any())

    @property
    def starts_with_row_space(self) -> bool:
        """On a quadratic the row space is exact, and is measured once."""
        return self.objective.loss.quadratic and self.row_space_in_passes < FAIR_TRIAL

    @property
    def starts_with_dual_descent(self) -> bool:
        """It needs sparse rows in memory and one L2 strength. On many more rows than columns, two levels beat it."""
        objective, l2 = self.objective, self.objective.l2
        if self.starts_with_gram or self.starts_with_row_space or self.two_levels()[0] or objective.dense_columns:
            return False
        source, fixed = objective.source, ~objective.free[1:]
        worth_compiling = objective.large or source.entries * self._outputs > _COMPILED_PRODUCTS
        plain = worth_compiling and source.in_memory and not objective.scaling.centre[fixed].any()
        return plain and self._sparse and 0 < l2.min() == l2.max()

    @cached_property
    def row_space_in_passes(self) -> float:
        source = self.objective.source
        if not has_few_rows(self.objective, self._width):
            return math.inf
        products = source.entries / (1 if self._sparse else _FLOPS_PER_UNIT)
        return self._rows * (products + 10 * source.columns + self._rows**2 / _FLOPS_PER_UNIT) / self._pass

    @property
    def class_blocks_in_passes(self) -> float:
        """Infinite unless there are several classes, and few enough columns for a Gram matrix each."""
        outputs, width = self._outputs, self._width
        fits = outputs > 1 and width <= _MAX_CLASS_BLOCK and 4 * outputs * width**2 <= self.objective.source.spare_bytes
        cost = outputs * (width**3 / _FLOPS_PER_UNIT + 20 * width**2) / self._pass
        return cost if fits and cost < 2 * FAIR_TRIAL else math.inf

    @property
    def exact_in_passes(self) -> float:
        return min(self.gram_in_passes, self.row_space_in_passes)

    def two_levels(self) -> tuple[int, int]:
        """How many columns a ``TwoLevel`` should solve for exactly, and on how many rows. 0 if it wouldn't pay."""
        source = self.objective.source
        head = int(min(1024, source.columns / 4, (6 * self._pass) ** (1 / 3)))
        rows = int(min(max(source.rows / 8, 16 * head), source.spare_bytes / (_SAMPLE_BYTES * self._per_row)))
        # It was no gain for softmax, or with fewer rows than columns.
        suits = self._outputs == 1 and 10 * self._per_row < source.columns < source.rows
        return (head, rows) if suits and head >= 100 and 16 * head <= rows <= source.rows / 4 else (0, 0)

    def _gram_fits(self, limit: int) -> bool:
        room = max(self.objective.source.spare_bytes, 1 << 22)
        return self._parameters <= limit and 16 * self._parameters**2 <= room

    def _one_pass(self, rows: float) -> float:
        outputs = self._outputs
        per_row = self._per_row * (1 + self._sparse) * (1 if outputs == 1 else 2 + outputs / 4) + 15 * outputs**1.3
        return _CALL + rows * per_row / self.objective.source.speed + 20 * self._parameters

    def _gram(self, rows: float) -> float:
        """Measuring it on these rows, and factoring it."""
        products = self._per_row**2 / 2 / (1 if self._sparse else _FLOPS_PER_UNIT) + 2 * self._per_row
        summing = rows * max(1, math.comb(self._outputs, 2)) * products / self.objective.source.speed
        factorisations = 1 if self.objective.penalty.is_smooth else 6  # an active set changes several times in a step
        return 2 * self._one_pass(rows) + summing + factorisations * self._parameters**3 / _FLOPS_PER_UNIT

    def _sample_size(self) -> int:
        """The number of rows to measure curvature on that should finish soonest. It may be all of them."""
        rows, quadratic = self._rows, self.objective.loss.quadratic
        builds = 1 if quadratic else 3
        best = (builds + (not quadratic)) * self._gram(rows) + (2 if quadratic else 7) * self._pass, rows
        dimension = self._width * max(1, self._outputs / 2)
        size = min(rows / 7, max(self.objective.source.spare_bytes / (_SAMPLE_BYTES * self._per_row), 8 * dimension))
        while size >= max(2.5 * dimension, 2000):
            # Each pass cuts the excess by about the ratio of rows to columns. A bound is rows / size times the excess.
            cut = (2 * rows / size if self.proving and self.tol > _POLISHING else 8) / self.tol
            passes = math.ceil(math.log(cut) / math.log(size / dimension))
            cost = passes * self._pass + builds * self._gram(size) + 10 * self._one_pass(size) + _DRAW * size
            best = min(best, (cost, int(size)))
            size /= 1.2
        return best[1]
