"""What a Gram matrix would cost on this problem, and whether to begin with one."""

from __future__ import annotations

from functools import cached_property

from gradfit.engine.objective import Objective
from gradfit.engine.solvers.metrics.costs import Costs

_GRAM_PARAMETERS = 2048  # up to here a Gram matrix is the first choice
_MAX_GRAM_PARAMETERS = 4096  # and up to here it is the second
_QUICK_GRAM = 1e8  # about a tenth of a second, and the surest way to rounding error


class Plan:
    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol, self.costs = objective, tol, Costs(objective)
        self.parameters = objective.shape[0] * objective.shape[1]
        self.gram_is_possible = self._gram_fits(_MAX_GRAM_PARAMETERS)
        self.sample_size = self.costs.sample_size(tol) if self._gram_fits(_GRAM_PARAMETERS) else objective.source.rows

    @cached_property
    def gram_cost(self) -> float:
        """In passes."""
        return self.costs.factor(self.sample_size) / self.costs.one_pass(self.objective.source.rows)

    @property
    def gram_is_costly(self) -> bool:
        return self.parameters > 256 and self.gram_cost > 20

    @property
    def starts_wide(self) -> bool:
        objective = self.objective
        # A penalty gives a diagonal preconditioner a cheap proof of convergence, so a costly Gram matrix can wait.
        return not self._gram_fits(_GRAM_PARAMETERS) or (
            self.gram_is_costly
            and not objective.unpenalised[1:].any()
            and (self.tol > 1e-12 or self.costs.factor(self.sample_size) > _QUICK_GRAM)
            # Not so for a lasso with fewer rows than columns, where the model is singular but for the kinks.
            and (not objective.has_lasso or objective.source.rows > self.parameters)
        )

    def _gram_fits(self, limit: int) -> bool:
        return self.parameters <= limit and 16 * self.parameters**2 <= max(self.objective.source.spare_bytes, 1 << 22)
