"""Checks of a finished model: its residuals, actual against expected by a column, and the lift chart."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.model import calibration
from gradfit.model.calibration import Calibration, require_means
from gradfit.model.inference.weights import SIZE
from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.data.runs import one_model, training_of
from gradfit.plot.data.samples import sample_of
from gradfit.plot.figures.diagnostics import deviance_residuals, residual_name
from gradfit.plot.text import make_literal, number, shown

_DOTS = 3_000
_MOST_GROUPS, _MOST_LEVELS = 100, 30
_RESIDUAL_GROUPS = 20
_BAR_HEIGHT = 0.2  # of the panel, for the largest group
_LEGEND_GAP, _SLANTED_LETTER = 0.52, 0.05  # inches
_UPRIGHT_LETTERS = 45  # more than this along the axis would overlap
_CRITICAL = NormalDist().inv_cdf(0.975)


def residuals(model: Model, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Residuals against predictions, in two panels. A pattern in them shows what the model misses.

    The second panel compares them with the normal distribution. Counts and classes can't follow that, so for them it
    shows the mean residual in groups of similar predictions.
    """
    training = training_of(one_model(model), "figure of residuals")
    require_means(model)
    left, right = layout.axes_for(ax, 2)
    sample, loss, predicted = sample_of(model, _DOTS), model.loss_function, f"Predicted {_quantity(model)}"
    z = sample.scores(model.parameters)
    # A row of many trials or much exposure is expected to miss by less.
    found = deviance_residuals(loss, z, sample.y) * np.sqrt(sample.block.extras.get(SIZE, 1.0))
    left.plot(loss.mean(z[0]), found, **style.dots(len(found)))
    left.axhline(0, color=style.INK, lw=1.1, ls="--")
    per_row = f"Predicted {shown(model.target)}" if model.exposure and SIZE not in sample.block.extras else predicted
    style.finish(left, "Residuals", sample.caption, per_row, residual_name(loss))

    if "r2" in loss.metrics or not (loss.can_escape or loss.classifies):
        normal = np.array([NormalDist().inv_cdf((rank + 0.5) / len(found)) for rank in range(len(found))])
        right.plot(normal, np.sort(found), **style.dots(len(found)))
        low, high = np.quantile(found, [0.25, 0.75])
        slope = (high - low) / (2 * NormalDist().inv_cdf(0.75))
        right.plot(normal[[0, -1]], (low + high) / 2 + slope * normal[[0, -1]], color=style.INK, lw=1.1, ls="--")
        caption = "Normal noise would lie along the line"
        style.finish(right, "Normal quantiles", caption, "Quantile of the normal distribution", residual_name(loss))
    else:
        groups = min(_RESIDUAL_GROUPS, max(2, round(training.problem.targets.weighted_rows**0.5)))
        means = calibration.by_prediction(model, groups)
        _with_bars(right, means.expected, means.actual - means.expected, means.stderr)
        right.axhline(0, color=style.INK, lw=1.1, ls="--")
        caption = f"The {means.rows} in groups; bars are 95% intervals"
        style.finish(right, "Mean residuals", caption, predicted, "Actual minus expected")
    return layout.figure_of(left)


def lift(model: Model, ax: Axes | None = None, *, groups: int = 10) -> Figure:
    """Actual and expected in ``groups`` of equal size, from the lowest predictions to the highest.

    It uses the held-out rows if there are any. With an exposure, the groups have equal exposure, and it shows rates.
    """
    training_of(one_model(model), "lift chart")
    _check(model, groups)
    (panel,) = layout.axes_for(ax)
    found = calibration.by_prediction(model, groups)
    places = np.arange(1, 1 + len(found.size))
    _draw(panel, places, found)
    panel.set_xticks(places[:: 1 + len(places) // 21])
    ratio = found.actual[-1] / found.actual[0] if found.actual[0] > 0 and len(places) > 1 else None
    spread = f"the top group has {number(ratio)} times the bottom one's" if ratio else ""
    x_label = "Group, from the lowest predictions to the highest"
    style.finish(panel, "Lift", style.joined(f"The {found.rows}", spread), x_label, _mean_name(model))
    return layout.figure_of(panel)


def actual_expected(
    model: Model, by: str, data: Any = None, ax: Axes | None = None, *, groups: int = 10, **options: Any
) -> Figure:
    """The mean target and the mean prediction at each level of a column, or in ``groups`` ranges of a number.

    Without ``data``, ``by`` is one of the model's own columns, and the rows are the held-out or else the training ones.
    With a table, it is any of its columns. ``options`` are then ``weights``, a column, and those for reading a file.
    """
    _check(one_model(model), groups)
    if not isinstance(by, str):
        raise InputError(f"by must be a column's name, not {type(by).__name__}: actual_expected(model, by, data).")
    if data is None:
        if options:
            raise InputError(f"{next(iter(options))} applies only to a table, so give data too.")
        training_of(model, "figure of actual against expected")
        found = calibration.by_feature(model, by, groups)
    else:
        found = calibration.by_column(model, by, data, groups, **options)
    (panel,) = layout.axes_for(ax)
    caption = f"The {found.rows}"
    if found.labels is not None and len(found.labels) > _MOST_LEVELS:
        caption += f"; only the {_MOST_LEVELS} largest of {len(found.labels):,} levels"
        found = found.largest(_MOST_LEVELS)
    places = found.places if found.labels is None else np.arange(len(found.labels))
    labels = [shown(label) for label in found.labels or ()]
    slanted = sum(map(len, labels)) > _UPRIGHT_LETTERS
    _draw(panel, places, found, _LEGEND_GAP + (_SLANTED_LETTER * max(map(len, labels)) if slanted else 0))
    if labels:
        panel.set_xticks(places, labels)
    for label in panel.get_xticklabels() if slanted else ():
        label.set(rotation=40, ha="right", rotation_mode="anchor")
    # The bars stand on the panel's floor, whatever its limits are.
    width = 0.7 * np.diff(places).min() if len(places) > 1 else 0.5
    heights, frame = _BAR_HEIGHT * found.size / found.size.max(), panel.get_xaxis_transform()
    limits = panel.get_ylim()
    panel.bar(places, heights, width, transform=frame, color=style.GREY, alpha=0.25, lw=0)
    panel.set_ylim(limits[0] - (limits[1] - limits[0]) * _BAR_HEIGHT / (1 - _BAR_HEIGHT), limits[1])
    sizes = f"grey bars show the {'exposure' if model.exposure else 'size'}"
    style.finish(panel, "Actual against expected", style.joined(caption, sizes), shown(by), _mean_name(model))
    make_literal(panel, *panel.get_xticklabels())
    return layout.figure_of(panel)


def _check(model: Model, groups: int) -> None:
    require_means(model)
    if not (isinstance(groups, Integral) and 2 <= groups <= _MOST_GROUPS):
        raise InputError(f"groups must be a whole number from 2 to {_MOST_GROUPS}, not {groups!r}.")


def _draw(ax: Axes, places: Array, found: Calibration, gap: float = _LEGEND_GAP) -> None:
    actual = _with_bars(ax, places, found.actual, found.stderr)
    line = "-" if found.labels is None else ""
    expected = ax.plot(places, found.expected, marker="D", ls=line, color=style.VERMILION, lw=1.6, ms=4.5, zorder=3)[0]
    style.legend(ax, [(actual, "actual, with its 95% interval"), (expected, "expected")], gap=gap)


def _with_bars(ax: Axes, x: Array, y: Array, stderr: Array) -> Artist:
    ax.vlines(x, y - _CRITICAL * stderr, y + _CRITICAL * stderr, color=style.BLUE, lw=1.6, alpha=0.5)
    return ax.plot(x, y, "o", color=style.BLUE, ms=6)[0]


def _quantity(model: Model) -> str:
    target = shown(model.target)
    if model.loss_function.gives_probabilities:
        return f"share of {target}" + f" = {shown(model.positive_class)}" * bool(model.classes)
    return f"{target} per unit of exposure" if model.exposure else target


def _mean_name(model: Model) -> str:
    name = _quantity(model)
    return name.replace("share", "Share", 1) if model.loss_function.gives_probabilities else f"Mean {name}"
