"""Each term's effect on the score, and the curve of a formula in one column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gradfit.data.terms.penalties import key_for
from gradfit.engine.arrays import Array
from gradfit.errors import DivergedError, InputError
from gradfit.model.effects import Effect, Effects, scores_along
from gradfit.model.result import Model
from gradfit.options import several
from gradfit.output import wording
from gradfit.plot import layout, style
from gradfit.plot.data.runs import one_model
from gradfit.plot.text import make_literal, shown

MOST_PANELS = 12
_PANEL, _PER_ROW = (4.3, 3.7), 3  # inches, and panels


def effects(model: Model, ax: Axes | Sequence[Axes] | None = None, *, terms: Any = None, label: Any = None) -> Figure:
    """A panel for each term: its part of the score, with 95% intervals where the model has standard errors.

    ``terms`` names those to draw, by default the first twelve. ``label`` chooses a class of a softmax model, by
    default the last.
    """
    found = term_effects(one_model(model), terms, label)
    panels = new_panels(len(found), for_file=False) if ax is None else layout.axes_for(ax, len(found))
    draw_effects(panels, model, found, label)
    return layout.figure_of(panels[0])


def term_effects(model: Model, terms: Any = None, label: Any = None) -> list[Effect]:
    if model.status == "diverged":
        raise DivergedError(f"A diverged model has no effects to draw. {model.message}")
    if model.encoding and model.encoding.indices:
        raise InputError("LIBSVM columns are no terms. Draw the coefficients instead.")
    found, wanted = Effects(model, _output(model, label)), dict.fromkeys(several(terms))
    keys = [key for key, group in found.groups.items() if not group[0].absorbed][:MOST_PANELS]
    if wanted:
        names = {
            key: {key_for(wanted, term.name, term.columns) for term in group} for key, group in found.groups.items()
        }
        keys = [key for key in names if names[key] != {None}]
        if unknown := [wording.shown(name) for name in wanted if not any(name in each for each in names.values())]:
            known = [wording.shown(term.name) for group in found.groups.values() for term in group]
            raise InputError(
                f"The model has no term {wording.listed(unknown)}. Its terms are {wording.listed(known, 30)}."
            )
    if not keys:
        raise InputError("The model has no terms to draw.")
    return [found.of(key) for key in keys]


def _output(model: Model, label: Any) -> int:
    classes = [*map(str, model.classes or ())] if len(model.parameters) > 1 else []
    if label is not None and str(label) not in classes:
        has = f"its classes are {wording.named(classes)}" if classes else "this model has one score"
        raise InputError(f"label chooses among the classes of a softmax model, but {has}.")
    return len(model.parameters) - 1 if label is None else classes.index(str(label))


def new_panels(count: int, for_file: bool) -> list[Axes]:
    across = 2 if count == 4 else min(count, _PER_ROW)
    down = -(-count // across)
    figure = layout.new_figure(max(6.0, _PANEL[0] * across), max(4.4, _PANEL[1] * down), for_file)
    return [figure.add_subplot(down, across, 1 + at) for at in range(count)]


def draw_effects(panels: Sequence[Axes], model: Model, found: Sequence[Effect], label: Any = None) -> None:
    scale = {"log": "the log of the mean", "logit": "the log-odds"}.get(model.loss_function.link_name, "the score")
    if model.classes is None and model.loss_function.link_name == "identity":
        scale = shown(model.target)
    elif len(model.parameters) > 1:
        scale += f" of {shown((model.classes or ())[_output(model, label)])}"
    for ax, effect in zip(panels, found, strict=True):
        axis = effect.axis
        entries = (_draw_levels if axis.labels else _draw_curves)(ax, effect)
        if len(entries) > 1:
            style.legend(ax, entries, "best")
        notes = [
            f"{len(axis.values)} of {axis.total:,}" * (len(axis.values) < axis.total),
            "with its main effects" * effect.combined,
            "centred" * (axis.labels is None),
            "95% intervals" * (effect.margins is not None),
        ]
        caption, labels = "; ".join(filter(None, notes)), [shown(axis.name), f"Effect on {scale}"]
        x_label, y_label = labels[::-1] if axis.labels else labels
        style.finish(ax, shown(effect.name), caption[:1].upper() + caption[1:], x_label, y_label)
        make_literal(ax, *(ax.get_yticklabels() if axis.labels else ()))


def _draw_curves(ax: Axes, effect: Effect) -> list[tuple[Artist, str]]:
    x, entries = effect.axis.values, list[tuple[Artist, str]]()
    if effect.axis.kind == "date":
        x = (x * 86400).astype("datetime64[s]")
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    for at, (name, values) in enumerate(zip(effect.series, effect.values, strict=True)):
        if effect.margins is not None:
            ax.fill_between(
                x, values - effect.margins[at], values + effect.margins[at], color=style.SERIES[at], alpha=0.16, lw=0
            )
        entries.append((ax.plot(x, values, lw=1.8, **style.series_style(at))[0], shown(name)))
    return entries


def _draw_levels(ax: Axes, effect: Effect) -> list[tuple[Artist, str]]:
    labels, count, entries = effect.axis.labels or (), len(effect.series), list[tuple[Artist, str]]()
    ax.axvline(0, color=style.INK, lw=0.8)
    for at, (name, values) in enumerate(zip(effect.series, effect.values, strict=True)):
        heights, colour = np.arange(len(labels)) + 0.6 * (at - (count - 1) / 2) / count, style.SERIES[at]
        if effect.margins is not None:
            ax.hlines(
                heights, values - effect.margins[at], values + effect.margins[at], color=colour, lw=1.8, alpha=0.6
            )
        entries.append((ax.plot(values, heights, style.MARKERS[at], color=colour, ms=5)[0], shown(name)))
    ax.set_yticks(np.arange(len(labels)), [*map(shown, labels)])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return entries


@dataclass(frozen=True, eq=False)
class Curve:
    """A formula in one column, over its training range."""

    model: Model
    name: str
    x: Array

    def scores(self, parameters: Array, x: Array | None = None) -> Array:
        """(outputs, points), without any offset. They are NaN where a term has no value."""
        return scores_along(self.model, self.x if x is None else x, parameters)

    @property
    def y(self) -> Array:
        """The predicted mean, or the last class's probability."""
        with np.errstate(all="ignore"):
            return self.model.loss_function.mean(self.scores(self.model.parameters))[-1]


def one_column_curve(model: Model) -> Curve | None:
    """None unless the model is a formula in one column of numbers, and more than that column as it stands."""
    encoding = model.encoding
    if not encoding or len(encoding.variables) != 1 or not (span := encoding.variables[0].span):
        return None
    if (
        not encoding.terms
        or any(term.text for term in encoding.terms)
        or len(encoding.plain_columns or ()) == encoding.width
    ):
        return None
    return Curve(model, encoding.variables[0].name, np.linspace(span[0], span[1], 400))
