"""Colours, legends, titles and ticks. Nothing here changes matplotlib's global settings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize, to_rgb
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, ScalarFormatter
from matplotlib.transforms import offset_copy

from gradfit.plot import layout
from gradfit.plot.colours import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SERIES,
    SKY,
    SURFACE,
    VERMILION,
    YELLOW,
    colour_of,
)
from gradfit.plot.data.runs import Run, with_rate
from gradfit.plot.data.samples import limits
from gradfit.plot.text import make_literal, power_of_ten, shown

__all__ = [
    "BLUE",
    "FAINT",
    "GREEN",
    "GREY",
    "INK",
    "ORANGE",
    "PURPLE",
    "SERIES",
    "SKY",
    "VERMILION",
    "YELLOW",
    "limits",
]

MARKERS = "os^Dv<>Ph"
FRONT = 4  # from this zorder up, an artist stays in front of the moving lines
_CAPTION = "caption"
_SUFFIXES = (1e3, "k"), (1e6, "M"), (1e9, "B")
_CAPTION_LETTERS = 66
_DASHES = "-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.3, 1, 1.3))
# In inches: a legend's letter, the key and gaps of one of its columns, and one of its rows.
_LETTER, _KEY, _ROW = 0.06, 0.4, 0.17


def series_style(index: int) -> dict[str, Any]:
    """Colour and dashes for one of several lines."""
    dashes = _DASHES[index // len(SERIES) % len(_DASHES)]
    return {"color": SERIES[index % len(SERIES)], "linestyle": dashes}


def run_pens(runs: Mapping[str, Run]) -> list[dict[str, Any]]:
    """Each optimizer has its own colour. Further runs of one optimizer take other dashes, and darker shades."""
    colours = [colour_of(run.optimizer) for run in runs.values()]
    pens: list[dict[str, Any]] = []
    for index, colour in enumerate(colours):
        earlier = colours[:index].count(colour)
        shade = tuple(part * (1 - 0.8 * earlier / colours.count(colour)) for part in to_rgb(colour))
        pens.append({"color": shade if earlier else colour, "linestyle": _DASHES[earlier % len(_DASHES)]})
    return pens


def run_label(name: str, run: Run) -> str:
    return with_rate(shown(name), run) + " (diverged)" * (run.status == "diverged")


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], loc: str | None = None, columns: int = 1, gap: float = 0.52
) -> None:
    """It stands ``gap`` inches below the axes, where it covers nothing, unless ``loc`` names a corner that is empty."""
    place: dict[str, Any] = {"loc": loc}
    if loc is None:
        # Wide letters, such as Chinese ones, take two bytes or more.
        widths = [_KEY + _LETTER * (len(label) + len(label.encode())) / 2 for _, label in entries]
        room = layout.size_of(ax)[0] + (1.0 if ax.child_axes else 0.6)  # the margins, and a colour bar
        columns = next((count for count in range(len(entries), 1, -1) if _legend_width(widths, count) <= room), 1)
        layout.make_room(ax, below=_ROW * math.ceil(len(entries) / columns) + 0.1)
        below = offset_copy(ax.transAxes, ax.figure.figure, y=-gap)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below, "borderaxespad": 0}
    # matplotlib leaves out a label that starts with an underscore, so the labels go in afterwards.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["."] * len(entries),
        **place,
        ncols=columns,
        fontsize=8.5,
        markerscale=0.8,
        framealpha=0.9,
        edgecolor="none",
        handlelength=1.7,
        handletextpad=0.5,
        labelspacing=0.35,
        columnspacing=1.1,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)
    make_literal(ax)


def _legend_width(widths: Sequence[float], columns: int) -> float:
    return sum(part.max() for part in np.array_split(np.array(widths), columns))


def colour_map(given: Colormap | str | None, default: Sequence[str] = SURFACE) -> Colormap:
    return LinearSegmentedColormap.from_list("gradfit", default) if given is None else colormaps.get_cmap(given)


def colour_bar(ax: Axes, colours: Colormap, ends: tuple[float, float], label: str) -> Colorbar:
    """Beside the axes, in room that they give up."""
    layout.make_room(ax, right=0.8)
    bar = ax.figure.colorbar(ScalarMappable(Normalize(*ends), colours), cax=ax.inset_axes((1.025, 0, 0.035, 1)))
    bar.set_label(label, size=9, color=GREY)
    bar.ax.tick_params(labelsize=8.5, length=2, colors=GREY)
    bar.ax.spines["outline"].set_visible(False)
    make_literal(bar.ax)
    return bar


def dots(count: int, colour: str = BLUE) -> dict[str, Any]:
    """Markers for a scatter, smaller and fainter the more there are."""
    size, alpha = (7.0, 0.9) if count <= 50 else (4.5, 0.55) if count <= 600 else (3.2, 0.4)
    return {"marker": "o", "ls": "", "color": colour, "ms": size, "mew": 0, "alpha": alpha}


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


def heading(ax: Axes, title: str, caption: str) -> None:
    """The caption stands under the title, and says what the eye can't tell."""
    ax.annotate(
        caption, (0, 1), (0, 5), "axes fraction", "offset points", va="bottom", size=8.5, color=GREY, gid=_CAPTION
    )
    lines = caption.count("\n") + bool(caption)
    _set_title(ax, title, lines)
    if (place := ax.get_subplotspec()) is not None:
        # A grid leaves room for a title at its top, and between its rows only for the labels of the row above.
        layout.make_room(ax, above=_ROW * (lines + 2 * (not place.is_first_row())))


def finish(ax: Axes, title: str, caption: str, x_label: str, y_label: str, grid: bool = True) -> None:
    """Label the panel."""
    heading(ax, title, caption)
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
    ax.set_title(title, loc="left", y=1, pad=7 + 12 * caption_lines, fontsize=11.5, fontweight="bold", color=INK)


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
