"""The runs' paths, as they are drawn over a surface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from gradfit.engine.arrays import Array
from gradfit.plot import colours, style
from gradfit.plot.data.runs import Run
from gradfit.plot.data.surfaces import Track
from gradfit.plot.figures.motion import Mover, trail

HALO = [withStroke(linewidth=3.2, foreground="white")]
_MOST_DOTS = 60
_ARC_POINTS = 16


def draw_paths(
    ax: Axes, runs: Mapping[str, Run], tracks: Sequence[Track], window: Array
) -> tuple[list[Mover], list[tuple[Artist, str]]]:
    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    alone, pens = len(runs) == 1, style.run_pens(runs)
    for index, ((name, run), (rows, points), pen) in enumerate(zip(runs.items(), tracks, pens, strict=True)):
        x, y = points.T
        noisy = run.optimizer is not None and run.optimizer.batch_size is not None and len(rows) > _MOST_DOTS
        noisy = noisy or keeps_bouncing(points, window)
        # Racers often share a road, so each is thinner than the one beneath it. A noisy path is thinnest, and lowest.
        width = 0.8 if noisy else 1.7 if alone else 2.8 - 1.6 * index / (len(runs) - 1)
        halo = HALO if alone and not noisy else None
        line = ax.plot([], [], **pen, lw=width, zorder=2.8 if noisy else 3, path_effects=halo)[0]
        positions, drawn = _arcs(rows, points, window) if alone and needs_arcs(points, window) else (rows, points)
        movers.append(trail(line, positions, drawn[:, 0], drawn[:, 1], index))
        if not noisy and (alone or len(rows) <= _MOST_DOTS):
            dotted = _distinct_steps(points, window)
            dots = ax.plot([], [], "o", ms=4, mfc=pen["color"], mec="white", mew=0.6, zorder=3.5)[0]
            movers.append(trail(dots, rows[dotted], x[dotted], y[dotted], index))
        tip = ax.plot([], [], "o", ms=6.5 if alone else 5.5, mfc=pen["color"], mec="white", mew=1, zorder=5)[0]
        movers.append(trail(tip, positions, drawn[:, 0], drawn[:, 1], index, tip_only=True))
        if not alone:
            entries.append((line, style.run_label(name, run)))
        elif run.status != "diverged":
            entries.append((tip, "end"))
        else:
            _number_steps(ax, run, rows, points, window)
    starts = np.array([points[0] for _, points in tracks])
    start = ax.plot(*starts.T, "s", ms=7, mfc="white", mec=colours.INK, mew=1.2, zorder=style.FRONT)[0]
    entries.insert(0 if alone else len(entries), (start, "start"))
    return movers, entries


def needs_arcs(points: Array, window: Array) -> bool:
    """Whether steps go back and forth along one line, where each overshoot would hide the one before."""
    return bool(_retraced(points, window).sum() >= 3) and not keeps_bouncing(points, window)


def keeps_bouncing(points: Array, window: Array) -> bool:
    """Whether there are too many such steps to tell apart."""
    return len(points) > _MOST_DOTS and bool(_retraced(points, window)[-1])


def _retraced(points: Array, window: Array) -> Array:
    """For each of the first steps, whether it is long, but fits the window, and lies on the step before or after it."""
    steps = np.diff(points[: _MOST_DOTS + 1], axis=0) / np.ptp(window, axis=1)
    lengths = np.hypot(*steps.T)
    turned = (steps[1:] * steps[:-1]).sum(axis=1) < -0.999 * lengths[1:] * lengths[:-1]
    return (np.append(turned, False) | np.append(False, turned))[: len(steps)] & (lengths > 0.05) & (lengths < 1.2)


def _arcs(rows: Array, points: Array, window: Array) -> Track:
    """The path with each retraced step bent to its left. The rows then have fractions."""
    size, bends = np.ptp(window, axis=1), 0.5 * _retraced(points, window)
    count, shares = len(bends), np.arange(_ARC_POINTS)[:, None] / _ARC_POINTS
    steps = np.diff(points[: count + 1], axis=0)[:, None]
    left = (steps / size)[..., ::-1] * (-1, 1) * size * bends[:, None, None]
    bent = points[:count, None] + shares * steps + shares * (1 - shares) * left
    positions = rows[:count, None] + shares.T * np.diff(rows[: count + 1])[:, None]
    return np.append(positions, rows[count:]), np.vstack([bent.reshape(-1, 2), points[count:]])


def _number_steps(ax: Axes, run: Run, rows: Array, points: Array, window: Array) -> None:
    """A diverging path crosses itself, so its last steps in view say which they are."""
    inside = ((points >= window[:, 0]) & (points <= window[:, 1])).all(axis=1) & (rows > 0)
    for row, point in list(zip(rows[inside], points[inside], strict=True))[-2:]:
        side = -1 if point[0] > window[0].mean() else 1
        pen: dict[str, Any] = {
            "ha": "right" if side < 0 else "left",
            "va": "center",
            "size": 8.5,
            "path_effects": HALO,
        }
        ax.annotate(f"step {run.history.step[row]:,}", point, (7 * side, 0), textcoords="offset points", **pen)


def _distinct_steps(points: Array, window: Array) -> Array:
    """The first points, for as long as their dots would stand apart."""
    strides = abs(np.diff(points[: _MOST_DOTS + 1], axis=0) / (window[:, 1] - window[:, 0])).max(axis=1)
    return np.arange(2 + np.flatnonzero(strides > 0.012).max(initial=-1))


def departure(run: Run, rows: Array, points: Array, window: Array) -> str:
    outside = np.flatnonzero(((points < window[:, 0]) | (points > window[:, 1])).any(axis=1))
    return f", out of view by step {run.history.step[rows[outside[0]]]:,}" if len(outside) else ""
