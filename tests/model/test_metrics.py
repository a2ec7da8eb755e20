import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics as reference

import gradfit
from gradfit.model import metrics

RNG = np.random.default_rng(3)
X = RNG.normal(size=(600, 2)).round(1)  # rounded, so that scores tie
SCORE = X @ [1.0, -0.5]
NUMBERS = 1e6 + SCORE + RNG.normal(size=600)
FLAGS = RNG.logistic(size=600) < SCORE
WEIGHTS = RNG.integers(0, 4, 600) * 0.5


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_regression(loss, weights):
    model = gradfit.fit(X, NUMBERS, loss=loss, weights=weights)
    judges = {"r2": reference.r2_score, "rmse": reference.root_mean_squared_error, "mae": reference.mean_absolute_error}
    expected = {name: judge(NUMBERS, model.predict(X), sample_weight=weights) for name, judge in judges.items()}
    assert model.metrics == pytest.approx(expected, rel=1e-8)
    assert model.test_metrics is None


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "squared_hinge"])
def test_two_classes(loss, weights):
    model = gradfit.fit(X[:, 0], FLAGS, loss=loss, weights=weights)
    expected = {
        "auc": reference.roc_auc_score(FLAGS, X[:, 0], sample_weight=weights),
        "accuracy": reference.accuracy_score(FLAGS, model.predict(X[:, 0]), sample_weight=weights),
    }
    if loss != "squared_hinge":
        expected["log_loss"] = reference.log_loss(FLAGS, model.predict_proba(X[:, 0]), sample_weight=weights)
    assert model.metrics == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_auc_from_a_histogram_is_close_despite_an_outlier(monkeypatch, weights):
    rows = X + np.random.default_rng(0).normal(size=X.shape) / 10
    rows[np.argmax(FLAGS & (WEIGHTS > 0)), 0] = 1e9
    monkeypatch.setattr(metrics, "_RANKED_ROWS", 0)
    monkeypatch.setattr(metrics, "_SAMPLE", 100)
    model = gradfit.fit(rows, FLAGS, weights=weights)
    model.training.problem.objective.source.spare_bytes = 0
    exact = reference.roc_auc_score(FLAGS, model.decision_function(rows), sample_weight=weights)
    assert model.metrics["auc"] == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_deviance_is_measured_from_a_constant_rate(loss, family):
    rng = np.random.default_rng(1)
    exposure = rng.uniform(0.1, 5, 600)
    y = rng.poisson(exposure * np.exp(SCORE / 2)) + 0.1 * (loss == "gamma")
    model = gradfit.fit(X, y, loss=loss, exposure=exposure)
    # Tweedie's is the pure-premium model: a rate, weighted by the exposure.
    y, amounts = (y / exposure, {"var_weights": exposure}) if loss == "tweedie" else (y, {"exposure": exposure})
    full, null = (sm.GLM(y, each, family, **amounts).fit(tol=1e-12) for each in (sm.add_constant(X), y * 0 + 1))
    assert model.metrics["deviance_explained"] == pytest.approx(1 - full.deviance / null.deviance, rel=1e-8)
    assert model.metrics["mean_deviance"] == pytest.approx(full.deviance / full.model.var_weights.sum(), rel=1e-8)
    mae = np.average(abs(y - full.fittedvalues), weights=full.model.var_weights)
    assert model.metrics["mae"] == pytest.approx(mae, rel=1e-6)


@pytest.mark.parametrize("labels", [["a", "b", "c", "new"], [10, 20, 30, 25]])
@pytest.mark.parametrize("as_frame", [False, True])
def test_test_rows_are_scored_by_label_and_a_new_class_is_reported(labels, as_frame):
    codes = (np.outer(SCORE, [-1, 0, 1]) + np.random.default_rng(1).gumbel(size=(600, 3))).argmax(axis=1)
    codes[400:] = np.maximum(codes[400:], 1)
    codes[-2:] = 3
    y, rows = np.array(labels)[codes], pd.DataFrame(X, columns=["u", "v"]) if as_frame else X
    model = gradfit.fit(rows[:400], y[:400], loss="softmax", test=(rows[400:], y[400:]))
    assert model.test_metrics == pytest.approx(
        {
            "log_loss": reference.log_loss(y[400:-2], model.predict_proba(rows[400:-2]), labels=labels[:3]),
            "accuracy": reference.accuracy_score(y[400:-2], model.predict(rows[400:-2])),
        }
    )
    assert "Not scored: 2 held-out rows" in model.summary()


def test_held_out_r2_is_about_its_own_mean():
    model = gradfit.fit(X[:400], NUMBERS[:400], test=(X[400:], NUMBERS[400:] + 1))
    assert model.test_metrics["r2"] == pytest.approx(reference.r2_score(NUMBERS[400:] + 1, model.predict(X[400:])))


def test_one_class_in_the_test_rows_has_no_auc():
    model = gradfit.fit(X, FLAGS, test=(X[FLAGS], FLAGS[FLAGS]))
    assert np.isnan(model.test_metrics["auc"])
    assert model.test_metrics["accuracy"] == pytest.approx(model.predict(X[FLAGS]).mean())


def test_a_holdout_parts_the_rows_the_same_way_for_arrays_and_frames():
    model = gradfit.fit(X, NUMBERS, holdout=0.25, seed=4)
    assert model.rows == 450
    squares = 450 * model.metrics["rmse"] ** 2 + 150 * model.test_metrics["rmse"] ** 2
    assert squares == pytest.approx(((model.predict(X) - NUMBERS) ** 2).sum())
    from_frame = gradfit.fit(pd.DataFrame(X, columns=["u", "v"]), NUMBERS, holdout=0.25, seed=4)
    assert from_frame.test_metrics == pytest.approx(model.test_metrics)
    assert gradfit.fit(X, NUMBERS, holdout=0.25, seed=5).test_metrics != model.test_metrics


def test_the_metrics_of_an_unfinished_run_are_those_of_where_it_stopped():
    with pytest.warns(gradfit.ConvergenceWarning):
        model = gradfit.fit(X, SCORE, optimizer=gradfit.GD(lr=0.1, epochs=2))
    assert model.metrics["r2"] == pytest.approx(reference.r2_score(SCORE, model.predict(X)))
