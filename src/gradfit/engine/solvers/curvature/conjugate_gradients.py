"""Preconditioned conjugate gradients, for systems that may be singular."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gradfit.engine.arrays import Array

_LOST = 1e10  # a residual that has grown this much is all rounding error


class Iterate(NamedTuple):
    """``residual`` is the gradient less H·solution. ``size`` is its squared norm under the preconditioner."""

    solution: Array
    residual: Array
    size: float


class Move(NamedTuple):
    """What a unit step along a search direction adds to the solution and takes from the residual."""

    solution: Array
    residual: Array
    curvature: float


def conjugate_gradients(
    solution: Array,
    residual: Array,
    precondition: Callable[[Array], Array],
    move: Callable[[Array], Move],
    *,
    gained: float,
    resolved: float,
    most: int,
) -> Iterator[Iterate]:
    """The start, and then each iterate. ``gained`` is the part of the squared Newton decrement that the start has.

    It ends once the residual's size is the share ``resolved`` of that decrement, or after the ``most`` iterations.
    """
    direction, size, first, least = np.zeros_like(residual), np.inf, 0.0, np.inf
    for _ in range(most):
        scaled = precondition(residual)
        size, previous = float(np.vdot(residual, scaled)), size
        first, least = first or size + abs(gained), min(least, size)
        yield Iterate(solution, residual, size)
        if not resolved * first < size < _LOST * least:
            return
        direction = scaled + size / previous * direction
        step = move(direction)
        if not step.curvature > 0:
            return
        length = size / step.curvature
        solution, residual = solution + length * step.solution, residual - length * step.residual


def closest(iterates: Iterable[Iterate]) -> Iterate:
    return min(iterates, key=lambda iterate: iterate.size)
