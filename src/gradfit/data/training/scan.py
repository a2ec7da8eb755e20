"""The one parse of a table: each batch is checked, made compact and stored, before the encoding is known."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.terms.features import joined
from gradfit.data.training.checks import ClosingTotal, Copies, check_amounts
from gradfit.data.training.plan import Plan
from gradfit.data.training.type_inference import TypeConflict
from gradfit.data.types.cells import Batch, Kind, Request
from gradfit.data.types.convert import Converter
from gradfit.data.types.kinds import is_identifier, kind_of, kind_of_texts
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import Chunk, Store
from gradfit.errors import InputError
from gradfit.output.wording import listed, option, shown

MAX_LEVELS = 2_000_000
_BYTES_PER_LEVEL = 200
_BATCH_CELLS = 1 << 19
_MOST_FORESEEN = 500  # columns
MATRIX = 0  # a chunk's key for its numeric features. Its other columns go by their names.


class Levels:
    """The levels of a text column so far, numbered as they first appeared. Number 0 is for missing values."""

    def __init__(self) -> None:
        self.numbers = {"": 0}
        self.counts = np.zeros(1, np.int64)

    def add(self, levels: list[str], codes: Array) -> Array:
        numbers = self.numbers
        rows = np.array([numbers.setdefault(level, len(numbers)) for level in levels], np.int32)[codes]
        if len(numbers) > len(self.counts):
            self.counts = np.append(self.counts, np.zeros(len(numbers), np.int64))
        np.add.at(self.counts, rows, 1)
        return rows

    def forget(self) -> None:
        """Free the spellings, once the encoding has them."""
        self.numbers, self.counts = {}, self.counts[:0].copy()


class Scan:
    """A column's kind is taken from the first batch in which it has anything. A later cell that disagrees raises
    ``TypeConflict``, unless the kind is among those ``judged`` on the whole column: then the cell is refused.

    Text is stored as level numbers, and all else as float64 with NaN for what is missing.
    """

    def __init__(self, plan: Plan, store: Store, budget: Budget, judged: dict[str, Kind]) -> None:
        self.plan, self.store, self._budget = plan, store, budget
        self.kinds: dict[str, Kind] = dict.fromkeys(plan.amounts, "number")
        self.judged = judged | self.kinds
        self.levels: dict[str, Levels] = {}
        self.categorical = set(plan.categorical)
        self.identifiers: set[str] = set()  # given up on, for their many levels
        self.copies = Copies(plan)
        self.gaps: Counter[str] = Counter()
        self.sizes: list[int] = []
        self._layouts: list[dict[str, int]] = []  # for each chunk, where the features stand in its matrix

    def read(self, source: Input, converter: Converter, features: Sequence[str]) -> None:
        target, total = self.plan.target, ClosingTotal()
        names = list(dict.fromkeys([target, *self.plan.amounts, *features]))
        as_text = self.categorical | {name for name, kind in (self.judged | self.kinds).items() if kind == "text"}
        values = None if self._budget.limit is None else _BATCH_CELLS
        request = Request({}, frozenset(as_text), markers=converter.markers.spellings, values=values)
        for batch in source.batches(names, request):
            numbers, levels, gapped = self._converted(batch, converter, names)
            check_amounts(self.plan, batch, numbers)
            if source.table.typed_in and self.kinds.get(target) == "number":
                total.watch(batch, numbers[target])
            self.copies.watch(batch)
            self._keep(batch, numbers | levels, [name for name in features if name in numbers], gapped)
        total.check()

    def check_texts(self, names: Iterable[str]) -> None:
        """TypeConflict the columns that began with words, and turned out to be mostly numbers or dates."""
        doubted = []
        for name in names if len(self.sizes) > 1 else ():
            if name not in self.categorical and name not in self.judged:
                texts, counts = list(self.levels[name].numbers), self.levels[name].counts
                if kind_of_texts(texts, counts[: len(texts)], Markers(), self.plan.date_format) not in (None, "text"):
                    doubted.append(name)
        if doubted:
            raise TypeConflict(*doubted)

    def column(self, index: int, chunk: Chunk, name: str) -> Array:
        """A stored column. Before its kind was settled, it was all missing."""
        if name in chunk:
            return chunk[name]
        if name in self._layouts[index]:
            return chunk[MATRIX][:, self._layouts[index][name]]
        return np.zeros(self.sizes[index], np.int32) if name in self.levels else np.full(self.sizes[index], math.nan)

    def matrix(self, index: int, chunk: Chunk, names: Sequence[str]) -> Array:
        if list(self._layouts[index]) == names:
            return chunk[MATRIX]
        return joined([self.column(index, chunk, name) for name in names], self.sizes[index])

    def _converted(
        self, batch: Batch, converter: Converter, names: list[str]
    ) -> tuple[dict[str, Array], dict[str, Array], set[str]]:
        """The columns of numbers, those of levels, and the names of the former that have gaps."""
        numbers, levels, gapped = {}, {}, set()
        blanks = 0 if batch.blank is None else int(batch.blank.sum())
        for name in names:
            kind = self._kind(batch, name, converter)
            if kind is None:
                self.gaps[name] += batch.rows - blanks
            elif kind != "text":
                try:
                    numbers[name], missing = converter.numbers(batch, name, kind)
                except InputError as error:
                    raise self._refusal(error, batch, converter, names[names.index(name) :]) from None
                self.gaps[name] += missing - blanks
                if missing:
                    gapped.add(name)
            elif name not in self.identifiers:
                levels[name] = self.levels[name].add(*converter.levels(batch.columns[name], self.levels[name].numbers))
                self._limit_levels(name)
        return numbers, levels, gapped

    def _keep(self, batch: Batch, columns: dict[str, Array], numeric: list[str], gapped: set[str]) -> None:
        rows = batch.rows
        if batch.blank is not None:
            columns = {name: values[~batch.blank] for name, values in columns.items()}
            rows -= int(batch.blank.sum())
        layout = {name: position for position, name in enumerate(numeric)}
        chunk: Chunk = {
            # A copy lets go of the reader's buffers, which a view would hold.
            name: values if values.flags.owndata else values.copy()
            for name, values in columns.items()
            if (name not in layout or name in self.plan.amounts) and name not in self.identifiers
        }
        as_given = numeric and gapped.isdisjoint(numeric) and {*map(self.kinds.get, numeric)} == {"number"}
        whole = batch.matrix(numeric) if batch.matrix and as_given else None
        chunk[MATRIX] = joined([columns[name] for name in numeric], rows) if whole is None else whole
        self._layouts.append(self._layouts[-1] if self._layouts and self._layouts[-1] == layout else layout)
        self.sizes.append(rows)
        self.store.append(chunk)

    def _refusal(self, error: InputError, batch: Batch, converter: Converter, names: list[str]) -> Exception:
        """For the first of these columns. It names the others with such a cell, so that one more run settles all."""
        others = []
        for name in names[1 : 1 + _MOST_FORESEEN]:
            try:
                if (kind := self._kind(batch, name, converter)) and kind != "text":
                    converter.numbers(batch, name, kind)
            except InputError:
                others.append(name)
        if doubted := [name for name in (names[0], *others) if name not in self.judged]:
            return TypeConflict(*doubted)
        more = f" Other columns with a cell that can't be read: {listed([*map(shown, others)])}."
        return InputError(f"{error}{more * bool(others)}")

    def _kind(self, batch: Batch, name: str, converter: Converter) -> Kind | None:
        """None until the column has had anything in it."""
        if name in self.kinds:
            return self.kinds[name]
        cells = batch.columns[name]
        kind = self.judged.get(name) or kind_of(cells, converter.markers, converter.date_format)
        if kind is None:
            return None
        if name == self.plan.target and self.plan.numeric_target:
            kind = "number" if kind == "text" else kind
        elif name in self.categorical or cells.declared == "text":
            self.categorical.add(name)
            kind = "text"
        self.kinds[name] = kind
        if kind == "text":
            self.levels[name] = Levels()
        return kind

    def _limit_levels(self, name: str) -> None:
        levels = self.levels[name]
        count = len(levels.numbers) - 1
        if count < 50_000:
            return
        held = sum(len(each.numbers) for each in self.levels.values())
        if count <= MAX_LEVELS and held * _BYTES_PER_LEVEL <= self._budget.shares.levels:
            return
        self.check_texts([name])
        optional = name not in self.categorical and name != self.plan.target
        rows = int(levels.counts[1:].sum())
        # A budget mustn't change the model, so under the fixed limit only values that hardly ever repeat will do.
        if optional and (is_identifier(count, rows) if count > MAX_LEVELS else count > 0.99 * rows):
            self.identifiers.add(name)
            self.levels[name] = Levels()
            return
        limit = f"the limit is {MAX_LEVELS:,}" if count > MAX_LEVELS else "they don't fit in the memory allowed"
        raise InputError(
            f"Column {shown(name)} has at least {count:,} levels, and {limit}. Leave it out with {option('exclude')}."
        )
