"""LIBSVM rows as blocks. Their columns have indices in place of names."""

from collections.abc import Iterator

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.readers.libsvm import read_libsvm
from gradfit.data.terms.encoding import Encoding
from gradfit.engine.blocks.block import Block, csr
from gradfit.engine.sources.spill import Chunk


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
