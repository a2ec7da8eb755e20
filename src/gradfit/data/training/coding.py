"""Which cells of each term get columns, so that a model without a penalty has no column too many."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from gradfit.data.terms.expressions import kind_of
from gradfit.data.terms.factors import Categorical, Codes, Number
from gradfit.data.terms.term import MAX_KEY, Factor, Term
from gradfit.data.training.rows import Parts
from gradfit.data.training.statistics import occupied_cells
from gradfit.data.types.cells import Kind
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import shown


class Coder:
    """R's rule: a category goes without its reference level in a term if the rest of that term is in the model already.

    A penalised term keeps every level, so that its estimates don't depend on a reference, and so does an absorbed one.

    is_penalised: given a term and the place in X of its first column.
    referenced:   the categories whose reference the caller chose. They go without it under a penalty too.
    kinds:        given if truth values should follow the rule like categories, as they do in a formula.
    """

    def __init__(
        self,
        intercept: bool,
        is_penalised: Callable[[Term, int], bool],
        referenced: set[Factor],
        kinds: dict[str, Kind] | None,
    ) -> None:
        self._is_penalised, self._referenced, self._kinds = is_penalised, referenced, kinds
        # The sets of factors whose product, with every level, the model can make already: at all, and unpenalised.
        self._present: set[frozenset[Factor]] = {frozenset()} if intercept else set()
        self._free = set(self._present)

    def coded(self, terms: Sequence[Term], parts: Parts) -> list[Term]:
        """The terms with their cells. One that is left with none repeats the earlier terms."""
        if not self._kinds and not any(term.categories for term in terms):
            return list(terms)
        for term in terms:
            if math.prod(category.count + 1 for category in term.categories) >= MAX_KEY:
                raise InputError(f"{shown(term.name)} has too many combinations of levels to number them.")
        products = list(dict.fromkeys(term.categories for term in terms if len(term.categories) > 1))
        occupied = dict(zip(products, occupied_cells(parts, products), strict=True))
        # The next free column among the dense terms, and among the sparse ones.
        firsts = {True: 0, False: sum(term.width for term in terms if not term.categories and not term.text)}
        coded = {}
        for term in sorted(terms, key=lambda term: not term.absorbed):
            dense = not term.categories and not term.text
            penalised = not term.absorbed and self._is_penalised(term, firsts[dense])
            coded[term] = self._code(term, penalised, occupied.get(term.categories), parts)
            firsts[dense] += 0 if term.absorbed else coded[term].width
        return [coded[term] for term in terms]

    def _code(self, term: Term, penalised: bool, cells: Array | None, parts: Parts) -> Term:
        factors = frozenset(term.factors)
        truths = [factor for factor in term.numbers if self._is_truth(factor)]
        reduced = {
            factor
            for factor in (*term.categories, *truths)
            if factors - {factor} in (self._present if penalised else self._free)
            and (not penalised or factor in self._referenced)
        }
        optional = [*term.categories, *truths]
        margins = {
            factors.difference(each) for size in range(len(optional) + 1) for each in combinations(optional, size)
        }
        self._present |= margins
        if not penalised:
            self._free |= margins
            if whole := [truth for truth in truths if truth not in reduced]:
                term = Term(tuple(_both_levels(each) if each in whole else each for each in term.factors))
                [cells] = occupied_cells(parts, [term.categories])
        if not term.categories:
            return term
        cells = np.arange(term.categories[0].count) if cells is None else cells
        for category, slots in zip(term.categories, term.cell_slots(cells), strict=True):
            if category in reduced and not term.absorbed:
                cells = np.where(slots == category.reference, -1, cells)
        return replace(term, cells=cells[cells >= 0], unseen="zero" if penalised and not reduced else "mean")

    def _is_truth(self, factor: Factor) -> bool:
        return bool(self._kinds and isinstance(factor, Number) and kind_of(factor.expression, self._kinds) == "boolean")


def _both_levels(truth: Factor) -> Categorical:
    return Codes(truth.name, truth.expression, np.array([0.0, 1.0]), labels=("False", "True"))
