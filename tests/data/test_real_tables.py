"""Tables as their authors published them."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from data.reading import encode, read
from sklearn.datasets import load_svmlight_file

import gradfit
from gradfit.data.reading import open_dataset
from gradfit.errors import ConvergenceWarning, InputError, WarningNote

LEAKS = ["claim", "amount", "average"]
# The flags that each file's quirks call for, how many rows lack a value, and the columns that leave no optimum.
TABLES = {
    "winequality-red.csv": ({}, 0, None),
    "adult.data": ({}, 0, "Preschool"),
    "auto-mpg.data": ({}, 6, None),
    "AirQualityUCI.csv": ({"na": -200, "exclude": "NMHC(GT)"}, 2416, None),
    "AirQualityUCI.xlsx": ({"na": -200, "exclude": "NMHC(GT)"}, 2416, None),
    "ex1data2.txt": ({}, 0, None),
    "california_housing.csv": ({}, 207, None),
    "titanic.csv": ({}, 177, "Embarked=(missing)"),
    "bike_hour.csv": ({"exclude": "instant,casual,registered", "loss": "poisson"}, 0, None),
    "pm25_big5.csv": ({"encoding": "big5", "na": "NR"}, 240, None),
    "ENB2012_data.xlsx": ({"exclude": "Y2"}, 0, None),
    "beMTPL97.parquet": ({"exposure": "expo", "exclude": "amount,average"}, 0, "claim"),
    "diabetes.csv": ({}, 0, None),
}


@pytest.fixture
def tables(shared):
    return shared / "data" / "tables"


@pytest.mark.parametrize("name", TABLES)
def test_each_table_is_read_whole_and_fits(tables, name):
    about = json.loads((tables / "index.json").read_text())[name]
    options, lacking, culprit = TABLES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = gradfit.fit(tables / name, about["target"], **options)
    assert (model.rows, model.loss) == (about["rows"] - lacking, about["loss"])
    assert model.status == ("no_optimum" if culprit else "converged")
    assert not culprit or culprit in model.message
    assert len(encode(model.encoding, tables / name, encoding=options.get("encoding")).X) == about["rows"]


def test_a_damaged_cell_in_a_published_file_is_named(tables):
    with pytest.raises(InputError, match=r"row 160 \(line 161\), column 'instant': '\\x1160'.*U\+0011"):
        read(tables / "bike_hour.csv", "cnt")


@pytest.mark.parametrize("name", ["a1a", "dna.scale", "heart_scale", "mq2008_test.txt", "reuters_acq.train"])
def test_each_libsvm_file_is_read_as_scikit_learn_reads_it_and_fits(shared, name):
    path = shared / "data" / "libsvm" / name
    X, y = load_svmlight_file(path)
    table = read(path, None)
    np.testing.assert_array_equal(table.X, X.toarray())
    np.testing.assert_array_equal(table.y, y)
    assert gradfit.fit(path, l2=1e-3).status == "converged"


@pytest.mark.parametrize(
    ("name", "target", "family", "options"),
    [
        ("california_housing.csv", "median_house_value", "Gaussian", {}),
        ("titanic.csv", "Survived", "Binomial", {"features": ["Pclass", "Sex", "Age", "Fare"]}),
        ("beMTPL97.parquet", "nclaims", "Poisson", {"exposure": "expo", "exclude": LEAKS}),
    ],
)
def test_coefficients_match_statsmodels(tables, name, target, family, options):
    frame = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(tables / name)
    others = [column for column in frame if column not in (target, "expo", *LEAKS)]
    frame = frame.dropna(subset=options.get("features", others))
    X = frame[options.get("features", others)]
    texts = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
    X = pd.get_dummies(X, prefix_sep="=").drop(columns=[f"{column}={X[column].mode()[0]}" for column in texts])
    expected = sm.GLM(
        frame[target].astype(float),
        sm.add_constant(X.astype(float)),
        getattr(sm.families, family)(),
        exposure=frame.get("expo"),
    ).fit(tol=1e-10, atol=0, rtol=1e-12)
    model = gradfit.fit(tables / name, target, **options)
    assert sorted(model.names) == sorted(X)
    np.testing.assert_allclose([model.intercept, *model.coef], expected.params[["const", *model.names]], rtol=1e-6)


@pytest.mark.parametrize("name", TABLES)
def test_only_real_markers_and_codes_get_a_warning(tables, name):
    about = json.loads((tables / "index.json").read_text())[name]
    options = {key: value for key, value in TABLES[name][0].items() if key != "loss" and value != -200}
    with open_dataset(tables / name, about["target"], **options) as dataset:
        found = [note for note in dataset.notes if isinstance(note, WarningNote) and "text(" not in note]
    expected = {"AirQuality": "-200 is repeated", "beMTPL97.p": "look like codes: 'postcode'."}.get(name[:10])
    assert [expected in note for note in found] == [True] if expected else not found


@pytest.mark.parametrize(
    ("name", "options", "rows", "expected"),
    [
        ("total_first.csv", {}, 5, {"x": 2}),
        ("total_then_footnote.csv", {}, 5, {"x": 2}),
        ("stray_quotes.tsv", {}, 7, {"x": 2}),
        ("unclosed_quote.tsv", {}, 3, {"x": 2}),
        ("merged_cells.xlsx", {}, 6, {"x": 2, "group=B": 10}),
        ("two_digit_year.csv", {}, 6, {"born": -0.002702}),
        ("zip.csv", {}, 6, {"zip=10001": 40, "zip=94110": 0}),
        ("na_level.csv", {"categorical": "region"}, 6, {"region=NA": -10, "region=(missing)": 30}),
        ("sentinel.csv", {"na": -200}, 5, {"x": 1.4}),
        ("percent.csv", {"target": "rate"}, 4, {"x": 3.08}),
        ("currency.csv", {"target": "price"}, 4, {"x": 995}),
        ("units_suffix.csv", {"target": "price"}, 8, {"area": 10.44}),
        ("prefix_price.csv", {}, 6, {"price": 0.02, "z": 0}),
        ("units_row.csv", {}, 5, {"t": 2.1111, "p": -0.1944}),
        ("repeated_header.csv", {}, 4, {"a": 2.15}),
        ("zero_exposure.csv", {"target": "claims", "exposure": "years", "bad_rows": "drop"}, 5, {"x": 0.5339}),
    ],
)
def test_untidy_files_give_the_right_model(shared, name, options, rows, expected):
    model = gradfit.fit(shared / "cases" / "faults" / name, **{"target": "y"} | options)
    assert model.rows == rows
    assert dict(zip(model.names, model.coef, strict=True)) == pytest.approx(expected, rel=3e-4, abs=1e-8)
