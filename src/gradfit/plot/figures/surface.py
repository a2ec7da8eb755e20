"""The objective's surface, with the way down drawn on it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from gradfit.arrays import Array
from gradfit.comparison import Comparison
from gradfit.model.result import Model
from gradfit.plot.data.planes import Plane, choose_plane
from gradfit.plot.data.relief import NODES, Proportions, Relief, choose_window, relief_of
from gradfit.plot.data.runs import destination, path_of, readable_rows, run_name, runs_of, spaced, training_of
from gradfit.plot.data.terrain import Terrain
from gradfit.plot.figures.motion import Mover, trail
from gradfit.plot.look import layout, style
from gradfit.plot.look.lettering import number, power_of_ten, shown
from gradfit.plot.options import Range, View
from gradfit.wording import counted

# Darker is deeper. Lightness alone carries the value, which leaves the hues to the paths.
_WATER = LinearSegmentedColormap.from_list("water", ["#123c63", "#2f73a3", "#6fabcc", "#b7d7e6", "#f3f8fa"])
_STONE = LinearSegmentedColormap.from_list("stone", ["#66758a", "#b4bfcc", "#fafbfc"])
_HALO = [withStroke(linewidth=3.2, foreground="white")]
_MOST_POINTS = 4000
_MOST_DOTS = 60


def surface(
    model: Model | Comparison,
    ax: Axes | None = None,
    *,
    axes: Sequence[str] | None = None,
    x_range: Range | None = None,
    y_range: Range | None = None,
) -> Figure:
    """Filled contours of the objective, with the path, its start, its end and the optimum.

    ``axes`` names two parameters: "intercept" or columns. Without it, a model with more than two is shown in its
    path's principal plane. A comparison shows all its paths.
    """
    view, runs = View(axes, x_range, y_range), runs_of(model)
    plane = plane_for(runs, view)
    (panel,) = layout.axes_for(ax)
    draw_surface(panel, runs, view, plane)
    return layout.figure_of(panel)


def plane_for(runs: Mapping[str, Model], view: View) -> Plane:
    models = list(runs.values())
    training_of(models[0], "surface")
    # Of several optima, as with aliased columns, show the one that a textbook run reached.
    reached = next((model for model in models if model.status == "converged"), models[0])
    return choose_plane(
        [reached, *(model for model in models if model is not reached)], destination(reached), view.axes
    )


def draw_surface(
    ax: Axes,
    runs: Mapping[str, Model],
    view: View,
    plane: Plane | None = None,
    title: str = "Loss surface",
    proportions: Proportions | None = None,
    name_runs: bool = True,
) -> list[Mover]:
    plane = plane or plane_for(runs, view)
    models = list(runs.values())
    owner = next((model for model in models if model.parameters is plane.origin), models[0])
    terrain = Terrain(owner, plane)
    tracks = [_track(model, plane) for model in models]
    framed = [
        points[rows < readable_rows(model)] if len(models) == 1 or model.status != "diverged" else points[:1]
        for model, (rows, points) in zip(models, tracks, strict=True)
    ]
    window = choose_window(terrain, np.concatenate(framed), view, proportions or _proportions(models, plane))
    has_optimum = all(model.status != "no_optimum" for model in models)
    height = f"Objective above {'the optimum' if has_optimum else 'the lowest reached'}"
    centre, labels = terrain.centre, plane.labels
    if len(centre) == 2:
        start = float(terrain.excess(tracks[0][1][:1])[0])
        ceiling = 1e3 * max(start, terrain.value) if owner.loss_function.largest_curvature is None else np.inf
        _fill(ax, relief_of(terrain, window, ceiling), _WATER if len(models) == 1 else _STONE, height)
    else:
        window = _profile(ax, terrain, window, view)
        tracks = [(rows, np.column_stack([points, terrain.excess(points).clip(max=1e290)])) for rows, points in tracks]
        centre, labels = np.append(centre, 0.0), [*labels, height]
    ax.set(xlim=window[0], ylim=window[1])
    ax.locator_params(nbins=6)

    movers, entries = _draw_paths(ax, runs, tracks, window)
    if has_optimum:
        star = ax.plot(*centre, "*", ms=18, mfc=style.YELLOW, mec=style.INK, mew=0.8, zorder=style.FRONT)[0]
        entries.append((star, "optimum"))
    covered = [np.linspace(points[:-1], points[1:], 12).reshape(-1, 2) for _, points in tracks]
    entries = entries if name_runs or len(models) == 1 else entries[len(models) :]
    style.legend(ax, entries, style.emptiest_corner(np.vstack([centre, *covered]), window))

    notes = [f"{run_name(owner)}, {counted(owner.history.step[-1], 'step')}"] if len(models) == 1 else []
    if not has_optimum:
        notes = [": ".join([*notes, "no optimum exists" if notes else "No optimum exists"])]
    elif len(models) == 1 and owner.status == "diverged":
        notes[0] = f"{run_name(owner)}: diverged{_departure(owner, *tracks[0], window)}"
    if terrain.sampled:
        notes.append(f"Contours from a weighted sample of {terrain.sampled:,} of the {owner.rows:,} rows")
    caption = "\n".join(filter(None, [*notes, plane.caption]))
    style.finish(ax, title, caption, labels[0], labels[1], grid=len(plane.basis) == 1)
    return movers


def _proportions(models: Sequence[Model], plane: Plane) -> Proportions:
    if not plane.absolute:
        return "equal" if len(models) == 1 else "loose"
    if any(model.status == "no_optimum" for model in models):
        return "free"
    # A run on raw columns feels the bowl as it is in the data's units. Any other has made it round.
    return "true" if any(model.optimizer and not model.optimizer.scale for model in models) else "round"


def _track(model: Model, plane: Plane) -> tuple[Array, Array]:
    """Rows of the history and their coordinates. A diverged path is cut soon after it leaves any sensible window."""
    path, readable = path_of(model), readable_rows(model)
    rows = spaced(min(len(path), readable + max(1, readable // 4)), _MOST_POINTS)
    points = np.nan_to_num(plane.coordinates(path[rows]))
    return rows, points / np.maximum(abs(points).max(axis=1, keepdims=True) / 1e150, 1)


def _fill(ax: Axes, relief: Relief, colours: LinearSegmentedColormap, label: str) -> None:
    # Contours are traced on the root, which is a cone and so runs straight between the mesh's nodes.
    levels = relief.levels
    roots, cuts = np.sqrt(relief.excess.clip(0, 4 * levels[-1])), np.sqrt(levels)
    shades = colours(np.linspace(0, 1, len(levels) + 1))
    ax.contourf(relief.x, relief.y, roots, [-cuts[0], *cuts, 3 * cuts[-1]], colors=shades)
    fading = [(1, 1, 1, alpha) for alpha in np.linspace(0.15, 0.9, len(cuts))]  # a thin valley's floor must stay dark
    ax.contour(relief.x, relief.y, roots, cuts, colors=fading, linewidths=0.5)

    low, high = math.log10(levels[0]), math.log10(levels[-1])
    margin = (high - low) / (len(levels) - 1)
    scale = ScalarMappable(Normalize(low - margin, high + margin), colours.resampled(len(shades)))
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.025, 0, 0.035, 1)))
    decades = range(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
    if len(decades) > 1:
        bar.set_ticks(decades, labels=[power_of_ten(decade) for decade in decades])
    else:
        bar.set_ticks(np.log10(levels[::3]).tolist(), labels=[number(level) for level in levels[::3]])
    bar.set_label(label, size=9, color=style.GREY)
    bar.ax.tick_params(labelsize=8.5, length=2, colors=style.GREY)
    bar.ax.spines["outline"].set_visible(False)


def _profile(ax: Axes, terrain: Terrain, window: Array, view: View) -> Array:
    """With one parameter the surface is a curve. Gives the window with its heights."""
    x = np.linspace(window[0, 0], window[0, 1], NODES)
    excess = terrain.excess(x[:, None]).clip(max=1e290)
    ax.plot(x, excess, color=style.BLUE, lw=2)
    top = excess.max() or 1.0
    return np.array([window[0], view.y_range or (-0.06 * top, 1.04 * top)])


def _draw_paths(
    ax: Axes, runs: Mapping[str, Model], tracks: Sequence[tuple[Array, Array]], window: Array
) -> tuple[list[Mover], list[tuple[Artist, str]]]:
    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    alone = len(runs) == 1
    for run, ((name, model), (rows, points)) in enumerate(zip(runs.items(), tracks, strict=True)):
        look: dict[str, Any] = style.run_style(run, model, alone)
        x, y = points.T
        noisy = model.optimizer is not None and model.optimizer.batch_size is not None and len(rows) > _MOST_DOTS
        # Racers often share a road, so each is thinner than the one beneath it. A noisy path is thinnest.
        weight: dict[str, Any] = (
            {"lw": 0.9, "zorder": 3.2}
            if noisy
            else {"lw": 1.7 if alone else 3 - 1.8 * run / (len(runs) - 1), "zorder": 3}
        )
        line = ax.plot([], [], **look, **weight, path_effects=_HALO if alone and not noisy else None)[0]
        movers.append(trail(line, rows, x, y, run))
        if not noisy and (alone or len(rows) <= _MOST_DOTS):
            dotted = _distinct_steps(points, window)
            dots = ax.plot([], [], "o", ms=4, mfc=look["color"], mec="white", mew=0.6, zorder=3.5)[0]
            movers.append(trail(dots, rows[dotted], x[dotted], y[dotted], run))
        tip = ax.plot([], [], "o", ms=6 if alone else 5.5, mfc=look["color"], mec="white", mew=1, zorder=5)[0]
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
        look: dict[str, Any] = {
            "ha": "right" if side < 0 else "left",
            "va": "center",
            "size": 8.5,
            "path_effects": _HALO,
        }
        ax.annotate(f"step {model.history.step[row]:,}", point, (7 * side, 0), textcoords="offset points", **look)


def _distinct_steps(points: Array, window: Array) -> Array:
    """The first points, for as long as their dots would stand apart."""
    strides = abs(np.diff(points[: _MOST_DOTS + 1], axis=0) / (window[:, 1] - window[:, 0])).max(axis=1)
    return np.arange(2 + np.flatnonzero(strides > 0.012).max(initial=-1))


def _departure(model: Model, rows: Array, points: Array, window: Array) -> str:
    outside = np.flatnonzero(((points < window[:, 0]) | (points > window[:, 1])).any(axis=1))
    return f", out of view by step {model.history.step[rows[outside[0]]]:,}" if len(outside) else ""
