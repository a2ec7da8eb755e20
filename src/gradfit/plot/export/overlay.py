"""A scene for a web page: pictures of what stands still, and SVG strokes for what moves."""

from __future__ import annotations

import base64
import io
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from PIL import Image

from gradfit.engine.arrays import Array
from gradfit.plot.export.replay import clock_text, moments, pixels, stage
from gradfit.plot.figures.scenes import Scene

DPI = 130
_POINT = DPI / 72  # pixels
_FAR = 1e6  # pixels; browsers drop a path that reaches much further


def data_address(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "PNG")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def columns_of(scene: Scene, image: Image.Image) -> list[tuple[int, int]]:
    """The left and right edges of each column of panels, so that a narrow page can stack them.

    A cut is made only where the picture is blank from top to bottom. A colour bar stays with the panel on its left.
    """
    blank = np.flatnonzero(np.array(image.convert("L")).min(axis=0) == 255)
    widest = max(ax.bbox.width for ax in scene.figure.axes)
    panels = sorted((ax for ax in scene.figure.axes if ax.bbox.width > widest / 3), key=lambda ax: ax.bbox.x0)
    edges = [0]
    for before, panel in pairwise(panels):
        labels = panel.yaxis.get_tightbbox() or panel.bbox
        edges += blank[(before.bbox.x1 < blank) & (blank < labels.x0 - _POINT)][-1:].tolist()
    return list(pairwise([*edges, image.width]))


def replay_of(scene: Scene, description: str) -> dict[str, Any]:
    """For each column two layers, each a picture under some strokes. For each frame, its clock and their shapes."""
    _, back, front = stage(scene, DPI)
    positions = moments(scene)
    if len(scene.runs) == 1:
        positions = np.unique(positions.round(), axis=0)  # the slider stops only at real steps
    panels = list(dict.fromkeys(mover.line.axes for mover in scene.movers if mover.line.axes is not None))
    frames: list[dict[str, Any]] = [{"clock": clock_text(scene, at, objective=True), "shapes": []} for at in positions]
    columns: list[dict[str, Any]] = []
    for left, right in columns_of(scene, Image.alpha_composite(back, front)):
        pictures = (data_address(image.crop((left, 0, right, back.height))) for image in (back, front))
        columns.append({"x": left, "width": right - left, "layers": [{"image": p, "strokes": []} for p in pictures]})
    for mover in sorted(scene.movers, key=lambda mover: mover.line.get_zorder()):
        panel = mover.line.axes
        assert panel is not None
        layers = [column for column in columns if column["x"] <= panel.bbox.x0][-1]["layers"]
        tracks = [pixels(mover, at[mover.run]) * (1, -1) + (0, back.height) for at in positions]
        for outline, pens in _pens(mover.line):
            for frame, points in zip(frames, tracks, strict=True):
                frame["shapes"].append(outline(points))
            shape = {"data-shape": len(frames[0]["shapes"]) - 1, "d": frames[-1]["shapes"][-1]}
            clip = {"clip-path": f"url(#panel{panels.index(panel)})"}
            layers[mover.is_tip]["strokes"] += [pen | clip | shape for pen in pens]
    boxes = [
        {"x": box.x0, "y": back.height - box.y1, "width": box.width, "height": box.height}
        for box in (panel.bbox for panel in panels)
    ]
    size = {"width": back.width, "height": back.height}
    return {**size, "description": description, "boxes": boxes, "columns": columns, "frames": frames}


def _pens(line: Line2D) -> list[tuple[Any, list[dict[str, Any]]]]:
    """How to outline the line's points, and the strokes that trace each outline."""

    def pen(colour: Any, points: float) -> dict[str, Any]:
        return {"stroke": to_hex(colour), "stroke-width": round(points * _POINT, 1), "opacity": line.get_alpha()}

    pens: list[tuple[Any, list[dict[str, Any]]]] = []
    if line.get_linestyle() != "None":
        width = line.get_linewidth()
        halo = [pen("white", width + 1.5)] if line.get_path_effects() else []
        dashes = {"stroke-dasharray": f"{3 * width * _POINT:.1f}" if line.is_dashed() else None}
        pens.append((_joined, [*halo, pen(line.get_color(), width) | dashes]))
    if line.get_marker() not in ("None", ""):
        size, edge = line.get_markersize(), line.get_markeredgewidth()
        rim = [pen(line.get_markeredgecolor(), size + edge)] if edge else []
        # One stroke doesn't darken where it crosses itself, so faint dots are dealt among several.
        hands = 1 if line.get_alpha() is None else 5
        face = pen(line.get_markerfacecolor(), size - edge)
        pens += [(partial(_dotted, slice(hand, None, hands)), [*rim, face]) for hand in range(hands)]
    return pens


def _joined(points: Array) -> str:
    points = points.clip(-_FAR, _FAR).round(1)
    points = points[(np.diff(points.round(), axis=0, prepend=np.nan) != 0).any(axis=1)]
    drawn = np.isfinite(points).all(axis=1)
    commands = np.where(np.append(False, drawn[:-1]), "L", "M")[drawn]
    return "".join(f"{command}{x:g} {y:g}" for command, (x, y) in zip(commands, points[drawn].tolist(), strict=True))


def _dotted(part: slice, points: Array) -> str:
    """A stroke of no length with round ends is a dot. Each is placed from the one before, which takes fewest digits."""
    points = points[part]
    spots = np.unique(points[(abs(points) < _FAR).all(axis=1)].round().astype(np.int64), axis=0)
    return "".join(f"m{x} {y}h0" for x, y in np.diff(spots, axis=0, prepend=0).tolist())
