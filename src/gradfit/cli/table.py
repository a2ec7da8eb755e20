"""The table of coefficients as a CSV or Excel file."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

from gradfit.errors import InputError
from gradfit.output.atomic import replacing

if TYPE_CHECKING:
    from gradfit.model.result import Model
    from gradfit.model.table import Columns

_EXCEL_ROWS = 1_048_575  # below the heading
_WIDEST_COLUMN = 50


def check_table_name(path: str | None) -> None:
    if path is not None and PurePath(path).suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"--table {path!r}: a table is written as .csv or .xlsx.")


def write_table(model: Model, path: str, exponentiate: bool) -> None:
    from gradfit.model.table import coefficient_columns

    columns = coefficient_columns(model, exponentiate, 0.95)
    (_write_excel if path.lower().endswith(".xlsx") else _write_csv)(columns, path)


def _write_csv(columns: Columns, path: str) -> None:
    import numpy as np
    import pyarrow as pa

    from gradfit.cli.csv_lines import csv_lines
    from gradfit.data.arrow_arrays import number_array, text_array

    arrays = [
        text_array(*values) if isinstance(values, list) else number_array(values, ~np.isnan(values))
        for values in columns.values()
    ]
    with replacing(path) as file:
        file.write(f"{','.join(columns)}\n".encode())
        file.write(csv_lines(",", pa.Table.from_arrays(arrays, list(columns))))


def _write_excel(columns: Columns, path: str) -> None:
    import math

    import xlsxwriter

    if len(columns["name"]) > _EXCEL_ROWS:
        raise InputError(f"The table has {len(columns['name']):,} rows, which is more than Excel holds. Write a .csv.")
    with replacing(path) as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("coefficients")
        sheet.write_row(0, 0, list(columns), book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for place, values in enumerate(columns.values()):
            width = 12
            for row, value in enumerate(values, 1):
                if isinstance(value, str):  # as a string, it is never taken for a formula or a link
                    sheet.write_string(row, place, value)
                    width = max(width, len(value) + 2)
                elif math.isfinite(value):
                    sheet.write_number(row, place, value)
            sheet.set_column(place, place, min(width, _WIDEST_COLUMN))
