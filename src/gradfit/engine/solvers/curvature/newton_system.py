"""Solving with the Hessian of any number of parameters, by passes over the rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective.curvature import Hessian
from gradfit.engine.solvers.curvature.conjugate_gradients import Iterate, Move, closest, conjugate_gradients
from gradfit.engine.solvers.curvature.diagonal import Diagonal
from gradfit.engine.solvers.curvature.exact_block import ExactBlock
from gradfit.engine.solvers.curvature.partition import exact_partition
from gradfit.engine.solvers.curvature.row_space import RowSpace, has_few_rows

_MAX_ITERATIONS = 4000  # a chain of levels needs one for each link
_HEAD, _ROW_SPACE_HEAD = 512, 16  # parameters that are solved for exactly when they can't all be
_NEGLIGIBLE = 1e-9  # a penalty's strength, as a share of its column's curvature
_RESOLVED = 1e-10  # of the squared Newton decrement. Past it, rounding error can grow along aliased directions


class NewtonSystem:
    """An exact block, and preconditioned conjugate gradients on the Schur complement of the columns outside it.

    ``levels`` is what ``largest_category`` gave.
    """

    def __init__(self, hessian: Hessian, levels: Array) -> None:
        self.hessian, objective = hessian, hessian.objective
        self._preconditioner = Diagonal(hessian)
        self.diagonal = self._preconditioner.diagonal.reshape(objective.shape)
        by_rows = has_few_rows(objective, objective.shape[1] - len(levels))
        # Where the all but unpenalised columns span the rows, an exact solve would give a few of them huge values.
        loose = objective.free & (objective.ridge + objective.lasso < _NEGLIGIBLE * self.diagonal)
        spanned = np.count_nonzero(loose) > objective.source.rows
        head = _HEAD if not by_rows else 0 if spanned else _ROW_SPACE_HEAD
        partition = exact_partition(objective, levels, self.diagonal, head)
        self.block = ExactBlock(hessian, partition)
        self._outside = objective.free & ~self.block.inside
        if by_rows and self._outside.any():
            self._preconditioner = RowSpace(hessian)

    def iterates(self, gradient: Array) -> Iterator[Iterate]:
        """Ever closer solutions of H·x = gradient. If the block holds every column, the first is exact."""
        block, outside = self.block, self._outside
        solution = block.solve(gradient)
        if not outside.any() and block.resolved[:, block.inside].all():
            yield Iterate(solution, np.zeros_like(gradient), 0.0)
            return
        residual = self._unresolved(gradient - self.hessian.times(solution))
        gained = float(np.vdot(gradient, solution))
        yield from conjugate_gradients(
            solution,
            residual,
            self._precondition,
            self._move,
            gained=gained,
            resolved=_RESOLVED,
            most=_MAX_ITERATIONS,
        )

    def solve(self, gradient: Array) -> Array:
        """H⁻¹g, as closely as one run of conjugate gradients can give it."""
        return closest(self.iterates(gradient)).solution

    def _precondition(self, residual: Array) -> Array:
        return self._preconditioner.solve(residual * self._outside) * self._outside

    def _move(self, direction: Array) -> Move:
        whole = direction - self.block.solve(self.hessian.times(direction))
        product = self.hessian.times(whole)
        return Move(whole, self._unresolved(product), float(np.vdot(whole, product)))

    def _unresolved(self, vector: Array) -> Array:
        return np.where(self.block.resolved, 0.0, vector * self.hessian.objective.free)
