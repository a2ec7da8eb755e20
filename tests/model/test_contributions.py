"""A score split by term, and one row given as a dict."""

import datetime

import numpy as np
import pytest

import gradfit
from gradfit.errors import DataWarning, InputError
from gradfit.model import prediction
from gradfit.options import ReadOptions

pd = pytest.importorskip("pandas")
rng = np.random.default_rng(3)
FRAME = pd.DataFrame({"x": rng.uniform(1, 5, 300), "n": rng.integers(1, 4, 300), "g": rng.choice(list("abc"), 300)})
FRAME["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2000, 300), "h")
FRAME["flag"], FRAME["y"] = rng.random(300) < 0.5, rng.poisson(FRAME.x)
FRAME["label"] = np.array(["lo", "mid", "hi"])[FRAME.y.clip(2, 4) - 2]


def test_each_term_has_its_part_of_the_score():
    model = gradfit.fit(FRAME, "y ~ log(x) + g", exposure="n")
    rows, coef = (
        FRAME[:4].assign(g=["a", "b", "new", "c"], x=[1.0, 2.0, 3.0, np.nan]),
        dict(zip(model.names, model.coef, strict=True)),
    )
    with pytest.warns(DataWarning):
        parts = model.contributions(rows)
    levels = [coef.get(f"g={level}", 0.0) for level in "abc"]
    assert list(parts.columns) == ["(intercept)", "log(x)", "g", "(offset)"]
    expected = [
        [model.intercept] * 3,
        coef["log(x)"] * np.log([1, 2, 3]),
        [*levels[:2], np.mean(levels)],
        np.log(rows.n[:3]),
    ]
    assert pytest.approx(np.array(expected)) == parts[:3].values.T and parts[3:].isna().all(axis=None)
    assert model.contributions(FRAME, exposure=2.0).sum(axis=1).values == pytest.approx(
        model.decision_function(FRAME, exposure=2.0)
    )


def test_softmax_has_a_frame_for_each_class_and_an_array_a_column_for_each_of_its_own():
    model = gradfit.fit(FRAME, "label ~ ns(x, 2) * g")
    sums = [model.contributions(FRAME)[label].sum(axis=1) for label in model.classes]
    assert np.transpose(sums) == pytest.approx(model.decision_function(FRAME))
    X = FRAME[["x", "n"]].to_numpy()
    model = gradfit.fit(X, FRAME.y + 0.5)
    assert model.contributions(X)[["x0", "x1"]].values == pytest.approx(X * model.coef)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g + flag + day + C(n) + weekday(day) + month(day):x", {"loss": "squared"}),
        ("y ~ ns(x, 3) * g + poly(x, 2):log(n) + cut(x, 3) + I(g == 'a' & x > 2)", {"exposure": "n"}),
        ("label ~ bs(x, 4) + g * flag", {}),
        ("I(y > 3) ~ x | g + n", {}),
    ],
)
def test_a_clean_row_is_scored_without_reading_a_table(formula, options, monkeypatch):
    model = gradfit.fit(FRAME, formula, **options)
    scores, expected = model.decision_function(FRAME[:20]), model.predict(FRAME[:20])
    monkeypatch.delattr(prediction, "encode_rows")
    rows = FRAME[:20].to_dict("records")
    rows[0]["day"], rows[1]["day"] = rows[0]["day"].isoformat(), rows[1]["day"].to_pydatetime()
    assert np.array([*map(model.decision_function, rows)]) == pytest.approx(scores, rel=1e-9, abs=1e-9)
    assert [*map(model.predict, rows)] == pytest.approx(expected.tolist())
    assert np.ndim(model.predict(rows[0])) == 0


def test_any_other_row_is_read_as_a_table_would_be():
    model = gradfit.fit(FRAME, "y ~ log(x) + g + day", loss="poisson", na=3.5)
    row = {"x": 2.0, "g": "a", "day": datetime.date(2024, 2, 1)}
    assert model.predict({"X": "2", "g": " A", "day": "2024/02/01"}) == pytest.approx(model.predict(row))
    for change in ({"x": None}, {"x": float("nan")}, {"x": -1.0}, {"x": 3.5}):
        with pytest.warns(DataWarning, match="No prediction"):
            assert np.isnan(model.predict(row | change))
    with pytest.warns(DataWarning, match="Unseen"):
        assert model.predict(row | {"g": "z"}) > 0
    with pytest.raises(InputError, match="no column 'g'"):
        model.predict({"x": 2.0, "day": "2024-02-01"})
    with pytest.raises(InputError, match="'two' is not a number"):
        model.predict(row | {"x": "two"})


def test_the_target_of_new_rows_is_read_as_in_training(tmp_path):
    def target(model, rows):
        model.save(tmp_path / "model.json")
        [(batch, _)] = prediction.table_scores(
            gradfit.load(tmp_path / "model.json"), rows, ReadOptions(), with_target=True
        )
        return batch.block

    rows = FRAME[:3].assign(y=[1, np.nan, 4], label=["MID", "new", "hi"])
    assert target(gradfit.fit(FRAME, "log1p(y) ~ x"), rows).y == pytest.approx(np.log1p(rows.y), nan_ok=True)
    assert target(gradfit.fit(FRAME, "label ~ x"), rows).y == pytest.approx([2, np.nan, 0], nan_ok=True)
    assert target(gradfit.fit(FRAME, "I(y > 3) ~ x", positive=False), rows).y == pytest.approx(
        [1, np.nan, 0], nan_ok=True
    )
    grouped = gradfit.fit(FRAME.assign(all=FRAME.y + FRAME.n), "y ~ x", trials="all")
    assert target(grouped, rows.assign(all=[5, 6, 7])).extras["trials"].tolist() == [5, 6, 7]
