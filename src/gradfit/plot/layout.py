"""Where a figure is drawn: on the caller's axes, or on new ones."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradfit.errors import InputError

PANEL = 5.8, 4.8  # inches


class _Sheet(Figure):
    """A figure that needs no pyplot and no display, and still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float, height: float, for_file: bool, layout: Any = "constrained") -> Figure:
    """It belongs to pyplot where the caller uses pyplot, so that ``plt.show()`` shows it."""
    make = _Sheet if for_file or "matplotlib.pyplot" not in sys.modules else sys.modules["matplotlib.pyplot"].figure
    return make(figsize=(width, height), layout=layout, facecolor="white")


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


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # the second step leaves a subfigure
