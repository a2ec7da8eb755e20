"""Dicts, streams and Parquet folders, and the targets that are given beside a frame or an array."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from data.reading import encode, read

import gradfit
from gradfit.errors import InputError

SHOPS = pd.DataFrame({"shop": ["a", "b/c"] * 3, "x": [1, 2, 3, 4, 5, 7]}).assign(y=lambda t: t.x + 10 * (t.shop != "a"))


def one_shot(table):
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(2)))


HOLDERS = {
    "lists": lambda: SHOPS.to_dict("list"),
    "arrays and series": lambda: {"shop": SHOPS.shop, "x": SHOPS.x.to_numpy(), "y": pl.Series(SHOPS.y)},
    "reader": lambda: one_shot(pa.table(SHOPS)),
    "dataset": lambda: pyarrow.dataset.dataset(pa.table(SHOPS)),
    "scanner": lambda: pyarrow.dataset.dataset(pa.table(SHOPS)).scanner(),
    "duckdb": lambda: pytest.importorskip("duckdb").from_df(SHOPS),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_dicts_and_streams_fit_and_predict(holder):
    model = gradfit.fit(HOLDERS[holder](), "y")
    assert dict(zip(model.names, model.coef, strict=True)) == pytest.approx({"x": 1, "shop=b/c": 10})
    assert model.predict(HOLDERS[holder]()) == pytest.approx(SHOPS.y.to_numpy())


def test_a_stream_is_read_again_when_late_cells_change_a_type():
    assert len(read(one_shot(pa.table({"x": [*"1212", *"abcab"], "y": range(9)}))).names) == 4
    with pytest.raises(InputError, match="stream has no rows"):
        read(one_shot(pa.table(SHOPS)[:0]))
    with pytest.raises(InputError, match="With a stream, the target must be a column"):
        read(one_shot(pa.table(SHOPS)), [1] * 6)


def test_a_dict_with_gaps_or_unequal_columns():
    assert read({"g": ["a", "a", None, np.nan, "a"], "x": [1, None, 2, 3, 4], "y": range(5)}).X.tolist() == [
        [1, 0],
        [2, 1],
        [3, 1],
        [4, 0],
    ]
    with pytest.raises(InputError, match=r"2 rows, but column 'y' has shape \(3,\)"):
        read({"x": [1, 2], "y": [1, 2, 3]})


@pytest.mark.parametrize("way", ["folder", "glob", "list"])
def test_partition_folders_are_columns(tmp_path, way):
    folder = tmp_path / "run=1" / "parts"
    SHOPS.assign(year=[2020, 2020, 2021, 2021, 2022, 2022]).to_parquet(folder, partition_cols=["year", "shop"])
    (folder / "_SUCCESS").touch()
    data = {"folder": folder, "glob": folder / "**" / "*.parquet", "list": sorted(folder.rglob("*.parquet"))}[way]
    table = read(data)
    assert table.names == ("x", "year", "shop=b/c")
    assert table.X.tolist() == [[x, 2020 + row // 2, row % 2] for row, x in enumerate(SHOPS.x)]
    assert encode(table.encoding, data, keep="shop").kept["shop"] == SHOPS.shop.tolist()


def test_a_folder_of_other_files_is_refused(write, tmp_path):
    write("x,y\n1,2\n")
    with pytest.raises(InputError, match=r"data\.csv' in it is not a Parquet file"):
        read(tmp_path)


def test_a_saved_index_is_a_column_only_when_it_is_named(tmp_path):
    SHOPS.set_axis(pd.Index([9, 4, 7, 1, 3, 8], name="row")).to_parquet(path := tmp_path / "indexed.parquet")
    assert read(path).names == read(SHOPS).names
    named = read(path, features="row，x")
    assert named.column("row") == encode(named.encoding, path).X[:, 0].tolist() == [9, 4, 7, 1, 3, 8]


def test_indexes_that_disagree_are_refused():
    shuffled = SHOPS.iloc[[3, 1, 0, 5, 4, 2]]
    for data, target, options in [
        (shuffled[["x"]], SHOPS.y, {}),
        (shuffled.x, SHOPS.y, {}),
        (SHOPS, "y", {"weights": shuffled.x}),
        ({"x": SHOPS.x, "y": shuffled.y}, "y", {}),
        (SHOPS[["x"]].drop(1), SHOPS.y.drop(3), {}),
    ]:
        with pytest.raises(InputError, match=r"index of .* differs"):
            gradfit.fit(data, target, **options)
    for target in (2 * SHOPS.y[::2], pd.Series([2, 6, 10]), np.array([2, 6, 10])):
        assert gradfit.fit(SHOPS[["x"]][::2], target).coef == pytest.approx([2])


@pytest.mark.parametrize("values", [[3.0, 5, -9999, 9, 11, 15], [3, 5, -9999, 9, 11, 15]])
def test_a_masked_target_is_missing(values):
    model = gradfit.fit(SHOPS[["x"]], np.ma.masked_equal(values, -9999))
    assert (model.rows, *model.coef) == pytest.approx((5, 2))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_one_column_frame_names_the_target(library):
    table = read(SHOPS, library({"y": np.log(SHOPS.y.to_numpy())}))
    assert table.names == ("x", "shop=b/c")


OUTCOME = ["healthy", "healthy", "case", "case", "healthy", "case", "healthy", "case"]
ORDERED = {
    "Categorical": lambda: pd.Categorical(OUTCOME, ["healthy", "unused", "case"], ordered=True),
    "Series": lambda: pd.Series(ORDERED["Categorical"]()),
    "frame": lambda: ORDERED["Series"]().to_frame("c"),
    "Enum": lambda: pl.Series(OUTCOME, dtype=pl.Enum(["healthy", "case"])),
    "Arrow": lambda: pa.array(ORDERED["Categorical"]()),
}


@pytest.mark.parametrize("hold", [np.array, lambda x: {"x": x}])
@pytest.mark.parametrize("target", ORDERED)
def test_the_last_level_of_an_ordered_target_is_the_event(hold, target):
    model = gradfit.fit(hold([3, 1, 4, 8, 5, 9, 2, 6]), ORDERED[target]())
    assert model.classes == ("healthy", "case")
    assert model.coef == pytest.approx([1.213], abs=1e-3)


def test_a_categorical_of_numbers_is_a_classifier_beside_an_array_too():
    x, codes = np.array([3, 1, 4, 8, 5, 9, 2, 6]), pd.Series([1, 2, 3, 1, 2, 3, 1, 2], dtype="category")
    on_array, on_frame = gradfit.fit(x, codes), gradfit.fit({"x": x}, codes)
    assert (on_array.loss, on_array.classes) == (on_frame.loss, on_frame.classes) == ("softmax", (1, 2, 3))
    np.testing.assert_allclose(on_array.coef, on_frame.coef, atol=1e-6)
    scored = [gradfit.fit(x, codes, test=(x, y)).test_metrics for y in (codes, codes.astype(int))]
    assert scored[0] == scored[1]
    assert gradfit.fit(x, codes, loss="squared").coef == pytest.approx(np.polyfit(x, codes.astype(int), 1)[:1])
    with pytest.raises(InputError, match="missing in row 2"):
        gradfit.fit(x, codes.where(x != 4))


def test_dask_columns_from_separate_shuffles_are_refused():
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    right = pd.DataFrame({"id": rng.permutation(400)}).assign(y=lambda t: 2 * x[t.id])
    left = dd.from_pandas(pd.DataFrame({"id": range(400), "x": x}), npartitions=3)
    joined = left.merge(dd.from_pandas(right, npartitions=3), on="id")
    for data, target in [(joined[["x"]].values, joined.y.values), (joined[["x"]], joined.y.values), (joined[["x"]], x)]:
        with pytest.raises(InputError, match="same run of a Dask shuffle"):
            gradfit.fit(data, target)
    kept, both = joined.persist(), joined[["x", "y"]].values
    for data, target in [(kept[["x"]].values, kept.y.values), (joined[["x"]], joined.y), (both[:, :1], both[:, 1])]:
        assert gradfit.fit(data, target).coef == pytest.approx([2])
