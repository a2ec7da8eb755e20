"""The rows that a figure of the fit shows: all of them, or a sample that it declares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.tile import Tile
from gradfit.model.result import Model
from gradfit.output.wording import counted
from gradfit.plot.data.runs import between, destination, path_of, readable_rows, training_of

_MOST_VALUES = 4_000_000
_LEAST_SHARE = 0.1  # of a sample, for the classes that are rare in the data


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows in main memory. Their weights make up for the rows that were left out."""

    model: Model
    block: Block
    total: int

    @property
    def y(self) -> Array:
        return self.block.y

    @property
    def weights(self) -> Array:
        assert self.block.weights is not None
        return self.block.weights

    @cached_property
    def last_row(self) -> int:
        """The row of the history to show. For a diverged run it is the last that fits in a picture."""
        return readable_rows(self.model, reach=8) - 1

    @property
    def caption(self) -> str:
        rows = self.block.rows
        caption = counted(rows, "row") if rows == self.total else f"A sample of {rows:,} of the {self.total:,} rows"
        if self.model.status == "diverged":
            caption += f"; the diverging fit at step {self.model.history.step[self.last_row]:,}"
        return caption

    def limits_holding(self, values: Callable[[Array], Array], *also: Array) -> tuple[float, float]:
        """Limits that hold ``also`` and the optimum's ``values``, and the run's last unless they would dwarf those."""
        sure = np.concatenate([values(destination(self.model)), *also])
        return limits(np.append(sure, values(self.parameters(self.last_row)).clip(*limits(sure, 3))))

    def column(self, index: int) -> Array:
        return select_columns(self.block, np.array([index])).to_dense()[:, 0]

    def parameters(self, position: float) -> Array:
        """(outputs, 1 + columns) at a position in the history."""
        return between(path_of(self.model), position)

    @cached_property
    def scores(self) -> Callable[[Array], Array]:
        """From parameters in the data's units to (outputs, rows)."""
        scaling = training_of(self.model, "fit").problem.objective.scaling
        tile = Tile(self.block, scaling, compiled=False)
        return lambda parameters: tile.scores(scaling.from_data_units(parameters))


def limits(values: Array, margin: float = 0.05) -> tuple[float, float]:
    """An axis that holds these values, with a margin."""
    values = values[abs(values) < 1e200]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    pad = margin * (high - low) if high - low > 1e-12 * abs(high) else margin * abs(high) or 1.0
    return low - pad, high + pad


def sample_of(model: Model, size: int) -> RowSample:
    training = training_of(model, "fit")
    training.require_unchanged()
    problem = training.problem
    source, total = problem.objective.source, problem.targets.weighted_rows
    size = max(200, min(size, _MOST_VALUES * source.rows // (source.entries + source.rows * len(model.parameters))))
    chances = np.array([1.0 if total <= 1.25 * size else size / total])
    if model.classes is not None and chances[0] < 1:
        counts = source.reduce(_class_counts, len(model.classes))
        chances = (_LEAST_SHARE * size / len(counts) / np.maximum(counts, 1)).clip(chances[0], 1)
    block = stack(source.reduce(_pick, chances))
    return RowSample(model, block, total)


def _class_counts(block: Block, classes: int) -> Array:
    codes = block.y if block.weights is None else block.y[block.weights > 0]
    return np.bincount(to_host(codes).astype(np.intp), minlength=classes)


def _pick(block: Block, chances: Array) -> list[Block]:
    """``chances`` holds one probability, or one for each class."""
    codes = to_host(block.y).astype(np.intp) if len(chances) > 1 else np.zeros(block.rows, np.intp)
    chance = chances[codes.clip(0, len(chances) - 1)]
    weights = to_host(namespace(block.y).ones(block.rows) if block.weights is None else block.weights)
    rows = np.flatnonzero((np.random.default_rng(block.first).random(block.rows) < chance) & (weights > 0))
    return [replace(block.take(rows).on_host(), weights=weights[rows] / chance[rows])]
