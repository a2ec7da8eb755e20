"""A table means the same however it is cut: into batches, files or a Dask frame's partitions."""

import numpy as np
import pandas as pd
import pytest
from data.reading import read

import gradfit
from gradfit.data.readers import layout
from gradfit.errors import InputError

WORDS = ["red", "green", "blue"]
COLUMNS = {
    "truth, then a word": (["true", "false"] * 60 + ["unknown"], ("x=false", "x=true", "x=unknown")),
    "digits, then truth": (["0", "1"] * 60 + ["TRUE"], ("x",)),
    "truth, then digits": (["false", "true"] * 60 + ["1"], ("x",)),
    "codes, then words": (["07"] * 70 + WORDS * 40, ("x=07", "x=blue", "x=green", "x=red")),
    "a date, then words": (["2024-01-01"] * 40 + ["never"] * 90, ("x=2024-01-01", "x=never")),
    "words, then numbers": (WORDS * 20 + [str(row) for row in range(90)], "row 1.*'red' is not a number"),
    "words, then dates": (["2024-01-01"] + ["soon"] * 50 + ["2024-01-02"] * 90, "row 2.*'soon' is not a date"),
    "numbers, then a word": ([str(row) for row in range(120)] + ["n.a"], "'n.a' is not a number"),
}


def frame_of(cells):
    return pd.DataFrame({"x": cells, "y": np.random.default_rng(0).normal(size=len(cells)).round(2)})


def in_partitions(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=6)


@pytest.mark.parametrize("cut", ["whole", "pieces", "files", "partitions"])
@pytest.mark.parametrize("case", COLUMNS)
def test_a_column_is_typed_by_all_its_cells(write, request, case, cut):
    cells, expected = COLUMNS[case]
    frame = frame_of(cells)
    data = write(frame.to_csv(index=False))
    if cut == "pieces":
        request.getfixturevalue("in_pieces")
    elif cut == "files":
        data = [write(frame[at : at + 30].to_csv(index=False), f"{at}.csv") for at in range(0, len(frame), 30)]
    elif cut == "partitions":
        data = in_partitions(frame)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            gradfit.fit(data, "y")
        return
    model = gradfit.fit(data, "y", intercept=False)
    assert tuple(model.names) == expected
    if expected == ("x",):
        assert model.coef == pytest.approx([frame.y[frame.x.isin(["1", "true", "TRUE"])].mean()])
    else:
        assert model.coef == pytest.approx(frame.groupby("x").y.mean().tolist())


def test_test_rows_have_no_say_in_a_kind(write):
    with pytest.raises(InputError, match="'maybe' is not true or false"):
        read(write("x,y\ntrue,1\nfalse,2\n"), test=write("x,y\nmaybe,1\nmaybe,2\nmaybe,2\n", "test.csv"))


@pytest.mark.parametrize("rows", [10, 3000])
def test_the_decimal_mark_may_first_show_late(write, rows):
    whole = "x;y\n" + "".join(f"{row};1\n" for row in range(rows))
    assert read(write(whole + "2,5;2\n")).column("x")[-1] == 2.5
    with pytest.raises(InputError, match=r"'1\.234' is ambiguous"):
        read(write(whole + "1.234;2\n"))


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.normal(size=60), "days": rng.uniform(1, 2, 60), "price": rng.uniform(1, 9, 60)})
    frame.loc[3, "price"] = np.nan
    return frame.assign(sold=rng.choice(["yes", "no"], 60))


@pytest.mark.parametrize("hold", [pd.DataFrame, in_partitions])
@pytest.mark.parametrize(
    ("column", "copy"),
    [
        ("price", lambda values: values.to_numpy()),
        ("price", lambda values: values.to_numpy(np.float32)),
        ("price", lambda values: values.rename("target")),
        ("price", np.log),
        ("sold", lambda values: values.tolist()),
        ("sold", lambda values: values.astype("category").rename("label")),
    ],
)
def test_the_target_never_predicts_itself(sales, hold, column, copy):
    model = gradfit.fit(hold(sales), copy(sales[column]))
    assert set(model.encoding.columns) == set(sales) - {column}
    assert f"Left out '{column}'" in " ".join(model.notes)


@pytest.mark.parametrize("role", ["weights", "offset", "exposure"])
def test_an_amount_given_as_values_is_like_one_given_by_name(sales, role):
    by_name, by_value = (read(sales, "price", **{role: given}) for given in ("days", sales.days.to_numpy()))
    assert by_value.names == by_name.names and f"repeats the {role}" in by_value.notes
    np.testing.assert_array_equal(by_value.X, by_name.X)


def test_what_is_no_copy_or_was_asked_for_stays(sales):
    almost = np.append(sales.area[:-1], 0)
    assert "area" in read(sales, almost).names
    assert "area" in gradfit.fit(in_partitions(sales), almost).names
    assert read(sales, sales.area.to_numpy(), features="area").names == ("area",)
    assert "ones" in read(sales.assign(ones=1.0), "price", weights=np.ones(60), intercept=False).names


@pytest.mark.parametrize("labels", [("no", "Yes"), ("No", "yes"), ("female", "Male"), ("No", "Yes")])
def test_case_does_not_choose_the_positive_class(write, labels):
    table = read(write("x,y\n" + f"1,{labels[1]}\n2,{labels[0]}\n"))
    assert (table.labels, table.y.tolist()) == (labels, [1, 0])


def test_spellings_of_a_label_are_one_class(write):
    table = read(write("x,y\n1,yes\n2,Yes\n3,YES \n4,no\0\n5,Yes\n6,NO\n7,no\n"))
    assert (table.labels, table.y.tolist()) == (("no", "Yes"), [1, 1, 1, 0, 1, 0, 0])
    assert "Taken as one level of 'y'" in table.notes


def test_too_many_columns_are_refused_before_any_is_typed(write, monkeypatch):
    monkeypatch.delattr(layout.LaidOutTable, "lay_out")
    with pytest.raises(InputError, match="200,001 columns, and the limit"):
        read(write("1," * 200_000 + "1\n"), 1)
