"""Figures as files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from gradfit.model.result import Model
from gradfit.output.atomic import replacing
from gradfit.plot.figures.scenes import scene_of
from gradfit.plot.options import COMPARISON_FIGURES, MODEL_FIGURES, Range, View, file_format
from gradfit.teaching.comparison import Comparison

_DPI = 120


def save(
    model: Model | Comparison,
    path: str | os.PathLike[str],
    figure: str = "overview",
    *,
    axes: Sequence[str] | None = None,
    x_range: Range | None = None,
    y_range: Range | None = None,
    against: str | None = None,
) -> None:
    """Write a figure as PNG, SVG or PDF, or replay the descent as a GIF, by the file's extension.

    A model has the figures overview, fit, surface, loss, coefficients, path and validation. A comparison has
    overview, race, surface, loss, rates and scaling.
    """
    racing = isinstance(model, Comparison)
    kind = file_format(path, figure, COMPARISON_FIGURES if racing else MODEL_FIGURES)
    name = "race" if racing and kind == "gif" and figure == "overview" else figure
    scene = scene_of(model, name, View(axes, x_range, y_range, against), replayed=kind == "gif")
    with replacing(path) as file:
        if kind == "gif":
            from gradfit.plot.export.replay import write_gif

            write_gif(scene, file)
        else:
            # Lighter compression takes half the time, for a slightly larger file.
            options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
            scene.figure.savefig(file, format=kind, dpi=_DPI, **options)
