"""What was learned from a table, and the blocks that it makes of the stored rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.terms.encoding import Encoding, offset_of
from gradfit.data.terms.expressions import (
    evaluate,
)
from gradfit.data.terms.factors import Categorical, Number
from gradfit.data.training.plan import Plan
from gradfit.data.training.rows import StoredRows
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset, ExtraColumn
from gradfit.engine.sources.base import Source


@dataclass(frozen=True)
class Learned:
    """All that turns stored rows into blocks.

    target: a number, or the category whose slots are the positions of ``labels``.
    extras: by their key in ``Block.extras``.
    held:   how many rows the holdout took.
    """

    plan: Plan
    encoding: Encoding
    target: Number | Categorical
    labels: tuple[Any, ...] | None
    extras: dict[str, Number | Categorical]
    held: int
    notes: tuple[str, ...]

    def block(self, rows: StoredRows, held_out: bool) -> Block:
        plan, (dense, sparse, offset, _) = self.plan, self.encoding.design(rows, new_rows=held_out)
        wanted = {key: each for key, each in self.extras.items() if not held_out or key in ("trials", "exposure")}
        y, extras = _values(self.target, rows), {key: _values(each, rows) for key, each in wanted.items()}
        if plan.offset:
            offset = rows.raw(plan.offset) + (0 if offset is None else offset)
        weights, exposure = (rows.raw(name) if name else None for name in (plan.weights, plan.exposure))
        weights, offset = (
            None if each is None else np.ascontiguousarray(each) for each in (weights, offset_of(offset, exposure))
        )
        block = Block(dense, sparse, y.astype(np.float64, copy=False), weights, offset, extras=extras)
        if held_out and not isinstance(self.target, Number) and not (known := y < self.target.count).all():
            return block.take(np.flatnonzero(known))
        return block

    def dataset(self, source: Source, notes: tuple[str, ...]) -> Dataset:
        """``notes`` are those of the reading."""
        plan, encoding = self.plan, self.encoding
        return Dataset(
            source,
            encoding.names,
            self.target.name,
            self.labels,
            exposure=plan.exposure is not None,
            encoding=encoding,
            notes=(*notes, *self.notes),
            offset=plan.offset is not None,
            intercept=plan.formula.intercept,
            terms=encoding.layout,
            extras={key: ExtraColumn(each.name, getattr(each, "count", None)) for key, each in self.extras.items()},
        )


def _values(factor: Number | Categorical, rows: StoredRows) -> Array:
    return np.ascontiguousarray(evaluate(factor.expression, rows)) if isinstance(factor, Number) else factor.slots(rows)
