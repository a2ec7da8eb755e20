"""Choosing a step: momentum as a short L-BFGS memory, and backtracking."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point

_KINK_TRIES = 40


@dataclass(frozen=True, eq=False)
class Step:
    """A proposed move, the objective's ``slope`` along it, and the ``excess`` that it expects to remove.

    With ``signs``, a coefficient that would leave its sign stops at 0 instead.
    """

    direction: Array
    slope: float
    excess: float
    signs: Array | None = None

    @classmethod
    def downhill(cls, gradient: Array, solution: Array, signs: Array | None = None) -> Step:
        """The step to the bottom of a quadratic model, given its H⁻¹g."""
        decrement = float(np.vdot(gradient, solution))
        return cls(-solution, -decrement, abs(decrement) / 2, signs)

    def taken(self, theta: Array, length: float = 1.0) -> Array:
        moved = theta + length * self.direction
        return moved if self.signs is None else np.where(moved * self.signs < 0, 0.0, moved)


class Memory:
    """The last few steps, with the change that each made in the gradient."""

    def __init__(self, length: int = 10) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=length)

    def remember(self, before: Point, after: Point) -> None:
        self._add(after.theta - before.theta, after.gradient - before.gradient)

    def within(self, moving: Array) -> Memory:
        """What the memory says of these parameters alone."""
        memory = Memory()
        for step, change, _ in self.pairs:
            memory._add(step * moving, change * moving)
        return memory

    def corrected(self, matrix: Array) -> Array:
        """A Hessian updated by BFGS to agree with the remembered steps."""
        for step, change, curvature in self.pairs:
            product = matrix @ step.ravel()
            if (expected := product @ step.ravel()) > 0.1 * curvature > 0.01 * expected:
                matrix = matrix + np.outer(change, change / curvature) - np.outer(product, product / expected)
        return matrix

    def _add(self, step: Array, change: Array) -> None:
        curvature = float(np.vdot(step, change))
        if curvature > 1e-300:
            self.pairs.append((step, change, curvature))

    def solve(self, gradient: Array, precondition: Callable[[Array], Array], rescale: bool) -> Array:
        """The estimate of H⁻¹g. ``rescale`` is for a preconditioner that knows the shape of H but not its size."""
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


def backtrack(
    objective: Objective, point: Point, step: Step, noise: float, shortest: float
) -> tuple[Point | None, float]:
    """The first point along the step, from length 1 down to ``shortest``, that lowers the objective enough.

    A rise of ``noise`` or less is rounding error.
    """
    length, least_ratio, slope = 1.0, 0.1, min(step.slope, 0.0)
    kink_tries = _KINK_TRIES if objective.loss.goes_flat else 0
    while length >= shortest:
        trial = objective.evaluate(step.taken(point.theta, length))
        rise = trial.value - point.value
        if rise <= 1e-4 * length * slope + noise:
            return trial, length
        if kink_tries and least_ratio < (ratio := _past_kink(objective, point, trial, slope * length)) < 1:
            length, kink_tries = length * ratio, kink_tries - 1
            continue
        # The lowest point of the parabola through what is known, unless an overflow makes that absurdly near.
        ratio = -0.5 * slope * length / (rise - slope * length)
        length *= min(0.5, max(ratio, least_ratio))
        least_ratio *= 0.3
    return None, length


def _past_kink(objective: Objective, point: Point, trial: Point, slope: float) -> float:
    """The share of the way to the trial at which a straight line that bends into a parabola would be lowest.

    Stopping short of the kink would leave the row that blocks the way without curvature, to block the next step too.
    """
    end_slope = np.vdot(trial.gradient + objective.lasso * np.sign(trial.theta), trial.theta - point.theta)
    return float(1 - 2 * (trial.value - point.value - slope) * end_slope / (end_slope - slope) ** 2)
