"""The one parse of a table: each batch is checked, made compact and stored, before the encoding is known."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gradfit.arrays import Array
from gradfit.errors import InputError
from gradfit.sources.budget import Budget
from gradfit.sources.spill import Chunk, Store
from gradfit.tables.encoding.features import joined
from gradfit.tables.readers.input import Input
from gradfit.tables.training.plan import Plan
from gradfit.tables.values.cells import Batch, Kind, Request
from gradfit.tables.values.convert import Converter, refuse, stray_cell
from gradfit.tables.values.kinds import is_identifier, kind_of, kind_of_texts
from gradfit.tables.values.numerals import parse_number
from gradfit.wording import listed, shown

MAX_LEVELS = 2_000_000
_BYTES_PER_LEVEL = 200
_BATCH_CELLS = 1 << 19
_MOST_FORESEEN = 500  # columns
_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計", "summe", "gesamt"}
MATRIX = 0  # a chunk's key for its numeric features. Its other columns go by their names.


class Levels:
    """The levels of a text column so far, numbered as they first appeared. Number 0 is for missing values."""

    def __init__(self) -> None:
        self.numbers = {"": 0}
        self.counts = np.zeros(1, np.int64)
        self.first_word: tuple[str, str] | None = None  # the place and text of the first cell that is no number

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
    """A column's kind is settled by the first batch in which it has anything, and every later cell must agree.

    Text is stored as level numbers, and all else as float64 with NaN for what is missing.
    """

    def __init__(self, plan: Plan, numeric_target: bool, store: Store, budget: Budget) -> None:
        self.plan, self.store, self._budget = plan, store, budget
        self._numeric_target = numeric_target
        self.kinds: dict[str, Kind] = dict.fromkeys(plan.amounts, "number")
        self.levels: dict[str, Levels] = {}
        self.categorical = set(plan.categorical)
        self.identifiers: set[str] = set()  # given up on, for their many levels
        self.gaps: Counter[str] = Counter()
        self.sizes: list[int] = []
        self._layouts: list[dict[str, int]] = []  # for each chunk, where the features stand in its matrix
        self._target_sum = 0.0

    def read(self, source: Input, converter: Converter, features: Sequence[str]) -> None:
        names = list(dict.fromkeys([self.plan.target, *self.plan.amounts, *features]))
        as_text = frozenset(self.categorical | set(self.levels))
        values = None if self._budget.limit is None else _BATCH_CELLS
        self._target_sum = 0.0
        for batch in source.batches(names, Request({}, as_text, markers=converter.markers.spellings, values=values)):
            self._add(batch, converter, names, features)

    def check_texts(self, converter: Converter) -> None:
        """Refuse a column that began with words, and turned out to be numbers or dates."""
        for name, levels in self.levels.items():
            if name not in self.categorical and levels.first_word and len(self.sizes) > 1:
                texts = list(levels.numbers)
                kind = kind_of_texts(texts, levels.counts[: len(texts)], converter.markers, converter.date_format)
                if kind is not None and kind != "text":
                    raise stray_cell(*levels.first_word, kind)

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

    def _add(self, batch: Batch, converter: Converter, names: list[str], features: Sequence[str]) -> None:
        columns: dict[str, Array] = {}
        blanks = 0 if batch.blank is None else int(batch.blank.sum())
        untouched = batch.matrix is not None
        for name in names:
            kind = self.kinds.get(name) or self._settle(batch, name, converter)
            if kind is None:
                self.gaps[name] += batch.rows - blanks
            elif kind != "text":
                try:
                    columns[name], missing = converter.numbers(batch, name, kind)
                except InputError as error:
                    raise InputError(f"{error}{self._later_faults(batch, converter, names, name)}") from None
                self.gaps[name] += missing - blanks
                plain = batch.columns[name].numbers is not None and kind in ("number", "boolean") and not missing
                untouched &= plain or name == self.plan.target
            elif name not in self.identifiers:
                columns[name] = self.levels[name].add(*converter.levels(batch.columns[name], self.levels[name].numbers))
                self._limit_levels(name)
        self._check_amounts(batch, columns)
        self._check_total(batch, columns)
        if batch.blank is not None:
            columns = {name: values[~batch.blank] for name, values in columns.items()}
        rows = batch.rows - blanks
        numeric = [name for name in features if name in columns and name not in self.levels]
        layout = {name: position for position, name in enumerate(numeric)}
        chunk: Chunk = {
            # A copy lets go of the reader's buffers, which a view would hold.
            name: values if values.flags.owndata else values.copy()
            for name, values in columns.items()
            if (name not in layout or name in self.plan.amounts) and name not in self.identifiers
        }
        whole = batch.matrix(numeric) if batch.matrix and untouched and numeric else None
        chunk[MATRIX] = joined([columns[name] for name in numeric], rows) if whole is None else whole
        self._layouts.append(self._layouts[-1] if self._layouts and self._layouts[-1] == layout else layout)
        self.sizes.append(rows)
        self.store.append(chunk)

    def _later_faults(self, batch: Batch, converter: Converter, names: list[str], refused: str) -> str:
        """Names the other columns that would be refused, so that one more run can settle them all."""
        faulty = []
        for name in names[names.index(refused) + 1 :][:_MOST_FORESEEN]:
            try:
                kind = self.kinds.get(name) or self._settle(batch, name, converter)
                if kind is not None and kind != "text":
                    converter.numbers(batch, name, kind)
            except InputError:
                faulty.append(shown(name))
        return f" Other columns with a cell that can't be read: {listed(faulty)}." if faulty else ""

    def _settle(self, batch: Batch, name: str, converter: Converter) -> Kind | None:
        cells = batch.columns[name]
        kind = kind_of(cells, converter.markers, converter.date_format)
        if kind is None:
            return None
        if name == self.plan.target and self._numeric_target:
            kind = "number" if kind == "text" else kind
        elif name in self.categorical or cells.declared == "text":
            self.categorical.add(name)
            kind = "text"
        self.kinds[name] = kind
        if kind == "text":
            self.levels[name] = Levels()
            levels, codes = converter.levels(cells)
            words = np.array([bool(level) and parse_number(level, cells.decimal) is None for level in levels])
            row = int(words[codes].argmax())
            self.levels[name].first_word = batch.place(row, name), cells.text(row)
        return kind

    def _limit_levels(self, name: str) -> None:
        levels = self.levels[name]
        count = len(levels.numbers) - 1
        if count < 50_000:
            return
        held = sum(len(each.numbers) for each in self.levels.values())
        if count <= MAX_LEVELS and held * _BYTES_PER_LEVEL <= self._budget.shares.levels:
            return
        optional = name not in self.categorical and name != self.plan.target
        rows = int(levels.counts[1:].sum())
        # A budget mustn't change the model, so under the fixed limit only values that hardly ever repeat will do.
        if optional and (is_identifier(count, rows) if count > MAX_LEVELS else count > 0.99 * rows):
            self.identifiers.add(name)
            self.levels[name] = Levels()
            return
        limit = f"the limit is {MAX_LEVELS:,}" if count > MAX_LEVELS else "they don't fit in the memory allowed"
        raise InputError(
            f"Column {shown(name)} has at least {count:,} levels, and {limit}. Leave it out with --exclude."
        )

    def _check_amounts(self, batch: Batch, columns: dict[str, Array]) -> None:
        weights, exposure, target = self.plan.weights, self.plan.exposure, self.plan.target
        if weights:
            refuse(batch, weights, columns[weights] < 0, "is a negative weight")
        if exposure:
            refuse(batch, exposure, columns[exposure] < 0, "is a negative exposure")
        if exposure and target in columns and target not in self.levels:
            impossible = (columns[exposure] == 0) & (columns[target] > 0)
            if weights:
                impossible &= columns[weights] > 0
            refuse(
                batch,
                exposure,
                impossible,
                f"is zero exposure, yet {shown(target)} is above zero. No rate explains that",
            )

    def _check_total(self, batch: Batch, columns: dict[str, Array]) -> None:
        """A spreadsheet's closing row of totals would pass for one more observation, and swamp the others."""
        target = self.plan.target
        if self.kinds.get(target) != "number" or batch.lines is None:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            self._target_sum += float(np.nansum(columns[target]))
        row = batch.rows - 1 if batch.blank is None else len(np.trim_zeros(~batch.blank, "b")) - 1
        if row < 0 or batch.first + row < 2 or not self._target_sum:
            return
        if math.isclose(2 * float(columns[target][row]), self._target_sum, rel_tol=1e-3):
            for name, cells in batch.columns.items():
                if cells.text(row).casefold().rstrip(":") in _TOTALS:
                    raise InputError(
                        f"{batch.place(row, name)}: {shown(cells.text(row))} marks a row of totals, which is no "
                        "observation. Remove that row."
                    )
