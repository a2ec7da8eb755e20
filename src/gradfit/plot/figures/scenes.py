"""Whole figures by name, laid out for a file or a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.data.runs import runs_of
from gradfit.plot.figures.fit import draw_fit, panels_of
from gradfit.plot.figures.loss_curve import draw_curves
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.surface import draw_surface
from gradfit.plot.options import Range, View
from gradfit.teaching.comparison import Comparison

_SLOT, _HEIGHT = 5.0, 4.9  # inches for one panel, with its margins


@dataclass(frozen=True, eq=False)
class Scene:
    """A figure, what moves in it, and the runs that move it."""

    figure: Figure
    runs: Sequence[Model] = ()
    movers: Sequence[Mover] = field(default_factory=list)


def overview(
    model: Model | Comparison,
    ax: Sequence[Axes] | None = None,
    *,
    axes: Sequence[str] | None = None,
    x_range: Range | None = None,
    y_range: Range | None = None,
    against: str | None = None,
) -> Figure:
    """The fit, the surface and the loss curve side by side, on three axes.

    For a comparison: the race, the learning rates, and raw beside scaled columns, on six.
    """
    view = View(axes, x_range, y_range, against)
    if isinstance(model, Comparison):
        return _comparison_overview(model, view, None if ax is None else layout.axes_for(ax, 6), for_file=False)
    return _descent(model, view, None if ax is None else layout.axes_for(ax, 3), for_file=False).figure


def scene_of(subject: Model | Comparison, name: str, view: View, replayed: bool = False) -> Scene:
    """The figure with this name, outside pyplot."""
    runs = runs_of(subject)
    models = list(runs.values())
    if name in ("surface", "loss"):
        (ax,) = _row(1)
        return Scene(layout.figure_of(ax), models, (draw_surface if name == "surface" else draw_curves)(ax, runs, view))
    if isinstance(subject, Comparison):
        from gradfit.plot.figures import races

        if name == "overview":
            return Scene(_comparison_overview(subject, view, None, for_file=True))
        pair = _row(2)
        if name == "race":
            return Scene(layout.figure_of(pair[0]), models, races.draw_race(pair, subject, view))
        return Scene((races.rates if name == "rates" else races.scaling)(subject, pair))
    if name == "overview":
        return _descent(subject, view, None, for_file=True, replayed=replayed)
    if name == "fit":
        panels = _row(panels_of(subject))
        return Scene(layout.figure_of(panels[0]), models, draw_fit(panels, subject, replayed))

    from gradfit.plot.figures import coefficients, penalties

    if name == "coefficients":
        return Scene(coefficients.coefficients(subject, _row(1, coefficients.height_of(subject))[0]))
    draw: Callable[[Model, Axes], Figure] = penalties.penalty_path if name == "path" else penalties.validation_curve
    return Scene(draw(subject, _row(1)[0]))


def _row(count: int, height: float = layout.PANEL[1]) -> list[Axes]:
    return layout.new_row(count, height, for_file=True)


def _descent(model: Model, view: View, given: Sequence[Axes] | None, for_file: bool, replayed: bool = False) -> Scene:
    runs = runs_of(model)
    split = panels_of(model)
    if given is not None:
        fit, (surface, curve) = layout.axes_for(given[0], split), given[1:]
    else:
        # Placed by hand: an automatic layout draws everything twice more, and takes longer than the rest together.
        figure = layout.new_figure(3 * _SLOT + 0.3, _HEIGHT, for_file, layout="none")

        def place(left: float, bottom: float = 0.62, height: float = 3.5) -> Axes:
            width = figure.get_figwidth()
            return figure.add_axes((left / width, bottom / _HEIGHT, 3.85 / width, height / _HEIGHT))

        fit = [place(0.95)] if split == 1 else [place(0.95, 2.57, 1.55), place(0.95, 0.62, 1.1)]
        surface, curve = place(5.8), place(11.3)
    movers = [*draw_fit(fit, model, replayed), *draw_surface(surface, runs, view), *draw_curves(curve, runs, view)]
    style.level_titles(fit[0], surface, curve)
    return Scene(layout.figure_of(surface), [model], movers)


def _comparison_overview(comparison: Comparison, view: View, given: Sequence[Axes] | None, for_file: bool) -> Figure:
    from gradfit.plot.figures import races

    panels = given or list(layout.new_figure(2 * layout.PANEL[0], 3 * layout.PANEL[1], for_file).subplots(3, 2).flat)
    races.draw_race(panels[:2], comparison, view)
    races.rates(comparison, panels[2:4])
    return races.scaling(comparison, panels[4:])
