"""A table in parts that are read apart, on a cluster: each is scanned and counted alone, and the counts are merged.

What a single scan settles as it goes (each column's kind, and the order of day and month) is agreed beforehand.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gradfit.data.options import Roles
from gradfit.data.readers.input import Input
from gradfit.data.training.learn import Learned, Learner
from gradfit.data.training.plan import Plan
from gradfit.data.training.scan import Levels, Scan
from gradfit.data.training.split import PartSplit
from gradfit.data.types import dates
from gradfit.data.types.cells import Kind, Request
from gradfit.data.types.convert import Converter
from gradfit.engine.arrays import Array
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import Store
from gradfit.errors import InputError
from gradfit.output.wording import shown


@dataclass(frozen=True)
class Agreement:
    """Each column's kind, the kinds that were judged on the whole column, and the orders that dates allow."""

    judged: dict[str, Kind]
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
        return Agreement(self.judged, kinds, self.categorical | later.categorical, orders)


class PartScan(Scan):
    def __init__(self, plan: Plan, agreed: Agreement) -> None:
        super().__init__(plan, Store(None), Budget(None), agreed.judged)
        self.kinds |= agreed.kinds
        self.categorical |= agreed.categorical
        self.orders = {name: orders[0] for name, orders in agreed.orders.items() if len(orders) == 1}
        self.levels = {name: Levels() for name, kind in agreed.kinds.items() if kind == "text"}

    def __sizeof__(self) -> int:
        return self.store.size

    def propose(self, source: Input) -> Agreement:
        """Read just enough to settle every column."""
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
        return Agreement(self.judged, self.kinds, frozenset(self.categorical), orders)

    def read(self, source: Input, converter: Converter, features: Sequence[str]) -> None:
        converter.orders |= self.orders
        super().read(source, converter, features)
        self.orders = {name: order for name, order in converter.orders.items() if order}

    def spare(self) -> PartScan:
        """A copy that shares the stored rows, for those who change a scan. Dask may need this one again."""
        return copy.deepcopy(self, {id(self.store): self.store})

    def absorb(self, later: PartScan) -> dict[str, Array]:
        """Take in a later part's counts. For each text column, gives this scan's number for each of its levels."""
        self.sizes += later.sizes
        self.identifiers |= later.identifiers
        self.copies.absorb(later.copies)
        for name, order in later.orders.items():
            if self.orders.setdefault(name, order) != order:
                raise InputError(f"The dates in {shown(name)} put the day first in some parts, and not in others.")
        numbers = {}
        for name in [name for name in self.levels if name not in self.identifiers]:
            levels, theirs = self.levels[name], later.levels[name]
            numbers[name] = levels.add(list(theirs.numbers), np.arange(len(theirs.numbers)))
            levels.counts[numbers[name]] += theirs.counts[: len(theirs.numbers)] - 1
            self._limit_levels(name)
        return numbers


class Tally(Learner):
    """What one part, or several merged, says of the encoding. It holds no rows."""

    _scan: PartScan

    def __init__(self, scan: PartScan, roles: Roles, split: PartSplit) -> None:
        super().__init__(scan.spare(), roles, split)
        self._scan.store = Store(None)

    def merged(self, later: Tally) -> Tally:
        for name, numbers in self._scan.absorb(later._scan).items():
            for own, theirs in ((self._counts, later._counts), (self._weights, later._weights)):
                own[name] = np.pad(own[name], (0, numbers.max(initial=len(own[name]) - 1) + 1 - len(own[name])))
                own[name][numbers] += theirs[name]
        self._lacking.update(later._lacking)
        self._filled.update(later._filled)
        self._sums = {name: sums + later._sums[name] for name, sums in self._sums.items()}
        self._used += later._used
        return self

    def conclude(self) -> Learned:
        self._scan.check_texts(self._scan.levels)
        return self.learn(dict(self._scan.orders))
