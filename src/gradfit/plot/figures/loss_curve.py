"""The loss curve: the loss at each step, or how far above the optimum it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.arrays import EPSILON, Array
from gradfit.model.metrics import held_out_losses
from gradfit.model.result import Model
from gradfit.plot import colours, layout, style
from gradfit.plot.data.runs import Run, Subject, path_of, run_name, runs_of, spaced
from gradfit.plot.figures.motion import Mover, trail
from gradfit.plot.options import View
from gradfit.plot.text import number

_CLOCKS = {"steps": ("step", "Steps"), "passes": ("passes", "Passes over the data"), "seconds": ("seconds", "Seconds")}
_MOST_POINTS = 2000
_BUDGET = 20_000_000  # losses evaluated for the steps inside epochs, or for the test rows, in one figure


def loss_curve(model: Subject, ax: Axes | None = None, **options: Any) -> Figure:
    """The loss at each step, with the test loss if the model was fitted with ``holdout`` or ``test``.

    against:  "steps", "passes" or "seconds". One run has steps by default, and a race passes.
    excess:   draw the loss above the optimum, on a logarithmic axis. That is the default for several runs.
    """
    view, runs = View.of(options, "loss_curve"), runs_of(model)
    (panel,) = layout.axes_for(ax)
    draw_curves(panel, runs, view)
    return layout.figure_of(panel)


def draw_curves(
    ax: Axes,
    runs: Mapping[str, Run],
    view: View,
    title: str = "Loss curve",
    caption: str = "",
    pens: Sequence[Mapping[str, Any]] | None = None,
) -> list[Mover]:
    alone, first = len(runs) == 1, next(iter(runs.values()))
    in_excess = not alone if view.excess is None else view.excess
    attribute, x_label = _CLOCKS[view.against or ("steps" if alone or not isinstance(first, Model) else "passes")]
    rows = [_affordable_rows(run, _BUDGET // len(runs)) for run in runs.values()]
    times = [getattr(run.history, attribute)[chosen] for run, chosen in zip(runs.values(), rows, strict=True)]
    heights = [_finite(run.history.objective_at(chosen)) for run, chosen in zip(runs.values(), rows, strict=True)]
    if in_excess:
        heights, rounding = excesses(list(runs.values()), heights)

    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    for index, ((name, run), pen) in enumerate(zip(runs.items(), pens or style.run_pens(runs), strict=True)):
        few = len(rows[index]) <= 40 and (alone or run.optimizer is None)
        noisy = run.optimizer is not None and run.optimizer.batch_size is not None and not few
        line = ax.plot([], [], **pen, lw=1.0 if noisy else 1.7, marker="o" * few, ms=3.5, zorder=3 - 0.5 * noisy)[0]
        tip = ax.plot([], [], "o", ms=6.5 if alone else 5.5, mfc=pen["color"], mec="white", mew=1, zorder=4)[0]
        curve = rows[index], times[index], heights[index], index
        movers += [trail(line, *curve), trail(tip, *curve, tip_only=True)]
        entries.append((line, style.run_label(name, run)))

    quantity = "Loss" if isinstance(first, Model) else "f"
    if in_excess:
        _set_excess_axis(ax, list(runs.values()), heights, rounding)
        known = all(_lowest(run) is not None and run.status != "no_optimum" for run in runs.values())
        quantity += f" above the {'lowest reached' if not known else 'optimum' if quantity == 'Loss' else 'minimum'}"
        entries = [] if alone else entries
    else:
        if alone:
            entries = [(entries[0][0], f"training loss{' + penalty' * _is_penalised(first)}")]
            entries = entries if isinstance(first, Model) else []
            heights += _draw_test_loss(ax, first, rows[0], times[0], movers, entries)
        _set_loss_axis(ax, list(runs.values()), heights, entries)
    _set_clock(ax, times, attribute, (2000 if alone else 60) if in_excess else 20_000)
    if alone and not caption:
        caption = f"{run_name(first)}: {first.status.replace('_', ' ')}"
    scale = " (log scale)" * (ax.get_xscale() != "linear")
    style.finish(ax, title, caption, x_label + scale, quantity + " (log scale)" * (ax.get_yscale() == "log"))
    if entries:
        style.legend(ax, entries)
    return movers


def excesses(runs: Sequence[Run], values: Sequence[Array]) -> tuple[list[Array], float]:
    """Each run's values less the lowest possible, held above their rounding error; and the largest such error."""
    known = [_lowest(run) for run in runs]
    bases = [float(each.min()) if base is None else base for base, each in zip(known, values, strict=True)]
    found, largest = [], 0.0
    for run, each, base in zip(runs, values, bases, strict=True):
        # Runs on a function may reach different minima, and are all measured from the lowest.
        base = base if isinstance(run, Model) else min(bases)
        excess = (each - base).clip(max=1e300)
        saturated = run.training.problem.targets.saturated if isinstance(run, Model) and run.training else 0.0
        # An optimum of 0 has no rounding error of its own, so the start's sets the scale.
        rounding = max(2 * EPSILON * max(abs(base), abs(saturated)), EPSILON**2 * excess[0], 1e-280)
        if isinstance(run, Model) and run.optimizer is None and run.status != "no_optimum" and run.gap < np.inf:
            # This run's end is the optimum as far as it is known, so its own estimate says how far off that is.
            excess += run.gap * abs(base - saturated)
        elif (run.status == "no_optimum" or _lowest(run) is None) and (excess > 0).any():
            excess = np.maximum(excess, excess[excess > 0].min() / 2)
        found.append(np.maximum(excess, rounding))
        largest = max(largest, rounding)
    return found, largest


def _lowest(run: Run) -> float | None:
    if not isinstance(run, Model):
        return run.lowest
    if run.training is not None:
        return run.training.optimum_objective
    if run.optimizer is None:
        return run.objective
    if not run.loss_function.has_log_link and run.gap < np.inf:
        return run.objective / (1 + run.gap)  # their saturated loss is 0
    return None


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, nan=1e300).clip(-1e300, 1e300)


def _is_penalised(run: Run) -> bool:
    return isinstance(run, Model) and bool(np.any(run.l1) or np.any(run.l2))


def _draw_test_loss(
    ax: Axes, run: Run, rows: Array, times: Array, movers: list[Mover], entries: list[tuple[Artist, str]]
) -> list[Array]:
    """Adds to ``movers`` and ``entries``, and gives the heights that it drew."""
    if not isinstance(run, Model) or run.training is None or (held_out := run.training.dataset.held_out) is None:
        return []
    cost = len(run.parameters) * (held_out.rows + held_out.entries / 50)
    chosen = spaced(len(rows), max(int(_BUDGET / cost), 20))
    parts = np.array_split(path_of(run)[rows[chosen]], -(-len(chosen) // 64))
    losses = _finite(np.concatenate([np.asarray(held_out_losses(run, part)) for part in parts]))
    line = ax.plot([], [], color=colours.GREEN if run.optimizer is None else colours.INK, lw=1.4, ls="--")[0]
    movers.append(trail(line, rows[chosen], times[chosen], losses))
    entries.append((line, "test loss"))
    if losses[best := int(losses.argmin())] < losses[-1] - 0.01 * abs(losses[-1]) and run.status != "diverged":
        mark = ax.plot(times[chosen][best], losses[best], "v", color=line.get_color(), ms=7, zorder=style.FRONT)[0]
        entries.append((mark, f"lowest test loss, step {run.history.step[rows[chosen][best]]:,}"))
    return [losses]


def _set_loss_axis(ax: Axes, runs: Sequence[Run], heights: list[Array], entries: list[tuple[Artist, str]]) -> None:
    lowest = None if runs[0].status == "no_optimum" else _lowest(runs[0])
    if lowest is not None and (isinstance(runs[0], Model) or len(runs) == 1):
        lowest *= abs(lowest) > 1e-9 * abs(heights[0][0])
        line = ax.axhline(lowest, color=colours.GREY, lw=0.9, ls=":")
        entries.append((line, f"{'lowest possible' if isinstance(runs[0], Model) else 'minimum'}: {number(lowest)}"))
    start, values = max(each[0] for each in heights), np.concatenate([*heights, [] if lowest is None else [lowest]])
    low = float(values.min())
    if values.max() - low > 100 * (start - low) > 0:
        if len(runs) == 1 and heights[0].min() > 0:
            # A run that blows up would otherwise be a flat line with one step at its end.
            ax.set_ylim((low if low > 0 else heights[0].min()) / 3, min(3 * values.max(), 1e40 * start, 1e290))
            ax.set_yscale("log")
            style.label_decades(ax.yaxis)
            return
        values = values.clip(max=start + 2 * (start - low))
    unit = float(abs(values).max()) or 1.0
    ax.set_ylim(*unit * np.array(style.limits(values / unit)))


def _set_excess_axis(ax: Axes, runs: Sequence[Run], excesses: Sequence[Array], rounding: float) -> None:
    # A run that blows up must not flatten the others, nor its own first steps.
    growth = 1e40 if len(runs) == 1 else 1e3
    high = max(
        min(each.max(), float(each[0]) * growth, 1e290) if run.status == "diverged" else each.max()
        for run, each in zip(runs, excesses, strict=True)
    )
    low = min(each.min() for each in excesses)
    if textbook := [each.min() for run, each in zip(runs, excesses, strict=True) if run.optimizer]:
        low = max(low, min(textbook) / 100)  # the default optimizer plunges to rounding error, far below the rest
    if not isinstance(runs[0], Model):
        low = max(low, 1e-16 * high)  # a function whose minimum is 0 can be followed down for hundreds of digits
    decades = np.log10(high) - np.log10(low)
    margin = max(0.05 * decades, 0.2, 0.6 - decades)
    ax.set_yscale("log")
    ax.set_ylim(low / 10**margin, high * 10**margin)
    style.label_decades(ax.yaxis)
    if low <= rounding:
        ax.axhline(rounding, color=colours.GREY, lw=0.8, ls=":")
        ax.annotate("rounding error", (0.02, rounding), (0, 3), ("axes fraction", "data"), "offset points", size=8)


def _affordable_rows(run: Run, budget: int) -> Array:
    """The ends of epochs are known. Steps inside them cost a pass each, so on much data only a few are shown."""
    history = run.history
    if not isinstance(run, Model):
        return spaced(len(history), _MOST_POINTS)
    known: Array = np.searchsorted(history.step, history.known().step)
    rows = known[spaced(len(known), _MOST_POINTS)]
    if len(known) == len(history) or run.training is None:
        return rows
    objective = run.training.problem.objective
    cost = objective.loss.outputs * (objective.source.rows + objective.source.entries / 50)
    extra = min(int(budget / cost), _MOST_POINTS // 4)
    if extra >= _MOST_POINTS // 20:
        return np.union1d(rows, spaced(len(history), extra))
    return np.union1d(rows, (np.geomspace(1, len(history), max(extra, 8)) - 1).round().astype(np.intp))


def _set_clock(ax: Axes, times: list[Array], attribute: str, longest: float) -> None:
    """Logarithmic, with room for 0, where the end is ``longest`` times the first step or more."""
    end = max(float(x[-1]) for x in times) or 1.0
    first = min((float(x[x > 0][0]) for x in times if x[-1] > 0), default=end)
    if end < longest * first:
        ax.set_xlim(-0.03 * end, 1.03 * end)
        ax.locator_params(axis="x", nbins=6, integer=attribute == "step")
        return
    unit = 1.0 if attribute != "seconds" and end >= 10 else 10.0 ** np.ceil(np.log10(max(first, 1e-4 * end)))
    ax.set_xscale("symlog", linthresh=unit, linscale=0.6)
    ax.set_xlim(-0.15 * unit, 1.4 * end)
    style.label_decades(ax.xaxis)
