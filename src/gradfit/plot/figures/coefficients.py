"""The coefficients, with their intervals."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.arrays import Array
from gradfit.engine.textbook.standardisation import textbook_scaling
from gradfit.errors import InputError
from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.data.runs import one_model
from gradfit.plot.text import make_literal, shown

MOST_ROWS = 20


def coefficients(model: Model, ax: Axes | None = None, *, scaled: bool | None = None, most: int = MOST_ROWS) -> Figure:
    """The ``most`` largest coefficients, with 95% intervals where the model has standard errors.

    ``scaled`` multiplies each by its column's standard deviation, which makes their sizes comparable. It is the
    default where there are several columns and the model still has its data.
    """
    if most < 1:
        raise InputError(f"most must be 1 or more, not {most!r}.")
    (panel,) = layout.axes_for(ax, height=height_of(one_model(model), most))
    draw_coefficients(panel, model, scaled, most)
    return layout.figure_of(panel)


def height_of(model: Model, most: int = MOST_ROWS) -> float:
    classes = min(len(model.parameters), len(style.SERIES))
    return 1.6 + min(len(model.names), most) * (0.14 + 0.08 * classes)


def draw_coefficients(ax: Axes, model: Model, scaled: bool | None = None, most: int = MOST_ROWS) -> None:
    columns = len(model.names)
    if scaled and model.training is None:
        raise InputError("Scaled coefficients need the training data, which a loaded or unpickled model doesn't carry.")
    scaled = columns > 1 and model.training is not None if scaled is None else scaled
    units = (
        textbook_scaling(model.training.problem.objective).scale[:columns]
        if scaled and model.training
        else np.ones(columns)
    )
    values = np.nan_to_num(np.atleast_2d(model.coef) * units).clip(-1e200, 1e200)
    order = np.argsort(-abs(values).max(axis=0), kind="stable")[:most]
    ends = _interval_ends(model)
    outputs = min(len(values), len(style.SERIES))

    ax.axvline(0, color=style.INK, lw=0.8)
    entries: list[tuple[Artist, str]] = []
    for output in range(outputs):
        heights = np.arange(len(order)) + 0.7 * (output - (outputs - 1) / 2) / outputs
        colour = style.SERIES[output]
        if ends is not None:
            ax.hlines(heights, *(ends[output, 1 + order] * units[order, None]).T, color=colour, lw=1.8, alpha=0.6)
        marks = ax.plot(values[output, order], heights, style.MARKERS[output], color=colour, ms=5.5 - (outputs > 1))[0]
        if outputs > 1:
            entries.append((marks, shown((model.classes or ())[output])))
    if entries:
        style.legend(ax, entries)
    ax.set_yticks(np.arange(len(order)), [shown(model.column_names[column]) for column in order])
    ax.set_ylim(max(len(order), 1) - 0.4, -0.6)

    notes = [
        f"the {len(order)} largest of {columns:,}" * (len(order) < columns),
        f"the first {outputs} of {len(values):,} classes" * (outputs < len(values)),
        "bars are 95% intervals" * (ends is not None),
        f"status {model.status}" * (model.status != "converged"),
    ]
    caption = "; ".join(filter(None, notes))
    spread = "standard deviation" if model.has_intercept else "root mean square"
    x_label = f"Coefficient × its column's {spread}" if scaled else "Coefficient, in the data's units"
    style.finish(ax, "Coefficients", caption[:1].upper() + caption[1:], x_label, "Column")
    make_literal(ax, *ax.get_yticklabels())


def _interval_ends(model: Model) -> Array | None:
    """(outputs, 1 + columns, 2)."""
    ends = model.intervals()
    return None if ends is None else ends.reshape(len(model.parameters), -1, 2)
