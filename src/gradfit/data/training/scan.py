"""The one parse of a table: each batch is checked, made compact and stored, before the encoding is known."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from gradfit.data.readers.input import Input
from gradfit.data.training.checks import Copies, check_amounts
from gradfit.data.training.coded_numbers import find_codes, find_sentinels
from gradfit.data.training.findings import Findings
from gradfit.data.training.levels import SeenLevels
from gradfit.data.training.plan import Plan
from gradfit.data.training.type_inference import TypeConflict
from gradfit.data.types import dates
from gradfit.data.types.cells import Batch, Cells, Kind, Request
from gradfit.data.types.convert import Converter, level_of
from gradfit.data.types.kinds import are_padded_codes, is_identifier, kind_of, kind_of_texts, may_hold_codes
from gradfit.data.types.numerals import Markers
from gradfit.data.types.styles import Style
from gradfit.engine.arrays import Array
from gradfit.engine.sources.budget import SURELY_FITS, Budget
from gradfit.engine.sources.spill import Chunk, Store
from gradfit.errors import InputError, WarningNote
from gradfit.output.wording import listed, named, option, shown

MAX_LEVELS = 2_000_000
_BATCH_CELLS = 1 << 19
_MOST_FORESEEN = 500  # columns
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_CHUNKS = 2000, 200_000, 16
MATRIX = 0  # a chunk's key for its numeric features. Its other columns go by their names.


class Scan:
    """A column's kind is taken from the first batch in which it has anything. A later cell that disagrees raises
    ``TypeConflict``, unless the kind is among those inferred from the whole column: then the cell is refused.

    Text is stored as level numbers, and all else as float64 with NaN for what is missing.
    """

    def __init__(self, plan: Plan, store: Store, budget: Budget, inferred: dict[str, Kind]) -> None:
        self.plan, self.store, self._budget = plan, store, budget
        self.kinds: dict[str, Kind] = dict.fromkeys(plan.amounts, "number")
        self.inferred = inferred | self.kinds
        self.levels: dict[str, SeenLevels] = {}
        self.categorical = set(plan.categorical)
        self.identifiers: set[str] = set()  # their levels were too many to keep, so they can only be left out
        self.findings = Findings()
        self.copies = Copies(plan)
        self.gaps: Counter[str] = Counter()
        self.sizes: list[int] = []
        self._layouts: list[dict[str, int]] = []  # for each chunk, where the features stand in its matrix

    @property
    def ordered(self) -> dict[str, tuple[str, ...]]:
        return self.findings.ordered

    @property
    def examples(self) -> dict[str, list[str]]:
        return self.findings.examples

    @property
    def styles(self) -> dict[str, str]:
        return self.findings.stored_styles()

    def read(self, source: Input, converter: Converter, features: Sequence[str]) -> None:
        plan, drop = self.plan, source.options.bad_rows == "drop"
        names = list(dict.fromkeys([plan.target, *plan.amounts, *features]))
        texts = {name for name, kind in (self.inferred | self.kinds).items() if kind == "text"}
        as_text = frozenset({*self.categorical, *texts, *plan.documents})
        values = None if self._budget.limit is None else _BATCH_CELLS
        request, training = Request({}, as_text, markers=converter.markers.spellings, values=values), not self.sizes
        for batch in source.batches(list(dict.fromkeys([*names, *plan.documents])), request):
            numbers, gapped = self._numbers(batch, converter, names, drop)
            check_amounts(plan, batch, numbers, drop)
            self.copies.update(batch)
            kept = None if batch.blank is None else ~batch.blank
            rows = batch.rows if kept is None else int(np.count_nonzero(kept))
            if kept is not None:
                numbers = {name: column[kept] for name, column in numbers.items()}
            self.gaps.update({name: int(np.count_nonzero(np.isnan(numbers[name]))) for name in gapped})
            self.gaps.update({name: rows for name in names if name not in self.kinds})
            levels = self._level_numbers(batch, converter, [name for name in names if name in self.levels], kept)
            # A formula reads its columns one by one, which is faster when they are stored apart.
            numeric = [] if plan.formula.text else [name for name in features if name in numbers]
            as_given = kept is None and gapped.isdisjoint(numeric) and {*map(self.kinds.get, numeric)} == {"number"}
            matrix = batch.matrix(numeric) if batch.matrix and as_given else None
            self._keep(numbers | levels, numeric, matrix, rows, plan.document_arrays(batch, converter, kept))
            self.findings.add_batch(batch, rows)
        if training:
            self._examine(converter)

    def is_identifier(self, name: str) -> bool:
        """Whether a text column names the rows, and doesn't group them. All the rows that were read have a say."""
        if name in self.categorical or name in self.plan.named:
            return False
        if sketch := self.findings.sketches.get(name):
            if not is_identifier(sketch.distinct, sketch.rows):
                raise _too_many_levels(name, sketch.distinct)
            return True
        levels = self.levels[name]
        # A table of totals has one row for each group, and a weight or an exposure that says how large it is.
        grouped = (self.plan.weights or self.plan.exposure) and levels.distinct <= 10
        # However few the rows, a level for each would leave nothing for the numeric features to explain.
        saturates = levels.distinct == self.findings.rows > 2 and any(self._layouts)
        return not grouped and (saturates or is_identifier(levels.distinct, levels.rows))

    def notes(self) -> list[str]:
        """What was left out, read in a special way, or looks wrong. Call it once the whole table has been read."""
        self.findings.check()
        notes = self.findings.notes(self.plan.features, self.plan.target)
        both = [name for name, words in self.findings.gap_words.items() if len(words) > 1]
        if merged := [name for name in both if _are_abbreviations(self.levels[name].numbers)]:
            notes.append(
                WarningNote(
                    f"In {named(merged)}, both NA and an empty cell were taken as missing. If NA is a level, such as "
                    f"North America, pass the column to {option('categorical')}."
                )
            )
        return notes

    def levels_to_merge(self, later: "Scan") -> list[str]:
        """The columns whose levels both parts have kept. Call it after merging their findings."""
        self.identifiers |= later.identifiers
        for name in self.identifiers:
            for scan in (self, later):
                self.findings.sketches[name].absorb(scan.levels[name].sketch())
            self.levels[name] = SeenLevels()
        return [name for name in self.levels if name not in self.identifiers]

    def check_texts(self, names: Iterable[str]) -> None:
        """Raise a conflict for the columns that began with words, and turned out to be mostly numbers or dates."""
        conflicts = []
        for name in names if len(self.sizes) > 1 else ():
            if name not in self.categorical and name not in self.inferred:
                texts, counts = list(self.levels[name].numbers), self.levels[name].counts
                if kind_of_texts(texts, counts[: len(texts)], Markers(), self.plan.date_format) not in (None, "text"):
                    conflicts.append(name)
        if conflicts:
            raise TypeConflict(*conflicts)

    def column(self, index: int, chunk: Chunk, name: str) -> Array:
        """A stored column. Before its kind was known, it was all missing."""
        if name in chunk:
            return chunk[name]
        if name in self._layouts[index]:
            return chunk[MATRIX][:, self._layouts[index][name]]
        return np.zeros(self.sizes[index], np.int32) if name in self.levels else np.full(self.sizes[index], math.nan)

    def matrix(self, index: int, chunk: Chunk, names: Sequence[str]) -> Array:
        if list(self._layouts[index]) == names:
            return chunk[MATRIX]
        return joined([self.column(index, chunk, name) for name in names], self.sizes[index])

    def _numbers(
        self, batch: Batch, converter: Converter, names: list[str], drop: bool
    ) -> tuple[dict[str, Array], set[str]]:
        """The columns that aren't text, and the names of those that have gaps."""
        numbers, gapped = {}, set()
        for name in names:
            kind, cells = self._kind(batch, name, converter), batch.columns[name]
            if kind is None or kind == "text":
                continue
            if kind == "number" and self._may_be_text(name) and may_hold_codes(cells):
                raise TypeConflict(name)
            try:
                numbers[name], missing = converter.numbers(batch, name, kind, drop and name in self.inferred)
            except InputError as error:
                raise self._refusal(error, batch, converter, names[names.index(name) :]) from None
            if missing:
                gapped.add(name)
        return numbers, gapped

    def _may_be_text(self, name: str) -> bool:
        return (
            name not in self.inferred
            and name not in self.plan.quantities
            and not (name == self.plan.target and self.plan.numeric_target)
        )

    def _level_numbers(
        self, batch: Batch, converter: Converter, names: list[str], kept: Array | None
    ) -> dict[str, Array]:
        columns = {}
        for name in names:
            cells = batch.columns[name]
            texts, codes = cells.distinct()
            # In a declared category NA is a level like any other. Among a target's labels it must look like one.
            literal = name in self.categorical and (
                name != self.plan.target or _are_abbreviations({*texts, *self.levels[name].numbers} - {"NA"})
            )
            levels, _ = converter.levels(Cells(texts=texts, codes=codes), self.levels[name].numbers, literal)
            codes = codes if kept is None else codes[kept]
            if sketch := self.findings.sketches.get(name):
                sketch.add(levels, np.bincount(codes, minlength=len(levels)))
                continue
            columns[name] = self.levels[name].add(levels, codes)
            if cells.order and name not in self.findings.ordered:
                self.findings.ordered[name] = tuple(map(level_of, cells.order))
            if self.levels[name].counts[0] and not literal:
                words = {word for word in ("", "NA") if word in texts and (codes == texts.index(word)).any()}
                self.findings.gap_words.setdefault(name, set()).update(words)
            self._limit_levels(name)
        return {name: codes for name, codes in columns.items() if name not in self.identifiers}

    def _keep(
        self, columns: dict[str, Array], numeric: list[str], matrix: Array | None, rows: int, more: Chunk
    ) -> None:
        layout = {name: position for position, name in enumerate(numeric)}
        chunk: Chunk = {
            # A copy lets go of the reader's buffers, which a view would hold.
            name: values if values.flags.owndata else values.copy()
            for name, values in columns.items()
            if name not in layout or name in self.plan.amounts
        }
        chunk[MATRIX] = joined([columns[name] for name in numeric], rows) if matrix is None else matrix
        self._layouts.append(self._layouts[-1] if self._layouts and self._layouts[-1] == layout else layout)
        self.sizes.append(rows)
        self.store.append(chunk | more)

    def _examine(self, converter: Converter) -> None:
        """Record how the columns were written, and seek numbers that aren't quantities."""
        plan, findings, ranges = self.plan, self.findings, converter.ranges
        numeric = [name for name in ranges if self.kinds[name] == "number"]
        findings.styles = dict.fromkeys(numeric, Style()) | converter.styles
        findings.short_years = {name: set(years.values()) for name, years in converter.short_years.items()}
        findings.years = {
            name: (dates.year_of(low), dates.year_of(high))
            for name, (low, high) in ranges.items()
            if self.kinds[name] == "date"
        }
        for name in self.levels.keys() - self.categorical:
            levels = list(islice(self.levels[name].numbers, 1, _SAMPLE_ROWS))
            if all(map(str.isdecimal, levels)) and are_padded_codes(levels, converter.markers):
                findings.padded.add(name)
        if findings.rows and (names := [name for name in numeric if name not in plan.amounts]):
            sample, ends = self._sample(names), np.array([ranges[name] for name in names])
            findings.sentinels = find_sentinels(names, sample, ends, self._whole_column)
            codes = find_codes(names, sample, ends)
            findings.codes = [name for name in codes if name != plan.target and name not in plan.named]

    def _sample(self, names: Sequence[str]) -> Array:
        """Rows from all over the table, or all the rows of a small one."""
        chunks = [index for index, size in enumerate(self.sizes) if size]
        wanted = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names)), _SAMPLE_CHUNKS)
        chunks = chunks[:: 1 + len(chunks) // _SAMPLE_CHUNKS] if self.findings.rows > wanted else chunks
        share = wanted / sum(self.sizes[index] for index in chunks)
        parts = []
        for index in chunks:
            chunk, size, layout = self.store[index], self.sizes[index], self._layouts[index]
            rows = np.arange(size) if share >= 1 else _spread(math.ceil(share * size), size)
            part = np.empty((len(rows), len(names)))
            shared = [at for at, name in enumerate(names) if name in layout]
            part[:, shared] = chunk[MATRIX][rows][:, [layout[names[at]] for at in shared]]
            for at in set(range(len(names))).difference(shared):
                part[:, at] = self.column(index, chunk, names[at])[rows]
            parts.append(part)
        return np.concatenate(parts)

    def _whole_column(self, name: str) -> Iterator[Array]:
        return (self.column(index, self.store[index], name) for index in range(len(self.sizes)))

    def _refusal(self, error: InputError, batch: Batch, converter: Converter, names: list[str]) -> Exception:
        """For the first of these columns. It names the others with such a cell, so that one run shows them all."""
        others = []
        for name in names[1 : 1 + _MOST_FORESEEN]:
            try:
                if (kind := self._kind(batch, name, converter)) and kind != "text":
                    converter.numbers(batch, name, kind)
            except InputError:
                others.append(name)
        if conflicts := [name for name in (names[0], *others) if name not in self.inferred]:
            return TypeConflict(*conflicts)
        more = f" Other columns with a cell that can't be read: {listed([*map(shown, others)])}."
        return InputError(f"{error}{more * bool(others)}")

    def _kind(self, batch: Batch, name: str, converter: Converter) -> Kind | None:
        """None until the column has had anything in it."""
        if name in self.kinds:
            return self.kinds[name]
        cells = batch.columns[name]
        declared = name != self.plan.target and (name in self.categorical or cells.declared == "text")
        kind = (
            "text" if declared else self.inferred.get(name) or kind_of(cells, converter.markers, converter.date_format)
        )
        if kind is None:
            return None
        if name == self.plan.target and self.plan.numeric_target:
            kind = "number" if kind == "text" else kind
        elif name in self.categorical or cells.declared == "text":
            self.categorical.add(name)
            kind = "text"
        elif kind == "text" and name in self.plan.quantities:  # as for the hours 00 to 23, which would be codes
            digits = all(text.strip().isdecimal() or text in converter.markers for text in cells.distinct()[0])
            kind = "number" if digits else kind
        self.kinds[name] = kind
        if kind == "text":
            self.levels[name] = SeenLevels()
        return kind

    def _limit_levels(self, name: str) -> None:
        """Keep the levels within their limits, now that this column has gained some.

        A column that may be an identifier is only counted from then on. Its first rows can't show whether it is one.
        """
        if len(self.levels[name].numbers) - 1 > MAX_LEVELS:
            self._stop_keeping(name)
        while (held := sum(levels.size for levels in self.levels.values())) > SURELY_FITS:
            if held <= self._budget.shares.levels:
                return
            # A column whose values hardly repeat is likely to be left out anyway, so it goes first.
            unique = [each for each, levels in self.levels.items() if is_identifier(levels.distinct, levels.rows)]
            choices = [each for each in unique if self._is_optional(each)] or self.levels
            self._stop_keeping(max(choices, key=lambda each: self.levels[each].size))

    def _is_optional(self, name: str) -> bool:
        return name not in self.categorical and name not in self.plan.named and name != self.plan.target

    def _stop_keeping(self, name: str) -> None:
        levels = self.levels[name]
        self.check_texts([name])
        if not self._is_optional(name):
            raise _too_many_levels(name, levels.distinct)
        self.identifiers.add(name)
        self.findings.sketches[name] = levels.sketch()
        self.findings.examples[name] = list(islice(levels.numbers, 1, 51))
        self.levels[name] = SeenLevels()


def joined(columns: Sequence[Array], rows: int) -> Array:
    """Columns as one C-ordered matrix."""
    return np.stack(columns, axis=1) if columns else np.zeros((rows, 0))


def _too_many_levels(name: str, count: int) -> InputError:
    # Near the limit, a sketch's count may fall a little short of it.
    cause = f"the limit is {MAX_LEVELS:,}" if count > 0.95 * MAX_LEVELS else "they don't fit in the memory allowed"
    return InputError(
        f"Column {shown(name)} has at least {count:,} levels, and {cause}. Leave it out with {option('exclude')}."
    )


def _are_abbreviations(levels: Iterable[str]) -> bool:
    """Whether they are like EU and APAC, among which NA may be one more."""
    words = [level for level in islice(levels, 300) if level]
    return all(word.isupper() and len(word) <= 5 for word in words) and any(len(word) > 1 for word in words)


def _spread(count: int, rows: int) -> Array:
    """A row from each of so many equal runs. Its place there goes by the golden ratio, so as to follow no cycle."""
    edges = np.arange(count + 1) * rows // count
    return edges[:-1] + (np.arange(count) * (5**0.5 - 1) / 2 % 1 * np.diff(edges)).astype(np.intp)
