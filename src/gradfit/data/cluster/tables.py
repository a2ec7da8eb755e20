"""Dask frames and files as blocks. The rows are parsed once, and encoded once the workers' counts have been merged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gradfit.data import Encoding, ReadOptions, Roles
from gradfit.data.cluster.libsvm import libsvm_dataset
from gradfit.data.cluster.pieces import Located, Piece, empty_like, find_pieces, is_dask_frame, opened
from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Input
from gradfit.data.training.held_out import random_share, scan_test, with_held_out, with_holdout
from gradfit.data.training.learn import learn
from gradfit.data.training.learned import Learned
from gradfit.data.training.parts import Agreement, PartScan
from gradfit.data.training.plan import Plan, given_roles, hints_of, make_plan, role_arrays
from gradfit.data.training.rows import Part, Parts
from gradfit.data.training.split import Split, part_splits
from gradfit.data.training.type_inference import ValueCounts, count_values, merged_counts, scan_with_inference
from gradfit.data.types.cells import Kind
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.budget import Budget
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
class _WorkerParts(Parts):
    """``handles`` stand for the values of ``Part`` that the workers hold."""

    workers: Workers
    handles: Sequence[Any]

    @classmethod
    def of(cls, workers: Workers, scans: Sequence[Any], splits: Sequence[Split], roles: Roles) -> _WorkerParts:
        jobs = [(Part, [scan], (split, roles.missing == "mean")) for scan, split in zip(scans, splits, strict=True)]
        return cls(workers, workers.map(jobs))

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        return self.workers.reduce([(task, [handle], args) for handle in self.handles], merge)

    def changed(self, **fields: Any) -> _WorkerParts:
        return replace(self, handles=self.workers.map([(_changed, [each], (fields,)) for each in self.handles]))

    def source(self, learned: Learned, side: bool, new_rows: bool) -> Source:
        jobs = [(_encode, [handle], (learned, side, new_rows)) for handle in self.handles]
        return self.workers.source(self.workers.map(jobs))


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
    roles = reading.roles
    scans, agreed, summary = scan_with_inference(
        partial(_scanned, workers, pieces, reading),
        partial(_counted, workers, pieces, reading),
        reading.hints.markers,
        plan.date_format,
    )
    del pieces  # so that the workers drop the partitions, now that they are parsed
    splits = part_splits(workers.gather(_sizes, scans), random_share(plan, holdout), seed)
    parts = with_holdout(summary, _WorkerParts.of(workers, scans, splits, roles), holdout, seed)
    learned = learn(summary, parts, roles, summary.orders, Budget(None))
    dataset = learned.dataset(parts.source(learned, False, False), tuple(summary.notes()))
    if holdout:
        return with_held_out(dataset, parts.source(learned, True, True), learned.held)
    if test is None:
        return dataset
    paired = isinstance(test, tuple) and len(test) == 2 and hasattr(test[0], "columns")
    tests = find_pieces(workers, *((test[0], {"target": test[1]}) if paired else (test, {})))
    scans = workers.map(_for_each(tests, _scan_test, reading, agreed, learned.encoding))
    splits = part_splits(workers.gather(_sizes, scans), None, seed)
    source = _WorkerParts.of(workers, scans, splits, roles).source(learned, False, True)
    return with_held_out(dataset, source, splits[0].rows)


def _frame_pieces(workers: Workers, data: Any, roles: Roles, options: ReadOptions) -> tuple[_Reading, list[Located]]:
    arrays = role_arrays(roles)
    frame, emptied = empty_like(data, arrays)
    # The roles travel, and their arrays must not.
    clusters = [emptied.get(role, given) for role, given in given_roles(roles).items() if role.startswith("cluster")]
    own = {role: empty for role, empty in emptied.items() if not role.startswith("cluster")}
    roles = replace(roles, **own, cluster=clusters or None)
    reading = _Reading.of(Input(frame, options, hints_of(roles), emptied), roles, options)
    # Dask then reads only these columns from its own files.
    needed, names = {*reading.plan.columns, *reading.plan.documents}, reading.plan.heading.names
    labels = [label for label, name in zip(data.columns, names, strict=False) if name in needed]
    if not labels:
        return reading, find_pieces(workers, data, arrays)
    return reading, find_pieces(workers, data[labels], arrays, tuple(name for name in names if name in needed))


def _scanned(
    workers: Workers, pieces: list[Located], reading: _Reading, inferred: dict[str, Kind]
) -> tuple[list[Any], Agreement, PartScan]:
    """The pieces' scans, what they agreed on beforehand, and what they found together."""
    agreed = workers.reduce(_for_each(pieces, _propose, reading, inferred), Agreement.merged)
    scans = workers.map(_for_each(pieces, _scan, reading, agreed))
    summary = workers.reduce([(PartScan.summary, [scan], ()) for scan in scans], PartScan.merged)
    if not any(summary.sizes):
        raise InputError(f"{reading.plan.heading.origin} has no rows.")
    summary.check_texts(summary.levels)
    return scans, agreed, summary


def _counted(workers: Workers, pieces: list[Located], reading: _Reading, names: Sequence[str]) -> ValueCounts:
    return workers.reduce(_for_each(pieces, _count_values, reading, names), merged_counts)


def _for_each(pieces: Sequence[Located], function: Any, *args: Any) -> list[Job]:
    return [(_with_values, parts, (function, piece, args)) for piece, parts in pieces]


def _with_values(*arguments: Any) -> Any:
    *values, function, piece, args = arguments
    return function(piece, values, *args)


def _first_reading(piece: Piece, roles: Roles, options: ReadOptions) -> _Reading | None:
    """None for LIBSVM text."""
    with opened(piece, (), options, hints_of(roles)) as source:
        return None if source.libsvm else _Reading.of(source, roles, options)


def _propose(piece: Piece, values: Sequence[Any], reading: _Reading, inferred: dict[str, Kind]) -> Agreement:
    with opened(piece, values, reading.options, reading.hints) as source:
        first = reading.plan.heading
        if source.libsvm:
            raise InputError(f"{source.files[0].origin} is LIBSVM text, but {first.origin} is a table.")
        first.check(source.table)
        return PartScan(reading.plan, Agreement(inferred)).propose(source)


def _count_values(piece: Piece, values: Sequence[Any], reading: _Reading, names: Sequence[str]) -> ValueCounts:
    with opened(piece, values, reading.options, reading.hints) as source:
        return count_values(source, names)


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


def _changed(part: Part, fields: dict[str, Any]) -> Part:
    return replace(part, **fields)


def _encode(part: Part, learned: Learned, side: bool, new_rows: bool) -> Block:
    part = replace(part, fills=learned.encoding.fills)
    return stack([learned.block(part.rows(index, side), new_rows) for index in range(part.split.chunks)])
