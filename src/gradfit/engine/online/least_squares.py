"""Squared loss on few columns, remembered as a QR factor.

A Gram matrix squares the condition number, and loses directions that a full fit resolves, as in raw polynomials.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.objective import Objective, Point
from gradfit.engine.online.known_hessian import KnownHessian
from gradfit.engine.online.summary import Summary
from gradfit.engine.solvers.convergence.stopping import StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.sampling import Sample
from gradfit.engine.solvers.loop import descend
from gradfit.engine.solvers.methods.gram_newton import GramNewton

MAX_FACTORED = 128  # parameters; beyond this, a factor takes several times as long as a Gram matrix
_SLAB_ROWS = 1024
_REFINEMENTS = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class _Factored(Objective):
    """The objective over all the rows so far, for which the few rows of their factor stand."""

    root: Array
    target: Array

    def evaluate(self, theta: Array) -> Point:
        residual = theta @ self.root.T - self.target
        value = 0.5 * float(np.vdot(residual, residual)) + float(self.penalty(theta))
        return Point(theta, value, (residual @ self.root + self.ridge * theta) * self.free)


def with_rows(past: Summary, block: Block, objective: Objective) -> Summary:
    """The summary with the block's rows added, at the optimum under the ``objective``'s penalty."""
    factor = _factor_of(past) if past.factor is None else past.factor
    for start in range(0, block.rows, _SLAB_ROWS):
        slab = block.slab(start, start + _SLAB_ROWS)
        rows = np.column_stack([np.ones(slab.rows), slab.to_dense() - past.centre, slab.y])
        rows = rows if slab.weights is None else rows * np.sqrt(slab.weights)[:, None]
        factor = np.asarray(np.linalg.qr(np.vstack([factor, rows]), mode="r"))

    root, target = factor[:, :-1] / np.sqrt(past.weight), factor[:, -1] / np.sqrt(past.weight)
    gram = root.T @ root
    if not np.isfinite(gram).all():
        return replace(past, curvature=gram)
    rows_so_far = _Factored(
        **{field.name: getattr(objective, field.name) for field in fields(Objective)}, root=root, target=target
    )
    method = GramNewton(Costs(rows_so_far, 0.0, proving=False), 0.0, 0, Sample(rows_so_far))
    method.hessian_of = partial(KnownHessian, known=gram, root=root)
    # From 0, so that a column aliased with earlier ones stays there. A lasso gains from a warm start instead.
    state = method.start(past.theta * (not objective.penalty.is_smooth))
    assert state
    theta = method.finish(descend(method, state, StoppingTest(0.0), max_steps=_REFINEMENTS)[0]).theta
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
