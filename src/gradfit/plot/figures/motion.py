"""What moves when a descent is replayed. The GIF and the report's slider both play these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D

from gradfit.engine.arrays import Array
from gradfit.plot.data.samples import RowSample


@dataclass(frozen=True, eq=False)
class Mover:
    """A line, and its x and y at any position in the history. A position is a row, or lies between two."""

    line: Line2D
    at: Callable[[float], tuple[Array, Array]]
    run: int = 0  # whose history, where a figure shows several
    is_tip: bool = False  # whether it is the one point that leads a trail

    def move_to(self, position: float) -> None:
        with np.errstate(all="ignore"):
            self.line.set_data(*self.at(position))


def follower(line: Line2D, sample: RowSample, shape: Callable[[Array], tuple[Array, Array]]) -> Mover:
    """A line whose shape depends on the parameters."""

    def at(position: float) -> tuple[Array, Array]:
        x, y = shape(sample.parameters(position))
        return x.clip(-1e200, 1e200), y.clip(-1e200, 1e200)

    mover = Mover(line, at)
    mover.move_to(sample.last_row)
    return mover


def trail(line: Line2D, rows: Array, x: Array, y: Array, run: int = 0, tip_only: bool = False) -> Mover:
    """The points that belong to these rows of the history, as far as they have been reached, or the last of them."""

    def at(position: float) -> tuple[Array, Array]:
        passed = int(np.searchsorted(rows, position))
        ends = slice(max(passed - 1, 0), passed + 1)
        tip = np.array([x[ends][-1], y[ends][-1]])
        if rows[ends][0] < position < rows[ends][-1] and line.axes is not None:
            # The way between two points is straight on the page, whatever the axes' scales.
            scale = line.axes.transScale
            left, right = scale.transform(np.column_stack([x[ends], y[ends]]))
            tip = scale.inverted().transform(left + np.interp(position, rows[ends], (0, 1)) * (right - left))
        shown = slice(0 if tip_only else passed)
        return np.append(x[shown], tip[0]), np.append(y[shown], tip[1])

    mover = Mover(line, at, run, tip_only)
    mover.move_to(rows[-1])
    return mover
