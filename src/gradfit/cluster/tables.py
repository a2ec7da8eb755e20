"""Dask frames and files as blocks. The rows are parsed once, and encoded once the workers' counts have been merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, cast

from gradfit.blocks.block import Block, stack
from gradfit.cluster.libsvm import libsvm_dataset
from gradfit.cluster.pieces import Located, Piece, empty_like, find_pieces, is_dask_frame, opened
from gradfit.dataset import Dataset
from gradfit.errors import InputError
from gradfit.sources.workers import Job, Workers
from gradfit.tables import Encoding, ReadOptions, Roles
from gradfit.tables.readers.input import Input
from gradfit.tables.readers.layout import Hints
from gradfit.tables.training.learn import Learned
from gradfit.tables.training.parts import Agreement, PartScan, Tally
from gradfit.tables.training.plan import Plan, expected_names, make_plan, role_arrays
from gradfit.tables.training.read import ChunkEncoder, markers_of, scan_test, table_encoding, with_held_out
from gradfit.tables.training.split import PartSplit, Split
from gradfit.tables.values.convert import Converter
from gradfit.tables.values.numerals import Markers


@dataclass(frozen=True)
class _Heading:
    """What the first piece says of the whole table."""

    origin: str
    names: tuple[str, ...]
    header: bool
    decimal: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Reading:
    """How to read any piece. It holds no rows, as it is sent with every job."""

    roles: Roles
    options: ReadOptions
    hints: Hints
    plan: Plan
    table: _Heading
    array_names: dict[str, str]

    def converter(self, source: Input | None = None) -> Converter:
        whole_column = source.whole_column if source else lambda name: ()
        return Converter(self.hints.markers, self.options.date_format, whole_column, {})


def table_dataset(
    workers: Workers, data: Any, roles: Roles, options: ReadOptions, holdout: float | None, test: Any, seed: int
) -> Dataset:
    arrays = role_arrays(roles)
    hints = Hints(expected_names(roles), Markers(markers_of(roles)))
    emptied: dict[str, Any] = dict.fromkeys(arrays, ())  # the roles travel, and their arrays must not
    roles = replace(roles, **emptied)
    if is_dask_frame(data):
        frame, no_arrays = empty_like(data, arrays)
        reading = _reading(Input(frame, options, hints, no_arrays), roles, options, hints)
        # Dask then reads only these columns from its own files.
        needed = set(reading.plan.columns)
        labels = [label for label, name in zip(data.columns, reading.table.names, strict=False) if name in needed]
        names = tuple(name for name in reading.table.names if name in needed)
        pieces = find_pieces(workers, data[labels or list(data.columns)], arrays, names if labels else None)
    else:
        pieces = find_pieces(workers, data, arrays)
        [found] = workers.results([(_first_reading, [], (pieces[0][0], roles, options, hints))])
        if found is None:
            return libsvm_dataset(workers, pieces, roles, options, hints, holdout, test, seed)
        reading = found

    agreed = workers.reduce(_for_each(pieces, _propose, reading), Agreement.merged)
    scans = workers.map(_for_each(pieces, _scan, reading, agreed))
    del pieces  # so that the workers drop each partition once it is parsed
    sizes = workers.gather(_rows, scans)
    if not any(sizes):
        raise InputError(f"{reading.table.origin} has no rows.")
    split = Split(sizes, holdout, seed)
    places = [(before, split.rows, holdout, seed) for before in accumulate([0, *sizes[:-1]])]
    tally = workers.reduce(
        [(_tally, [scan], (roles, at)) for scan, at in zip(scans, places, strict=True)], Tally.merged
    )
    learned = tally.conclude(reading.converter())
    encoding = table_encoding(cast(Input, reading), reading.plan, learned, roles, options)  # it reads only the heading

    def encoded(scans: Sequence[Any], places: Sequence[Any], held_out: bool) -> Any:
        jobs = [(_encode, [scan], (learned, roles, at, held_out)) for scan, at in zip(scans, places, strict=True)]
        return workers.source(workers.map(jobs))

    notes = (*reading.table.notes, *reading.plan.notes, *learned.notes)
    source, exposed, offset = encoded(scans, places, False), roles.exposure is not None, roles.offset is not None
    target = reading.plan.target
    dataset = Dataset(source, encoding.names, target, learned.labels, exposed, encoding, notes, offset=offset)
    if holdout:
        return with_held_out(dataset, encoded(scans, places, True), split.held)
    if test is None:
        return dataset
    paired = isinstance(test, tuple) and len(test) == 2 and hasattr(test[0], "columns")
    tests = find_pieces(workers, *((test[0], {"target": test[1]}) if paired else (test, {})))
    scans = workers.map(_for_each(tests, _scan_test, reading, agreed, encoding))
    sizes = workers.gather(_rows, scans)
    return with_held_out(dataset, encoded(scans, [(0, size, None, seed) for size in sizes], False), sum(sizes))


def _for_each(pieces: Sequence[Located], function: Any, *args: Any) -> list[Job]:
    return [(_with_values, parts, (function, piece, args)) for piece, parts in pieces]


def _with_values(*arguments: Any) -> Any:
    *values, function, piece, args = arguments
    return function(piece, values, *args)


def _first_reading(piece: Piece, roles: Roles, options: ReadOptions, hints: Hints) -> _Reading | None:
    """None for LIBSVM text."""
    with opened(piece, (), options, hints) as source:
        return None if source.libsvm else _reading(source, roles, options, hints)


def _reading(source: Input, roles: Roles, options: ReadOptions, hints: Hints) -> _Reading:
    table = source.table
    heading = _Heading(table.origin, table.names, table.header, table.decimal, table.notes)
    hints = replace(hints, decimal=table.decimal or None, header=table.header)
    return _Reading(roles, options, hints, make_plan(source, roles), heading, source.array_names)


def _propose(piece: Piece, values: Sequence[Any], reading: _Reading) -> Agreement:
    with opened(piece, values, reading.options, reading.hints) as source:
        first = reading.table
        if source.libsvm:
            raise InputError(f"{source.files[0].origin} is LIBSVM text, but {first.origin} is a table.")
        own = source.table
        if not own.header and len(own.names) != len(first.names):
            raise InputError(f"{own.origin} has {len(own.names)} columns, but {first.origin} has {len(first.names)}.")
        return PartScan(reading.plan, reading.roles, Agreement()).propose(source, reading.converter(source))


def _scan(piece: Piece, values: Sequence[Any], reading: _Reading, agreed: Agreement) -> PartScan:
    scan = PartScan(reading.plan, reading.roles, agreed)
    with opened(piece, values, reading.options, reading.hints) as source:
        scan.read(source, reading.converter(source), reading.plan.features)
    return scan


def _scan_test(
    piece: Piece, values: Sequence[Any], reading: _Reading, agreed: Agreement, encoding: Encoding
) -> PartScan:
    scan = PartScan(reading.plan, reading.roles, replace(agreed, orders={}))
    data, arrays = piece.contents(values)
    scan_test(scan, encoding, reading.array_names, (data, *arrays.values()) if arrays else data, reading.options)
    return scan


def _rows(scan: PartScan) -> int:
    return sum(scan.sizes)


def _tally(scan: PartScan, roles: Roles, place: tuple[Any, ...]) -> Tally:
    return Tally(scan, roles, PartSplit(scan.sizes, *place))


def _encode(scan: PartScan, learned: Learned, roles: Roles, place: tuple[Any, ...], held_out: bool) -> Block:
    encoder = ChunkEncoder(scan.spare(), learned, PartSplit(scan.sizes, *place), roles)
    return stack([encoder(index, held_out) for index in range(len(scan.sizes))])
