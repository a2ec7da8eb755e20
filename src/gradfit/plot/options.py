"""What a user can choose about a figure, checked before anything is drawn."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradfit.errors import InputError
from gradfit.options import refuse_unknown
from gradfit.output.wording import option

if TYPE_CHECKING:
    from gradfit.engine.arrays import Array

FORMATS = ("png", "svg", "pdf", "gif")
MOVING_FIGURES = ("overview", "fit", "surface", "loss", "race")
MODEL_FIGURES = (
    "overview",
    "fit",
    "surface",
    "surface3d",
    "loss",
    "coefficients",
    "effects",
    "residuals",
    "lift",
    "path",
    "validation",
)
COMPARISON_FIGURES = ("overview", "race", "surface", "surface3d", "loss", "rates", "scaling")
RUN_FIGURES = ("overview", "surface", "surface3d", "loss")
CLOCKS = ("steps", "passes", "seconds")

Range = tuple[float, float]


@dataclass(frozen=True)
class View:
    """The options of ``plot.surface`` and ``plot.loss_curve``, which the other figures share. None leaves one open."""

    axes: Sequence[str] | None = None
    x_range: Range | None = None
    y_range: Range | None = None
    against: str | None = None
    units: str | None = None
    excess: bool | None = None
    arrows: bool = False
    cmap: Any = None

    @classmethod
    def of(cls, options: Mapping[str, Any], figure: str) -> View:
        refuse_unknown(options, [field.name for field in fields(cls)], figure)
        return cls(**options)

    def ranged(self, window: Array) -> Array:
        """The window, (axes, 2), with the ranges that were asked for."""
        for axis, given in enumerate((self.x_range, self.y_range)[: len(window)]):
            if given is not None:
                window[axis] = given
        return window

    def __post_init__(self) -> None:
        if self.axes is not None and (isinstance(self.axes, str) or len(self.axes) != 2):
            raise InputError(f"axes must name two parameters, such as intercept and a column, not {self.axes!r}.")
        if self.against is not None:
            require_choice("against", self.against, CLOCKS)
        if self.units is not None:
            require_choice("units", self.units, ("scaled", "data"))
        if self.cmap is not None:
            from matplotlib import colormaps, colors

            if not isinstance(self.cmap, colors.Colormap) and str(self.cmap) not in colormaps:
                raise InputError(f"cmap must be a matplotlib colour map, such as viridis, not {self.cmap!r}.")
        for name in ("x_range", "y_range"):
            object.__setattr__(self, name, _checked_range(name, getattr(self, name)))


def parameter_place(name: str, columns: Sequence[str], classes: Sequence[Any]) -> tuple[int, int]:
    """(output, column) in a model's parameters. With softmax's ``classes``, a name is CLASS:COLUMN, or the last's."""
    name = str(name)
    readings = [(max(len(classes) - 1, 0), name)]
    readings += [
        (at, name.removeprefix(f"{label}:")) for at, label in enumerate(classes) if name.startswith(f"{label}:")
    ]
    for output, column in readings:
        if column in columns:
            return output, 1 + columns.index(column)
        if column.lower() in ("intercept", "(intercept)"):
            return output, 0
    close = difflib.get_close_matches(name, ["intercept", *columns[:10_000]], 3, 0.4) or ["intercept", *columns[:3]]
    raise InputError(f"axes names {name!r}, which isn't a parameter. Perhaps {' or '.join(map(repr, close))}?")


def check_axes(axes: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse a wrong column before the fit. The classes aren't known yet, so whatever precedes a colon may be one."""
    for name in axes:
        parameter_place(name, columns, [name[:at] for at, letter in enumerate(name) if letter == ":"])


def _checked_range(name: str, given: Any) -> Range | None:
    if given is None:
        return None
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -1e100 < low < high < 1e100:
        raise InputError(f"{option(name)} must be two finite numbers, the lower first, not {given!r}.")
    return low, high


def require_choice(name: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {given!r}.")


def file_format(path: str | os.PathLike[str], figure: str, figures: Sequence[str]) -> str:
    """The format that the file's extension asks for, if this figure can be written in it."""
    require_choice("figure", figure, figures)
    extension = Path(path).suffix.lower().lstrip(".")
    if extension not in FORMATS:
        raise InputError(f"A figure's file must end in .png, .svg, .pdf or .gif, and {os.fspath(path)!r} doesn't.")
    if extension == "gif" and figure not in MOVING_FIGURES:
        raise InputError(f"Nothing moves in the {figure} figure, so it has no GIF. Use .png, .svg or .pdf.")
    return extension
