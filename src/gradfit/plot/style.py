"""Colours, legends, titles and ticks. Nothing here changes matplotlib's global settings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, ScalarFormatter

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.plot.colours import BLUE, FAINT, GREEN, GREY, INK, ORANGE, PURPLE, SERIES, SKY, VERMILION, YELLOW
from gradfit.plot.text import make_literal, power_of_ten

__all__ = ["BLUE", "FAINT", "GREEN", "GREY", "INK", "ORANGE", "PURPLE", "SERIES", "SKY", "VERMILION", "YELLOW"]

MARKERS = "os^Dv<>Ph"
FRONT = 4  # from this zorder up, an artist stays in front of the moving lines
_CAPTION = "caption"
_SUFFIXES = (1e3, "k"), (1e6, "M"), (1e9, "B")
_CAPTION_LETTERS = 66
_CORNERS = {"upper right": (0.9, 0.9), "lower right": (0.9, 0.1), "upper left": (0.1, 0.9), "lower left": (0.1, 0.1)}


def series_style(index: int) -> dict[str, Any]:
    """Colour and dashes for one of several lines."""
    dashes = ("-", (0, (4, 1.5)), (0, (1, 1.2)))[index // len(SERIES) % 3]
    return {"color": SERIES[index % len(SERIES)], "linestyle": dashes}


def run_style(index: int, model: Model, alone: bool) -> dict[str, Any]:
    """A run styles the same in every panel. In a race, the default optimizer is the black one."""
    if alone or model.optimizer is None:
        return {"color": VERMILION if alone else INK, "linestyle": "-"}
    return series_style(index)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], loc: str, columns: int = 1) -> None:
    # matplotlib leaves out a label that starts with an underscore, so the labels go in afterwards.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["."] * len(entries),
        loc=loc,  # type: ignore[call-overload]
        ncols=columns,
        fontsize=8.5,
        markerscale=0.8,
        framealpha=0.9,
        edgecolor="none",
        handlelength=1.7,
        labelspacing=0.35,
        columnspacing=1.2,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)


def emptiest_corner(points: Array, window: Array) -> str:
    """Where a legend hides the fewest of these points."""
    unit = ((points - window[:, 0]) / (window[:, 1] - window[:, 0])).clip(-3, 4)
    return min(_CORNERS, key=lambda name: (abs(unit - _CORNERS[name]) < (0.2, 0.16)).all(axis=1).sum())


def dots(count: int, colour: str = BLUE) -> dict[str, Any]:
    """Markers for a scatter, smaller and fainter the more there are."""
    size, alpha = (7.0, 0.9) if count <= 50 else (4.5, 0.55) if count <= 600 else (3.2, 0.4)
    return {"marker": "o", "ls": "", "color": colour, "ms": size, "mew": 0, "alpha": alpha}


def limits(values: Array, margin: float = 0.05) -> tuple[float, float]:
    values = values[abs(values) < 1e200]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    pad = margin * (high - low) if high - low > 1e-12 * abs(high) else margin * abs(high) or 1.0
    return low - pad, high + pad


def mark_x(ax: Axes, x: float, label: str) -> None:
    """A labelled upright line."""
    ax.axvline(x, color=INK, lw=1, ls="--")
    where = ("data", "axes fraction")
    note = ax.annotate(label, (x, 0.98), (-5, 0), where, "offset points", rotation=90, ha="right", va="top", size=8.5)
    note.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1.5})


def joined(*parts: str) -> str:
    """A caption from the parts that aren't empty: on one line if they fit."""
    kept = [part for part in parts if part]
    return ("; " if sum(map(len, kept)) <= _CAPTION_LETTERS else "\n").join(kept)


def label_decades(axis: Axis) -> None:
    """Ticks for a logarithmic axis, once its limits are set."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(numticks=8, subs=(1,) if high > 30 * low else (1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _decade(value)))


def _decade(value: float) -> str:
    exponent = math.log10(value) if value > 0 else math.nan
    return power_of_ten(round(exponent)) if value > 0 and abs(exponent - round(exponent)) < 1e-9 else f"{value:g}"


def finish(ax: Axes, title: str, caption: str, x_label: str, y_label: str, grid: bool = True) -> None:
    """Label the panel. The caption stands under the title, and says what the eye can't tell."""
    ax.annotate(
        caption, (0, 1), (0, 5), "axes fraction", "offset points", va="bottom", size=8.5, color=GREY, gid=_CAPTION
    )
    _set_title(ax, title, caption.count("\n") + bool(caption))
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            _shorten_ticks(axis)
    ax.set_xlabel(x_label, fontsize=10, color=INK)
    ax.set_ylabel(y_label, fontsize=10, color=INK)
    ax.tick_params(labelsize=9, color=GREY, labelcolor=INK, length=3)
    for side, spine in ax.spines.items():
        spine.set(color=GREY, linewidth=0.7, visible=not grid or side in ("left", "bottom"))
    if grid:
        ax.grid(color=FAINT, linewidth=0.6)
        ax.set_axisbelow(True)
    make_literal(ax)


def level_titles(*panels: Axes) -> None:
    """Bring the titles of finished panels to one height, however long their captions."""
    captions = [text for ax in panels for text in ax.texts if text.get_gid() == _CAPTION]
    breaks = max(text.get_text().count("\n") for text in captions)
    for ax, text in zip(panels, captions, strict=True):
        text.set_text(text.get_text() + "\n" * (breaks - text.get_text().count("\n")))
        _set_title(ax, ax.get_title("left"), breaks + 1)


def _set_title(ax: Axes, title: str, caption_lines: int) -> None:
    ax.set_title(title, loc="left", y=1, pad=7 + 10.5 * caption_lines, fontsize=11.5, fontweight="bold", color=INK)


def _shorten_ticks(axis: Axis) -> None:
    """200k, not 200000 or a power of ten in the corner where the caption is."""
    low, high = sorted(axis.get_view_interval())
    size = max(abs(low), abs(high))
    if 1e-3 < size < 1e4 or high - low < 1e-3 * size:
        return
    unit, suffix = next(((unit, suffix) for unit, suffix in _SUFFIXES if 2 * unit <= size < 2e3 * unit), (1, ""))

    if not suffix:
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]

    def label(value: float, _: int) -> str:
        return f"{value / unit:.5g}{suffix}".replace("-", "−") if abs(value) > 1e-9 * size else "0"

    axis.set_major_formatter(FuncFormatter(label))
