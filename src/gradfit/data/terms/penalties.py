"""Penalties that are given by term, or that the terms call for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradfit.data.types.spellings import loose
from gradfit.engine.cross_validation.auto import is_auto
from gradfit.engine.dataset import Dataset, PartlyAuto
from gradfit.errors import InputError
from gradfit.output.wording import listed, option, shown

OTHERS = "."  # as in a formula, it stands for the terms that aren't named


def term_penalties(dataset: Dataset, l1: Any, l2: Any) -> tuple[Any, Any, tuple[str, ...]]:
    """l1 and l2 as the engine takes them, and notes on what was assumed. None means that one wasn't given."""
    terms = dataset.encoding.terms if dataset.encoding else ()
    notes: tuple[str, ...] = ()
    if l1 is None and l2 is None and any(term.text for term in terms):
        l2 = "auto"
        notes = (
            f"Text makes many columns, so {option('l2', 'auto')} was taken. For no penalty, pass {option('l2', '0')}.",
        )
    return _by_column(dataset, "l1", l1), _by_column(dataset, "l2", l2), notes


def key_for(given: Mapping[Any, Any], name: str, columns: Sequence[str]) -> Any:
    """The key that applies to a term: its own name, or else that of its only column, or else the dot, or None."""
    keys = {loose(str(key).replace("`", "")): key for key in given}
    factors = sorted(loose(name.replace("`", "")).split(":"))
    own = next((key for text, key in keys.items() if sorted(text.split(":")) == factors), None)
    if name in given or own is not None:
        return name if name in given else own
    return keys.get(loose(columns[0]) if len(columns) == 1 else OTHERS, keys.get(OTHERS))


def is_penalised(given: Any, name: str, columns: Sequence[str], first: int) -> bool:
    """Whether a penalty, as the caller gave it, applies to the term whose first column in X is ``first``."""
    if isinstance(given, Mapping):
        given = given.get(key_for(given, name, columns))
    if np.ndim(given):
        return bool(np.any(np.ravel(given)[first : first + 1]))
    return bool(given)


def _by_column(dataset: Dataset, penalty: str, given: Any) -> Any:
    encoding, width = dataset.encoding, len(dataset.names)
    if given is None:
        return 0.0
    if not isinstance(given, Mapping):
        if not encoding or encoding.visible == width or np.ndim(given) or not given:
            return given
        given = {OTHERS: given}
    if encoding and encoding.terms:
        terms = [(term.name, term.columns, encoding.places[term]) for term in encoding.terms if not term.absorbed]
    else:
        terms = [(name, (name,), slice(at, at + 1)) for at, name in enumerate(dataset.names)]
    fixed, chosen, autos, used = np.zeros(width), np.zeros(width, bool), [], {OTHERS}
    for name, columns, place in terms:
        if (key := key_for(given, name, columns)) is not None:
            used.add(key)
            if is_auto(given[key]):
                chosen[place] = True
                autos.append(given[key])
            else:
                fixed[place] = given[key]
    if unknown := [shown(key) for key in given if key not in used]:
        raise InputError(
            f"{option(penalty)} names {listed(unknown)}, but the terms that can be penalised are "
            f"{listed([shown(name) for name, *_ in terms], 30)}."
        )
    if len(set(autos)) > 1:
        raise InputError(f"The terms in {option(penalty)} share one chosen strength, so give them the same Auto.")
    return PartlyAuto(autos[0], chosen, fixed) if autos else fixed
