"""A column's kind is that of all its cells, however many batches, files or partitions they come in.

A scan goes by a column's first cells, which is nearly always right. When later ones disagree, the kind is inferred
from the whole column, and the scan starts again.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.types.cells import Kind, Request
from gradfit.data.types.kinds import kind_of_texts
from gradfit.data.types.numerals import Markers

T = TypeVar("T")
ValueCounts: TypeAlias = dict[str, Counter[str]]  # by column, how many cells have each text
_MOST_COUNTED = 500_000  # distinct texts


class TypeConflict(Exception):
    """Its arguments name the columns whose cells disagree with the kind that they were taken for."""


def scan_with_inference(
    scan: Callable[[dict[str, Kind]], T],
    count: Callable[[Sequence[str]], ValueCounts],
    markers: Markers,
    date_format: str | None,
) -> T:
    """The result of ``scan``, which is given the kinds inferred so far and may raise a conflict for any other."""
    inferred: dict[str, Kind] = {}
    while True:
        try:
            return scan(inferred)
        except TypeConflict as conflict:
            names = conflict.args
        for name, cells in count(names).items():
            inferred[name] = kind_of_texts(list(cells), np.array([*cells.values()]), markers, date_format) or "text"


def count_values(source: Input, names: Sequence[str]) -> ValueCounts:
    counts: ValueCounts = {name: Counter() for name in names}
    for batch in source.batches(names, Request({}, frozenset(names))):
        for name, cells in batch.columns.items():
            texts, codes = cells.distinct()
            counts[name].update(dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)))
        if _is_full(counts):
            break
    return counts


def merged_counts(counts: ValueCounts, later: ValueCounts) -> ValueCounts:
    return counts if _is_full(counts) else {name: cells + later[name] for name, cells in counts.items()}


def _is_full(counts: ValueCounts) -> bool:
    return sum(map(len, counts.values())) > _MOST_COUNTED
