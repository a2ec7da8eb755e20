"""The figures of a comparison: the race, the sweep of learning rates, and raw beside scaled columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.textbook.spectrum import spectrum_at
from gradfit.engine.textbook.standardisation import scaling_of
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.output.wording import counted
from gradfit.plot import layout, style
from gradfit.plot.data.planes import Plane, choose_plane, free_parameters
from gradfit.plot.data.runs import Race, Study, Subject, destination, run_name, runs_of, training_of
from gradfit.plot.figures.loss_curve import draw_curves, excesses
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.surface import draw_surface
from gradfit.plot.options import View
from gradfit.plot.text import number

_OUTCOMES = {
    "converged": ("o", style.GREEN),
    "unfinished": ("s", style.BLUE),
    "no_optimum": ("D", style.PURPLE),
    "diverged": ("^", style.VERMILION),
}


def race(comparison: Subject, ax: Axes | Sequence[Axes] | None = None, **options: Any) -> Figure:
    """Every run's path on one surface, beside their loss curves. It takes the options of both figures."""
    view, _ = View.of(options, "race"), runs_of(comparison)
    panels = layout.axes_for(ax, 2)
    draw_race(panels, comparison, view)
    return layout.figure_of(panels[0])


def rates(comparison: Race, ax: Axes | Sequence[Axes] | None = None, **options: Any) -> Figure:
    """Batch gradient descent at many learning rates: some of their curves, and where each ended."""
    view, sweep = View.of({"against": "steps", **options}, "rates"), _study(comparison).sweep
    panels = layout.axes_for(ax, 2)
    every, models = np.array(list(sweep.runs)), list(sweep.runs.values())
    picked = every
    if len(every) > len(style.SERIES):
        # Slow ones, quick ones, and both sides of the limit.
        aims = np.array([0.01, 0.1, 0.5, 0.95, 1.05]) * (sweep.limit if sweep.limit < every[-1] else every[-1] / 2)
        picked = np.unique(every[abs(np.log(every / aims[:, None])).argmin(axis=1)])
    runs = {f"lr = {lr:g}": sweep.runs[lr] for lr in picked}
    colours = (style.SKY, style.BLUE, style.GREEN, style.ORANGE, style.VERMILION, style.PURPLE)
    pens = [{"color": colour} for colour in colours[: len(runs)]]
    draw_curves(panels[0], runs, view, "Learning rates", "Batch gradient descent", pens)

    panel = panels[1]
    values = [np.nan_to_num(run.history.objective_at(np.array([0, len(run.history) - 1]))) for run in models]
    starts, ends = np.array(excesses(models, values)[0]).T
    ends = ends.clip(1e-16 * starts[0], 1e3 * starts[0])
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
        where = "" if isinstance(models[0], Model) and models[0].loss_function.quadratic else " at the optimum"
        panel.axvspan(sweep.limit, panel.get_xlim()[1], color=style.VERMILION, alpha=0.08, lw=0)
        style.mark_x(panel, sweep.limit, f"stability limit{where}: {sweep.limit:.3g}")
    style.legend(panel, entries)
    caption = f"After up to {counted(sweep.epochs, 'step')}"
    if (ends >= 1e3 * starts[0]).any():
        caption += "; the highest points are off the scale"
    style.finish(panel, "Where each rate ended", caption, "Learning rate", "Height above the optimum (log scale)")
    return layout.figure_of(panel)


def scaling(comparison: Race, ax: Axes | Sequence[Axes] | None = None, **options: Any) -> Figure:
    """Batch gradient descent on the raw columns beside the scaled ones, with both condition numbers."""
    view, study = View.of(options, "scaling"), _study(comparison)
    models = study.by_scale
    panels = layout.axes_for(ax, 2)
    for panel, (name, model) in zip(panels, models.items(), strict=True):
        condition = study.conditions[name]
        title = f"{name.capitalize()} columns" + (f": condition number {number(condition)}" if condition else "")
        draw_surface(panel, {run_name(model): model}, view, _own_plane(model, name == "scaled"), title, "true")
    style.level_titles(*panels)
    return layout.figure_of(panels[0])


def draw_race(panels: Sequence[Axes], subject: Subject, view: View) -> list[Mover]:
    runs = runs_of(subject)
    racing = isinstance(subject, Race)
    movers = draw_surface(panels[0], runs, view, title="The race" * racing, name_runs=False)
    title = "Loss curve" + "s" * (len(runs) > 1)
    movers += draw_curves(panels[1], runs, view, title, "All from the same start" * racing)
    style.level_titles(*panels)
    return movers


def _study(comparison: object) -> Study:
    if not isinstance(comparison, Race):
        raise InputError(f"This figure is drawn from what compare returns, not from {type(comparison).__name__}.")
    return cast(Study, comparison)


def _own_plane(model: Model, scaled: bool) -> Plane:
    """In the coordinates that the run descended in. The condition number is the ratio of curvatures along its axes."""
    origin, free, problem = destination(model), free_parameters(model), training_of(model, "surface").problem
    spectrum = spectrum_at(problem, scaling_of(problem, scaled), origin)
    if free.sum() <= 2 or spectrum.flattest is None or (spectrum.condition or 1) < 1.001:
        return choose_plane([model], origin, View())
    flat, steep = spectrum.flattest[1], spectrum.steepest[1]
    steep = steep - flat * (steep * flat).sum()
    basis = np.array([flat, steep / np.linalg.norm(steep)])
    labels = ["Flattest direction", "Steepest direction"]
    return Plane(origin, basis, spectrum.scaling, labels, f"Two directions of {int(free.sum()):,}", absolute=False)
