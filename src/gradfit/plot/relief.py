"""Where to look at a terrain: the window, the mesh that covers it, and the contour levels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Array
from gradfit.plot.options import View
from gradfit.plot.terrain import Terrain

NODES = 200
_LEAST_NODES = 45
_BUDGET = 16_000_000  # losses evaluated for one surface
_DECADES = 7


@dataclass(frozen=True, eq=False)
class Relief:
    """``x``, ``y`` and ``excess`` are (NODES, NODES). ``levels`` rise by equal ratios."""

    x: Array
    y: Array
    excess: Array
    levels: Array


def choose_window(terrain: Terrain, points: Array, view: View, same_units: bool) -> Array:
    """(axes, 2): the low and high ends. It holds the points and the optimum, and enough around it to show the bowl."""
    centre, curvature = terrain.centre, terrain.curvature
    low, high = np.minimum(points.min(axis=0), centre), np.maximum(points.max(axis=0), centre)
    reach = high - low
    steepness = np.sqrt(np.diag(curvature))
    if not (reach > 1e-9 * abs(centre)).any():
        # The run never moved, so show where the objective doubles.
        reach = np.where(steepness > 0, math.sqrt(2 * terrain.value or 1.0) / np.maximum(steepness, 1e-300), 1.0)
    if same_units:
        reach = np.maximum(reach, 0.6 * reach.max())
    elif steepness.all() and len(centre) == 2:
        # A round bowl should look round. A slanting valley keeps the path's own box, which shows its crawl.
        slanted = abs(curvature[0, 1]) > 0.5 * steepness.prod()
        reach = np.maximum(reach, (reach * steepness).max() / steepness * (0.002 if slanted else 0.75))
    reach = np.where(reach > 0, reach, np.maximum(abs(centre), 1.0))
    low, high = (
        np.minimum(low - 0.12 * reach, centre - 0.4 * reach),
        np.maximum(high + 0.12 * reach, centre + 0.4 * reach),
    )
    spare = np.maximum(1.4 * reach - (high - low), 0) / 2
    window = np.stack([low - spare, high + spare], axis=1)
    for axis, given in enumerate((view.x_range, view.y_range)[: len(window)]):
        if given is not None:
            window[axis] = given
    return window


def relief_of(terrain: Terrain, window: Array) -> Relief:
    fine = _mesh(terrain, window, NODES)
    nodes = int(np.clip(math.sqrt(_BUDGET / max(terrain.cost, 1)), _LEAST_NODES, NODES))
    excess = terrain.excess(fine if nodes == NODES else _mesh(terrain, window, nodes)).clip(0, 1e250)
    if nodes < NODES:
        # A bowl's root is nearly a cone, and an exponential wall's logarithm nearly a plane.
        unit = np.quantile(excess, 0.25) or 1e-300
        stretch = _cubic_interpolation(nodes, NODES)
        excess = unit * np.sinh((stretch @ np.arcsinh(np.sqrt(excess / unit)) @ stretch.T).clip(0, 300)) ** 2
    return Relief(fine[..., 0], fine[..., 1], excess, _levels(terrain, window, fine, excess))


def _mesh(terrain: Terrain, window: Array, nodes: int) -> Array:
    """(nodes, nodes, 2). Its lines follow the valley and crowd toward its floor, which an even grid would leave ragged."""
    size = window[:, 1] - window[:, 0]
    centre = (terrain.centre - window[:, 0]) / size  # from here on the window is the unit square
    form = terrain.curvature * np.outer(size, size)
    across = int(form[1, 1] >= form[0, 0])
    along = 1 - across
    slant = -form[0, 1] / form[across, across] if form[across, across] > 0 else 0.0
    thinness = math.sqrt(max(form[along, along] / form[across, across] - slant**2, 0)) if form.any() else 1.0

    down = _crowded(-centre[along], 1 - centre[along], 0.15, nodes)
    floor = centre[across] + slant * down
    out = _crowded(-floor.max(), 1 - floor.min(), 0.15 * max(thinness, 0.02), nodes)
    mesh = np.empty((nodes, nodes, 2))
    mesh[..., along], mesh[..., across] = (centre[along] + down)[:, None], floor[:, None] + out
    return window[:, 0] + mesh * size


def _crowded(low: float, high: float, width: float, count: int) -> Array:
    """Points from low to high, closest together within ``width`` of 0."""
    return width * np.sinh(np.linspace(np.arcsinh(low / width), np.arcsinh(high / width), count))


def _cubic_interpolation(known: int, wanted: int) -> Array:
    """The (wanted, known) matrix that reads evenly spaced values off the cubic through their four nearest."""
    positions = np.linspace(0, known - 1, wanted)
    first = (positions.astype(np.intp) - 1).clip(0, known - 4)
    weights = np.vander(positions - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    matrix = np.zeros((wanted, known))
    matrix[np.arange(wanted)[:, None], first[:, None] + np.arange(4)] = weights
    return matrix


def _levels(terrain: Terrain, window: Array, mesh: Array, excess: Array) -> Array:
    """From a small ring round the optimum up to the window's corners, at a whole number to each power of ten."""
    size = window[:, 1] - window[:, 0]
    inside = (abs(mesh - window.mean(axis=1)) <= 0.501 * size).all(axis=-1)
    seen = excess[inside] if inside.any() else excess.ravel()
    top = seen.max() or 1.0
    away = inside & (abs(mesh - terrain.centre) > 0.07 * size).any(axis=-1)
    bottom = max(excess[away].min() if away.any() else 0.0, seen.min())
    # An exponential wall would otherwise take every level.
    top = min(top, 1e4 * np.quantile(seen, 0.75) or top)
    low, high = math.log10(max(bottom, top * 10.0**-_DECADES)), math.log10(top)
    if high - low < 1:
        return np.geomspace(min(10**low, 0.999 * top), top, 12)
    per_decade = max(2, round(15 / (high - low)))
    return 10 ** (np.arange(math.ceil(low * per_decade), math.ceil(high * per_decade) + 1) / per_decade)
