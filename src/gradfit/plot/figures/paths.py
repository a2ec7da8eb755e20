"""The runs' paths, as they are drawn over a surface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.plot import style
from gradfit.plot.data.planes import Plane
from gradfit.plot.data.runs import path_of, readable_rows, spaced
from gradfit.plot.figures.motion import Mover, trail
from gradfit.plot.text import shown

_HALO = [withStroke(linewidth=3.2, foreground="white")]
_MOST_POINTS = 4000
_MOST_DOTS = 60


def track_of(model: Model, plane: Plane) -> tuple[Array, Array]:
    """Rows of the history and their coordinates. A diverged path is cut soon after it leaves any sensible window."""
    path, readable = path_of(model), readable_rows(model)
    rows = spaced(min(len(path), readable + max(1, readable // 4)), _MOST_POINTS)
    points = np.nan_to_num(plane.coordinates(path[rows]))
    return rows, points / np.maximum(abs(points).max(axis=1, keepdims=True) / 1e150, 1)


def draw_paths(
    ax: Axes, runs: Mapping[str, Model], tracks: Sequence[tuple[Array, Array]], window: Array
) -> tuple[list[Mover], list[tuple[Artist, str]]]:
    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    alone = len(runs) == 1
    for run, ((name, model), (rows, points)) in enumerate(zip(runs.items(), tracks, strict=True)):
        pen: dict[str, Any] = style.run_style(run, model, alone)
        x, y = points.T
        noisy = model.optimizer is not None and model.optimizer.batch_size is not None and len(rows) > _MOST_DOTS
        # Racers often share a road, so each is thinner than the one beneath it. A noisy path is thinnest.
        weight: dict[str, Any] = (
            {"lw": 0.9, "zorder": 3.2}
            if noisy
            else {"lw": 1.7 if alone else 3 - 1.8 * run / (len(runs) - 1), "zorder": 3}
        )
        line = ax.plot([], [], **pen, **weight, path_effects=_HALO if alone and not noisy else None)[0]
        movers.append(trail(line, rows, x, y, run))
        if not noisy and (alone or len(rows) <= _MOST_DOTS):
            dotted = _distinct_steps(points, window)
            dots = ax.plot([], [], "o", ms=4, mfc=pen["color"], mec="white", mew=0.6, zorder=3.5)[0]
            movers.append(trail(dots, rows[dotted], x[dotted], y[dotted], run))
        tip = ax.plot([], [], "o", ms=6 if alone else 5.5, mfc=pen["color"], mec="white", mew=1, zorder=5)[0]
        movers.append(trail(tip, rows, x, y, run, tip_only=True))
        if not alone:
            entries.append((line, shown(name) + " (diverged)" * (model.status == "diverged")))
        elif model.status != "diverged":
            entries.append((tip, "end"))
        else:
            _number_steps(ax, model, rows, points, window)
    starts = np.array([points[0] for _, points in tracks])
    start = ax.plot(*starts.T, "s", ms=7, mfc="white", mec=style.INK, mew=1.2, zorder=style.FRONT)[0]
    entries.insert(0 if alone else len(entries), (start, "start"))
    return movers, entries


def _number_steps(ax: Axes, model: Model, rows: Array, points: Array, window: Array) -> None:
    """A diverging path crosses itself, so its last steps in view say which they are."""
    inside = ((points >= window[:, 0]) & (points <= window[:, 1])).all(axis=1) & (rows > 0)
    for row, point in list(zip(rows[inside], points[inside], strict=True))[-3:]:
        side = -1 if point[0] > window[0].mean() else 1
        pen: dict[str, Any] = {
            "ha": "right" if side < 0 else "left",
            "va": "center",
            "size": 8.5,
            "path_effects": _HALO,
        }
        ax.annotate(f"step {model.history.step[row]:,}", point, (7 * side, 0), textcoords="offset points", **pen)


def _distinct_steps(points: Array, window: Array) -> Array:
    """The first points, for as long as their dots would stand apart."""
    strides = abs(np.diff(points[: _MOST_DOTS + 1], axis=0) / (window[:, 1] - window[:, 0])).max(axis=1)
    return np.arange(2 + np.flatnonzero(strides > 0.012).max(initial=-1))


def departure(model: Model, rows: Array, points: Array, window: Array) -> str:
    outside = np.flatnonzero(((points < window[:, 0]) | (points > window[:, 1])).any(axis=1))
    return f", out of view by step {model.history.step[rows[outside[0]]]:,}" if len(outside) else ""
