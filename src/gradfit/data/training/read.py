"""From a table to a dataset: parse once into a store, learn the encoding, then apply it to each stored chunk."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradfit.data.options import ReadOptions, Roles
from gradfit.data.readers.input import Input
from gradfit.data.readers.paths import is_frame
from gradfit.data.terms.apply import open_like
from gradfit.data.terms.indexed import indexed_block, libsvm_chunks
from gradfit.data.terms.recipe import Encoding
from gradfit.data.training.chunks import ChunkEncoder
from gradfit.data.training.doubts import take_census, until_settled
from gradfit.data.training.held_out import scan_test, with_held_out
from gradfit.data.training.learn import Learner
from gradfit.data.training.libsvm import Extent, check_libsvm_roles, extent_of, libsvm_encoding
from gradfit.data.training.plan import hints_of, make_plan, role_arrays
from gradfit.data.training.scan import Scan
from gradfit.data.training.split import Split, check_holdout
from gradfit.data.types.cells import Kind
from gradfit.data.types.convert import Converter
from gradfit.data.types.numerals import Markers
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.budget import MB, SURELY_FITS, Budget
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.spill import SpillSource, Store
from gradfit.engine.sources.threads import using_threads
from gradfit.errors import DataWarning, InputError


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
    """Parsed rows. ``block(index, held_out)`` encodes one side of one chunk."""

    block: Callable[[int, bool], Block]
    split: Split
    encoding: Encoding
    test_rows: int
    target: str = "label"
    labels: tuple[Any, ...] | None = None
    notes: tuple[str, ...] = ()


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

    def scanned(judged: dict[str, Kind]) -> tuple[Scan, Converter]:
        job.store.clear()
        scan, converter = Scan(plan, job.store, job.budget, judged), plan.converter(source)
        scan.read(source, converter, plan.features)
        scan.check_texts(scan.levels)
        return scan, converter

    scan, converter = until_settled(scanned, partial(take_census, source), Markers(plan.na), plan.date_format)
    if not any(scan.sizes):
        raise InputError(f"{source.table.origin} has no rows.")
    split = Split(scan.sizes, job.holdout, job.seed)
    learned = Learner(scan, job.roles, split).learn(converter.orders)
    if job.test is not None:
        scan_test(scan, learned.encoding, job.test, job.options)
    encoder, test_rows = ChunkEncoder(scan, learned, split, job.roles), sum(scan.sizes) - split.rows
    return _Stored(encoder, split, learned.encoding, test_rows, plan.target, learned.labels, learned.notes)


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
    split, test_rows = Split([extent.rows for extent in extents], job.holdout, job.seed), 0
    if job.test is not None:
        with open_like(encoding, job.test, job.options) as test:
            test_rows = sum(extent.rows for extent in keep(test))

    def block(index: int, held_out: bool) -> Block:
        return split.side(indexed_block(store[index], encoding), index, held_out)

    return _Stored(block, split, encoding, test_rows)


def _dataset(stored: _Stored, job: _Job) -> Dataset:
    store, split, notes = job.store, stored.split, stored.notes
    sides = {False: range(split.chunks), True: range(0 if job.holdout else split.chunks, len(store))}
    sources: list[Source]
    if store.spilled:
        loaders = [[partial(stored.block, index, side) for index in indices] for side, indices in sides.items()]
        sources = [SpillSource(each, job.budget) for each in loaders]
        notes += (f"The rows take {store.size / MB:,.0f} MB, so they were streamed from a temporary file.",)
    else:
        blocks: dict[bool, list[Block]] = {False: [], True: []}
        for index in range(len(store)):
            for side in (side for side in sides if index in sides[side]):
                blocks[side].append(stored.block(index, side))
            store.release(index)
        sources = [
            MemorySource([stack(each)] if each and store.size < SURELY_FITS else each) for each in blocks.values()
        ]
        if job.budget.limit is not None:
            sources[0].spare_bytes = job.budget.shares.solver
    dataset = Dataset(
        sources[0],
        stored.encoding.names,
        stored.target,
        stored.labels,
        job.roles.exposure is not None,
        stored.encoding,
        notes,
        offset=job.roles.offset is not None,
    )
    if job.holdout is None and job.test is None:
        return dataset
    return with_held_out(dataset, sources[1], split.held + stored.test_rows)
