"""Where a figure is drawn: on the caller's axes, or on new ones."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine

from gradfit.errors import InputError

PANEL = 5.8, 5.4  # inches


class _Sheet(Figure):
    """A figure that needs no pyplot and no display, and still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float, height: float, for_file: bool, layout: Any = "constrained") -> Figure:
    """It belongs to pyplot in a notebook, and where the caller uses pyplot, so that they show it."""
    if for_file or not ("matplotlib.pyplot" in sys.modules or _is_inline()):
        return _Sheet(figsize=(width, height), layout=layout, facecolor="white")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout=layout, facecolor="white")


def new_row(count: int, height: float, for_file: bool) -> list[Axes]:
    return list(
        new_figure(PANEL[0] * count if count > 1 else 6.6, height, for_file).subplots(1, count, squeeze=False)[0]
    )


def axes_for(ax: Axes | Sequence[Axes] | None, count: int = 1, height: float = PANEL[1]) -> list[Axes]:
    """``count`` axes: the caller's, or a row of new ones. One of the caller's is split to make more."""
    if ax is None:
        return new_row(count, height, for_file=False)
    given = [ax] if isinstance(ax, Axes) else list(np.ravel(np.array(ax, dtype=object)))
    if len(given) == count:
        return given
    if len(given) != 1 or count != 2:
        raise InputError(f"This figure has {count} panel{'s' * (count > 1)}, but ax holds {len(given)}.")
    return _halves(given[0])


def _halves(ax: Axes) -> list[Axes]:
    if (place := ax.get_subplotspec()) is not None:
        grid = place.subgridspec(2, 1, hspace=0.05 if figure_of(ax).get_constrained_layout() else 0.45)
        ax.set_subplotspec(grid[0])
        return [ax, ax.figure.add_subplot(grid[1])]
    left, bottom, width, height = ax.get_position().bounds
    ax.set_position((left, bottom + 0.6 * height, width, 0.4 * height))
    return [ax, ax.figure.add_axes((left, bottom, width, 0.4 * height))]


def in_three_dimensions(ax: Axes) -> Axes:
    """These axes, or new ones in their place if they are flat."""
    if ax.name == "3d":
        return ax
    figure, place, bounds = ax.figure, ax.get_subplotspec(), ax.get_position().bounds
    ax.remove()
    return figure.add_axes(bounds, projection="3d") if place is None else figure.add_subplot(place, projection="3d")


def size_of(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes' place, in inches."""
    box, whole = ax.get_position(original=True), ax.figure.bbox
    return box.width * whole.width / ax.figure.dpi, box.height * whole.height / ax.figure.dpi


def make_room(ax: Axes, right: float = 0.0, below: float = 0.0, above: float = 0.0) -> None:
    """Shrink the axes by so many inches, unless an automatic layout will find the room."""
    if isinstance(ax.figure.figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine):
        return
    left, bottom, width, height = ax.get_position(original=True).bounds
    wide, high = size_of(ax)
    narrower, lower, upper = np.minimum((right / wide, below / high, above / high), (0.45, 0.6, 0.3))
    ax.set_position((left, bottom + lower * height, (1 - narrower) * width, (1 - lower - upper) * height))
    ax.set_in_layout(True)  # so that a later tight_layout() still places them


def figure_of(ax: Axes) -> Figure:
    """The figure to return. A notebook would show it twice: as the cell's result, and as one of pyplot's."""
    figure = ax.figure.figure  # the second step leaves a subfigure
    if figure.canvas.manager is not None and _is_inline():
        vars(figure)["_ipython_display_"] = partial(_show_once, figure)
    return figure


def _is_inline() -> bool:
    return "IPython" in sys.modules and "inline" in matplotlib.get_backend()


def _show_once(figure: Figure) -> None:
    del vars(figure)["_ipython_display_"]
    sys.modules["matplotlib.pyplot"].close(figure)
    sys.modules["IPython.display"].display(figure)
