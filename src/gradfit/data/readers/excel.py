"""Excel and OpenDocument workbooks. Their cells are spelled out, so that one set of rules reads them and CSV."""

import datetime
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

import python_calamine as calamine

from gradfit.data.readers.files import File
from gradfit.data.readers.header import Hints, Row
from gradfit.data.readers.layout import TAIL_ROWS, LaidOutTable
from gradfit.data.types.cells import Batch, Request
from gradfit.data.types.spellings import loose
from gradfit.data.types.styles import find_decimal
from gradfit.errors import InputError
from gradfit.options import ReadOptions
from gradfit.output.wording import listed, option, shown

_BATCH_CELLS = 1 << 19
_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first cell, and of its last


class ExcelTable(LaidOutTable):
    def __init__(self, file: File, options: ReadOptions, hints: Hints) -> None:
        try:
            with file.opened() as stream, calamine.CalamineWorkbook.from_filelike(stream) as workbook:
                sheet = self._choose(workbook, file.origin, options.sheet, hints)
        except calamine.CalamineError as error:
            remedy = (
                f"A sheet reaches to its farthest cell, so delete any stray one, "
                f"or choose another with {option('sheet')}"
                if "limit" in str(error)
                else "If it is a ZIP archive, unpack it"
            )
            raise InputError(f"{file.origin} is not a readable workbook: {error}. {remedy}.") from None
        self.origin = f"{file.origin}, sheet {shown(sheet.name)}"
        if sheet.start is None or sheet.end is None or not sheet.height:
            raise InputError(f"{self.origin} is empty.")
        self._sheet = sheet
        self._merged = sorted(_merged_ranges(sheet))
        self._left, self._end = sheet.start[1], sheet.end[0] + 1
        skipped = max(options.skip or 0, sheet.start[0])
        rows = list(islice(self._rows_below(skipped, across=False), min(1000, 100 + _BATCH_CELLS // sheet.width)))
        # Numbers that were stored as text may have a decimal comma.
        typed = {cell for row in rows for cell in row if type(cell) is str}
        self.decimal = options.decimal or find_decimal(typed, "\t", hints.decimal) or "."
        self._above = skipped + self.lay_out([self._spelled(row) for row in rows], options, hints)

    def _rows_below(self, lines: int, across: bool) -> Iterator[list[object]]:
        """The rows, with a merged cell's value in each row that it covers.

        across: whether it fills each column too. It never does in a row with nothing else, which is a title or a note.
        """
        waiting, covering = deque(self._merged), list[tuple[int, int, int, object]]()
        rows: Iterator[Sequence[object]] = self._sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows):
            row: list[object] = list(cells)
            while waiting and waiting[0][0][0] <= number:
                (_, left), (bottom, right) = waiting.popleft()
                if 0 <= (left := left - self._left) < len(row):
                    covering.append((bottom, left, min(right + 1 - self._left, len(row)), row[left]))
            if covering := [merged for merged in covering if merged[0] >= number]:
                for _, left, _, value in covering:
                    row[left] = value
                if across and len(row) - row.count("") > 1:
                    for _, left, right, value in covering:
                        row[left:right] = [value] * (right - left)
            if number >= lines:
                yield row

    def _choose(
        self, workbook: calamine.CalamineWorkbook, origin: str, wanted: str | int | None, hints: Hints
    ) -> calamine.CalamineSheet:
        """The sheet asked for, else the first that has the columns expected, else the first with anything on it."""
        listing = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in listing]
        if wanted is not None:
            text = str(wanted)
            matches = [name for name in names if name == text] or [name for name in names if loose(name) == loose(text)]
            matches += [name for position, name in enumerate(names, 1) if str(position) == text]
            if not matches:
                raise InputError(f"{origin} has no sheet {shown(text)}. It has {listed([*map(shown, names)])}.")
            return _loaded(workbook, matches[0])
        listing.sort(key=lambda sheet: sheet.visible != calamine.SheetVisibleEnum.Visible)
        sheets = [_loaded(workbook, sheet.name) for sheet in listing]
        sheets = [sheet for sheet in sheets if sheet.height]
        if not sheets:
            raise InputError(f"{origin} is empty.")

        def merit(sheet: calamine.CalamineSheet) -> tuple[int, bool]:
            rows = sheet.to_python(nrows=60)
            return max(len(hints.names & {loose(str(cell)) for cell in row}) for row in rows), sheet.width > 1

        sheet = max(sheets, key=merit)
        if len(sheets) > 1:
            self.notes += (f"Read sheet {shown(sheet.name)} of {origin}. To read another, pass {option('sheet')}.",)
        return sheet

    def _spelled(self, row: list[object]) -> Row:
        if row.count("") == len(row):  # one stray cell can stretch a sheet over a million empty rows
            return [""] * len(row)
        return [_number(cell, self.decimal) if type(cell) is float else _text(cell) for cell in row]

    def _batches(self, request: Request) -> Iterator[Batch]:
        size = 1 + _BATCH_CELLS // len(self.names)
        below = self._rows_below(self._above, across=True)
        first, line, remaining = 0, self._above + 1, max(self._end - self._above, 0)
        while True:
            last = remaining < size + TAIL_ROWS
            rows = [self._spelled(row) for row in islice(below, remaining if last else size)]
            if last:
                self.ends_irregularly([row for row in rows if any(row)][-TAIL_ROWS:], first)
            batch = self.batch_of(rows, range(line, line + len(rows)), first, request, last)
            batch.from_workbook = True
            yield batch
            if last:
                return
            first, line, remaining = first + batch.rows, line + size, remaining - size


def _loaded(workbook: calamine.CalamineWorkbook, name: str) -> calamine.CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # in ODS
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: calamine.CalamineSheet) -> list[_Range]:
    try:
        return sheet.merged_cell_ranges
    except (calamine.MergedCellsNotSupported, calamine.MergedCellsNotLoaded):
        return []


def _number(cell: float, decimal: str) -> str:
    return repr(cell).removesuffix(".0").replace(".", decimal)


def _text(cell: object) -> str:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:06.3f}"
    return str(cell)
