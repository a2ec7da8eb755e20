"""Plays a scene's descent: which moments to show, and the GIF of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.plot import style
from gradfit.plot.data.runs import between, readable_rows, spaced
from gradfit.plot.figures.motion import Mover
from gradfit.plot.figures.scenes import Scene

FRAMES = 60
_GIF_DPI = 80
_FRAME_MS, _PAUSE_MS = 80, 1500


def moments(scene: Scene, count: int = FRAMES) -> Array:
    """(frames, runs): each run's position in its history. The scene must have been laid out.

    Even steps would spend every frame on the final crawl, so frames are spread by how far things move on screen.
    Racers keep time by their passes over the data.
    """
    histories = [model.history for model in scene.runs]
    if len(histories) > 1:
        end = max(history.passes[-1] for history in histories)
        passes = np.expm1(np.linspace(0, np.log1p(end / 0.1), count)) * 0.1
        return np.column_stack([np.interp(passes, each.passes, np.arange(len(each))) for each in histories])
    model = scene.runs[0]
    last = len(model.history) - 1
    rows = spaced(
        last + 1 if isinstance(model, Model) and model.training is None else min(last + 1, readable_rows(model) + 1),
        200,
    )
    progress = np.log1p(rows) / (np.log1p(rows[-1]) or 1.0)
    for mover in scene.movers:
        if mover.is_tip:
            points = np.array([pixels(mover, row)[-1] for row in rows])
            travel = np.append(0.0, np.cumsum(np.nan_to_num(np.hypot(*np.diff(points, axis=0).T)).clip(max=300)))
            progress += travel / (travel[-1] or 1.0)
    positions = np.interp(np.linspace(0, progress[-1], count), progress, rows)
    return np.append(positions[:-1], last)[:, None]


def pixels(mover: Mover, position: float) -> Array:
    """(points, 2) on the figure, from its lower left corner."""
    with np.errstate(all="ignore"):
        return mover.line.get_transform().transform(np.column_stack(mover.at(position)))


def stage(scene: Scene, dpi: float) -> tuple[FigureCanvasAgg, Image.Image, Image.Image]:
    """The scene's canvas, with pictures of what lies behind its moving lines and of what lies in front of them."""
    figure, moving = scene.figure, [mover.line for mover in scene.movers]
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    panels = dict.fromkeys(line.axes for line in moving if line.axes is not None)
    front = [part for ax in panels for part in ax.get_children() if part.get_zorder() >= style.FRONT]
    for artist in (*moving, *front):
        artist.set_animated(True)
    canvas.draw()
    back = _snapshot(canvas)
    return canvas, back, _drawn(canvas, [artist for artist in front if artist not in moving])


def clock_text(scene: Scene, positions: Array, objective: bool = False) -> str:
    histories = [model.history for model in scene.runs]
    if len(histories) > 1:
        passes = max(between(each.passes, position) for each, position in zip(histories, positions, strict=True))
        if not isinstance(scene.runs[0], Model):
            return f"step {passes:,.0f}"
        return f"{passes:,.{0 if passes >= 10 else 1}f} passes"
    history, row = histories[0], int(positions[0])
    text = f"step {history.step[row]:,} of {history.step[-1]:,}"
    known = history.known()
    if objective and len(found := known.objective[known.step == history.step[row]]):
        text += f", loss {found[0]:.8g}"
    return text


def write_gif(scene: Scene, file: BinaryIO) -> None:
    canvas, back, front = stage(scene, _GIF_DPI)
    clock = scene.figure.text(0.992, 0.98, "", ha="right", va="top", size=10.5, color=style.INK, animated=True)
    movers = sorted(scene.movers, key=lambda mover: mover.line.get_zorder())
    frames = []
    for positions in moments(scene):
        for mover in movers:
            mover.move_to(positions[mover.run])
        clock.set_text(clock_text(scene, positions))
        frame = Image.alpha_composite(back, _drawn(canvas, [mover.line for mover in movers if not mover.is_tip]))
        frame.alpha_composite(front)
        frame.alpha_composite(_drawn(canvas, [clock, *(mover.line for mover in movers if mover.is_tip)]))
        frames.append(frame.convert("RGB"))
    # One palette for all, so that the still parts neither flicker nor take room.
    palette = palette_of(frames[-1])
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [_PAUSE_MS // 3, *[_FRAME_MS] * (len(rest) - 1), _PAUSE_MS]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def palette_of(image: Image.Image) -> Image.Image:
    """The commonest colours exactly, so that the contours' shades keep their hue, and a spread of the rest."""
    counts: list[Any] = image.getcolors(image.width * image.height) or []
    common = [colour for _, colour in sorted(counts, reverse=True)[:80]]
    palette = image.quantize(175, Image.Quantize.MAXCOVERAGE)
    colours = np.vstack([common, np.reshape(palette.getpalette() or [], (-1, 3))])
    colours[colours.min(axis=1) > 247] = 255  # Pillow matches only roughly, and would tint the paper
    palette.putpalette(colours.ravel().tolist())
    return palette


def _drawn(canvas: FigureCanvasAgg, artists: Sequence[Artist]) -> Image.Image:
    """On a clear ground."""
    canvas.get_renderer().clear()
    for artist in artists:
        canvas.figure.draw_artist(artist)
    return _snapshot(canvas)


def _snapshot(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.array(canvas.buffer_rgba()))
