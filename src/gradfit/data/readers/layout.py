"""Tables that people lay out, as text or in a worksheet: telling their rows of data from all the other rows."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from gradfit.data.readers.header import MOST_TITLES, FirstRows, Hints, Row, filled_width
from gradfit.data.readers.names import column_names
from gradfit.data.readers.totals import Totals, find_totals, may_hold_totals
from gradfit.data.types.cells import Batch, Cells, Omission, Request, Table, place
from gradfit.data.types.kinds import is_value
from gradfit.data.types.spellings import loose, tidy
from gradfit.errors import InputError, WarningNote
from gradfit.options import ReadOptions
from gradfit.output.wording import counted, option, shown

TAIL_ROWS = 64  # in which footnotes and closing totals are sought
_MOST_LABEL_COLUMNS, _MOST_SUMMED_COLUMNS = 5, 50


class LaidOutTable(Table):
    """A table that comes as rows of text, and must be found among them."""

    def lay_out(self, rows: Sequence[Row], options: ReadOptions, hints: Hints) -> int:
        """Set the header and names from the first rows. Returns how many of those come before the data."""
        filled = [index for index, row in enumerate(rows[: 20 * MOST_TITLES]) if any(map(str.strip, row))]
        if not filled:
            below = f" below the lines that {option('skip')} passes over" if options.skip else ""
            raise InputError(f"{self.origin} is empty{below}.")
        self._first_rows = top = FirstRows([rows[index] for index in filled], hints, self.origin)
        after_gap = [index > 0 and index - 1 not in filled[:MOST_TITLES] for index in filled[:MOST_TITLES]]
        start = 0 if options.skip is not None else top.find_start(after_gap, options.header)
        self.header = top.is_header(start) if options.header is None else options.header
        first = top.rows[start]
        width = max(filled_width(first) if self.header else 0, top.reach(len(first)))
        self.names = column_names(
            [first[0].removeprefix("# "), *first[1:width]] if self.header else [""] * width, self.origin
        )
        self.row_labels = self.header and not first[0].strip()
        units = top.count_unit_rows(start) if self.header else 0
        if start:
            self.notes += (f"Passed over {counted(start, 'line')} above the table in {self.origin}.",)
        if units:
            example = shown(" | ".join(top.rows[start + 1]))
            self.notes += (f"Passed over {counted(units, 'row')} of units below the header: {example}.",)
        if not self.header:
            self.notes += (f"{self.origin} has no header, so its columns are named column1 to column{width}.",)
        # Joined files and printed pages repeat these rows. A header of numbers, or of one word, might be data.
        worded = not all(is_value(cell.strip()) for cell in first if cell.strip()) and (width > 1 or top.valued)
        self.headings = top.rows[: start + 1 + units] if self.header and worded else []
        self._drops_ragged = options.bad_rows == "drop"
        self._totals: Totals | None = None
        self._data_sample = top.rows[start + self.header + units :]
        return filled[start + units] + self.header

    @abstractmethod
    def _batches(self, request: Request) -> Iterator[Batch]:
        """Made by ``batch_of`` wherever a row is irregular. ``ends_irregularly`` sees the last rows before that."""

    def batches(self, request: Request) -> Iterator[Batch]:
        self._seek_totals(self._data_sample)
        for batch in self._batches(request):
            if self._totals and self._totals.unexplained:
                batch.notes += (
                    WarningNote(
                        f"{self._totals.unexplained} looks like a row of totals, but it is not the sum of the other "
                        "rows, so it was fitted as an observation. If it isn't one, remove it."
                    ),
                )
            yield batch

    def ends_irregularly(self, rows: Sequence[Row], first: int) -> bool:
        """Whether the table's last rows have footnotes. It also seeks totals, before the batch from row ``first``."""
        if self._totals is None and (found := self._seek_totals(rows)) and min(found) < first:
            raise InputError(
                f"{place(self.origin, min(found), None)} is the sum of other rows. Remove the rows of subtotals."
            )
        return any(map(self._first_rows.is_footnote, [row for row in rows if any(map(str.strip, row))][-8:]))

    def has_totals(self, first: int, rows: int) -> bool:
        return (
            self._totals is not None
            and bool(self._totals.rows)
            and not self._totals.rows.isdisjoint(range(first, first + rows))
        )

    def _seek_totals(self, rows: Sequence[Row]) -> set[int]:
        """If these rows suggest any, read the whole table to find them."""
        top, width = self._first_rows, len(self.names)
        numbers = [at for at in top.numeric if at < width][:_MOST_SUMMED_COLUMNS]
        labels = [at for at in range(min(width, 100)) if at == 0 or at not in top.valued][:_MOST_LABEL_COLUMNS]
        if self._totals is not None or not numbers:
            return set()
        rows = [row for row in rows if len(row) >= width and (row[numbers[0]] or any(row[at] for at in numbers))]
        if not may_hold_totals(rows, labels, numbers, self.decimal):
            return set()
        self._totals = Totals()
        request = Request({self.names[at]: at for at in sorted({*labels, *numbers})})
        names = [[self.names[at] for at in positions] for positions in (labels, numbers)]
        self._totals = find_totals(self._batches(request), *names)
        return self._totals.rows

    def batch_of(self, rows: list[Row], lines: Sequence[int], first: int, request: Request, last: bool) -> Batch:
        """These rows as a batch. One that is no observation becomes blank, and so keeps its place among predictions."""
        width, batch = len(self.names), Batch(self.origin, first, 0, {})
        if repeats := self._repeated_headings(rows):
            where = f"{self.origin}, line {lines[min(repeats)]}"
            batch.count_left_out(Omission.HEADER, len(repeats), where)
            lines = [line for index, line in enumerate(lines) if index not in repeats]
            rows = [row for index, row in enumerate(rows) if index not in repeats]
        batch.rows, batch.lines = len(rows), lines

        def leave_out(indices: Sequence[int], reason: Omission) -> None:
            for index in indices:
                batch.count_left_out(reason, 1, f"{self.origin}, line {lines[index]}")
                rows[index] = [""]

        if self._totals:
            leave_out([at for at in range(len(rows)) if first + at in self._totals.rows], Omission.TOTAL)
        if last and width > 1:
            leave_out(self._first_rows.find_footnotes(rows, lines), Omission.FOOTNOTE)
        if set(map(len, rows)) - {width}:
            ragged = [
                at for at, row in enumerate(rows) if (filled := filled_width(row)) and not filled <= width <= len(row)
            ]
            if ragged and not self._drops_ragged:
                raise self._ragged(rows[ragged[0]], place(self.origin, first + ragged[0], lines[ragged[0]]))
            leave_out(ragged, Omission.RAGGED)
            rows = [row if len(row) >= width else [""] * width for row in rows]
        blank = np.array([not (row[0].strip() or "".join(row).strip()) for row in rows], bool)
        columns = list(zip(*rows, strict=False)) or [()] * width
        batch.columns = {name: Cells(texts=columns[at], decimal=self.decimal) for name, at in request.columns.items()}
        batch.blank = blank if blank.any() else None
        if request.kept:
            from gradfit.data.arrow_arrays import text_array

            batch.written = {name: text_array(*columns[at]) for name, at in request.kept.items()}
        return batch

    def _repeated_headings(self, rows: Sequence[Row]) -> set[int]:
        found: set[int] = set()
        for heading in self.headings:
            at, cells = filled_width(heading) - 1, _compared(heading)
            key = heading[at].strip()
            suspects = (index for index, row in enumerate(rows) if len(row) > at and key in row[at])
            found.update(index for index in suspects if _compared(rows[index]) == cells)
        return found

    def _ragged(self, row: Row, where: str) -> InputError:
        return InputError(
            f"{where} has {counted(len(row), 'cell')} where the table has {len(self.names)}: {shown(' | '.join(row))}. "
            f"Correct it, put quotes round a cell that holds the separator, or leave such rows out with "
            f"{option('bad_rows', 'drop')}. If the table was misread, pass {option('sep')} or {option('skip')}."
        )


def _compared(row: Row) -> list[str]:
    # A byte-order mark that joining left in the middle of a file also keeps the quotes after it from being read.
    return [loose(tidy(cell).strip('"')) for cell in row[: filled_width(row)]]
