"""Squared loss on few columns, remembered as a QR factor.

A Gram matrix squares the condition number, and loses directions that a full fit resolves, as in raw polynomials.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.block import Block
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import UnitCurvature
from gradfit.online.summary import Summary
from gradfit.optimizers.default.steps import Memory
from gradfit.optimizers.newton import KnownHessian

MAX_FACTORED = 128  # parameters; beyond this, a factor takes several times as long as a Gram matrix
_SLAB_ROWS = 1024
_RESOLVED = 1e-25  # of the diagonal; a million updates of the factor leave less rounding error than this
_REFINEMENTS = 3


@dataclass(frozen=True, eq=False)
class _FactoredHessian(KnownHessian):
    root: Array

    def along(self, directions: Array) -> tuple[Array, Array]:
        root = np.vstack([self.root, np.diag(np.sqrt(self.objective.ridge))])
        moves = directions @ root.T
        moves[(moves**2).sum(axis=1) <= _RESOLVED * (directions**2 @ self.known.diagonal())] = 0.0
        return moves @ moves.T, moves @ root


def with_rows(past: Summary, block: Block, objective: Objective) -> Summary:
    """The summary with the block's rows added, at the optimum under the ``objective``'s penalty."""
    factor = _factor_of(past) if past.factor is None else past.factor
    for start in range(0, block.rows, _SLAB_ROWS):
        slab = block.slab(start, start + _SLAB_ROWS)
        rows = np.column_stack([np.ones(slab.rows), slab.to_dense() - past.centre, slab.y])
        rows = rows if slab.weights is None else rows * np.sqrt(slab.weights)[:, None]
        factor = np.linalg.qr(np.vstack([factor, rows]), mode="r")

    root, target = factor[:, :-1] / np.sqrt(past.weight), factor[:, -1] / np.sqrt(past.weight)
    gram = root.T @ root
    if not np.isfinite(gram).all():
        return replace(past, curvature=gram)
    hessian = _FactoredHessian(objective, UnitCurvature(1), gram, root)
    # From 0, so that a column aliased with earlier ones stays there. A lasso gains from a warm start instead.
    theta = past.theta * objective.has_lasso
    for _ in range(_REFINEMENTS):
        residual = theta @ root.T - target
        gradient = (residual @ root + objective.ridge * theta) * objective.free
        theta = hessian.step(Point(theta, 0.0, gradient), Memory()).taken(theta)
    residual = theta @ factor[:, :-1].T - factor[:, -1]
    return replace(
        past,
        theta=theta,
        value=0.5 * float(np.vdot(residual, residual)),
        gradient=residual @ factor[:, :-1],
        curvature=past.weight * gram,
        factor=factor,
    )


def _factor_of(summary: Summary) -> Array:
    """Rows whose squared loss is this quadratic, up to a constant."""
    size = np.sqrt(summary.curvature.diagonal().clip(min=0.0))
    inverse = np.where(size > 0, 1 / size, 0.0)
    values, vectors = np.linalg.eigh(summary.curvature * np.outer(inverse, inverse))
    real = values > 1e-14 * values.max()
    roots, vectors = np.sqrt(values[real]), vectors.T[real]
    root = roots[:, None] * vectors * size
    target = root @ summary.theta[0] - vectors @ (summary.gradient[0] * inverse) / roots
    return np.column_stack([root, target])
