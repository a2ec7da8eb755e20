"""Choosing some of a block's columns."""

from dataclasses import replace

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.blocks.block import Block


def select_columns(block: Block, columns: Array, large: bool = False) -> Block:
    """A copy with only the columns at these sorted indices. Part of a ``large`` source is worth a kernel."""
    width = block.dense.shape[1]
    dense = block.dense[:, namespace(block.dense).asarray(columns[columns < width])]
    columns = columns[columns >= width] - width
    if block.sparse is None or not len(columns):
        return replace(block, dense=dense, sparse=None)
    if not large:
        return replace(block, dense=dense, sparse=block.sparse[:, columns])
    from gradfit.engine.blocks.kernels import sparse_columns

    return replace(block, dense=dense, sparse=sparse_columns(block.sparse, columns))
