"""LIBSVM rows as blocks. Their columns have indices in place of names, and training learns only the range of those."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.readers.libsvm import read_libsvm
from gradfit.data.terms.encoding import Encoding
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.sources.budget import SURELY_FITS, Budget
from gradfit.engine.sources.spill import Chunk
from gradfit.errors import InputError
from gradfit.options import Roles, several
from gradfit.output.wording import option

_BYTES_PER_INDEX = 150  # a column's name, and its place in a solver's vectors
_NAMING_COLUMNS = (
    *("formula", "features", "exclude", "categorical", "reference"),
    *("weights", "offset", "exposure", "trials", "cluster", "groups", "time"),
)


class Extent(NamedTuple):
    """Of some rows. Their indices count from 1, unless one is 0."""

    rows: int
    first: int
    last: int


def extent_of(chunk: Chunk) -> Extent:
    return Extent(len(chunk["labels"]), int(chunk["indices"].min(initial=1)), int(chunk["indices"].max(initial=0)))


def merged_extent(extents: Iterable[Extent]) -> Extent:
    rows, firsts, lasts = zip(*extents, strict=True)
    return Extent(sum(rows), min(firsts), max(lasts))


def check_libsvm_roles(roles: Roles, origin: str) -> None:
    for role in _NAMING_COLUMNS:
        if several(getattr(roles, role)):
            raise InputError(f"{option(role)} names columns, and {origin} is LIBSVM text, which has none.")
    if roles.target is not None and str(roles.target).lower() not in ("1", "label", "y", "target"):
        raise InputError(
            f"{origin} is LIBSVM text, where each line starts with its target. Leave out {option('target')}."
        )


def libsvm_encoding(extents: Iterable[Extent], origin: str, budget: Budget) -> Encoding:
    _, first, last = merged_extent(extents)
    count = last - first + 1
    if count * _BYTES_PER_INDEX > SURELY_FITS and count * _BYTES_PER_INDEX > budget.shares.levels:
        raise InputError(f"{origin} has indices up to {last:,}, and so many columns don't fit in the memory allowed.")
    return Encoding(indices=(first, count))


def libsvm_chunks(source: Input, *, labelled: bool) -> Iterator[Chunk]:
    for file in source.files:
        for rows in read_libsvm(file, labelled=labelled):
            yield {"labels": rows.labels, "values": rows.values, "indices": rows.indices, "indptr": rows.indptr}


def indexed_block(chunk: Chunk, encoding: Encoding) -> Block:
    """The rows, without the indices that training never saw."""
    assert encoding.indices
    first, count = encoding.indices
    values, indices, indptr = chunk["values"], chunk["indices"] - np.int32(first), chunk["indptr"]
    known = (indices >= 0) & (indices < count)
    if not known.all():
        values, indices, indptr = values[known], indices[known], np.append(0, np.cumsum(known))[indptr].astype(np.int32)
    return Block(np.zeros((len(indptr) - 1, 0)), csr(values, indices, indptr, count), chunk["labels"])
