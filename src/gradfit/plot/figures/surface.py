"""The loss surface, flat or in three dimensions, with the way down drawn on it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_rgb
from matplotlib.figure import Figure

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.output.wording import counted
from gradfit.plot import colours, layout, style
from gradfit.plot.data.contour_grid import NODES, SHAPE, ContourGrid, Proportions, mesh_over
from gradfit.plot.data.planes import Plane
from gradfit.plot.data.runs import Run, Subject, run_name, runs_of
from gradfit.plot.data.surfaces import Surface, surface_of
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.paths import HALO, departure, draw_paths, keeps_bouncing, needs_arcs
from gradfit.plot.options import View
from gradfit.plot.text import make_literal, number, power_of_ten

_ARROWS = 12  # along each axis
_FACETS = 56
_DOTS = 40
_STAR: dict[str, Any] = {"marker": "*", "ls": "", "ms": 16, "mfc": colours.YELLOW, "mec": colours.INK, "mew": 0.8}


def surface(model: Subject, ax: Axes | None = None, **options: Any) -> Figure:
    """Filled contours of the loss, with the path, its start, its end and the optimum. A race shows all its paths.

    axes:              two parameters: "intercept" or columns. Without it, more than two are shown in the path's
                       principal plane.
    units:             "scaled" or "data". By default, the coordinates that were descended.
    x_range, y_range:  the window. They are in the data's units unless ``units`` says otherwise.
    arrows:            draw the direction of steepest descent.
    cmap:              a matplotlib colour map.
    """
    view, runs = View.of(options, "surface"), runs_of(model)
    drawn = surface_of(list(runs.values()), view)
    (panel,) = layout.axes_for(ax)
    _draw(panel, drawn, runs, view)
    return layout.figure_of(panel)


def surface3d(model: Subject, ax: Axes | None = None, **options: Any) -> Figure:
    """The same surface in three dimensions, with the options of ``surface``. Turn it with ``ax.view_init``."""
    view, runs = View.of(options, "surface3d"), runs_of(model)
    drawn = surface_of(list(runs.values()), view)
    (panel,) = layout.axes_for(ax)
    if drawn.grid is None:
        _draw(panel, drawn, runs, view)
        return layout.figure_of(panel)
    panel = layout.in_three_dimensions(panel)
    _draw_in_three_dimensions(panel, drawn, drawn.grid, runs, view)
    return layout.figure_of(panel)


def draw_surface(
    ax: Axes,
    runs: Mapping[str, Run],
    view: View,
    plane: Plane | None = None,
    title: str = "",
    proportions: Proportions | None = None,
    name_runs: bool = True,
) -> list[Mover]:
    return _draw(ax, surface_of(list(runs.values()), view, plane, proportions), runs, view, title, name_runs)


def _draw(
    ax: Axes, drawn: Surface, runs: Mapping[str, Run], view: View, title: str = "", name_runs: bool = True
) -> list[Mover]:
    window, tracks, optima, labels = drawn.window, drawn.tracks, drawn.optima, drawn.labels
    if drawn.grid is not None:
        _fill(ax, drawn.grid, style.colour_map(view.cmap))
    else:
        window = _profile(ax, drawn, view)
        tracks = [(rows, _lifted(drawn, points)) for rows, points in tracks]
        optima, labels = _lifted(drawn, optima), [*labels, drawn.value_label]
    ax.set(xlim=window[0], ylim=window[1])
    ax.locator_params(nbins=6)
    if drawn.has_equal_units:  # so that a path crosses the contours at the angle that it truly does
        ax.set(box_aspect=SHAPE[1] / SHAPE[0], anchor="N")

    movers, entries = draw_paths(ax, runs, tracks, window)
    entries = entries if name_runs or len(runs) == 1 else entries[len(runs) :]
    if len(optima):
        entries.append((ax.plot(*optima.T, **_STAR, zorder=style.FRONT)[0], _optimum_name(runs)))
    if view.arrows and drawn.grid is not None:
        entries.append((_draw_arrows(ax, drawn), "−gradient"))
    outcome = _outcome(runs)
    if len(runs) == 1:
        (run,) = runs.values()
        outcome += departure(run, *tracks[0], window) * (run.status == "diverged")
        outcome += "\nSteps that retrace one line are drawn as arcs" * needs_arcs(tracks[0][1], window)
        outcome += "\nIt bounces from side to side, so its steps overlap" * keeps_bouncing(tracks[0][1], window)
    caption = "\n".join(filter(None, [outcome, *drawn.notes]))
    style.finish(ax, title or _title(runs), caption, labels[0], labels[1], grid=drawn.grid is None)
    style.legend(ax, entries)
    return movers


def _title(runs: Mapping[str, Run]) -> str:
    return "Loss surface" if isinstance(next(iter(runs.values())), Model) else "The function"


def _optimum_name(runs: Mapping[str, Run]) -> str:
    return "optimum" if isinstance(next(iter(runs.values())), Model) else "minimum"


def _outcome(runs: Mapping[str, Run]) -> str:
    if len(runs) > 1:
        return "No optimum exists" * any(isinstance(run, Model) and run.status == "no_optimum" for run in runs.values())
    (run,) = runs.values()
    if run.status == "diverged":
        return f"{run_name(run)}: diverged"
    text = f"{run_name(run)}, {counted(run.history.step[-1], 'step')}"
    if run.status == "no_optimum":
        return f"{text}: {'no optimum exists' if isinstance(run, Model) else 'it falls without end'}"
    return text if isinstance(run, Model) or run.ended_at in (None, "minimum") else f"{text}: a {run.ended_at}"


def _lifted(drawn: Surface, points: Array) -> Array:
    """The points with their value as a further coordinate."""
    values = np.nan_to_num(drawn.values(points)).clip(-1e290, 1e290) if len(points) else np.empty(0)
    return np.column_stack([points, values])


def _fill(ax: Axes, grid: ContourGrid, colour_map: Colormap) -> None:
    # Contours are traced on the root, which is a cone and so runs straight between the mesh's nodes.
    levels = grid.levels
    roots, cuts = np.sqrt(grid.excess.clip(0, 4 * levels[-1])), np.sqrt(levels)
    shades = colour_map(np.linspace(0, 1, len(levels) + 1))
    ax.contourf(grid.x, grid.y, roots, [-cuts[0], *cuts, 3 * cuts[-1]], colors=shades)
    fading = [(1, 1, 1, alpha) for alpha in np.linspace(0.25, 0.9, len(cuts))]  # a thin valley's floor must stay dark
    ax.contour(grid.x, grid.y, roots, cuts, colors=fading, linewidths=0.5)

    exponents = np.log10(levels)
    places = np.flatnonzero(abs(exponents - exponents.round()) < 1e-9)
    if grid.base == 0 and len(places) > 1:
        labels = [power_of_ten(round(exponent)) for exponent in exponents[places]]
    else:
        places = np.arange(0, len(levels), 3)
        labels = [number((grid.base + level) * (abs(grid.base + level) > 1e-9 * level)) for level in levels[places]]
    bar = style.colour_bar(ax, colour_map.resampled(len(shades)), (-1, len(levels)), grid.label)
    bar.set_ticks(places.tolist(), labels=labels)


def _profile(ax: Axes, drawn: Surface, view: View) -> Array:
    """With one parameter the surface is a curve. Gives the window with its heights."""
    x = np.linspace(drawn.window[0, 0], drawn.window[0, 1], 2 * NODES)
    values = drawn.values(x[:, None])
    ax.plot(x, values, color=colours.SURFACE[0], lw=2)
    return np.array([drawn.window[0], view.y_range or style.limits(values)])


def _draw_arrows(ax: Axes, drawn: Surface) -> Artist:
    """Each arrow points as a step of gradient descent would. Its length grows as the root of the slope."""
    size = np.ptp(drawn.window, axis=1)
    points = mesh_over(drawn.window + np.outer(size, (0.5, -0.5)) / _ARROWS, _ARROWS).reshape(-1, 2)
    with np.errstate(all="ignore"):
        changes = [drawn.values(points - step) - drawn.values(points + step) for step in np.diag(1e-4 * size)]
        downhill = np.nan_to_num(np.column_stack(changes) / size, posinf=0, neginf=0)
    lengths = np.hypot(*(downhill / size).T) + 1e-300
    downhill *= (0.8 / _ARROWS * np.sqrt(lengths / np.quantile(lengths, 0.85)).clip(0, 1) / lengths)[:, None]
    shape: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "scale": 1,
        "width": 0.004,
        "headwidth": 4,
        "pivot": "middle",
    }
    ax.quiver(*points.T, *downhill.T, color=colours.INK, alpha=0.55, zorder=2.5, **shape)
    return ax.plot([], [], marker=">", markevery=[-1], color=colours.GREY, lw=1, ms=5)[0]


def _draw_in_three_dimensions(ax: Any, drawn: Surface, grid: ContourGrid, runs: Mapping[str, Run], view: View) -> None:
    mesh, window = mesh_over(drawn.window, _FACETS), drawn.window
    values = np.nan_to_num(drawn.values(mesh), nan=np.nan, posinf=np.nan, neginf=np.nan)
    tracks = [_lifted(drawn, points) for _, points in drawn.tracks]
    tracks = [
        points[((points[:, :2] >= window[:, 0]) & (points[:, :2] <= window[:, 1])).all(axis=1)] for points in tracks
    ]
    low = float(np.nanmin(values))
    # Walls far above the paths would flatten all that matters, so they are cut off level.
    highest = max([float(np.nanmedian(values)), *(points[:, 2].max() for points in tracks if len(points))])
    high = min(float(np.nanmax(values)), low + 2.5 * (highest - low))
    high = high if high > low else low + 1
    floor, colour_map = low - 0.25 * (high - low), style.colour_map(view.cmap)

    ax.computed_zorder = False
    cuts = grid.levels[grid.levels < high - low]
    if len(cuts):
        ax.contour(*mesh.T, (values - low).T, cuts, offset=floor, colors=colours.SURFACE[0], linewidths=0.5, zorder=1)
    facets = {"rcount": _FACETS, "ccount": _FACETS, "edgecolor": (*to_rgb(colours.SURFACE[0]), 0.35), "lw": 0.2}
    ax.plot_surface(
        *_cut_off(mesh, values, high).T, cmap=colour_map, vmin=low, vmax=high, alpha=0.85, zorder=2, **facets
    )
    entries: list[tuple[Artist, str]] = []
    for (name, run), pen, points in zip(runs.items(), style.run_pens(runs), tracks, strict=True):
        ax.plot(*points[:, :2].T, floor, **pen, lw=1, alpha=0.5, zorder=1.5)
        line = ax.plot(*points.T, **pen, lw=1.7, path_effects=HALO, zorder=3)[0]
        ax.plot(*points[:_DOTS].T, "o", ms=3.5, color=pen["color"], mew=0, zorder=3.5)
        ax.plot(*points[-1:].T, "o", ms=6.5, mfc=pen["color"], mec="white", zorder=5)
        entries += [(line, style.run_label(name, run))] * (len(runs) > 1)
    starts = np.concatenate([points[:1] for points in tracks])
    entries.append((ax.plot(*starts.T, "s", ms=7, mfc="white", mec=colours.INK, mew=1.2, zorder=4)[0], "start"))
    if len(drawn.optima):
        entries.append((ax.plot(*_lifted(drawn, drawn.optima).T, **_STAR, zorder=4)[0], _optimum_name(runs)))

    ax.set(xlim=window[0], ylim=window[1], zlim=(floor, high))
    ax.view_init(elev=32, azim=_facing(starts, window))
    ax.set_box_aspect((1.1, 1, 0.75), zoom=0.9)
    for axis, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*drawn.labels, drawn.value_label), strict=True):
        axis.set_label_text(label, size=9.5, color=colours.INK)
        axis.set_pane_color((1, 1, 1, 0))
        axis.get_major_locator().set_params(nbins=5)
    ax.zaxis.set_rotate_label(False)
    ax.zaxis.label.set_rotation(90)
    ax.tick_params(labelsize=8, pad=1)
    ax.grid(False)
    style.heading(ax, _title(runs), "\n".join(filter(None, [_outcome(runs), *drawn.notes])))
    make_literal(ax, ax.zaxis.label)
    style.legend(ax, entries, gap=0.1)


def _cut_off(mesh: Array, values: Array, top: float) -> Array:
    """(nodes, nodes, 3), with NaN above ``top``. Nodes just above it slide down to it, which leaves a smooth rim."""
    nodes = np.dstack([mesh, values])
    cut = np.where((values <= top)[..., None], nodes, np.nan)
    padded = np.pad(cut, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    for row, column in ((0, 1), (2, 1), (1, 0), (1, 2), (0, 0), (0, 2), (2, 0), (2, 2)):
        near = padded[row : row + len(mesh), column : column + len(mesh)]
        with np.errstate(all="ignore"):
            cut = np.where(np.isnan(cut), near + (top - near[..., 2:]) / (nodes - near)[..., 2:] * (nodes - near), cut)
    return cut


def _facing(starts: Sequence[Array] | Array, window: Array) -> float:
    """An azimuth from which the start lies on the far wall, a little to one side, so that its way down is seen."""
    x, y = (starts[0][:2] - window.mean(axis=1)) / np.ptp(window, axis=1) if len(starts) else (-1.0, 1.0)
    wanted = math.degrees(math.atan2(-y, -x)) + 35
    return 90 * math.floor(wanted / 90) + float(np.clip(wanted % 90, 25, 65))  # never square on to an axis
