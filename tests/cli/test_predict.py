import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import gradfit
from gradfit.cli.csv_lines import csv_lines
from gradfit.data.terms import apply


@pytest.fixture
def line(cli):
    """Saves y = 1 + 2x as line.json."""
    gradfit.fit(pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]}), "y").save("line.json")


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_every_format_holds_the_predictions_to_the_bit(cli, output):
    cli("fit diabetes.csv --target Y --save model.json")
    assert cli(f"predict model.json diabetes.csv --keep Y --output {output}").code == 0
    if output.endswith("parquet"):
        table = pd.read_parquet(output)
    else:
        table = pd.read_csv(output, sep="\t" if "tsv" in output else ",", converters={"prediction": float})
    assert list(table) == ["Y", "prediction"] and table.Y.astype(int).equals(pd.read_csv("diabetes.csv").Y)
    assert np.array_equal(table.prediction, gradfit.load("model.json").predict("diabetes.csv"))


def test_labels_probabilities_and_reports(cli):
    Path("train.csv").write_text("x,kind,y\n" + "1,a,-1\n2,a,1\n3,b,-1\n4,a,1\n2,b,1\n3,a,-1\n1,a,-1\n")
    Path("new.csv").write_text("KIND,id,x\nb,007,9\nzebra,008,-9\na,009,\n")
    cli("fit train.csv --target y --save model.json")
    ending = cli("predict model.json new.csv --keep id")
    header, first, second, third = rows_of(ending.out)
    assert header == ["id", "prediction", "probability_-1", "probability_1"]
    assert (first[:2], second[:2], third) == (["007", "1"], ["008", "-1"], ["009", "", "", ""])
    with pytest.warns(gradfit.DataWarning):
        assert [*map(float, first[2:])] == gradfit.load("model.json").predict_proba("new.csv")[0].tolist()
    assert ending.code == 0 and "1 of 3 rows: missing 'x'" in ending.err and "'kind' in 1 row" in ending.err


def test_a_lone_empty_prediction_is_still_a_row(cli, line):
    Path("new.csv").write_text("x,z\n1,0\nNA,0\n2,0\n")
    predictions = pd.read_csv(io.StringIO(cli("predict line.json new.csv").out)).prediction
    np.testing.assert_allclose(predictions, [3, np.nan, 5])


def test_a_file_without_rows_gives_a_header(cli, line):
    Path("new.csv").write_text("x,id\n")
    assert cli("predict line.json new.csv --keep id").out == "id,prediction\n"


def test_formulas_stay_text_in_cells_headers_and_labels(cli):
    gradfit.fit([0, 1, 2, 3], ["=no", "@yes", "=no", "@yes"], names=["x"]).save("model.json")
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1", '=A1&","', "-1\n=2", "＝1"]
    harmless = ["-1", "+2.5e-3", "-", "a=b", 'say "hi", twice', "two\nlines", "a;=1", "北京"]
    pd.DataFrame({"=id": risky + harmless, "x": 9, "prediction": -1}).to_parquet("new.parquet")
    out = cli("predict model.json new.parquet --keep =id,prediction").out
    header, *rows = rows_of(out)
    assert header[:3] == ["'=id", "prediction", "prediction_"] and '"a;=1"' in out
    assert [row[0] for row in rows] == [f"'{text}" for text in risky] + harmless
    assert {(row[1], row[2]) for row in rows} == {("-1", "'@yes")}
    cli("predict model.json new.parquet --keep =id -o out.parquet")
    assert pd.read_parquet("out.parquet")["=id"].tolist() == risky + harmless


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_batches_and_files_keep_their_order(cli, line, monkeypatch, output):
    monkeypatch.setattr(apply, "_BATCH_CELLS", 40)
    monkeypatch.setattr("gradfit.cli.writers._CELLS_AT_ONCE", 14)
    for part, start in enumerate((0, 100)):
        numbers = np.arange(start, start + 100 + 200 * part)
        pd.DataFrame({"x": numbers, "id": pd.Categorical(map("r{}".format, numbers))}).to_parquet(f"part{part}.parquet")
    assert cli(f"predict line.json part*.parquet --keep id -o {output}").code == 0
    table = (pd.read_csv if output.endswith("csv") else pd.read_parquet)(output)
    np.testing.assert_allclose(table.prediction, 1 + 2 * np.arange(400))
    assert table.id.tolist() == [f"r{number}" for number in range(400)]


def test_parquet_has_nulls_and_typed_labels(cli):
    gradfit.fit([0, 1, 2, 3], [False, True, False, True], names=["x"]).save("model.json")
    Path("new.csv").write_text("x,z\n9,0\n,0\n")
    cli("predict model.json new.csv -o out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["prediction"].to_pylist() == [True, None]
    assert [row[0] for row in rows_of(cli("predict model.json new.csv").out)] == ["prediction", "True", ""]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("line.json ten_points.csv -o ten_points.csv", "overwrite an input"),
        ("line.json ten_points.csv -o line.json", "overwrite an input"),
        ("line.json ten_points.csv -o out.xlsx", ".csv, .tsv"),
        ("line.json ten_points.csv --keep id -o old.csv", "no column 'id'"),
        ("line.json diabetes.csv -o old.csv", "no column 'x'"),
        ("line.json ten_points.csv spoilt.csv -o old.csv", "oops"),
        ("line.json ten_points.csv spoilt.csv -o new.parquet", "oops"),
        ("ten_points.csv line.json", "not a gradfit model"),
    ],
)
def test_a_refusal_changes_no_file(cli, line, words, cause):
    Path("old.csv").write_text("old")
    Path("spoilt.csv").write_text("x,y\n1,2\noops,3\n")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    ending = cli(f"predict {words}")
    assert (ending.code, ending.out) == (2, "") and cause in ending.err
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_batches_are_cut_to_suit_the_number_of_classes(cli, monkeypatch):
    with open("kinds.csv", "w") as file:
        file.write("id,x,y\n" + "".join(f"r{i},{i % 7 or ''},{'abc'[i % 3]}\n" for i in range(50)))
    cli("fit kinds.csv --target y --save model.json")
    whole = cli("predict model.json kinds.csv --keep id")
    monkeypatch.setattr("gradfit.model.prediction._SCORES_AT_ONCE", 3 * 8)
    assert cli("predict model.json kinds.csv --keep id") == whole and "8 of 50 rows" in whole.err


def test_floats_are_written_to_the_bit_beside_gaps_and_infinities():
    values = [0.1, -0.0, 5e-324, 1e-7, 1.7976931348623157e308, 1e21, 151.0, None, float("inf"), -1 / 3]
    table = pyarrow.table({"a": values, "b": values[::-1]})
    for start in (0, 8, 9):
        rows = [line.split("\t") for line in csv_lines("\t", table[start:]).to_pybytes().decode().splitlines()]
        expected = list(zip(values, values[::-1], strict=True))[start:]
        assert [tuple(float(cell) if cell else None for cell in row) for row in rows] == expected


@pytest.mark.parametrize(
    ("row", "advice"),
    [("2024-01-05,oops", "or empty the cell"), ("2024-01-05,inf", "or empty the cell"), ("45547,1", "as dates")],
)
def test_a_bad_cell_gets_only_advice_that_predict_can_follow(cli, row, advice):
    Path("old.csv").write_text("day,x,y\n2024-01-01,1,2\n2024-01-02,3,3\n2024-01-04,2,7\n2024-01-09,2,1\n")
    Path("new.csv").write_text(f"day,x\n{row}\n")
    cli("fit old.csv --target y --save dated.json")
    said = cli("predict dated.json new.csv").err
    assert advice in said and "--" not in said


def test_intervals_are_those_of_statsmodels_and_empty_where_there_is_no_prediction(cli):
    formulas = pytest.importorskip("statsmodels.formula.api")
    cli("fit diabetes.csv --target Y --features BMI --save model.json")
    Path("new.csv").write_text("id,BMI\n1,20\n2,\n3,35\n")
    found = pd.read_csv(io.StringIO(cli("predict model.json new.csv --interval observation --level 0.8").out))
    peer = formulas.ols("Y ~ BMI", pd.read_csv("diabetes.csv")).fit().get_prediction(pd.DataFrame({"BMI": [20, 35]}))
    np.testing.assert_allclose(found.loc[[0, 2], ["low", "high"]], peer.conf_int(obs=True, alpha=0.2))
    assert found.loc[1].isna().all()
