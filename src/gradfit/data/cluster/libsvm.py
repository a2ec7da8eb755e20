"""LIBSVM files that a cluster's workers read. All that they need agree on is the range of the indices."""

from __future__ import annotations

from typing import Any

from gradfit.data import Encoding, ReadOptions, Roles
from gradfit.data.cluster.pieces import Located, Piece, find_pieces, opened
from gradfit.data.readers.header import Hints
from gradfit.data.terms.libsvm import (
    Extent,
    check_libsvm_roles,
    extent_of,
    indexed_block,
    libsvm_chunks,
    libsvm_encoding,
    merged_extent,
)
from gradfit.data.training.held_out import with_held_out
from gradfit.data.training.split import PartSplit, Split, part_splits
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import Chunk
from gradfit.engine.sources.workers import Workers
from gradfit.errors import InputError


def libsvm_dataset(
    workers: Workers,
    pieces: list[Located],
    roles: Roles,
    options: ReadOptions,
    holdout: float | None,
    test: Any,
    seed: int,
) -> Dataset:
    origin = getattr(pieces[0][0], "path", "")
    check_libsvm_roles(roles, origin)

    def read(files: list[Located], fraction: float | None) -> tuple[list[Any], list[Extent], list[PartSplit]]:
        parts = workers.map([(_read, [], (piece, options)) for piece, _ in files])
        extents = workers.gather(_extent, parts)
        return parts, extents, part_splits([[extent.rows] for extent in extents], fraction, seed)

    def source(parts: list[Any], splits: list[PartSplit], held_out: bool) -> Source:
        jobs = [(_block, [part], (encoding, split, held_out)) for part, split in zip(parts, splits, strict=True)]
        return workers.source(workers.map(jobs))

    parts, extents, splits = read(pieces, holdout)
    encoding = libsvm_encoding(extents, origin, Budget(None))
    dataset = Dataset(source(parts, splits, False), encoding.names, "label", encoding=encoding)
    if holdout:
        return with_held_out(dataset, source(parts, splits, True), splits[0].held)
    if test is None:
        return dataset
    tests = find_pieces(workers, test, {})
    if any(inputs for _, inputs in tests):
        raise InputError("The rows to fit are LIBSVM text, but the test rows are a data frame.")
    parts, _, splits = read(tests, None)
    return with_held_out(dataset, source(parts, splits, False), splits[0].rows)


def _read(piece: Piece, options: ReadOptions) -> list[Chunk]:
    with opened(piece, (), options, Hints()) as source:
        if not source.libsvm:
            raise InputError(f"{source.files[0].origin} is a table, but the first file is LIBSVM text.")
        return list(libsvm_chunks(source, labelled=True))


def _extent(chunks: list[Chunk]) -> Extent:
    return merged_extent(map(extent_of, chunks))


def _block(chunks: list[Chunk], encoding: Encoding, split: Split, held_out: bool) -> Block:
    return split.side(stack([indexed_block(chunk, encoding) for chunk in chunks]), 0, held_out)
