"""Where to look at a surface: the window, the mesh that covers it, and the contour levels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.plot.data.loss_slice import LossSlice
from gradfit.plot.options import View

NODES = 200
_FUNCTION_NODES = 161  # each costs a call in Python
_LEAST_NODES = 41
_BUDGET = 8_000_000  # losses evaluated for one surface
_DECADES = 7
SHAPE = np.array([1.1, 1.0])  # a panel's width and height
_THINNEST = 12.0  # a valley's length over its width, beyond which true proportions would show only a line

# equal: a unit is as long on both axes.   true:  the same, as far as the valley stays visible.
# round: the units are unrelated.          loose: the second axis is stretched to part the paths.
# free:  the curvature at the origin says nothing of the way there.
Proportions = Literal["equal", "true", "round", "loose", "free"]


@dataclass(frozen=True, eq=False)
class ContourGrid:
    """``x``, ``y`` and ``excess`` are (nodes, nodes). ``excess`` and ``levels`` are measured from ``base``."""

    x: Array
    y: Array
    excess: Array
    levels: Array
    label: str
    base: float = 0.0


def choose_window(loss_slice: LossSlice, points: Array, view: View, proportions: Proportions) -> Array:
    """(axes, 2): the low and high ends. It holds the points and the optimum, and enough around it to show the bowl."""
    centre, steepness = loss_slice.centre, np.sqrt(np.diag(loss_slice.curvature))
    steepness = steepness if steepness.all() else np.ones(len(centre))
    low, high = np.minimum(points.min(axis=0), centre), np.maximum(points.max(axis=0), centre)
    moved = high - low > np.maximum(1e-9 * abs(centre), 1e-9 * math.sqrt(loss_slice.value) / steepness)
    # Along an axis that the run never moved on, show as much of a climb as along the other, or else a doubling.
    climb = ((high - low) * steepness).max() if moved.any() else math.sqrt(2 * loss_slice.value) or 1.0
    reach = np.where(moved, high - low, np.maximum(climb / steepness, 1e-9 * abs(centre)))
    low = np.minimum(low - 0.12 * reach, centre - 0.4 * reach)
    high = np.maximum(high + 0.12 * reach, centre + 0.4 * reach)
    size = np.maximum(high - low, 1.4 * reach)
    if len(centre) == 2:
        size = _proportioned(size, steepness, abs(loss_slice.curvature[0, 1]) / steepness.prod(), proportions)
    return view.ranged((low + high)[:, None] / 2 + size[:, None] * (-0.5, 0.5))


def _proportioned(size: Array, steepness: Array, slant: float, proportions: Proportions) -> Array:
    """The window's size, widened along one axis so that the bowl has its right shape."""

    def evened(measure: Array) -> Array:
        return (size * measure / SHAPE).max() * SHAPE / measure

    if proportions == "loose":
        return np.maximum(size, 0.4 * size.max())
    if proportions == "equal":
        return evened(np.ones(2))
    if proportions == "free" or slant > 0.5:
        return size  # the valley shows in any proportions, and the path's own box shows its crawl
    if proportions == "round":
        return evened(steepness)
    ratios = steepness / steepness.min()
    if ratios.max() <= _THINNEST:
        return evened(np.ones(2))
    return np.where(ratios > 1, evened(steepness / ratios.clip(max=_THINNEST)), size)


def contour_grid(loss_slice: LossSlice, window: Array, label: str, ceiling: float) -> ContourGrid:
    """The levels stop at about ``ceiling``, so that an exponential wall doesn't take them all."""
    fine = _mesh(loss_slice, window, NODES)
    nodes = int(np.clip(math.sqrt(_BUDGET / max(loss_slice.cost, 1)), _LEAST_NODES, NODES))
    excess = loss_slice.excess(fine if nodes == NODES else _mesh(loss_slice, window, nodes)).clip(0, 1e250)
    if nodes < NODES:
        # A bowl's root is nearly a cone, and an exponential wall's logarithm nearly a plane.
        unit = np.quantile(excess, 0.25) or 1e-300
        stretch = _cubic_interpolation(nodes, NODES)
        excess = unit * np.sinh((stretch @ np.arcsinh(np.sqrt(excess / unit)) @ stretch.T).clip(0, 300)) ** 2
    return ContourGrid(fine[..., 0], fine[..., 1], excess, _levels(loss_slice, window, fine, excess, ceiling), label)


def even_grid(values: Callable[[Array], Array], window: Array, label: str) -> ContourGrid:
    """For a function of any shape. Its levels rise by equal ratios if it has steep walls, and otherwise evenly."""
    mesh = mesh_over(window, _FUNCTION_NODES)
    heights = np.nan_to_num(values(mesh), nan=np.nan, posinf=np.nan, neginf=np.nan)
    if np.isnan(heights).all():
        raise InputError("The function isn't defined anywhere in this window.")
    low, lowish, middle, high = np.nanquantile(heights, (0, 0.004, 0.5, 1))
    base, span = float(0.0 if 0 <= low < 1e-3 * (high - low) else low), (high - low) or 1.0
    if middle - low < 0.35 * span:
        levels = _by_equal_ratios(max(lowish - base, span * 10.0**-_DECADES), (high - base) or span)
    else:
        step = 10.0 ** math.floor(math.log10(span / 10))
        step *= max(factor for factor in (1, 2, 5) if 10 * factor * step <= 1.001 * span)
        levels = step * np.arange(math.floor(low / step) + 1, (low + span) / step) - base
    return ContourGrid(mesh[..., 0], mesh[..., 1], heights - base, levels, label, base)


def mesh_over(window: Array, nodes: int) -> Array:
    """(nodes, nodes, 2), evenly spaced."""
    return np.stack(np.meshgrid(*np.linspace(window[:, 0], window[:, 1], nodes).T), axis=-1)


def _mesh(loss_slice: LossSlice, window: Array, nodes: int) -> Array:
    """(nodes, nodes, 2). Its lines follow the valley and crowd to its floor, which an even grid leaves ragged."""
    size = window[:, 1] - window[:, 0]
    centre = (loss_slice.centre - window[:, 0]) / size  # from here on the window is the unit square
    form = loss_slice.curvature * np.outer(size, size)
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


def _levels(loss_slice: LossSlice, window: Array, mesh: Array, excess: Array, ceiling: float) -> Array:
    """From a small ring round the optimum up to the window's corners."""
    size = window[:, 1] - window[:, 0]
    inside = (abs(mesh - window.mean(axis=1)) <= 0.501 * size).all(axis=-1)
    seen = excess[inside] if inside.any() else excess.ravel()
    top = seen.max() or 1.0
    away = inside & (abs(mesh - loss_slice.centre) > 0.07 * size).any(axis=-1)
    bottom = max(excess[away].min() if away.any() else 0.0, seen.min())
    top = min(top, max(ceiling, 1e3 * seen.min()) or top)
    # A ring thinner than a line would show only its own outline.
    thinnest = 0.5 * 0.004**2 * np.linalg.eigvalsh(loss_slice.curvature * np.outer(size, size))[-1]
    bottom = min(max(bottom, thinnest), max(top / 100, seen.min()))
    return _by_equal_ratios(max(bottom, top * 10.0**-_DECADES), top)


def _by_equal_ratios(bottom: float, top: float) -> Array:
    """A whole number of levels to each power of ten."""
    low, high = math.log10(bottom), math.log10(top)
    if high - low < 1:
        return np.geomspace(min(10**low, 0.999 * top), top, 12)
    per_decade = max(2, round(15 / (high - low)))
    return 10 ** (np.arange(math.ceil(low * per_decade), math.ceil(high * per_decade) + 1) / per_decade)
