"""Preconditioning for several classes on up to a thousand columns: a Gram matrix for each class (block Jacobi)."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg.blas import strsv
from scipy.linalg.lapack import spotrf
from threadpoolctl import threadpool_limits

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective.curvature import Hessian, StoredCurvature
from gradfit.engine.solvers.curvature.diagonal import Diagonal
from gradfit.engine.sources.threads import ordered_map

_SHARED_ROWS, _OWN_ROWS = 4, 2  # for each column: in the Gram matrix that the classes share, and in a class's own
_UNCERTAIN = 1.5  # times a class's mean curvature, from which a row is worth taking for its own sake
_JITTER = 1e-6  # of the diagonal, to cover single precision


class ClassBlocks(Diagonal):
    """A class's curvature lies mostly in the few rows that are in doubt about it.

    Those are summed as they are. The others count as their weight times the columns' own Gram matrix, which makes a
    Kronecker product at the start, and wherever the rows aren't in memory.
    """

    def __init__(self, hessian: Hessian, earlier: ClassBlocks | None) -> None:
        super().__init__(hessian)
        objective, source = hessian.objective, hessian.objective.source
        self._rows = next(source.visit()) if source.in_memory else None
        [self._free] = objective.free.nonzero()
        spread = np.linspace(0, source.rows - 1, min(source.rows, max(2000, _SHARED_ROWS * len(self._free))))
        self._shared: Array = earlier._shared if earlier else self._gram(spread.astype(np.intp), 1 / len(spread))
        with threadpool_limits(1, "blas"):  # SciPy has a BLAS of its own, which may only just have been loaded
            self._blocks = list(ordered_map(self._factored, range(objective.loss.outputs)))

    def solve(self, gradient: Array) -> Array:
        # A shift common to the classes has only the penalty's curvature, so it is solved for apart.
        common, ridge, step = gradient.mean(axis=0), self.hessian.objective.ridge, np.zeros_like(gradient)
        size = abs(gradient).max() + 1e-300
        for own, part, (factor, scale) in zip(
            step, (gradient - common)[:, self._free] / size, self._blocks, strict=True
        ):
            own[self._free] = strsv(factor, strsv(factor, part * scale, trans=1)) * scale * size
        return step - step.mean(axis=0) + np.where(ridge > 0, common / (ridge + 1e-300), 0.0)

    def _factored(self, output: int) -> tuple[Array, Array]:
        """A class's Cholesky factor, and the scale that gave its matrix a unit diagonal."""
        objective, curvature = self.hessian.objective, self.hessian.curvature
        diagonal = self.diagonal.reshape(objective.shape)[output]
        matrix = diagonal[0] * self._shared
        if isinstance(curvature, StoredCurvature):
            h = curvature.h[output] * (1 - curvature.h[output] / (self._totals + 1e-300)) / objective.total_weight
            rows = np.flatnonzero(h > _UNCERTAIN * h.mean())
            rows = np.sort(rows[np.argsort(-h[rows])[: _OWN_ROWS * len(matrix)]])
            if len(rows):
                matrix = max(diagonal[0] - h[rows].sum(), 0.0) * self._shared + self._gram(rows, h[rows])
        # A column that the rows here have missed keeps its own curvature.
        own = np.maximum(matrix.diagonal() + objective.ridge[self._free], diagonal[self._free]) + 1e-300
        scale = 1 / np.sqrt(own)
        unit = np.asfortranarray((matrix * scale * scale[:, None]).T, np.float32)
        jitter = _JITTER
        while True:
            np.fill_diagonal(unit, 1 + jitter)
            factor, failed = spotrf(unit, clean=False)
            if not (failed and jitter < 1):
                return factor, scale
            jitter *= 100

    @cached_property
    def _totals(self) -> Array:
        assert isinstance(self.hessian.curvature, StoredCurvature)
        return self.hessian.curvature.h.sum(axis=0)

    def _gram(self, rows: Array, weights: Array | float) -> Array:
        objective = self.hessian.objective
        block = self._rows.take(rows) if self._rows else objective.source.take(rows)
        dense = Tile(block, objective.scaling, objective.large).to_dense()
        rooted = np.multiply(dense, np.sqrt(np.reshape(weights, (-1, 1))), dtype=np.float32)
        gram = (rooted.T @ rooted).astype(np.float64)
        return gram if len(self._free) == len(gram) else gram[np.ix_(self._free, self._free)]
