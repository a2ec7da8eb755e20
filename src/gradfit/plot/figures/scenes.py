"""Whole figures by name, laid out for a file or a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.model.result import Model
from gradfit.plot import layout, style
from gradfit.plot.data.runs import Race, Run, Subject, one_model, runs_of
from gradfit.plot.figures import races
from gradfit.plot.figures.fit import draw_fit, panels_of
from gradfit.plot.figures.loss_curve import draw_curves
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.surface import draw_surface, surface3d
from gradfit.plot.options import View

_SLOT, _HEIGHT = 5.0, 5.5  # inches for one panel, with its margins


@dataclass(frozen=True, eq=False)
class Scene:
    """A figure, what moves in it, and the runs that move it."""

    figure: Figure
    runs: Sequence[Run] = ()
    movers: Sequence[Mover] = field(default_factory=list)


def overview(model: Subject, ax: Sequence[Axes] | None = None, **options: Any) -> Figure:
    """The fit, the surface and the loss curve side by side, on three axes. It takes the options of the last two.

    For a comparison: the race, the learning rates, and raw beside scaled columns, on six. A function has no fit and
    no columns, so those panels are left out.
    """
    view = View.of(options, "overview")
    if isinstance(model, Race):
        return _comparison_overview(model, view, ax, for_file=False)
    if not isinstance(model, Model):
        return races.race(model, ax, **options)
    return _descent(model, view, None if ax is None else layout.axes_for(ax, 3), for_file=False).figure


def scene_of(subject: Subject, name: str, view: View, replayed: bool = False) -> Scene:
    """The figure with this name, outside pyplot."""
    runs = runs_of(subject)
    every_run = list(runs.values())
    if name in ("surface", "loss"):
        (ax,) = _row(1)
        movers = draw_surface(ax, runs, view) if name == "surface" else draw_curves(ax, runs, view)
        return Scene(layout.figure_of(ax), every_run, movers)
    if name == "surface3d":
        return Scene(surface3d(subject, _row(1)[0], **vars(view)))
    if isinstance(subject, Race) and name != "race":
        if name == "overview":
            return Scene(_comparison_overview(subject, view, None, for_file=True))
        return Scene((races.rates if name == "rates" else races.scaling)(subject, _row(2), cmap=view.cmap))
    if not isinstance(subject, Model) and name in ("overview", "race"):
        pair = _row(2)
        return Scene(layout.figure_of(pair[0]), every_run, races.draw_race(pair, subject, view))
    model = one_model(subject)
    if name == "overview":
        return _descent(model, view, None, for_file=True, replayed=replayed)
    if name == "fit":
        panels = _row(panels_of(model))
        return Scene(layout.figure_of(panels[0]), every_run, draw_fit(panels, model, replayed, view.cmap))

    from gradfit.plot.figures import calibration, coefficients, effects, penalties

    if name == "effects":
        panels = effects.new_panels(len(effects.term_effects(model)), for_file=True)
        return Scene(effects.effects(model, panels))
    if name == "residuals":
        return Scene(calibration.residuals(model, _row(2)))
    if name == "lift":
        return Scene(calibration.lift(model, _row(1)[0]))
    if name == "coefficients":
        return Scene(coefficients.coefficients(model, _row(1, coefficients.height_of(model))[0]))
    draw: Callable[[Model, Axes], Figure] = penalties.penalty_path if name == "path" else penalties.validation_curve
    return Scene(draw(model, _row(1)[0]))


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

        def place(left: float, width: float, bottom: float = 0.62, height: float = 3.9) -> Axes:
            whole = figure.get_figwidth()
            return figure.add_axes((left / whole, bottom / _HEIGHT, width / whole, height / _HEIGHT))

        # Each panel gives up the room that its legend and colour bar need.
        fit = [place(0.9, 4.0)] if split == 1 else [place(0.9, 4.0, 2.85, 1.67), place(0.9, 4.0, 0.89, 1.1)]
        surface, curve = place(5.75, 4.75), place(11.3, 3.85)
    movers = [*draw_fit(fit, model, replayed), *draw_surface(surface, runs, view), *draw_curves(curve, runs, view)]
    style.level_titles(fit[0], surface, curve)
    return Scene(layout.figure_of(surface), [model], movers)


def _comparison_overview(race: Race, view: View, given: Sequence[Axes] | None, for_file: bool) -> Figure:
    rows = 3 if isinstance(next(iter(race.runs.values())), Model) else 2
    if given is None:
        panels = list(layout.new_figure(2 * layout.PANEL[0], rows * layout.PANEL[1], for_file).subplots(rows, 2).flat)
    else:
        panels = layout.axes_for(given, 2 * rows)
    races.draw_race(panels[:2], race, view)
    figure = races.rates(race, panels[2:4])
    return races.scaling(race, panels[4:], cmap=view.cmap, arrows=view.arrows) if rows == 3 else figure
