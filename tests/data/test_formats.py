"""Frames, Parquet, Excel and LIBSVM."""

import datetime
import decimal
import random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.reading import arrays, encode, read
from sklearn.datasets import load_svmlight_file

from gradfit.data import is_table
from gradfit.errors import InputError

COLUMNS = {
    "n": [1, 2, None, 4, 5],
    "flag": [True, False, True, True, False],
    "day": [datetime.date(1970, 1, day) for day in (2, 3, 4, 5, 6)],
    "moment": [datetime.datetime(1970, 1, 1, hour) for hour in (6, 12, 0, 18, 0)],
    "clock": [datetime.time(hour, 30) for hour in range(5)],
    "town": ["a", None, "b", "b", "b"],
    "y": [0.5, 1.5, 2.5, 3.5, 4.5],
}
NAMES = ("n", "flag", "day", "moment", "clock", "town=a", "town=(missing)")
EXPECTED = [[1, 1, 1, 0.25, 0.5, 1, 0], [2, 0, 2, 0.5, 1.5, 0, 1], [4, 1, 4, 0.75, 3.5, 0, 0], [5, 0, 5, 0, 4.5, 0, 0]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def parquet(path, table):
    pq.write_table(table, path / "data.bin", row_group_size=2)
    return path / "data.bin"


FORMS = {
    "pandas": lambda path: pd.DataFrame(COLUMNS, index=list("vwxyz")),
    "pandas nullable": lambda path: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas objects": lambda path: pd.DataFrame(COLUMNS, dtype=object),
    "pandas on Arrow": lambda path: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda path: pd.DataFrame(COLUMNS).astype({"town": "category"}),
    "polars": lambda path: pl.DataFrame(COLUMNS),
    "polars lazy": lambda path: pl.LazyFrame(COLUMNS).cast({"town": pl.Categorical}),
    "arrow": lambda path: pa.concat_tables([pa.table(COLUMNS)] * 2).slice(5),
    "arrow batch": lambda path: pa.record_batch(COLUMNS),
    "parquet": lambda path: parquet(path, pa.Table.from_pandas(pd.DataFrame(COLUMNS, index=list("vwxyz")))),
    "excel": lambda path: workbook(path, data=[["Title"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]),
    "csv": lambda path: pl.DataFrame(COLUMNS).write_csv(path / "data.csv") or path / "data.csv",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_rows_and_encoding(tmp_path, form):
    data = FORMS[form](tmp_path)
    assert is_table(data)
    table = read(data)
    assert (table.names, table.X.tolist()) == (NAMES, EXPECTED)
    rows = encode(read(pa.table(COLUMNS)).encoding, data, keep="town")
    assert rows.unusable == [False, False, True, False, False]
    assert np.delete(rows.X, 2, axis=0).tolist() == EXPECTED
    assert rows.kept["town"][2:] == ["b"] * 3


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_arrays_may_go_with_a_frame(library):
    frame = library({"x": [1.0, None, 3.0], "y": [4, 5, 6]})
    table = read(frame, pd.Series(["no", "no", "yes"], name="sold"), weights=[1, 2, 3], exposure=np.full(3, np.e))
    assert (table.names, table.target, table.labels) == (("x", "y"), "sold", ("no", "yes"))
    assert (table.y.tolist(), table.weights.tolist(), table.offset.tolist()) == ([0, 1], [1, 3], [1, 1])
    assert table.exposure
    assert table.encoding.exposure is None
    assert arrays(read(frame, [7, 8, 9], test=(frame, [1, 2, 3])).held_out).y.tolist() == [1, 3]
    with pytest.raises(InputError, match=r"3 rows, but the target has shape \(2,\)"):
        read(frame, [1, 2])


def test_a_numeric_frame_is_not_copied():
    frame = pd.DataFrame(np.arange(12.0).reshape(4, 3))
    table = read(frame, np.arange(4))
    assert table.names == ("0", "1", "2")
    assert np.shares_memory(next(table.source.visit()).dense, frame.to_numpy())


def test_markers_apply_to_typed_numbers():
    frame = pd.DataFrame({"x": np.array([1, -99.9, 3], np.float32), "y": [1, 2, 3]})
    assert read(frame, na=-99.9).column("x") == [1, 3]


def test_declared_categories_and_long_codes_stay_distinct():
    frame = pa.table(
        {"g": pa.array([3, 1, 3, 3]).dictionary_encode(), "id": [2**60, 2**60 + 1, None, 2**60], "y": [1] * 4}
    )
    assert read(frame, categorical="id").names == ("g=1", f"id={2**60 + 1}", "id=(missing)")


def test_periods_intervals_and_very_long_integers():
    frame = pd.DataFrame(
        {"month": pd.period_range("1970-01", periods=3, freq="M"), "band": pd.cut([1, 2, 9], [0, 5, 10])}
    )
    table = read(frame, [1, 2, 3])
    assert (table.names, table.column("month")) == (("month", "band=(5, 10]"), [0, 31, 59])
    assert read(pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128)}), [1, 3]).column("x") == [1, 2]


def test_odd_columns_of_a_frame():
    assert read(pa.table({"x": [decimal.Decimal("1.10"), decimal.Decimal("2.3")], "y": [1, 2]})).column("x") == [
        1.1,
        2.3,
    ]
    for cells, message in [
        ([1, 2.5, "oops"], "row 3, column 'x': 'oops' is not a number"),
        ([1, np.inf, 2], "row 2, column 'x': 'inf' is infinite"),
        ([[1], [2], [3]], "'x' holds 'list"),
        ([1j, 2j, 3j], "'x'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(pd.DataFrame({"x": cells, "y": [1, 2, 3]}))
    with pytest.raises(InputError, match="has no rows"):
        read(pd.DataFrame({"x": [], "y": []}))
    with pytest.raises(InputError, match="repeats a column"):
        read(pd.DataFrame([[1, 2]], columns=["y", "y"]))


def test_an_excel_error_is_named_and_not_taken_for_a_gap(tmp_path):
    with pytest.raises(InputError, match=r"sheet 'data', row 2 \(line 4\), column 'x': '#DIV/0!'"):
        read(workbook(tmp_path, data=[[], ["x", "y"], [1, 2], ["#DIV/0!", 3], [4, 5]]))


def test_a_sheet_is_read_from_where_it_starts_and_a_far_stray_cell_is_explained(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for line, row in enumerate([("x", "y"), (1, 2), (2, 5), (3, "oops")], 4):
        workbook.active[f"C{line}"], workbook.active[f"D{line}"] = row
    workbook.create_sheet("blank")
    workbook.save(path)
    assert read(path, na="oops").y.tolist() == read(path, na="oops", skip=2).y.tolist() == [2, 5]
    with pytest.raises(InputError, match=r"row 3 \(line 7\)"):
        read(path)
    with pytest.raises(InputError, match="is empty"):
        read(path, sheet="blank")
    workbook.active["XFD1048576"] = " "
    workbook.save(path)
    with pytest.raises(InputError, match="farthest cell"):
        read(path)


def test_a_parquet_checksum_is_checked(tmp_path):
    path = tmp_path / "rows.parquet"
    table = pa.table({"x": [1.0, 2.0, 3.0], "y": [2.0, 5.25, 9.0]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(5.25).tobytes(), np.float64(6.25).tobytes()))
    with pytest.raises(InputError, match="checksum"):
        read(path)


def test_excel_numbers_stored_as_text(tmp_path):
    assert read(workbook(tmp_path, data=[["x", "y"], ["1,5", 2], [2.25, 3]])).column("x") == [1.5, 2.25]


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path, about=[["Read me", "first"]], old=[["x", "y"], [1, 2]], new=[["x", "y"], [3, 4]])
    table = read(path)
    assert table.y.tolist() == [2]
    assert "Read sheet 'old'" in table.notes
    assert read(path, sheet="NEW").y.tolist() == read(path, sheet=4).y.tolist() == [4]
    with pytest.raises(InputError, match=r"no sheet 'other'. It has 'Sheet', 'about'"):
        read(path, sheet="other")


SPARSE = "# about\r\n+1 qid:7 1:0.5 3:-2e-1 # 9:9\r\n-1\r\n\r\n2.5\t4:1  2:3 \r\n"


def test_libsvm(write, either_parser):
    table = read(write(SPARSE * 20), None)
    assert table.names == ("x1", "x2", "x3", "x4")
    assert table.X.tolist() == [[0.5, 0, -0.2, 0], [0, 0, 0, 0], [0, 3, 0, 1]] * 20
    assert table.y.tolist() == [1, -1, 2.5] * 20
    assert read(write("1 0:2 2:1\n"), None).X.tolist() == [[2, 0, 1]]


def test_libsvm_for_testing_and_predicting(write):
    table = read(write(SPARSE), None, test=write("1 2:1 9:1\n", "test"))
    assert arrays(table.held_out).X.tolist() == [[0, 1, 0, 0]]
    rows = encode(table.encoding, write("1:1 9:1\n0 4:2\n"))
    assert (rows.X.tolist(), rows.unseen) == ([[1, 0, 0, 0], [0, 0, 0, 2]], {"index": 1})
    assert read(write(SPARSE * 4), None, holdout=0.25).held_out.rows == 3
    with pytest.raises(InputError, match="fitted to LIBSVM text"):
        encode(table.encoding, write("x1,x2\n1,2\n"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "'2:x' is not"),
        ("1 2:nan", "'2:nan' is not"),
        ("1 2: 3", "'2:' is not"),
        ("1 2:3:4", "'2:3:4' is not"),
        ("1 5", "'5' is not"),
        ("1 1.5:2", "'1.5:2' is not"),
        ("1 2:1 2:3", "index 2 appears twice"),
        ("2:1", "the label '2:1'"),
        ("1,2 3:1", "the label '1,2'"),
        ("1 99999999999:1", "above the limit"),
    ],
)
def test_a_faulty_libsvm_line_is_named(write, either_parser, line, message):
    with pytest.raises(InputError, match=f"line 101: .*{message}"):
        read(write(SPARSE * 20 + line + "\n1 1:1\n"), None)


def test_damaged_libsvm_is_refused_or_read_as_scikit_learn_reads_it(write):
    rng = random.Random(0)
    agreed = 0
    for _ in range(150):
        text = list("1 1:0.5 3:2 12:-1\n-1 2:1e1 4:7\n")
        text[rng.randrange(len(text))] = rng.choice(["", " ", ":", "\n", "#", "7", "-", "e", ".", "\x01"])
        path = write("1 1:1 2:1\n" + "".join(text))
        try:
            table = read(path, None)
            X, y = load_svmlight_file(path)
        except ValueError:
            continue
        assert (table.X.tolist(), table.y.tolist()) == (X.toarray().tolist(), y.tolist())
        agreed += 1
    assert agreed > 25
