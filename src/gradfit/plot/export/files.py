"""Figures as files, and as animations for a notebook."""

from __future__ import annotations

import base64
import io
import os
from dataclasses import dataclass
from typing import Any

from gradfit.model.result import Model
from gradfit.output.atomic import replacing
from gradfit.plot.data.runs import Race, Subject
from gradfit.plot.figures.scenes import Scene, scene_of
from gradfit.plot.options import COMPARISON_FIGURES, MODEL_FIGURES, RUN_FIGURES, View, file_format

_DPI = 120


@dataclass(frozen=True, repr=False)
class Animation:
    """A GIF that plays in a notebook."""

    gif: bytes

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.gif)

    def _repr_html_(self) -> str:
        return (
            f'<img alt="The descent, step by step" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'
        )

    def __repr__(self) -> str:
        return "<An animation of the descent. Show it in a notebook, or write it with .save('descent.gif').>"


def animate(model: Subject, figure: str = "overview", **options: Any) -> Animation:
    """Replay the descent. ``figure`` is overview, fit, surface, loss or race, and takes its usual options."""
    from gradfit.plot.export.replay import write_gif

    content = io.BytesIO()
    write_gif(_scene(model, "animation.gif", figure, View.of(options, "animate"))[0], content)
    return Animation(content.getvalue())


def save(model: Subject, path: str | os.PathLike[str], figure: str = "overview", **options: Any) -> None:
    """Write a figure as PNG, SVG or PDF, or replay the descent as a GIF, by the file's extension.

    Any run has the figures overview, surface, surface3d and loss. A model also has fit, coefficients, effects,
    residuals, lift, path and validation, and a comparison has race, rates and scaling. Each takes its options.
    """
    scene, kind = _scene(model, path, figure, View.of(options, "save"))
    with replacing(path) as file:
        if kind == "gif":
            from gradfit.plot.export.replay import write_gif

            write_gif(scene, file)
        else:
            # Lighter compression takes half the time, for a slightly larger file.
            extra: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
            scene.figure.savefig(file, format=kind, dpi=_DPI, **extra)


def _scene(subject: Subject, path: str | os.PathLike[str], figure: str, view: View) -> tuple[Scene, str]:
    """The scene for this file, and the file's format."""
    racing = isinstance(subject, Race)
    figures = COMPARISON_FIGURES if racing else MODEL_FIGURES if isinstance(subject, Model) else RUN_FIGURES
    kind = file_format(path, figure, figures)
    name = "race" if racing and kind == "gif" and figure == "overview" else figure
    return scene_of(subject, name, view, replayed=kind == "gif"), kind
