"""The loss curve: how far above the optimum each step was."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.losses import LogLinkLoss
from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.data.runs import runs_of, spaced
from gradfit.plot.figures.motion import Mover, trail
from gradfit.plot.options import View
from gradfit.plot.text import shown
from gradfit.teaching.comparison import Comparison

_CLOCKS = {"steps": ("step", "Steps"), "passes": ("passes", "Passes over the data"), "seconds": ("seconds", "Seconds")}
_MOST_POINTS = 2000
_BUDGET = 20_000_000  # losses evaluated for the steps inside epochs, in one figure


def loss_curve(model: Model | Comparison, ax: Axes | None = None, *, against: str | None = None) -> Figure:
    """The objective's excess over the optimum, on a logarithmic axis.

    ``against`` is "steps", "passes" or "seconds". A model has steps by default, and a comparison passes.
    """
    view, runs = View(against=against), runs_of(model)
    (panel,) = layout.axes_for(ax)
    draw_curves(panel, runs, view)
    return layout.figure_of(panel)


def draw_curves(
    ax: Axes,
    runs: Mapping[str, Model],
    view: View,
    title: str = "Loss curve",
    caption: str = "",
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Mover]:
    alone = len(runs) == 1
    attribute, x_label = _CLOCKS[view.against or ("steps" if alone else "passes")]
    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    settled, times, floor = [], [], 0.0
    for run, (name, model) in enumerate(runs.items()):
        rows = _affordable_rows(model, _BUDGET // len(runs))
        excess, rounding = excess_at(model, rows)
        x, floor = getattr(model.history, attribute)[rows], max(floor, rounding)
        pen = dict(styles[name]) if styles else style.run_style(run, model, alone)
        few = len(rows) <= 40 and (alone or model.optimizer is None)
        noisy = model.optimizer is not None and model.optimizer.batch_size is not None and not few
        line = ax.plot([], [], **pen, lw=1.0 if noisy else 1.7, marker="o" * few, ms=3.5, zorder=3 - 0.5 * noisy)[0]
        tip = ax.plot([], [], "o", ms=6.5 if alone else 5.5, mfc=pen["color"], mec="white", mew=1, zorder=4)[0]
        movers += [trail(line, rows, x, excess, run), trail(tip, rows, x, excess, run, tip_only=True)]
        diverged = model.status == "diverged"
        entries.append((line, f"{shown(name)} (diverged)" if diverged else shown(name)))
        # A run that blows up must not flatten the others, nor its own first steps.
        settled.append(excess.clip(max=min(float(excess[0]) * (1e40 if alone else 1e3), 1e290)) if diverged else excess)
        times.append(x)

    low, high = min(part.min() for part in settled), max(part.max() for part in settled)
    decades = np.log10(high) - np.log10(low)
    margin = max(0.05 * decades, 0.2, 0.6 - decades)
    ax.set_yscale("log")
    ax.set_ylim(low / 10**margin, high * 10**margin)
    style.label_decades(ax.yaxis)
    _set_clock(ax, times, attribute, alone)
    if low <= floor:
        ax.axhline(floor, color=style.GREY, lw=0.8, ls=":")
        ax.annotate("rounding error", (0.02, floor), (0, 3), ("axes fraction", "data"), "offset points", size=8)

    if alone:
        gap = f", with a relative gap of {model.gap:.1e}" if model.status in ("converged", "unfinished") else ""
        caption = caption or model.status.replace("_", " ").capitalize() + gap * (1e-15 < model.gap < np.inf)
    else:
        style.legend(ax, entries, "best")
    known = all(_optimum(model) is not None and model.status != "no_optimum" for model in runs.values())
    style.finish(ax, title, caption, x_label, f"Objective above {'the optimum' if known else 'the lowest reached'}")
    return movers


def excess_at(model: Model, rows: Array) -> tuple[Array, float]:
    """The excess at these rows of the history, held above the objective's rounding error; and that error."""
    values = model.history.objective_at(rows)
    optimum = _optimum(model)
    base = float(np.nanmin(values)) if optimum is None else optimum
    excess = np.nan_to_num(values - base, nan=1e300).clip(max=1e300)
    # An optimum of 0 has no rounding error of its own, so the start's sets the scale.
    saturated = model.training.problem.targets.saturated if model.training else 0.0
    rounding = max(2 * EPSILON * max(abs(base), abs(saturated)), EPSILON**2 * excess[0], 1e-280)
    if model.optimizer is None and model.status != "no_optimum" and model.gap < np.inf:
        # This run's end is the optimum as far as it is known, so its own estimate says how far off that is.
        excess += model.gap * abs(base - saturated)
    elif model.status == "no_optimum" and (excess > 0).any():
        excess = np.maximum(excess, excess[excess > 0].min() / 2)
    return np.maximum(excess, rounding), rounding


def _optimum(model: Model) -> float | None:
    if model.training is not None:
        return model.training.optimum_objective
    if model.optimizer is None:
        return model.objective
    if not isinstance(model.loss_function, LogLinkLoss) and model.gap < np.inf:
        return model.objective / (1 + model.gap)  # their saturated loss is 0
    return None


def _affordable_rows(model: Model, budget: int) -> Array:
    """The ends of epochs are known. Steps inside them cost a pass each, so on much data only a few are shown."""
    history = model.history
    known: Array = np.searchsorted(history.step, history.known().step)
    rows = known[spaced(len(known), _MOST_POINTS)]
    if len(known) == len(history) or model.training is None:
        return rows
    objective = model.training.problem.objective
    cost = objective.loss.outputs * (objective.source.rows + objective.source.entries / 50)
    extra = min(int(budget / cost), _MOST_POINTS // 4)
    if extra >= _MOST_POINTS // 20:
        return np.union1d(rows, spaced(len(history), extra))
    return np.union1d(rows, (np.geomspace(1, len(history), max(extra, 8)) - 1).round().astype(np.intp))


def _set_clock(ax: Axes, times: list[Array], attribute: str, alone: bool) -> None:
    """Logarithmic where the run is long or the racers are far apart, with room for 0."""
    end = max(float(x[-1]) for x in times) or 1.0
    first = min((float(x[x > 0][0]) for x in times if x[-1] > 0), default=end)
    if end < (2000 if alone else 60) * first:
        ax.set_xlim(-0.03 * end, 1.03 * end)
        ax.locator_params(axis="x", nbins=6, integer=attribute == "step")
        return
    unit = 1.0 if attribute != "seconds" and end >= 10 else 10.0 ** np.ceil(np.log10(max(first, 1e-4 * end)))
    ax.set_xscale("symlog", linthresh=unit, linscale=0.6)
    ax.set_xlim(-0.15 * unit, 1.4 * end)
    style.label_decades(ax.xaxis)
