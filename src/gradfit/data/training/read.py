"""From a table to a dataset: parse once into a store, learn the encoding, then apply it to each stored chunk."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gradfit.data.readers.input import Input
from gradfit.data.readers.paths import is_frame
from gradfit.data.terms.apply import open_like
from gradfit.data.terms.libsvm import (
    Extent,
    check_libsvm_roles,
    extent_of,
    indexed_block,
    libsvm_chunks,
    libsvm_encoding,
)
from gradfit.data.training.held_out import random_share, scan_test, with_held_out, with_holdout
from gradfit.data.training.learn import learn
from gradfit.data.training.plan import hints_of, make_plan, role_arrays
from gradfit.data.training.rows import OnePart, Part
from gradfit.data.training.scan import Scan
from gradfit.data.training.split import Split, check_holdout
from gradfit.data.training.type_inference import count_values, scan_with_inference
from gradfit.data.types.cells import Kind
from gradfit.data.types.convert import Converter
from gradfit.data.types.numerals import Markers
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.budget import MB, SURELY_FITS, Budget
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.spill import SpillSource, Store
from gradfit.engine.sources.threads import ordered_map, using_threads
from gradfit.errors import DataWarning, InputError
from gradfit.options import ReadOptions, Roles

_STRETCH_VALUES = 1 << 20  # a formula is applied to about so many values at a time, so that they stay in the cache


@dataclass(frozen=True)
class _Job:
    roles: Roles
    options: ReadOptions
    holdout: float | None
    test: Any
    seed: int | None
    budget: Budget
    store: Store


@dataclass(frozen=True)
class _Stored:
    """Parsed rows. ``block(index, held_out, stretch)`` encodes one side of a stretch of one chunk.

    dataset:  makes the dataset of the training rows.
    held:     how many rows were set aside to be scored.
    widening: how many values a row has once a formula has been applied, or 0 if it is no wider than it is stored.
    """

    block: Callable[[int, bool, slice], Block]
    dataset: Callable[[Source], Dataset]
    sizes: Sequence[int]
    training_chunks: int
    held: int
    widening: int = 0


@contextmanager
def read_dataset(
    data: Any,
    roles: Roles,
    options: ReadOptions,
    *,
    holdout: float | None = None,
    test: Any = None,
    seed: int | None = 0,
    memory: str | float | None = None,
) -> Iterator[Dataset]:
    """The rows of a file, glob or frame, ready to fit. They stay readable after the block ends without an error.

    holdout: the fraction of rows to keep from training, chosen by ``seed``.
    test:    a table of rows to keep from training instead, or a frame and its target as a pair.
    memory:  a limit for the whole process. Rows that don't fit in it, or in what the system allows, go to disk.
    """
    check_holdout(holdout, test)
    budget = Budget(memory)
    store = Store(None if is_frame(data) and memory is None else budget)
    job = _Job(roles, options, holdout, test, seed, budget, store)
    with ExitStack() as on_failure, using_threads(None if memory is None else budget.threads):
        on_failure.callback(store.clear)
        with Input(data, options, hints_of(roles), role_arrays(roles)) as source:
            stored = _read_libsvm(source, job) if source.libsvm else _read_table(source, job)
            files = source.files
        del source  # a workbook's cells, say
        yield _dataset(stored, job)
        on_failure.pop_all()
    for file in files:
        if file.changed():
            message = f"{file.origin} changed during the fit. The model describes the rows that it had before."
            warnings.warn(message, DataWarning, stacklevel=4)


def _read_table(source: Input, job: _Job) -> _Stored:
    plan = make_plan(source, job.roles, job.options)

    def scanned(inferred: dict[str, Kind]) -> tuple[Scan, Converter]:
        job.store.clear()
        scan, converter = Scan(plan, job.store, job.budget, inferred), plan.converter(source)
        scan.read(source, converter, plan.features)
        scan.check_texts(scan.levels)
        return scan, converter

    markers = Markers(plan.na)
    scan, converter = scan_with_inference(scanned, partial(count_values, source), markers, plan.date_format)
    if not any(scan.sizes):
        raise InputError(f"{source.table.origin} has no rows.")
    split = Split(scan.sizes, random_share(plan, job.holdout), job.seed)
    parts = with_holdout(scan, OnePart(Part(scan, split, job.roles.missing == "mean")), job.holdout, job.seed)
    learned = learn(scan, parts, job.roles, converter.orders, job.budget)
    encoding = learned.encoding
    part = replace(parts.part, fills=encoding.fills)
    if job.test is not None:
        scan_test(scan, encoding, job.test, job.options)
        part.tables.clear()  # the test rows may have brought new levels

    def block(index: int, held_out: bool, stretch: slice) -> Block:
        return learned.block(part.rows(index, held_out, stretch), held_out)

    notes = tuple(scan.notes())
    # Encoding no rows looks up every level, after which their spellings can go.
    block(0, False, slice(0))
    for levels in scan.levels.values():
        levels.forget()
    widening = sum(term.cell_width + bool(term.categories) for term in encoding.terms) if encoding.formula else 0
    held = learned.held + sum(scan.sizes) - split.rows
    return _Stored(block, partial(learned.dataset, notes=notes), scan.sizes, split.chunks, held, widening)


def _read_libsvm(source: Input, job: _Job) -> _Stored:
    origin, store = source.files[0].origin, job.store
    check_libsvm_roles(job.roles, origin)

    def keep(rows: Input) -> list[Extent]:
        extents = []
        for chunk in libsvm_chunks(rows, labelled=True):
            store.append(chunk)
            extents.append(extent_of(chunk))
        return extents

    extents = keep(source)
    encoding = libsvm_encoding(extents, origin, job.budget)
    split = Split([extent.rows for extent in extents], job.holdout, job.seed)
    if job.test is not None:
        with open_like(encoding, job.test, job.options) as test:
            extents += keep(test)

    def block(index: int, held_out: bool, stretch: slice) -> Block:
        return split.side(indexed_block(store[index], encoding), index, held_out)

    def dataset(rows: Source) -> Dataset:
        return Dataset(rows, encoding.names, "label", encoding=encoding)

    sizes = [extent.rows for extent in extents]
    return _Stored(block, dataset, sizes, split.chunks, split.held + sum(sizes) - split.rows)


def _dataset(stored: _Stored, job: _Job) -> Dataset:
    store, chunks = job.store, stored.training_chunks
    sides = {False: range(chunks), True: range(0 if job.holdout else chunks, len(store))}

    def loaders(index: int, side: bool) -> list[Callable[[], Block]]:
        size = stored.sizes[index] or 1
        step = max(1, _STRETCH_VALUES // stored.widening) if stored.widening else size
        starts = range(0, size if index in sides[side] else 0, step)
        return [partial(stored.block, index, side, slice(start, start + step)) for start in starts]

    size = max(store.size, 8 * stored.widening * sum(stored.sizes))
    sources: list[Source]
    notes: tuple[str, ...] = ()
    if store.spilled or (stored.widening and size > SURELY_FITS and size > job.budget.shares.rows):
        sources = [
            SpillSource([each for at in sides[side] for each in loaders(at, side)], job.budget) for side in sides
        ]
        how = "streamed from a temporary file" if store.spilled else "encoded again for each pass"
        notes = (f"The rows take {size / MB:,.0f} MB, so they were {how}.",)
    else:
        blocks: dict[bool, list[Block]] = {False: [], True: []}
        for index in range(len(store)):
            for side in sides:
                blocks[side] += ordered_map(operator.call, loaders(index, side))
            store.release(index)
        sources = [MemorySource([stack(each)] if each and size < SURELY_FITS else each) for each in blocks.values()]
        if job.budget.limit is not None:
            sources[0].spare_bytes = job.budget.shares.solver
    dataset = stored.dataset(sources[0])
    dataset = replace(dataset, notes=dataset.notes + notes)
    if job.holdout is None and job.test is None:
        return dataset
    return with_held_out(dataset, sources[1], stored.held)
