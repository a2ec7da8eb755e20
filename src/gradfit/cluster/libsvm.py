"""LIBSVM files that a cluster's workers read. All that they need agree on is the range of the indices."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from gradfit.blocks.block import Block, stack
from gradfit.cluster.pieces import Located, Piece, find_pieces, opened
from gradfit.dataset import Dataset
from gradfit.errors import InputError
from gradfit.sources.base import Source
from gradfit.sources.budget import Budget
from gradfit.sources.spill import Chunk
from gradfit.sources.workers import Workers
from gradfit.tables import ReadOptions, Roles
from gradfit.tables.encoding.indexed import indexed_block, libsvm_chunks
from gradfit.tables.readers.layout import Hints
from gradfit.tables.training.read import check_libsvm_roles, libsvm_encoding, with_held_out
from gradfit.tables.training.split import PartSplit, Split


def libsvm_dataset(
    workers: Workers,
    pieces: list[Located],
    roles: Roles,
    options: ReadOptions,
    hints: Hints,
    holdout: float | None,
    test: Any,
    seed: int,
) -> Dataset:
    origin = getattr(pieces[0][0], "path", "")
    check_libsvm_roles(roles, origin)
    parts = workers.map([(_read, [], (piece, options, hints)) for piece, _ in pieces])
    sizes, firsts, lasts = zip(*workers.gather(_extent, parts), strict=True)
    encoding = libsvm_encoding(min(firsts), max(lasts), origin, Budget(None))

    def source(parts: list[Any], sizes: Any, fraction: float | None, held_out: bool) -> Source:
        splits = (
            PartSplit([size], before, sum(sizes), fraction, seed)
            for size, before in zip(sizes, accumulate([0, *sizes]), strict=False)
        )
        jobs = [
            (_block, [part], (encoding.indices, split, held_out)) for part, split in zip(parts, splits, strict=True)
        ]
        return workers.source(workers.map(jobs))

    dataset = Dataset(source(parts, sizes, holdout, False), encoding.names, "label", encoding=encoding)
    if holdout:
        return with_held_out(dataset, source(parts, sizes, holdout, True), Split(sizes, holdout, seed).held)
    if test is None:
        return dataset
    tests = find_pieces(workers, test, {})
    if any(inputs for _, inputs in tests):
        raise InputError("The rows to fit are LIBSVM text, but the test rows are a data frame.")
    parts = workers.map([(_read, [], (piece, options, hints)) for piece, _ in tests])
    sizes = tuple(extent[0] for extent in workers.gather(_extent, parts))
    return with_held_out(dataset, source(parts, sizes, None, False), sum(sizes))


def _read(piece: Piece, options: ReadOptions, hints: Hints) -> list[Chunk]:
    with opened(piece, (), options, hints) as source:
        if not source.libsvm:
            raise InputError(f"{source.files[0].origin} is a table, but the first file is LIBSVM text.")
        return list(libsvm_chunks(source, labelled=True))


def _extent(chunks: list[Chunk]) -> tuple[int, int, int]:
    """The rows, the first index (0 or 1) and the last."""
    first = min(int(chunk["indices"].min(initial=1)) for chunk in chunks)
    last = max(int(chunk["indices"].max(initial=0)) for chunk in chunks)
    return sum(len(chunk["labels"]) for chunk in chunks), first, last


def _block(chunks: list[Chunk], indices: tuple[int, int], split: Split, held_out: bool) -> Block:
    whole = stack([indexed_block(chunk, *indices) for chunk in chunks])
    used = split.select(0, held_out, whole.rows)
    return whole if used.all() else whole.take(np.flatnonzero(used))
