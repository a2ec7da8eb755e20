import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.special

import gradfit
from gradfit import DataWarning, InputError

RNG = np.random.default_rng(5)
X = RNG.normal(size=(200, 2))
Y = X @ [2.0, -1.0] + RNG.normal(size=200)
FRAME = pd.DataFrame(
    {
        "u": X[:, 0],
        "v": X[:, 1],
        "kind": RNG.choice(["a", "b", "c"], 200, p=[0.6, 0.2, 0.2]),
        "years": RNG.uniform(0.5, 2, 200),
        "claims": RNG.poisson(2, 200),
        "answer": np.where(Y > 0, "yes", "no"),
        "y": Y,
    }
)


def by_hand(model, frame):
    design = pd.get_dummies(frame, prefix_sep="=").reindex(columns=model.names, fill_value=0)
    return design.to_numpy(float) @ model.coef + model.intercept


def test_importing_and_a_small_fit_load_no_heavy_library(examples):
    script = (
        "import sys, gradfit; from gradfit.cli.app import run; run(['--help']); assert 'numpy' not in sys.modules;"
        f"assert run(['fit', {str(examples / 'diabetes.csv')!r}, '--target', 'Y']) == 0;"
        "sys.exit(' '.join({'scipy', 'numba', 'pandas', 'pyarrow', 'rich', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (X, {"sep": ";"}, "sep is for files"),
        (X, {"features": [1]}, "features is for files"),
        (X, {"threads": 0}, "threads must be"),
        (X, {"loss": "hinge"}, "Unknown loss"),
        (X, {"loss": "squared", "exposure": np.ones(200)}, "An exposure multiplies the mean"),
        (X, {"holdout": 20}, "between 0 and 1"),
        (X, {"test": X}, "pair of arrays"),
        (X, {"test": (X[:, :1], Y)}, "test rows: X has 1 column"),
        (X, {"test": (X * np.nan, Y)}, "test rows: Column 'x0' holds nan"),
        (X, {"test": (X, FRAME.answer)}, "text in both"),
        (X, {"test": (X, Y), "offset": Y}, "no weights, offset or exposure"),
        (np.where(np.arange(200) == 150, np.nan, Y), {"holdout": 0.5}, "row 150"),
        (FRAME[["u"]], {"names": ["w"]}, "names is for arrays"),
    ],
)
def test_fit_refuses(data, options, cause):
    with pytest.raises(InputError, match=cause):
        gradfit.fit(data, Y, **options)


def test_a_status_warns_at_the_callers_line():
    with pytest.warns(gradfit.ConvergenceWarning, match="No optimum") as caught:
        gradfit.fit(X, X[:, 0] > 0)
    assert caught[0].filename == __file__


def test_columns_match_by_name_in_frames_and_files(tmp_path):
    model = gradfit.fit(FRAME, "y", features="u,v,kind")
    backwards = FRAME[FRAME.columns[::-1]]
    backwards.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    expected = by_hand(model, FRAME)
    np.testing.assert_allclose(model.predict(backwards), expected)
    np.testing.assert_allclose(model.predict(pl.from_pandas(backwards)), expected)
    np.testing.assert_allclose(model.predict(tmp_path / "new.csv", encoding="utf-16"), expected)
    assert model.predict(FRAME[:0]).shape == (0,)
    with pytest.raises(InputError, match="no column 'v'"):
        model.predict(FRAME.drop(columns="v"))
    with pytest.raises(InputError, match="needs a file or a data frame"):
        model.predict(np.zeros((3, 4)))


def test_rows_that_cannot_be_predicted_keep_their_place():
    model = gradfit.fit(FRAME, "answer", features="u,kind")
    new = pd.DataFrame({"u": [3.0, np.nan, -3.0], "kind": ["b", "b", "unheard of"]})
    with pytest.warns(DataWarning) as caught:
        labels, chances = model.predict(new), model.predict_proba(new)
    assert labels.tolist() == ["yes", None, "no"]
    mean_effect = np.append(model.coef[1:], 0).mean()
    np.testing.assert_allclose(chances[:, 1], scipy.special.expit(by_hand(model, new) + np.array([0, 0, mean_effect])))
    assert np.isnan(chances[1]).all()
    assert "1 of 3 rows: missing 'u'" in str(caught[0].message) and "'kind' in 1 row" in str(caught[1].message)
    assert caught[0].filename == __file__


def test_frames_for_a_model_fitted_to_an_array(tmp_path):
    unnamed, named = gradfit.fit(X, Y), gradfit.fit(X, Y, names=["u", "v"])
    expected = X @ unnamed.coef + unnamed.intercept
    np.savetxt(tmp_path / "bare.txt", X)
    np.testing.assert_allclose(named.predict(FRAME[["y", "v", "u"]]), expected)
    np.testing.assert_allclose(unnamed.predict(FRAME[["u", "v"]]), expected)
    np.testing.assert_allclose(unnamed.predict(pd.DataFrame({"x1": X[:, 1], "x0": X[:, 0]})), expected)
    np.testing.assert_allclose(unnamed.predict(tmp_path / "bare.txt"), expected)
    for doubtful in (FRAME[["u", "v", "y"]], pd.DataFrame(X, columns=["x1", "x2"])):
        with pytest.raises(InputError, match="without names"):
            unnamed.predict(doubtful)
    with pytest.raises(InputError, match="no column 'u'"):
        named.predict(pd.DataFrame(X, columns=["p", "q"]))


def test_an_array_for_a_model_fitted_to_a_table_of_numbers():
    model = gradfit.fit(FRAME, "y", features="u,v")
    np.testing.assert_allclose(model.predict(X), by_hand(model, FRAME))
    with pytest.raises(InputError, match=r"pass \[row\]"):
        model.predict(X[0])
    with pytest.raises(InputError, match="'v' holds inf in row 1"):
        model.predict([[0, 0], [0, np.inf]])


@pytest.mark.parametrize("dtype", [str, object])
def test_case_doesnt_decide_an_arrays_positive_class(dtype):
    model = gradfit.fit(X, np.where(Y > 0, "Yes", "no").astype(dtype))
    assert model.positive_class == "Yes"
    np.testing.assert_allclose(model.coef, gradfit.fit(X, Y > 0).coef)
    mixed = gradfit.fit(X, np.array(["no", "yes", "Yes"], dtype)[np.arange(200) % 3])
    assert "separate classes: 'Yes' and 'yes'" in mixed.notes[0]


@pytest.mark.parametrize("data", [X, FRAME[["u", "v"]]])
@pytest.mark.parametrize("role", ["offset", "exposure"])
def test_an_offset_or_exposure_given_as_values_is_asked_for_again(data, role):
    years = FRAME.years.to_numpy()
    model = pickle.loads(pickle.dumps(gradfit.fit(data, FRAME.claims, loss="poisson", **{role: years})))
    with pytest.raises(InputError, match=f"fitted with an {role}"):
        model.predict(data)
    expected = np.exp(X @ model.coef + model.intercept) * (years if role == "exposure" else np.exp(years))
    np.testing.assert_allclose(model.predict(data, **{role: years}), expected)


def test_an_exposure_column_is_remembered_and_can_be_replaced():
    model = gradfit.fit(FRAME, "claims", features="u", exposure="years")
    rates = np.exp(by_hand(model, FRAME))
    np.testing.assert_allclose(model.predict(FRAME), rates * FRAME.years)
    np.testing.assert_allclose(model.predict(FRAME[["u"]], exposure=1), rates)
    np.testing.assert_allclose(model.predict(FRAME, exposure="claims"), rates * FRAME.claims)
    assert not model.predict(FRAME, exposure=0).any()
    for data in (FRAME[["u"]], X[:, 0]):
        with pytest.raises(InputError, match="exposure"):
            model.predict(data)
    with pytest.raises(InputError, match="0 or more"):
        model.predict(FRAME, exposure=-1)


def test_probabilities_are_finite_at_any_score_and_only_where_they_exist():
    assert gradfit.fit(X, Y > 0).predict_proba([[1e300, 0], [-1e300, 0]]).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match="no probabilities"):
        gradfit.fit(X, Y).predict_proba(X)


def test_a_diverged_model_neither_predicts_nor_saves(tmp_path):
    with pytest.warns(gradfit.ConvergenceWarning):
        model = gradfit.fit(FRAME[["u", "v"]], Y, optimizer=gradfit.GD(lr=100))
    for refused in (lambda: model.predict(X), lambda: model.predict(FRAME), lambda: model.save(tmp_path / "m")):
        with pytest.raises(gradfit.DivergedError):
            refused()
    assert "diverged" in model.summary() and model.metrics == {}


def test_a_pickle_has_the_statistics_but_not_the_rows():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = gradfit.fit(rows, rows[:, 0] + np.sin(rows[:, 1]))
    pickled = pickle.dumps(model)
    copy = pickle.loads(pickled)
    assert len(pickled) < 5_000 and model.training is not None
    assert copy.summary() == model.summary()
    for each in (model, copy):
        for array in (each.coef, each.stderr, each.history.path):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1


def test_summary_and_repr_say_what_was_fitted():
    model = gradfit.fit(FRAME.assign(same=1), "answer", features="u,kind,same")
    for text in (model.summary(), repr(model)):
        for part in ("logistic loss", "positive class 'yes'", "converged", "'same'", "against 'a'"):
            assert part in text


def test_the_summary_lines_up_wide_names_and_spells_out_control_codes():
    lines = gradfit.fit(X, Y, names=["面积", "\x1b[2J\n"]).summary().splitlines()
    intercept, wide, escaped = lines[4:7]
    assert escaped.startswith(r"\x1b[2J\n") and len(intercept) == len(escaped) == len(wide) + 2


def test_a_long_table_is_cut_and_says_so():
    model = gradfit.fit(np.random.default_rng(0).normal(size=(200, 30)), Y)
    assert "The first 10 of the 31" in model.summary(max_rows=10) and "x9 " not in model.summary(max_rows=10)
    assert "x29" in model.summary(max_rows=None)
