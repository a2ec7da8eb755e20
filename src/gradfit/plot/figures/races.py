"""The figures of a comparison: the race, the sweep of learning rates, and raw beside scaled columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.textbook.spectrum import Spectrum
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.output.wording import counted
from gradfit.plot import layout, style
from gradfit.plot.data.planes import Plane, choose_plane, free_parameters, parameter_plane
from gradfit.plot.data.runs import destination, run_name, runs_of
from gradfit.plot.figures.loss_curve import draw_curves, excess_at
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.surface import draw_surface
from gradfit.plot.options import Range, View
from gradfit.plot.text import number
from gradfit.teaching.comparison import Comparison

_OUTCOMES = {
    "converged": ("o", style.GREEN),
    "unfinished": ("s", style.BLUE),
    "no_optimum": ("D", style.PURPLE),
    "diverged": ("^", style.VERMILION),
}


def race(
    comparison: Comparison,
    ax: Axes | Sequence[Axes] | None = None,
    *,
    axes: Sequence[str] | None = None,
    x_range: Range | None = None,
    y_range: Range | None = None,
    against: str | None = None,
) -> Figure:
    """Every optimizer's path on one surface, beside their loss curves."""
    view, panels = View(axes, x_range, y_range, against), _pair(comparison, ax)
    draw_race(panels, comparison, view)
    return layout.figure_of(panels[0])


def rates(comparison: Comparison, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Batch gradient descent at many learning rates: some of their curves, and where each ended."""
    panels = _pair(comparison, ax)
    sweep = comparison.sweep
    every, models = np.array(list(sweep.runs)), list(sweep.runs.values())
    picked = every
    if len(every) > len(style.SERIES):
        # Slow ones, quick ones, and both sides of the limit.
        aims = np.array([0.01, 0.1, 0.5, 0.95, 1.05]) * (sweep.limit if sweep.limit < every[-1] else every[-1] / 2)
        picked = np.unique(every[abs(np.log(every / aims[:, None])).argmin(axis=1)])
    runs = {f"lr = {lr:g}": sweep.runs[lr] for lr in picked}
    colours = (style.SKY, style.BLUE, style.GREEN, style.ORANGE, style.VERMILION, style.PURPLE)
    styles = {name: {"color": colour} for name, colour in zip(runs, colours, strict=False)}
    draw_curves(panels[0], runs, View(against="steps"), "Learning rates", "Batch gradient descent", styles)

    panel = panels[1]
    starts, ends = np.array([excess_at(model, np.array([0, len(model.history) - 1]))[0] for model in models]).T
    ends = ends.clip(max=1e3 * starts[0])
    panel.plot(every, ends, color=style.GREY, lw=1)
    entries: list[tuple[Artist, str]] = []
    for status, (marker, colour) in _OUTCOMES.items():
        if (chosen := np.array([model.status == status for model in models])).any():
            entries.append((panel.plot(every[chosen], ends[chosen], marker, color=colour, ms=6)[0], status))
    entries.append((panel.axhline(starts[0], color=style.GREY, lw=0.9, ls=":"), "the start"))
    reach = np.append(every, sweep.limit) if sweep.limit < np.inf else every
    panel.set(xscale="log", yscale="log", xlim=(reach.min() / 1.5, reach.max() * 1.5))
    panel.set_ylim(min(ends.min(), starts[0]) / 4, max(ends.max(), starts[0]) * 4)
    style.label_decades(panel.xaxis)
    style.label_decades(panel.yaxis)
    if sweep.limit < np.inf:
        where = "" if models[0].loss_function.quadratic else " at the optimum"
        panel.axvspan(sweep.limit, panel.get_xlim()[1], color=style.VERMILION, alpha=0.08, lw=0)
        style.mark_x(panel, sweep.limit, f"stability limit{where}: {sweep.limit:.3g}")
    style.legend(panel, entries, "lower left")
    caption = f"After up to {counted(sweep.epochs, 'step')}"
    if (ends >= 1e3 * starts[0]).any():
        caption += "; the highest points are off the scale"
    style.finish(panel, "Where each rate ended", caption, "Learning rate", panels[0].get_ylabel())
    return layout.figure_of(panel)


def scaling(comparison: Comparison, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Batch gradient descent on the raw columns beside the scaled ones, with both condition numbers."""
    panels = _pair(comparison, ax)
    for panel, (name, model) in zip(panels, comparison.by_scale.items(), strict=True):
        condition, scaled = comparison.conditions[name], name == "scaled"
        title = f"{name.capitalize()} columns" + (f": condition number {number(condition)}" if condition else "")
        plane = _own_plane(model, comparison.spectra[name], scaled)
        draw_surface(panel, {run_name(model): model}, View(), plane, title, "true")
    return layout.figure_of(panels[0])


def draw_race(panels: Sequence[Axes], comparison: Comparison, view: View) -> list[Mover]:
    runs = runs_of(comparison)
    movers = draw_surface(panels[0], runs, view, title="The race", name_runs=False)
    movers += draw_curves(panels[1], runs, view, "Loss curves", "All from the same start")
    style.level_titles(*panels)
    return movers


def _pair(comparison: Comparison, ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if not isinstance(comparison, Comparison):
        raise InputError(f"This figure is drawn from what compare returns, not from {type(comparison).__name__}.")
    return layout.axes_for(ax, 2)


def _own_plane(model: Model, spectrum: Spectrum, scaled: bool) -> Plane:
    """In the coordinates that the run descended in. The condition number is the ratio of curvatures along its axes."""
    origin, free = destination(model), free_parameters(model)
    if free.sum() <= 2:
        places = [tuple(place) for place in np.argwhere(free)]
        return parameter_plane(model, origin, places, spectrum.scaling if scaled else None)
    if spectrum.flattest is None or (spectrum.condition or 1) < 1.001:
        return choose_plane([model], origin, None)
    flat, steep = spectrum.flattest[1], spectrum.steepest[1]
    steep = steep - flat * (steep * flat).sum()
    basis = np.array([flat, steep / np.linalg.norm(steep)])
    labels = ["Flattest direction", "Steepest direction"]
    return Plane(origin, basis, spectrum.scaling, labels, f"Two directions of {int(free.sum()):,}", absolute=False)
