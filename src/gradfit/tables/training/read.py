"""From a table to a dataset: parse once into a store, learn the encoding, then apply it to each stored chunk."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.block import Block, stack
from gradfit.dataset import Dataset
from gradfit.errors import DataWarning, InputError
from gradfit.sources.base import Source
from gradfit.sources.budget import MB, SURELY_FITS, Budget
from gradfit.sources.memory import MemorySource
from gradfit.sources.spill import SpillSource, Store
from gradfit.sources.threads import using_threads
from gradfit.tables.encoding.apply import converter_like, open_like
from gradfit.tables.encoding.features import dense_part, offset_of, sparse_part
from gradfit.tables.encoding.indexed import indexed_block, libsvm_chunks
from gradfit.tables.encoding.recipe import Encoding
from gradfit.tables.options import ReadOptions, Roles, several
from gradfit.tables.readers.input import Input
from gradfit.tables.readers.layout import Hints
from gradfit.tables.readers.paths import is_frame
from gradfit.tables.training.learn import Learned, Learner, faults
from gradfit.tables.training.plan import Plan, expected_names, make_plan, role_arrays
from gradfit.tables.training.scan import Scan
from gradfit.tables.training.split import Split, check_holdout
from gradfit.tables.values.convert import Converter
from gradfit.tables.values.numerals import Markers
from gradfit.wording import counted

_BYTES_PER_INDEX = 150  # a column's name, and its place in a solver's vectors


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
    hints = Hints(expected_names(roles), Markers(markers_of(roles)))
    with ExitStack() as on_failure, using_threads(None if memory is None else budget.threads):
        on_failure.callback(store.close)
        with Input(data, options, hints, role_arrays(roles)) as source:
            stored = _read_libsvm(source, job) if source.libsvm else _read_table(source, job)
            files = source.files
        del source  # a workbook's cells, say
        yield _dataset(stored, job)
        on_failure.pop_all()
    for file in files:
        if file.changed():
            message = f"{file.origin} changed during the fit. The model describes the rows that it had before."
            warnings.warn(message, DataWarning, stacklevel=4)


def markers_of(roles: Roles) -> tuple[str, ...]:
    return tuple(str(marker) for marker in several(roles.na))


def _read_table(source: Input, job: _Job) -> _Stored:
    roles, table = job.roles, source.table
    plan = make_plan(source, roles)
    scan = Scan(plan, roles.target_kind == "numbers", job.store, job.budget)
    converter = Converter(Markers(markers_of(roles)), job.options.date_format, source.whole_column, {})
    scan.read(source, converter, plan.features)
    if not any(scan.sizes):
        raise InputError(f"{table.origin} has no rows.")
    scan.check_texts(converter)
    split = Split(scan.sizes, job.holdout, job.seed)
    learned = Learner(scan, roles, split).learn(converter.orders)
    encoding = table_encoding(source, plan, learned, roles, job.options)
    if job.test is not None:
        scan_test(scan, encoding, source.array_names, job.test, job.options)
    notes = (*table.notes, *plan.notes, *learned.notes)
    encoder = ChunkEncoder(scan, learned, split, roles)
    return _Stored(encoder, split, encoding, sum(scan.sizes) - split.rows, plan.target, learned.labels, notes)


def table_encoding(source: Input, plan: Plan, learned: Learned, roles: Roles, options: ReadOptions) -> Encoding:
    table = source.table
    return Encoding(
        learned.numbers,
        learned.categories,
        offset=None if "offset" in source.array_names else plan.offset,
        exposure=None if "exposure" in source.array_names else plan.exposure,
        na=markers_of(roles),
        decimal=table.decimal or None,
        date_format=options.date_format,
        unlabelled=None if table.header else (len(table.names), table.names.index(plan.target)),
    )


def scan_test(scan: Scan, encoding: Encoding, array_names: dict[str, str], test: Any, options: ReadOptions) -> None:
    paired = isinstance(test, tuple) and len(test) == 2 and is_frame(test[0])
    data, arrays = (test[0], {"target": test[1]}) if paired else (test, {})
    if unmatched := array_names.keys() - arrays.keys():
        raise InputError(
            f"The test rows need their own {' and '.join(sorted(unmatched))}. Name a column for it in both tables, or "
            "for the target alone, pass test=(frame, y)."
        )
    with open_like(encoding, data, options, arrays) as source:
        if paired:
            own = [f"{name} (column)" if name == scan.plan.target else name for name in source.table.names[:-1]]
            source.table.names = (*own, scan.plan.target)
        features = [feature.name for group in (encoding.numbers, encoding.categories) for feature in group]
        scan.read(source, converter_like(encoding, source, options), features)


class ChunkEncoder:
    """Makes a block of the usable training or held-out rows of a stored chunk."""

    def __init__(self, scan: Scan, learned: Learned, split: Split, roles: Roles) -> None:
        self._scan, self._learned, self._split = scan, learned, split
        self._fills = roles.missing == "mean"
        self._slots = [each.slots(list(scan.levels[each.name].numbers))[0] for each in learned.categories]
        self._classes = None
        if learned.target:
            classes, unseen = learned.target.slots(list(scan.levels[scan.plan.target].numbers))
            self._classes = np.where(unseen, np.nan, classes)
        for levels in scan.levels.values():
            levels.forget()

    def __call__(self, index: int, held_out: bool) -> Block:
        scan, learned, plan = self._scan, self._learned, self._scan.plan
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

        dense = dense_part(learned.numbers, scan.matrix(index, chunk, [each.name for each in learned.numbers])[rows])
        slots = [slots[column(each.name)] for each, slots in zip(learned.categories, self._slots, strict=True)]
        offset = offset_of(column(plan.offset), column(plan.exposure))
        return Block(dense, sparse_part(learned.categories, slots), y[rows], column(plan.weights), offset)


def check_libsvm_roles(roles: Roles, origin: str) -> None:
    for role in ("features", "exclude", "categorical", "weights", "offset", "exposure"):
        if several(getattr(roles, role)):
            raise InputError(f"--{role} names columns, and {origin} is LIBSVM text, which has none.")
    if roles.target is not None and str(roles.target).lower() not in ("1", "label", "y", "target"):
        raise InputError(f"{origin} is LIBSVM text, where each line starts with its target. Leave out --target.")


def libsvm_encoding(first: int, last: int, origin: str, budget: Budget) -> Encoding:
    count = last - first + 1
    if count * _BYTES_PER_INDEX > SURELY_FITS and count * _BYTES_PER_INDEX > budget.shares.levels:
        raise InputError(f"{origin} has indices up to {last:,}, and so many columns don't fit in the memory allowed.")
    return Encoding(indices=(first, count))


def _read_libsvm(source: Input, job: _Job) -> _Stored:
    origin, store = source.files[0].origin, job.store
    check_libsvm_roles(job.roles, origin)
    sizes, first, last = [], 1, 0
    for chunk in libsvm_chunks(source, labelled=True):
        store.append(chunk)
        sizes.append(len(chunk["labels"]))
        first, last = int(chunk["indices"].min(initial=first)), int(chunk["indices"].max(initial=last))
    encoding, split = libsvm_encoding(first, last, origin, job.budget), Split(sizes, job.holdout, job.seed)
    if job.test is not None:
        with open_like(encoding, job.test, job.options) as test:
            for chunk in libsvm_chunks(test, labelled=True):
                store.append(chunk)
                sizes.append(len(chunk["labels"]))

    def block(index: int, held_out: bool) -> Block:
        whole = indexed_block(store[index], first, last - first + 1)
        used = split.select(index, held_out, whole.rows)
        return whole if used.all() else whole.take(np.flatnonzero(used))

    return _Stored(block, split, encoding, sum(sizes) - split.rows)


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


def with_held_out(dataset: Dataset, held_out: Source, offered: int) -> Dataset:
    if not held_out.rows:
        raise InputError("No held-out row can be scored: each lacks a value, or has a class that training never saw.")
    notes = dataset.notes
    if unscored := offered - held_out.rows:
        notes += (f"Not scored: {counted(unscored, 'held-out row')} with a missing value, no exposure or a new class.",)
    return replace(dataset, held_out=held_out, notes=notes)
