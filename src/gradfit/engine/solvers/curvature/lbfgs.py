"""The L-BFGS history: the last few steps, with the change that each made in the gradient."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Point

_LENGTH = 10
_AGREEMENT = 0.1  # a pair whose curvature is further than this factor from a Hessian's would spoil it


class LbfgsHistory:
    def __init__(self) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_LENGTH)

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.theta - before.theta, after.gradient - before.gradient
        if (curvature := float(np.vdot(step, change))) > 1e-300:
            self.pairs.append((step, change, curvature))

    def corrected(self, matrix: Array) -> Array:
        """A Hessian updated by BFGS to agree with the remembered steps."""
        for step, change, curvature in self.pairs:
            product = matrix @ step.ravel()
            if _AGREEMENT * curvature < (expected := product @ step.ravel()) < curvature / _AGREEMENT:
                matrix = matrix + np.outer(change, change / curvature) - np.outer(product, product / expected)
        return matrix

    def solve(self, gradient: Array, precondition: Callable[[Array], Array], rescale: bool) -> Array:
        """H⁻¹g by the two-loop recursion (Nocedal and Wright, algorithm 7.4).

        ``rescale`` is for a preconditioner that knows the shape of H but not its size.
        """
        if not self.pairs:
            return precondition(gradient)
        residual, weights = gradient.copy(), []
        for step, change, curvature in reversed(self.pairs):
            weights.append(np.vdot(step, residual) / curvature)
            residual -= weights[-1] * change
        solution = precondition(residual)
        if rescale:
            _, change, curvature = self.pairs[-1]
            solution *= curvature / max(float(np.vdot(change, precondition(change))), 1e-300)
        for (step, change, curvature), weight in zip(self.pairs, reversed(weights), strict=True):
            solution += (weight - np.vdot(change, solution) / curvature) * step
        return solution
