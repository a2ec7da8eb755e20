"""How ``l1="auto"`` or ``l2="auto"`` chose its strength."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gradfit.engine.cross_validation.record import Validation
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.output.wording import option
from gradfit.plot import layout, style
from gradfit.plot.data.runs import one_model
from gradfit.plot.text import shown

_MOST_LINES = 200


def penalty_path(model: Model, ax: Axes | None = None) -> Figure:
    """Each standardised coefficient as the penalty weakens. The largest at the chosen strength are named."""
    validation = _validation_of(model)
    (panel,) = layout.axes_for(ax)
    outputs, columns = validation.path.shape[1], len(validation.spreads)
    path = (validation.path[:, :, 1:] * validation.spreads).reshape(len(validation.strengths), -1)
    order = np.lexsort((-abs(path).max(axis=0), -abs(path[validation.chosen])))[:_MOST_LINES]
    named, others = order[: len(style.SERIES)], order[len(style.SERIES) :]
    lines = [np.column_stack([validation.strengths, path[:, index]]) for index in others]
    panel.add_collection(LineCollection(lines, colors=style.GREY, linewidths=0.7, alpha=0.5))
    entries: list[tuple[Artist, str]] = []
    for colour, index in zip(style.SERIES, named, strict=False):
        name = shown(model.column_names[index % columns])
        line = panel.plot(validation.strengths, path[:, index], color=colour, lw=1.9)[0]
        entries.append((line, name if outputs == 1 else f"{name}, {shown((model.classes or ())[index // columns])}"))
    panel.axhline(0, color=style.INK, lw=0.8)
    panel.set_ylim(style.limits(np.append(path[:, order], 0.0)))
    style.legend(panel, entries)
    kept = int((model.parameters[:, 1:] != 0).sum())
    caption = style.joined(
        f"{kept:,} of {path.shape[1]:,} are nonzero in the chosen model" * (validation.penalty == "l1"),
        f"the largest {len(order)} are drawn" * (len(order) < path.shape[1]),
    )
    return _finish(panel, validation, "Regularisation path", caption, "Coefficient × its column's standard deviation")


def validation_curve(model: Model, ax: Axes | None = None) -> Figure:
    """The held-out loss at each strength, with its standard error."""
    validation = _validation_of(model)
    (panel,) = layout.axes_for(ax)
    strengths, loss, error = validation.strengths, validation.mean_loss, validation.loss_stderr
    panel.fill_between(strengths, loss - error, loss + error, color=style.BLUE, alpha=0.18, lw=0)
    panel.plot(strengths, loss, "o-", color=style.BLUE, lw=1.9, ms=3.5)
    panel.plot(validation.strength, loss[validation.chosen], "o", color=style.VERMILION, mec="white", ms=8)
    return _finish(panel, validation, "Validation curve", "The band is one standard error", "Mean held-out loss")


def _validation_of(model: Model) -> Validation:
    validation = one_model(model).validation
    if validation is None:
        auto = f"{option('l1', 'auto')} or {option('l2', 'auto')}"
        raise InputError(f"This figure shows how a penalty was chosen, so it needs a model just fitted with {auto}.")
    return validation


def _finish(ax: Axes, validation: Validation, title: str, caption: str, y_label: str) -> Figure:
    ax.set_xscale("log")
    ax.set_xlim(1.2 * validation.strengths.max(), validation.strengths.min() / 1.2)
    style.label_decades(ax.xaxis)
    style.mark_x(ax, validation.strength, f"chosen: {validation.strength:.3g}")
    style.finish(
        ax, title, caption, f"{validation.penalty} on the standardised coefficients (weaker to the right)", y_label
    )
    return layout.figure_of(ax)
