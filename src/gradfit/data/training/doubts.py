"""A column's kind is that of all its cells, however many batches, files or partitions they come in.

A scan goes by a column's first cells, which is nearly always right. When later ones disagree, the whole column is
judged, and the scan starts again.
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
Census: TypeAlias = dict[str, Counter[str]]  # by column, how many cells have each text
_MOST_COUNTED = 500_000  # distinct texts


class Doubt(Exception):
    """Its arguments name the columns whose cells disagree with the kind that they were taken for."""


def until_settled(
    scan: Callable[[dict[str, Kind]], T],
    count: Callable[[Sequence[str]], Census],
    markers: Markers,
    date_format: str | None,
) -> T:
    """The result of ``scan``, which is given the kinds judged so far and may doubt any other."""
    judged: dict[str, Kind] = {}
    while True:
        try:
            return scan(judged)
        except Doubt as doubt:
            names = doubt.args
        for name, cells in count(names).items():
            judged[name] = kind_of_texts(list(cells), np.array([*cells.values()]), markers, date_format) or "text"


def take_census(source: Input, names: Sequence[str]) -> Census:
    census: Census = {name: Counter() for name in names}
    for batch in source.batches(names, Request({}, frozenset(names))):
        for name, cells in batch.columns.items():
            texts, codes = cells.distinct()
            census[name].update(dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)))
        if _is_full(census):
            break
    return census


def merged_census(census: Census, later: Census) -> Census:
    return census if _is_full(census) else {name: cells + later[name] for name, cells in census.items()}


def _is_full(census: Census) -> bool:
    return sum(map(len, census.values())) > _MOST_COUNTED
