"""What lies downhill of a point: a local minimum, a saddle point, a plateau, or a fall without end.

It is found by Newton's method in a trust region, with the Hessian's eigenvalues made positive (Dauphin et al., 2014).
A point is called a minimum only if the function's own values rise all round it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradfit.engine.arrays import EPSILON, Array
from gradfit.teaching.minimization.user_function import UNDEFINED, UserFunction

Kind = Literal["minimum", "saddle point", "maximum", "plateau", "endless fall", "unknown"]

_MOST_DIRECTIONS = 60  # with more variables, the Hessian is taken on a Krylov space of this size
_MOST_NEWTON_STEPS = 100
_LEAST_NEWTON_STEPS = 10
_ENDLESS = 1e12  # times the point's size; a descent that gets this far has no minimum to find
_CONFIRMING = 30  # a fall from a saddle must last this many times further than where it first shows
_FLAT = 1e-6  # of the largest curvature; a direction with less is degenerate


@dataclass(frozen=True, eq=False)
class Place:
    """A point with its value and gradient, and the Hessian's eigenvalues there, rising, with their ``directions``."""

    x: Array
    value: float
    gradient: Array
    curvatures: Array
    directions: Array

    @property
    def size(self) -> float:
        return max(float(abs(self.x).max()), 1.0)

    @property
    def steepest(self) -> float:
        return float(abs(self.curvatures).max())

    @property
    def rounding(self) -> float:
        """The least change of value that can be trusted."""
        return 16 * EPSILON * abs(self.value)

    def newton_step(self, longest: float) -> Array:
        """Downhill along every direction, and no further than ``longest`` along any."""
        slopes = self.directions @ self.gradient
        return -(slopes / np.maximum(abs(self.curvatures), abs(slopes) / longest + 1e-300)) @ self.directions


def place_at(function: UserFunction, x: Array) -> Place:
    """The Hessian comes from differences of the gradient. Where those aren't defined, it is taken as 0."""

    def gradient_at(point: Array) -> Array:
        try:
            return np.array(function.gradient(point), np.float64)
        except UNDEFINED:
            return np.full(len(x), np.nan)

    gradient, rng = gradient_at(x), np.random.default_rng(0)
    step = (1e-6 if function.has_gradient else 1e-4) * max(abs(x).max(), 1.0)
    count = min(len(x), _MOST_DIRECTIONS)
    basis, products = np.eye(count, len(x)), np.zeros((count, len(x)))
    for k in range(count):
        if len(x) > count:
            # Half the space grows from the gradient, for the step. Half grows from a random vector, to find saddles.
            seed = gradient if k == 0 else products[k - 1] * (k != count // 2)
            basis[k] = _orthogonal(seed, basis[:k], rng)
        product = (gradient_at(x + step * basis[k]) - gradient_at(x - step * basis[k])) / (2 * step)
        products[k] = product if np.isfinite(product).all() else 0.0
    hessian = basis @ products.T
    curvatures, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return Place(x, function.value(x), gradient, curvatures, vectors.T @ basis)


def look_downhill(function: UserFunction, start: Place, radius: float) -> tuple[Kind, Place]:
    """Where the descent from ``start`` ends, to well within ``radius``, and what kind of place that is."""
    place, stopped = _descend(function, start, radius)
    if place.size > _ENDLESS * start.size or place.value == -np.inf:
        return "endless fall", place
    if not stopped:
        levelled = abs(place.gradient).max() < EPSILON * abs(start.gradient).max()
        return "plateau" if levelled else "unknown", place
    kind = kind_of(function, place, radius)
    if kind == "minimum" and place.curvatures[0] < _FLAT * place.steepest:
        # Along a flat direction, a curved way down can leave every straight line behind.
        aside = place_at(function, place.x + 0.01 * place.size * place.directions[0])
        if _descend(function, aside, radius)[0].value < place.value - place.rounding - place.steepest * radius**2:
            return "saddle point", place
    return kind, place


def kind_of(function: UserFunction, place: Place, radius: float) -> Kind:
    """The kind of a stationary point, from the first change of value that shows along each of many directions."""
    drawn = np.random.default_rng(0).standard_normal((4, len(place.x)))
    directions = np.vstack([place.directions, drawn / np.linalg.norm(drawn, axis=1, keepdims=True)])
    directions = np.vstack([directions, -directions])
    signs, radii = np.zeros((2, len(directions)))
    while radius < 0.3 * place.size and not signs.all():
        changes = function.values(place.x + radius * directions[signs == 0]) - place.value
        radii[signs == 0] = radius
        signs[signs == 0] = np.where(abs(changes) > place.rounding, np.sign(changes), 0)
        radius *= 10
    if not (signs < 0).any():
        return "minimum" if signs.any() else "plateau"
    further = place.x + (_CONFIRMING * radii[:, None] * directions)[signs < 0]
    if not (function.values(further) < place.value).any():
        return "unknown"  # the bottom of a bowl, which the gradient is too inexact to find
    return "maximum" if (signs < 0).all() else "saddle point"


def _descend(function: UserFunction, place: Place, radius: float) -> tuple[Place, bool]:
    """Also gives whether the steps became negligible."""
    longest, limit = 0.1 * place.size, _ENDLESS * place.size
    for _ in range(max(_LEAST_NEWTON_STEPS, min(_MOST_NEWTON_STEPS, 2000 // len(place.x)))):
        if not np.isfinite(place.gradient).all() or place.size > limit or place.value == -np.inf:
            break
        step = place.newton_step(longest)
        while (length := float(np.linalg.norm(step))) > 1e-3 * radius:
            if function.value(place.x + step) <= place.value + place.rounding:
                break
            step = step / 4
        else:
            return place, True
        place, longest = place_at(function, place.x + step), 3 * length
    return place, False


def _orthogonal(vector: Array, basis: Array, rng: np.random.Generator) -> Array:
    """A unit vector at right angles to the basis: what is left of this one, or else a random one."""
    rest = vector - (basis @ vector) @ basis
    if not np.linalg.norm(rest) > 1e-6 * np.linalg.norm(vector):
        return _orthogonal(rng.standard_normal(len(vector)), basis, rng)
    return rest / np.linalg.norm(rest)
