"""Some of a source's rows as a source of their own."""

from dataclasses import replace

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.gpu import GpuSource
from gradfit.engine.sources.memory import MemorySource


def reweighted_rows(source: Source, rows: Array, chance: Array) -> Source:
    """A copy of the rows with these sorted indices, each with its weight divided by its chance of being drawn."""
    if isinstance(source, GpuSource):  # fetching them would take longer than a pass over all the rows
        return source.transform(lambda block: _reweighted(block.take(rows), chance))
    return MemorySource([_reweighted(source.take(rows), chance)])


def _reweighted(block: Block, chance: Array) -> Block:
    chance = namespace(block.y).asarray(chance)
    return replace(block, weights=(1.0 if block.weights is None else block.weights) / chance)
