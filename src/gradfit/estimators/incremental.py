"""What an estimator remembers between calls of ``partial_fit``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.losses import Loss
from gradfit.engine.objective.used_columns import UsedColumns
from gradfit.engine.online import FitRecord, Summary, learn
from gradfit.estimators.fitting import against_rest

Strengths = Sequence[tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class PastRows:
    """A summary and an (l1, l2) for each model. Of a wide sparse matrix, they cover only the ``used`` columns."""

    summaries: Sequence[Summary | FitRecord]
    strengths: Strengths
    used: UsedColumns | None

    @classmethod
    def none(cls, first: Block, loss: Loss, intercept: bool, count: int) -> PastRows:
        if first.sparse is not None and UsedColumns.pays(first.columns):
            used = UsedColumns(np.empty(0, np.intp), first.columns)
            return cls([Summary.empty(loss, intercept, 0, growing=True)] * count, (), used)
        return cls([Summary.empty(loss, intercept, first.columns)] * count, (), None)

    @property
    def parameters(self) -> Array:
        return np.concatenate([summary.parameters for summary in self.summaries])

    def with_chunk(self, block: Block, loss: Loss, strengths: Strengths) -> PastRows:
        """If there are several models, the chunk's target holds classes, and each is learned against the rest."""
        summaries, used = (
            [each.summary() if isinstance(each, FitRecord) else each for each in self.summaries],
            self.used,
        )
        if used:
            sparse = csr_array(block.dense) if block.sparse is None else block.sparse
            wider = used.including(sparse)
            if wider is not used:
                places = wider.indices.searchsorted(used.indices)
                empty = Summary.empty(loss, summaries[0].intercept, len(wider.indices), growing=True)
                summaries = [summary.within(empty, places) for summary in summaries]
            block, used = replace(block, dense=np.empty((block.rows, 0)), sparse=wider.narrowed(sparse)), wider
            strengths = [(np.max(l1), np.max(l2)) for l1, l2 in strengths]  # new columns need one too
        learned = []
        for event, (past, (l1, l2)) in enumerate(zip(summaries, strengths, strict=True)):
            rows = against_rest(block, event) if len(summaries) > 1 else block
            learned.append(learn(past, rows, loss, np.full(block.columns, l1), np.full(block.columns, l2)))
        return PastRows(learned, strengths, used)
