"""What a row's weight means.

A weight is a count times a size. The count is how many independent rows it stands for, and the size is how precise each
of them is: its trials, its exposure, or a weight that isn't a frequency.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source
from gradfit.output.wording import option

SIZE = "size"  # the key in ``Block.extras`` of the trials or exposure that the weights were multiplied by
_MEANINGS = {"frequency": "repeated rows", "precision": "precisions", "sampling": "sampling weights"}


@dataclass(frozen=True)
class Weights:
    """``given`` says whether the user's weights do more than leave rows out. ``kind`` is None if they don't."""

    given: bool
    kind: str | None

    @classmethod
    def of(cls, source: Source, kind: str | None) -> Weights:
        given = bool(source.reduce(_are_given))
        return cls(given, kind if given or kind == "sampling" else None)

    @property
    def ambiguity(self) -> str | None:
        if not self.given or self.kind:
            return None
        frequency, precision, sampling = (option("weight_kind", kind) for kind in _MEANINGS)
        return (
            f"they depend on what the weights mean. Set {frequency} if a weight of 3 means three identical rows, "
            f"{precision} if the row is an average of three, or {sampling} if it was sampled to stand for three"
        )

    @property
    def note(self) -> str:
        return f" Weights count as {_MEANINGS[self.kind]}." if self.given and self.kind else ""

    def counts(self, block: Block) -> Array:
        return _own(block) if self.kind == "frequency" else 1.0 * (row_weights(block) > 0)

    def count(self, block: Block) -> float:
        return float(self.counts(block).sum())


def row_weights(block: Block) -> Array:
    return namespace(block.y).ones(block.rows) if block.weights is None else block.weights


def sizes(block: Block, counts: Array) -> Array:
    """1 for a row without weight."""
    return np.where(counts > 0, row_weights(block) / (counts + (counts == 0)), 1.0)


def _own(block: Block) -> Array:
    """The weights as the user gave them."""
    size = block.extras.get(SIZE)
    return row_weights(block) if size is None else row_weights(block) / (size + (size == 0))


def _are_given(block: Block) -> bool:
    return block.weights is not None and bool((((own := _own(block)) != 0) & (own != 1)).any())
