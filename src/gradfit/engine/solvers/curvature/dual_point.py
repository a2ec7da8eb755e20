"""Dual points for the duality gap: the rows' slopes, after a step that is applied to them and not to theta.

Theta's rounding is too coarse beside a column such as a timestamp. The slopes can follow a step of any size exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian, LossCurvature, RowCurvature
from gradfit.engine.solvers.curvature.exact_block import ExactBlock
from gradfit.engine.solvers.curvature.partition import Partition

# Of the size of a gradient's terms. Sums over many rows, and many steps of conjugate gradients, leave about this much.
_GRADIENT_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class DualPoint:
    """m = slope + curvature · (X direction), for each row.

    gradient:  Xᵀm. In the exact ``block`` it is known from the solve, more exactly than a sum could give it.
    noise:     the rounding error in each entry of ``gradient``.
    """

    block: ExactBlock
    direction: Array
    gradient: Array
    noise: Array

    @property
    def curvature(self) -> RowCurvature:
        return self.block.hessian.curvature

    def without_rows(self, point: Point, curvature: RowCurvature) -> DualPoint:
        """The same, where ``curvature`` leaves some rows out."""
        block = ExactBlock(replace(self.block.hessian, curvature=curvature), self.block.partition)
        return _balanced(block, point, self.direction, self.gradient, self.noise)


def gradient_noise(diagonal: Array, value: float) -> Array:
    """The rounding error in a gradient, from the Hessian's diagonal and the objective's value."""
    return _GRADIENT_ROUNDING * np.sqrt(diagonal * abs(value))


def after_step(
    objective: Objective, point: Point, curvature: LossCurvature, diagonal: Array, direction: Array | None = None
) -> DualPoint:
    """From any step, or none. A Newton step in the unpenalised parameters is added, to make their gradient 0."""
    block = ExactBlock(Hessian(objective, curvature), Partition(np.flatnonzero(objective.unpenalised[1:])))
    zeros = np.zeros_like(point.theta)
    noise = gradient_noise(diagonal, point.value)
    return _balanced(block, point, zeros if direction is None else direction, zeros, noise)


def _balanced(block: ExactBlock, point: Point, direction: Array, wanted: Array, noise: Array) -> DualPoint:
    """Adds to the direction a step within the block, such that the dual point's gradient there is ``wanted``."""
    hessian = block.hessian
    objective = hessian.objective

    def change(direction: Array) -> Array:
        return hessian.times_rows(direction) * objective.free if direction.any() else direction

    gradient = point.gradient - objective.ridge * point.theta + change(direction)
    step = -block.solve(gradient - wanted)
    gradient = np.where(block.resolved, wanted - hessian.penalty_curvature * step, gradient + change(step))
    return DualPoint(block, direction + step, gradient, block.noise(noise, point.value))
