"""A Hessian whose rows are gone, and of which only sums remain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective.curvature import Hessian

# Of the diagonal. Under this, a stored matrix holds only rounding error, and so does a factor after a million updates.
_RESOLVED, _RESOLVED_BY_ROOT = 1e-14, 1e-25


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownHessian(Hessian):
    """known:  (parameters, parameters) without the penalty, or the two ``margins`` as (2, outputs, 1 + columns).

    root:   R with RᵀR = known, if there is one. It holds twice the digits.
    """

    known: Array
    root: Array | None = None

    def rows_matrix(self) -> Array:
        return self.known.copy()

    def margins(self) -> tuple[Array, Array]:
        return self.known[0], self.known[1]

    def along(self, directions: Array) -> tuple[Array, Array]:
        sizes = directions**2 @ self.known.diagonal()
        if self.root is None:
            product = directions @ self.matrix()
            form = product @ directions.T
            real = form.diagonal() > _RESOLVED * sizes
            return form * np.outer(real, real), product
        root = np.vstack([self.root, np.diag(np.sqrt(self.objective.ridge))])
        moves = directions @ root.T
        moves[(moves**2).sum(axis=1) <= _RESOLVED_BY_ROOT * sizes] = 0.0
        return moves @ moves.T, moves @ root
