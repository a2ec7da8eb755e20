"""Learning a text term's vocabulary and its inverse document frequencies."""

import numpy as np

from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.text import Documents, Text, places_among
from gradfit.data.training.rows import Part, Parts, StoredRows
from gradfit.engine.arrays import Array
from gradfit.engine.sources.budget import SURELY_FITS, Budget

MAX_VOCABULARY = 1_000_000  # beyond it, the rarest phrases are left out
_BYTES_PER_PHRASE = 40  # while counts are merged
_SAMPLED_SHARES = 127  # one of so many shares of the hashes shows how many phrases there are


def vocabulary(call: FactorCall, parts: Parts, rows: int, budget: Budget) -> Text:
    """The phrases that at least ``min_count`` rows have, the commonest first."""
    name, least = call.expression[1], call.option("min_count", 2)
    # Most phrases occur once, and they are counted a share of the hashes at a time if they don't all fit.
    size, shares = parts.over_rows(_distinct_phrases, name) * _BYTES_PER_PHRASE, 1
    if (
        size > SURELY_FITS and size > budget.shares.levels
    ):  # chunks repeat each other's phrases, so this is only a bound
        sampled, _ = parts.over_rows(_frequencies, name, 0, _SAMPLED_SHARES, merge=_summed)
        shares += len(sampled) * _SAMPLED_SHARES * _BYTES_PER_PHRASE // budget.shares.levels
    hashes, frequencies = np.empty(0, np.uint64), np.empty(0, np.int64)
    for share in range(shares):
        own, counts = parts.over_rows(_frequencies, name, share, shares, merge=_summed)
        hashes, frequencies = np.append(hashes, own[counts >= least]), np.append(frequencies, counts[counts >= least])
    if not len(hashes):
        raise call.fault(f"no word occurs in {least} or more rows" if least > 1 else "the column has no words")
    by_hash = hashes.argsort(kind="stable")
    hashes, frequencies = hashes[by_hash], frequencies[by_hash]
    if len(hashes) > MAX_VOCABULARY:
        kept = np.sort((-frequencies).argsort(kind="stable")[:MAX_VOCABULARY])
        hashes, frequencies = hashes[kept], frequencies[kept]
    order, words = (-frequencies).argsort(kind="stable"), parts.reduce(_spellings, name, hashes, merge=_either)
    text = Text(call.name, call.expression, tuple(words[order]), 1 + np.log((1 + rows) / (1 + frequencies[order])))
    vars(text)["hashes"] = hashes[order]  # which it would otherwise compute again from the words
    return text


def _distinct_phrases(rows: StoredRows, name: str) -> int:
    return len(rows.documents(name)["hashes"])


def _frequencies(rows: StoredRows, name: str, share: int, shares: int) -> tuple[Array, Array]:
    documents = Documents(**rows.documents(name))
    counts = documents.frequencies()
    kept = np.flatnonzero((counts > 0) & (documents.hashes % np.uint64(shares) == share))
    kept = kept[documents.hashes[kept].argsort()]
    return documents.hashes[kept], counts[kept]


def _summed(own: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    if not len(own[0]):
        return later
    places = own[0].searchsorted(later[0])
    known = own[0][places.clip(max=len(own[0]) - 1)] == later[0]
    counts = own[1].copy()
    counts[places[known]] += later[1][known]
    return np.insert(own[0], places[~known], later[0][~known]), np.insert(counts, places[~known], later[1][~known])


def _spellings(part: Part, name: str, hashes: Array) -> Array:
    """Each phrase as it is written, or "" if this part doesn't have it."""
    words, wanted = np.full(len(hashes), "", object), np.ones(len(hashes), bool)
    for index in range(part.split.chunks):
        documents = Documents(**StoredRows(part, index).documents(name))
        places = places_among(hashes, documents.hashes)
        phrases = np.flatnonzero((places >= 0) & wanted[places])
        words[places[phrases]], wanted[places[phrases]] = documents.spelled(phrases), False
    return words


def _either(words: Array, later: Array) -> Array:
    return np.where(words == "", later, words)
