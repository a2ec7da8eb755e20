"""The objective's surface, with the way down drawn on it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.output.wording import counted
from gradfit.plot import layout, style
from gradfit.plot.data.contour_grid import NODES, ContourGrid, Proportions, choose_window, contour_grid
from gradfit.plot.data.loss_slice import LossSlice
from gradfit.plot.data.planes import Plane, choose_plane
from gradfit.plot.data.runs import destination, readable_rows, run_name, runs_of, training_of
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.paths import departure, draw_paths, track_of
from gradfit.plot.options import Range, View
from gradfit.plot.text import number, power_of_ten
from gradfit.teaching.comparison import Comparison

# Darker is deeper. Lightness alone carries the value, which leaves the hues to the paths.
_WATER = LinearSegmentedColormap.from_list("water", ["#123c63", "#2f73a3", "#6fabcc", "#b7d7e6", "#f3f8fa"])
_STONE = LinearSegmentedColormap.from_list("stone", ["#66758a", "#b4bfcc", "#fafbfc"])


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
    plane = _plane_for(runs, view)
    (panel,) = layout.axes_for(ax)
    draw_surface(panel, runs, view, plane)
    return layout.figure_of(panel)


def _plane_for(runs: Mapping[str, Model], view: View) -> Plane:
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
    plane = plane or _plane_for(runs, view)
    models = list(runs.values())
    owner = next((model for model in models if model.parameters is plane.origin), models[0])
    loss_slice = LossSlice(owner, plane)
    tracks = [track_of(model, plane) for model in models]
    framed = [
        points[rows < readable_rows(model)] if len(models) == 1 or model.status != "diverged" else points[:1]
        for model, (rows, points) in zip(models, tracks, strict=True)
    ]
    window = choose_window(loss_slice, np.concatenate(framed), view, proportions or _proportions(models, plane))
    has_optimum = all(model.status != "no_optimum" for model in models)
    height = f"Objective above {'the optimum' if has_optimum else 'the lowest reached'}"
    centre, labels = loss_slice.centre, plane.labels
    if len(centre) == 2:
        start = float(loss_slice.excess(tracks[0][1][:1])[0])
        ceiling = 1e3 * max(start, loss_slice.value) if owner.loss_function.largest_curvature is None else np.inf
        _fill(ax, contour_grid(loss_slice, window, ceiling), _WATER if len(models) == 1 else _STONE, height)
    else:
        window = _profile(ax, loss_slice, window, view)
        tracks = [
            (rows, np.column_stack([points, loss_slice.excess(points).clip(max=1e290)])) for rows, points in tracks
        ]
        centre, labels = np.append(centre, 0.0), [*labels, height]
    ax.set(xlim=window[0], ylim=window[1])
    ax.locator_params(nbins=6)

    movers, entries = draw_paths(ax, runs, tracks, window)
    if has_optimum:
        star = ax.plot(*centre, "*", ms=18, mfc=style.YELLOW, mec=style.INK, mew=0.8, zorder=style.FRONT)[0]
        entries.append((star, "optimum"))
    covered = [np.linspace(points[:-1], points[1:], 12).reshape(-1, 2) for _, points in tracks]
    entries = entries if name_runs or len(models) == 1 else entries[len(models) :]
    style.legend(ax, entries, style.emptiest_corner(np.vstack([centre, *covered]), window))

    leaving = departure(owner, *tracks[0], window) if len(models) == 1 and owner.status == "diverged" else ""
    notes = [_outcome(models, has_optimum, leaving)]
    if loss_slice.sampled:
        notes.append(f"Contours from a weighted sample of {loss_slice.sampled:,} of the {owner.rows:,} rows")
    caption = "\n".join(filter(None, [*notes, plane.caption]))
    style.finish(ax, title, caption, labels[0], labels[1], grid=len(plane.basis) == 1)
    return movers


def _outcome(models: Sequence[Model], has_optimum: bool, leaving: str) -> str:
    if len(models) > 1:
        return "" if has_optimum else "No optimum exists"
    (model,) = models
    if model.status == "diverged":
        return f"{run_name(model)}: diverged{leaving}"
    return f"{run_name(model)}, {counted(model.history.step[-1], 'step')}" + ": no optimum exists" * (not has_optimum)


def _proportions(models: Sequence[Model], plane: Plane) -> Proportions:
    if not plane.absolute:
        return "equal" if len(models) == 1 else "loose"
    if any(model.status == "no_optimum" for model in models):
        return "free"
    # A run on raw columns feels the bowl as it is in the data's units. Any other has made it round.
    return "true" if any(model.optimizer and not model.optimizer.scale for model in models) else "round"


def _fill(ax: Axes, grid: ContourGrid, colours: LinearSegmentedColormap, label: str) -> None:
    # Contours are traced on the root, which is a cone and so runs straight between the mesh's nodes.
    levels = grid.levels
    roots, cuts = np.sqrt(grid.excess.clip(0, 4 * levels[-1])), np.sqrt(levels)
    shades = colours(np.linspace(0, 1, len(levels) + 1))
    ax.contourf(grid.x, grid.y, roots, [-cuts[0], *cuts, 3 * cuts[-1]], colors=shades)
    fading = [(1, 1, 1, alpha) for alpha in np.linspace(0.15, 0.9, len(cuts))]  # a thin valley's floor must stay dark
    ax.contour(grid.x, grid.y, roots, cuts, colors=fading, linewidths=0.5)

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


def _profile(ax: Axes, loss_slice: LossSlice, window: Array, view: View) -> Array:
    """With one parameter the surface is a curve. Gives the window with its heights."""
    x = np.linspace(window[0, 0], window[0, 1], NODES)
    excess = loss_slice.excess(x[:, None]).clip(max=1e290)
    ax.plot(x, excess, color=style.BLUE, lw=2)
    top = excess.max() or 1.0
    return np.array([window[0], view.y_range or (-0.06 * top, 1.04 * top)])
