"""Excel and OpenDocument workbooks. Their cells are spelled out, so that one set of rules reads them and CSV."""

import datetime
from collections.abc import Iterator
from itertools import islice
from typing import Any

import python_calamine as calamine

from gradfit.data.options import ReadOptions
from gradfit.data.readers.files import File
from gradfit.data.readers.layout import Hints, LaidOutTable
from gradfit.data.types.cells import Batch, Request
from gradfit.data.types.numerals import find_decimal
from gradfit.data.types.spellings import loose
from gradfit.errors import InputError
from gradfit.output.wording import listed, option, shown

_BATCH_CELLS = 1 << 19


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
        if not sheet.height:
            raise InputError(f"{self.origin} is empty.")
        self._sheet = sheet
        skipped = max(options.skip or 0, sheet.start[0])
        rows = list(islice(self._rows_below(skipped), min(1000, 100 + _BATCH_CELLS // sheet.width)))
        # Numbers that were stored as text may have a decimal comma.
        typed = {cell for row in rows for cell in row if type(cell) is str}
        self.decimal = options.decimal or find_decimal(typed, "\t", hints.decimal)
        self._above = skipped + self.lay_out([self._spelled(row) for row in rows], options, hints)

    def _rows_below(self, lines: int) -> Iterator[list[Any]]:
        return islice(self._sheet.iter_rows(preserve_errors=True), lines, None)

    def _choose(self, workbook: Any, origin: str, wanted: str | int | None, hints: Hints) -> Any:
        """The sheet asked for, else the first that has the columns expected, else the first with anything on it."""
        listing = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in listing]
        if wanted is not None:
            text = str(wanted)
            matches = [name for name in names if name == text] or [name for name in names if loose(name) == loose(text)]
            matches += [name for position, name in enumerate(names, 1) if str(position) == text]
            if not matches:
                raise InputError(f"{origin} has no sheet {shown(text)}. It has {listed([*map(shown, names)])}.")
            return workbook.get_sheet_by_name(matches[0], load_merged_cells=False)
        listing.sort(key=lambda sheet: sheet.visible != calamine.SheetVisibleEnum.Visible)
        sheets = [workbook.get_sheet_by_name(sheet.name, load_merged_cells=False) for sheet in listing]
        sheets = [sheet for sheet in sheets if sheet.height]
        if not sheets:
            raise InputError(f"{origin} is empty.")

        def merit(sheet: Any) -> tuple[int, bool]:
            rows = sheet.to_python(nrows=60)
            return max(len(hints.names & {loose(str(cell)) for cell in row}) for row in rows), sheet.width > 1

        sheet = max(sheets, key=merit)
        if len(sheets) > 1:
            self.notes += (f"Read sheet {shown(sheet.name)} of {origin}. To read another, pass {option('sheet')}.",)
        return sheet

    def _spelled(self, row: list[Any]) -> list[str]:
        if row.count("") == len(row):  # one stray cell can stretch a sheet over a million empty rows
            return row
        return [_number(cell, self.decimal) if type(cell) is float else _text(cell) for cell in row]

    def batches(self, request: Request) -> Iterator[Batch]:
        size = 1 + _BATCH_CELLS // len(self.names)
        below = self._rows_below(self._above)
        for first in range(0, self._sheet.end[0] + 1 - self._above or 1, size):
            rows, line = [self._spelled(row) for row in islice(below, size)], self._above + first + 1
            yield self.batch_of(rows, range(line, line + len(rows)), first, request)


def _number(cell: float, decimal: str) -> str:
    return repr(cell).removesuffix(".0").replace(".", decimal)


def _text(cell: Any) -> str:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:06.3f}"
    return str(cell)
