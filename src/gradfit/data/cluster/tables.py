"""Dask frames and files as blocks. The rows are parsed once, and encoded once the workers' counts have been merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gradfit.data import Encoding, ReadOptions, Roles
from gradfit.data.cluster.libsvm import libsvm_dataset
from gradfit.data.cluster.pieces import Located, Piece, empty_like, find_pieces, is_dask_frame, opened
from gradfit.data.readers.input import Input
from gradfit.data.readers.layout import Hints
from gradfit.data.training.chunks import ChunkEncoder
from gradfit.data.training.doubts import Census, merged_census, take_census, until_settled
from gradfit.data.training.held_out import scan_test, with_held_out
from gradfit.data.training.learn import Learned
from gradfit.data.training.parts import Agreement, PartScan, Tally
from gradfit.data.training.plan import Plan, hints_of, make_plan, role_arrays
from gradfit.data.training.split import PartSplit, Split, part_splits
from gradfit.data.types.cells import Kind
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.workers import Job, Workers
from gradfit.errors import InputError


@dataclass(frozen=True)
class _Reading:
    """How to read any piece. It holds no rows, as it is sent with every job."""

    roles: Roles
    options: ReadOptions
    hints: Hints
    plan: Plan

    @classmethod
    def of(cls, source: Input, roles: Roles, options: ReadOptions) -> _Reading:
        plan = make_plan(source, roles, options)
        return cls(roles, options, plan.heading.added_to(hints_of(roles)), plan)


@dataclass(frozen=True)
class _Scanned:
    """The pieces' scans, each with its view of the split, and what they say together."""

    scans: list[Any]
    splits: list[PartSplit]
    agreed: Agreement
    learned: Learned


def table_dataset(
    workers: Workers, data: Any, roles: Roles, options: ReadOptions, holdout: float | None, test: Any, seed: int
) -> Dataset:
    if is_dask_frame(data):
        reading, pieces = _frame_pieces(workers, data, roles, options)
    else:
        pieces = find_pieces(workers, data, role_arrays(roles))
        [reading] = workers.results([(_first_reading, [], (pieces[0][0], roles, options))])
        if reading is None:
            return libsvm_dataset(workers, pieces, roles, options, holdout, test, seed)
    plan = reading.plan
    scanned = until_settled(
        partial(_scanned, workers, pieces, reading, holdout, seed),
        partial(_counted, workers, pieces, reading),
        reading.hints.markers,
        plan.date_format,
    )
    del pieces  # so that the workers drop the partitions, now that they are parsed
    learned, encoding = scanned.learned, scanned.learned.encoding

    def encoded(scans: Sequence[Any], splits: Sequence[Split], held_out: bool) -> Source:
        jobs = [
            (_encode, [scan], (learned, reading.roles, at, held_out)) for scan, at in zip(scans, splits, strict=True)
        ]
        return workers.source(workers.map(jobs))

    source, exposed = encoded(scanned.scans, scanned.splits, False), roles.exposure is not None
    dataset = Dataset(
        source,
        encoding.names,
        plan.target,
        learned.labels,
        exposed,
        encoding,
        learned.notes,
        offset=roles.offset is not None,
    )
    if holdout:
        return with_held_out(dataset, encoded(scanned.scans, scanned.splits, True), scanned.splits[0].held)
    if test is None:
        return dataset
    paired = isinstance(test, tuple) and len(test) == 2 and hasattr(test[0], "columns")
    tests = find_pieces(workers, *((test[0], {"target": test[1]}) if paired else (test, {})))
    scans = workers.map(_for_each(tests, _scan_test, reading, scanned.agreed, encoding))
    splits = part_splits(workers.gather(_sizes, scans), None, seed)
    return with_held_out(dataset, encoded(scans, splits, False), splits[0].rows)


def _frame_pieces(workers: Workers, data: Any, roles: Roles, options: ReadOptions) -> tuple[_Reading, list[Located]]:
    arrays = role_arrays(roles)
    frame, emptied = empty_like(data, arrays)
    roles = replace(roles, **emptied)  # the roles travel, and their arrays must not
    reading = _Reading.of(Input(frame, options, hints_of(roles), emptied), roles, options)
    # Dask then reads only these columns from its own files.
    needed, names = set(reading.plan.columns), reading.plan.heading.names
    labels = [label for label, name in zip(data.columns, names, strict=False) if name in needed]
    if not labels:
        return reading, find_pieces(workers, data, arrays)
    return reading, find_pieces(workers, data[labels], arrays, tuple(name for name in names if name in needed))


def _scanned(
    workers: Workers,
    pieces: list[Located],
    reading: _Reading,
    holdout: float | None,
    seed: int,
    judged: dict[str, Kind],
) -> _Scanned:
    agreed = workers.reduce(_for_each(pieces, _propose, reading, judged), Agreement.merged)
    scans = workers.map(_for_each(pieces, _scan, reading, agreed))
    sizes = workers.gather(_sizes, scans)
    if not any(map(any, sizes)):
        raise InputError(f"{reading.plan.heading.origin} has no rows.")
    splits = part_splits(sizes, holdout, seed)
    tallies = [(Tally, [scan], (reading.roles, split)) for scan, split in zip(scans, splits, strict=True)]
    return _Scanned(scans, splits, agreed, workers.reduce(tallies, Tally.merged).conclude())


def _counted(workers: Workers, pieces: list[Located], reading: _Reading, names: Sequence[str]) -> Census:
    return workers.reduce(_for_each(pieces, _census, reading, names), merged_census)


def _for_each(pieces: Sequence[Located], function: Any, *args: Any) -> list[Job]:
    return [(_with_values, parts, (function, piece, args)) for piece, parts in pieces]


def _with_values(*arguments: Any) -> Any:
    *values, function, piece, args = arguments
    return function(piece, values, *args)


def _first_reading(piece: Piece, roles: Roles, options: ReadOptions) -> _Reading | None:
    """None for LIBSVM text."""
    with opened(piece, (), options, hints_of(roles)) as source:
        return None if source.libsvm else _Reading.of(source, roles, options)


def _propose(piece: Piece, values: Sequence[Any], reading: _Reading, judged: dict[str, Kind]) -> Agreement:
    with opened(piece, values, reading.options, reading.hints) as source:
        first = reading.plan.heading
        if source.libsvm:
            raise InputError(f"{source.files[0].origin} is LIBSVM text, but {first.origin} is a table.")
        first.check(source.table)
        return PartScan(reading.plan, Agreement(judged)).propose(source)


def _census(piece: Piece, values: Sequence[Any], reading: _Reading, names: Sequence[str]) -> Census:
    with opened(piece, values, reading.options, reading.hints) as source:
        return take_census(source, names)


def _scan(piece: Piece, values: Sequence[Any], reading: _Reading, agreed: Agreement) -> PartScan:
    scan = PartScan(reading.plan, agreed)
    with opened(piece, values, reading.options, reading.hints) as source:
        scan.read(source, reading.plan.converter(source), reading.plan.features)
    return scan


def _scan_test(
    piece: Piece, values: Sequence[Any], reading: _Reading, agreed: Agreement, encoding: Encoding
) -> PartScan:
    scan = PartScan(reading.plan, replace(agreed, orders={}))
    data, arrays = piece.contents(values)
    scan_test(scan, encoding, (data, *arrays.values()) if arrays else data, reading.options)
    return scan


def _sizes(scan: PartScan) -> list[int]:
    return scan.sizes


def _encode(scan: PartScan, learned: Learned, roles: Roles, split: Split, held_out: bool) -> Block:
    encoder = ChunkEncoder(scan.spare(), learned, split, roles)
    return stack([encoder(index, held_out) for index in range(len(scan.sizes))])
