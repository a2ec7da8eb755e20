"""Each row's score, split by term."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.terms.encoding import Encoding
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.budget import require_memory
from gradfit.engine.sources.cluster import is_dask
from gradfit.errors import InputError
from gradfit.model.prediction import predictions
from gradfit.model.table import data_frame

if TYPE_CHECKING:
    from gradfit.model.result import Model

INTERCEPT, OFFSET = "(intercept)", "(offset)"


def contributions(model: Model, data: Any, offset: Any, exposure: Any, read_options: dict[str, Any]) -> Any:
    """A data frame whose rows sum to the scores or, with a score for each class, a dict of them by class."""
    if is_dask(data):
        raise InputError("Contributions are made in this process's memory. Compute the rows first, or some of them.")
    encoding = model.encoding if model.encoding and not model.encoding.indices else None
    names = [term.name for term in encoding.terms] if encoding else list(model.column_names)

    def split(block: Block) -> Array:
        parts = term_scores(encoding, model.parameters, block) if encoding else _column_scores(model.parameters, block)
        shift = np.zeros(block.rows) if block.offset is None else block.offset
        ends = (np.broadcast_to(each, parts.shape[1:])[None] for each in (model.parameters[:, :1], shift))
        return np.concatenate([next(ends), parts, next(ends)])

    found = predictions(model, np.asarray, data, offset, exposure, read_options, per_block=split)
    found = found[..., None] if found.ndim == 2 else found  # one row, as a dict
    shifted = (
        model.offset or model.exposure or offset is not None or exposure is not None or (encoding and encoding.offsets)
    )
    headings: dict[str, None] = {}
    for name in (INTERCEPT, *names, *[OFFSET] * bool(shifted)):
        while name in headings:
            name += "'"
        headings[name] = None
    frames = [data_frame(dict(zip(headings, output, strict=False))) for output in found.swapaxes(0, 1)]
    return frames[0] if len(frames) == 1 else dict(zip(model.classes or (), frames, strict=True))


def term_scores(encoding: Encoding, parameters: Array, block: Block) -> Array:
    """(terms, outputs, rows), for a block of new rows."""
    coef, first = encoding.extended(parameters)[:, 1:], encoding.dense_width
    scores = np.zeros((len(encoding.terms), len(parameters), block.rows))
    owners = np.zeros(coef.shape[1], np.intp)
    for at, term in enumerate(encoding.terms):
        place = encoding.places[term]
        owners[place] = owners[encoding.spare_places.get(term, place)] = at
        if term.is_dense:
            scores[at] = coef[:, place] @ block.dense[:, place].T
    if (sparse := block.sparse) is not None:
        columns = first + sparse.indices
        places = owners[columns] * block.rows + np.arange(block.rows).repeat(np.diff(sparse.indptr))
        for output, own in enumerate(coef):
            sums = np.bincount(places, sparse.data * own[columns], len(scores) * block.rows)
            scores[:, output] += sums.reshape(len(scores), block.rows)
    return scores


def _column_scores(parameters: Array, block: Block) -> Array:
    """For a model without terms, each column is one."""
    require_memory(8 * parameters.size * block.rows, "The contributions", "Ask for fewer rows at a time.")
    return parameters[:, 1:].T[:, :, None] * block.on_host().to_dense().T[:, None]
