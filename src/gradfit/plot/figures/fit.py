"""The fit itself: the line or the decision boundary over the data, where the data can be drawn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_rgb
from matplotlib.figure import Figure

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.colours import colour_of
from gradfit.plot.data.contour_grid import mesh_over
from gradfit.plot.data.runs import destination, one_model, training_of
from gradfit.plot.data.samples import RowSample, sample_of
from gradfit.plot.figures.diagnostics import binned_means, draw_predictions, draw_ranking
from gradfit.plot.figures.effects import Curve, one_column_curve
from gradfit.plot.figures.motion import Mover, follower
from gradfit.plot.options import View
from gradfit.plot.text import number, shown

_DOTS = 2000
_RANKED_ROWS = 40_000
_MOST_CLASSES = 6
_CURVE_POINTS = 200
_SHADE_NODES = 200
_TWO_CLASSES = "#9cc8e2", "#ffffff", "#f0bf99"  # the first two classes' colours, light enough to show their dots


def fit(model: Model, ax: Axes | Sequence[Axes] | None = None, *, cmap: Colormap | str | None = None) -> Figure:
    """The line or a formula's curve over one column, or a classifier's boundary over two, shaded in ``cmap``.

    With more columns there are two panels: predicted against actual and the residuals, or ROC and calibration.
    ``ax`` may then be a pair, and a single one is split.
    """
    panels = layout.axes_for(ax, panels_of(one_model(model)))
    draw_fit(panels, model, cmap=View(cmap=cmap).cmap)
    return layout.figure_of(panels[0])


def panels_of(model: Model) -> int:
    columns = len(_varying(model))
    columns = 1 if columns and one_column_curve(model) else columns
    if model.classes is None:
        return 1 if columns == 1 else 2
    # An offset moves each row's boundary, so no one line stands for them all.
    plain = not training_of(model, "fit").problem.targets.offset_size and len(model.classes) <= _MOST_CLASSES
    return 1 if columns in (1, 2) and plain else 2


def draw_fit(
    panels: Sequence[Axes], model: Model, replayed: bool = False, cmap: Colormap | str | None = None
) -> list[Mover]:
    """A fit that will be ``replayed`` leaves room for where the line starts, and has no shading."""
    regression, columns = model.classes is None, _varying(model)
    with np.errstate(all="ignore"):
        if len(panels) == 1:
            sample, curve = sample_of(model, _DOTS), one_column_curve(model)
            if len(columns) == 2 and curve is None:
                return _draw_boundary(panels[0], sample, columns, not replayed, cmap)
            along = _Along.of(sample, columns[0], curve)
            if regression:
                return _draw_line(panels[0], sample, along, replayed)
            return _draw_probabilities(panels[0], sample, along)
        sample = sample_of(model, _DOTS if regression else _RANKED_ROWS)
        movers = (draw_predictions if regression else draw_ranking)(panels[0], panels[1], sample)
    if panels[0].get_position().y1 == panels[1].get_position().y1:
        style.level_titles(*panels)
    return movers


def _varying(model: Model) -> Array:
    return np.flatnonzero(training_of(model, "fit").problem.objective.free[1:])


class _Along(NamedTuple):
    """The one column that a fit is drawn over. ``scores`` takes parameters, and gives (outputs, points of the grid).

    ``column`` is its place in the model, or None if a formula made other columns of it.
    """

    name: str
    x: Array
    grid: Array
    scores: Callable[[Array], Array]
    column: int | None

    @classmethod
    def of(cls, sample: RowSample, column: int, curve: Curve | None) -> _Along:
        if curve is not None:
            return cls(shown(curve.name), sample.block.extras["x"], curve.x, curve.scores, None)
        x, name = sample.column(column), shown(sample.model.column_names[column])
        grid = np.linspace(*style.limits(x), _CURVE_POINTS)
        return cls(name, x, grid, lambda parameters: parameters[:, :1] + parameters[:, 1 + column, None] * grid, column)


def _draw_line(ax: Axes, sample: RowSample, along: _Along, replayed: bool) -> list[Mover]:
    model, loss = sample.model, sample.model.loss_function
    x, grid, y, offset, target = along.x, along.grid, sample.y, sample.block.offset, shown(model.target)
    log_link, y_label = loss.has_log_link, target
    if offset is not None:
        y = y * np.exp(-offset) if log_link else y - offset
        y_label += " per unit of exposure" if model.exposure else " / exp(offset)" if log_link else " − offset"
    ax.plot(x, y, **style.dots(len(x), style.GREY))
    ax.set_xlim(style.limits(x))

    def curve(parameters: Array) -> tuple[Array, Array]:
        return grid, loss.mean(along.scores(parameters))[0]

    def held(parameters: Array) -> Array:
        """What must be in view: a line's middle, or the whole of a formula's curve."""
        return curve(parameters)[1][slice(None) if along.column is None else [len(grid) // 2]]

    start = held(sample.parameters(0)).clip(*style.limits(y, 0.6))
    ax.set_ylim(sample.limits_holding(held, np.array(style.limits(y, 0.03)), *[start] * replayed))
    movers, entries = _draw_curve(ax, sample, curve)
    if len(entries) > 1:
        style.legend(ax, entries)
    formula = shown(model.encoding.formula) if along.column is None else ""
    if along.column is not None and model.status != "diverged":
        intercept, slope = model.parameters[0, [0, 1 + along.column]]
        score = f"{number(slope)}·{along.name}"
        if model.has_intercept:
            score = f"{number(intercept)} {'−' if slope < 0 else '+'} {number(abs(slope))}·{along.name}"
        left = y_label if log_link or loss.link_name == "identity" else f"{loss.link_name}({y_label})"
        formula = f"{'Ends at ' * replayed}{left} = {f'exp({score})' if log_link else score}"
    style.finish(ax, "Fit", style.joined(formula, sample.caption), along.name, y_label)
    return movers


def _draw_probabilities(ax: Axes, sample: RowSample, along: _Along) -> list[Mover]:
    model, loss = sample.model, sample.model.loss_function
    x, grid, classes = along.x, along.grid, model.classes or ()
    hinge, binary = not loss.gives_probabilities, loss.outputs == 1
    ax.set_xlim(style.limits(x))

    def curve(parameters: Array, output: int = 0) -> tuple[Array, Array]:
        return grid, loss.mean(along.scores(parameters))[output]

    # Each class has a band of its own, and is spread within it so that equal values show how many they are.
    bands = [-1.0 if hinge else -0.05, 1.0 if hinge else 1.05] if binary else -0.06 - 0.07 * np.arange(len(classes))
    heights = np.take(bands, sample.y.astype(np.intp)) + np.random.default_rng(0).uniform(-0.025, 0.025, len(x))
    entries = _draw_classes(ax, sample, x, heights)
    if binary:
        ax.axhline(0 if hinge else 0.5, color=style.GREY, lw=0.8, ls=":")
        movers, lines = _draw_curve(ax, sample, curve, style.INK)
        entries += lines
        if not hinge and len(x) >= 100:
            shares = ax.plot(*binned_means(x, sample.y, sample.weights), "D", color=style.GREEN, mec="white", ms=6)[0]
            entries.append((shares, "observed share"))
    else:
        movers = [
            follower(ax.plot([], [], color=colour, lw=2.2)[0], sample, lambda at, k=output: curve(at, k))  # type: ignore[misc]
            for output, colour in enumerate(style.SERIES[: len(classes)])
        ]
    ax.set_ylim((-1.6, 1.6) if hinge else (min(bands) - 0.06, 1.11))
    if not hinge:
        ax.set_yticks(np.linspace(0, 1, 5))
    style.legend(ax, entries)
    event = f"{shown(model.target)} = {shown(classes[1])}" if binary else f"each {shown(model.target)}"
    y_label = f"Score for {event}" if hinge else f"Probability of {event}"
    style.finish(ax, "Fit", sample.caption, along.name, y_label)
    return movers


def _draw_boundary(
    ax: Axes, sample: RowSample, columns: Array, shaded: bool, cmap: Colormap | str | None
) -> list[Mover]:
    model, (first, second) = sample.model, columns
    x, y = sample.column(first), sample.column(second)
    entries = _draw_classes(ax, sample, x, y)
    window = np.array([style.limits(x), style.limits(y)])
    if shaded and model.loss_function.gives_probabilities:
        _shade(ax, model, sample.parameters(sample.last_row)[:, [0, 1 + first, 1 + second]], window, cmap)
    ax.set(xlim=window[0], ylim=window[1])
    movers, lines = _draw_curve(ax, sample, lambda at: _borders(at[:, [0, 1 + first, 1 + second]], window), style.INK)
    style.legend(ax, entries + lines)
    x_label, y_label = (shown(model.column_names[column]) for column in (first, second))
    style.finish(ax, "Decision boundary", sample.caption, x_label, y_label, grid=False)
    return movers


def _shade(ax: Axes, model: Model, parameters: Array, window: Array, cmap: Colormap | str | None) -> None:
    """Two classes share a colour map. With more, the likeliest class's colour is as strong as that class is sure."""
    mesh, classes = mesh_over(window, _SHADE_NODES), model.classes or ()
    chances = model.loss_function.probabilities(parameters[:, :1] + parameters[:, 1:] @ mesh.reshape(-1, 2).T)
    if len(classes) == 2:
        colour_map = style.colour_map(cmap, _TWO_CLASSES)
        pixels = colour_map(chances[1])
        style.colour_bar(ax, colour_map, (0, 1), f"Probability of {shown(model.target)} = {shown(classes[1])}")
    else:
        sureness = (chances.max(axis=0) - 1 / len(classes)) / (1 - 1 / len(classes))
        hues = np.array([to_rgb(colour) for colour in style.SERIES])[chances.argmax(axis=0)]
        pixels = 1 - 0.4 * np.nan_to_num(sureness).clip(0, 1)[:, None] * (1 - hues)
    image = pixels.reshape(_SHADE_NODES, _SHADE_NODES, -1)
    ax.imshow(image, origin="lower", extent=tuple(window.ravel()), aspect="auto", interpolation="bilinear", zorder=0)


def _borders(parameters: Array, window: Array) -> tuple[Array, Array]:
    """The segments where two classes tie for the highest score, apart by NaN. ``parameters`` is (outputs, 3)."""
    middle, size = window.mean(axis=1), window[:, 1] - window[:, 0]
    planes = np.vstack([np.zeros(3), parameters]) if len(parameters) == 1 else parameters
    levels, slopes = planes[:, 0] + planes[:, 1:] @ middle, planes[:, 1:] * size  # the window is now a unit square
    points = [np.full(2, np.nan)]
    for a, b in combinations(range(len(planes)), 2):
        normal = slopes[a] - slopes[b]
        if not normal.any():
            continue
        foot, along = normal * (levels[b] - levels[a]) / (normal @ normal), normal[::-1] * (1, -1) / np.hypot(*normal)
        low, high = -1.0, 1.0
        for other in set(range(len(planes))) - {a, b}:
            lead = levels[a] - levels[other] + (slopes[a] - slopes[other]) @ foot
            gain = (slopes[a] - slopes[other]) @ along
            if gain > 0:
                low = max(low, -lead / gain)
            elif gain < 0 or lead < 0:
                high = min(high, -lead / gain if gain else -np.inf)
        if low < high:
            points += [middle + (foot + low * along) * size, middle + (foot + high * along) * size, points[0]]
    return np.array(points)[:, 0], np.array(points)[:, 1]


def _draw_classes(ax: Axes, sample: RowSample, x: Array, y: Array) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    for code, label in enumerate(sample.model.classes or ()):
        pen = {**style.dots(len(x), style.SERIES[code]), "marker": style.MARKERS[code]}
        ax.plot(x[sample.y == code], y[sample.y == code], **pen)
        key = ax.plot([], [], **{**pen, "alpha": 1, "ms": 5})[0]
        entries.append((key, f"{shown(sample.model.target)} = {shown(label)}"))
    return entries


def _draw_curve(
    ax: Axes, sample: RowSample, curve: Callable[[Array], tuple[Array, Array]], colour: str | None = None
) -> tuple[list[Mover], list[tuple[Artist, str]]]:
    """The fitted curve, with the optimum's beside it if the run ended somewhere else."""
    model = sample.model
    line = ax.plot([], [], color=colour or colour_of(model.optimizer), lw=2.2, zorder=4)[0]
    entries: list[tuple[Artist, str]] = [(line, "fit")]
    if model.status in ("unfinished", "diverged") and model.gap > 1e-4:
        best = ax.plot(*curve(destination(model)), color=style.INK, lw=1.1, ls="--", zorder=3)[0]
        entries.append((best, "optimum"))
    return [follower(line, sample, curve)], entries
