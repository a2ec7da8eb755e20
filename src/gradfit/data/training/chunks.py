"""Applying the encoding to the rows that a scan stored."""

import numpy as np

from gradfit.data.options import Roles
from gradfit.data.terms.features import dense_part, offset_of, sparse_part
from gradfit.data.training.learn import Learned, faults
from gradfit.data.training.scan import Scan
from gradfit.data.training.split import Split
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block


class ChunkEncoder:
    """Makes a block of the usable training or held-out rows of a stored chunk."""

    def __init__(self, scan: Scan, learned: Learned, split: Split, roles: Roles) -> None:
        self._scan, self._encoding, self._split = scan, learned.encoding, split
        self._fills = roles.missing == "mean"
        self._slots = [each.slots(list(scan.levels[each.name].numbers))[0] for each in learned.encoding.categories]
        self._classes = None
        if learned.target:
            classes, unseen = learned.target.slots(list(scan.levels[scan.plan.target].numbers))
            self._classes = np.where(unseen, np.nan, classes)
        for levels in scan.levels.values():
            levels.forget()

    def __call__(self, index: int, held_out: bool) -> Block:
        scan, plan = self._scan, self._scan.plan
        numbers, categories = self._encoding.numbers, self._encoding.categories
        chunk = scan.store[index]
        used = self._split.select(index, held_out, scan.sizes[index])
        for _, faulty in faults(scan, self._fills, index, chunk):
            used &= ~faulty
        y = scan.column(index, chunk, plan.target)
        if self._classes is not None:
            y = self._classes[y]
            used &= ~np.isnan(y)
        rows = slice(None) if used.all() else np.flatnonzero(used)

        def column(name: str | None) -> Array | None:
            return None if name is None else scan.column(index, chunk, name)[rows]

        dense = dense_part(numbers, scan.matrix(index, chunk, [each.name for each in numbers])[rows])
        slots = [slots[column(each.name)] for each, slots in zip(categories, self._slots, strict=True)]
        offset = offset_of(column(plan.offset), column(plan.exposure))
        return Block(dense, sparse_part(categories, slots), y[rows], column(plan.weights), offset)
