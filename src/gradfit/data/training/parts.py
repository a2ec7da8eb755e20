"""A table in parts that are read apart, on a cluster: each is scanned alone, and what the scans found is merged.

What a single scan decides as it goes (each column's kind, and the order of day and month) is agreed beforehand.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.training.levels import SeenLevels
from gradfit.data.training.plan import Plan
from gradfit.data.training.scan import Scan
from gradfit.data.types import dates
from gradfit.data.types.cells import Kind, Request
from gradfit.data.types.convert import Converter
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import Store
from gradfit.errors import InputError
from gradfit.output.wording import shown


@dataclass(frozen=True)
class Agreement:
    """Each column's kind, the kinds that were inferred from the whole column, and the orders that dates allow."""

    inferred: dict[str, Kind]
    kinds: dict[str, Kind] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def merged(self, later: Agreement) -> Agreement:
        # A part may hold only the codes that look like numbers, so text is the better guess.
        kinds = later.kinds | {name: kind for name, kind in self.kinds.items() if later.kinds.get(name) != "text"}
        orders = later.orders | {
            name: tuple(order for order in own if order in later.orders.get(name, own)) or own
            for name, own in self.orders.items()
        }
        return Agreement(self.inferred, kinds, self.categorical | later.categorical, orders)


class PartScan(Scan):
    def __init__(self, plan: Plan, agreed: Agreement) -> None:
        super().__init__(plan, Store(None), Budget(None), agreed.inferred)
        self.kinds |= agreed.kinds
        self.categorical |= agreed.categorical
        self.orders = {name: orders[0] for name, orders in agreed.orders.items() if len(orders) == 1}
        self.levels = {name: SeenLevels() for name, kind in agreed.kinds.items() if kind == "text"}

    def __sizeof__(self) -> int:
        return self.store.size

    def propose(self, source: Input) -> Agreement:
        """Read just enough to find every column's kind."""
        orders, converter = {}, self.plan.converter(source)
        request = Request({}, frozenset(self.categorical), markers=converter.markers.spellings)
        for batch in source.batches(self.plan.columns, request):
            for name in self.plan.columns if batch.rows else ():
                if name not in self.kinds and self._kind(batch, name, converter) == "date":
                    unordered = any(dates.is_unordered(text.strip()) for text in batch.columns[name].texts)
                    if unordered and not dates.order_of(converter.date_format or ""):
                        texts = (text.strip() for cells in source.whole_column(name) for text in cells.distinct()[0])
                        orders[name] = dates.possible_orders(texts)
            if self.kinds.keys() >= set(self.plan.columns):
                break
        return Agreement(self.inferred, self.kinds, frozenset(self.categorical), orders)

    def read(self, source: Input, converter: Converter, features: Sequence[str]) -> None:
        converter.orders |= self.orders
        super().read(source, converter, features)
        self.orders = {name: order for name, order in converter.orders.items() if order}

    def summary(self) -> PartScan:
        """A copy without the stored rows, to be merged with others. Dask may need this one again."""
        return copy.deepcopy(self, {id(self.store): Store(None), id(self.plan): self.plan})

    def merged(self, later: PartScan) -> PartScan:
        """This summary, having taken in a later part's."""
        self.sizes += later.sizes
        self.findings.absorb(later.findings)
        self.copies.absorb(later.copies)
        for name, order in later.orders.items():
            if self.orders.setdefault(name, order) != order:
                raise InputError(f"The dates in {shown(name)} put the day first in some parts, and not in others.")
        for name in self.levels_to_merge(later):
            levels, theirs = self.levels[name], later.levels[name]
            numbers = levels.add(list(theirs.numbers), np.arange(len(theirs.numbers)))
            levels.counts[numbers] += theirs.counts[: len(theirs.numbers)] - 1
            self._limit_levels(name)
        return self
