import gc
import pickle
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse

pytest.importorskip("sklearn")

from sklearn import exceptions
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gradfit
from gradfit import Classifier, InputError, Regressor


def test_an_estimator_gives_the_same_numbers_as_fit(diabetes):
    X, y = diabetes
    weights = np.arange(len(y)) % 4
    ours = Regressor("poisson", alpha=2, l1_ratio=0.25).fit(X, y, weights)
    model = gradfit.fit(X, y, loss="poisson", l1=0.5, l2=1.5, weights=weights)
    np.testing.assert_array_equal(ours.coef_, model.coef)
    np.testing.assert_array_equal(ours.predict(X), model.predict(X))
    assert (ours.n_iter_, ours.model_.objective) == (model.history.step[-1], model.objective)


def test_a_regressor_never_classifies(diabetes):
    X, y = diabetes
    assert Regressor().fit(X, y > 140).model_.loss == "squared"
    for loss in ("auto", "logistic"):
        with pytest.raises(InputError, match="loss must be one of"):
            Regressor(loss).fit(X, y > 140)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("class_weight", [{"b": 5, "c": 0.5}, "balanced"])
def test_class_weights_equal_the_matching_sample_weights(loss, class_weight):
    X, codes = load_wine(return_X_y=True)
    y, weights = np.array(list("abc"))[codes], 1.0 + np.arange(len(X)) % 3
    factors = 1 / np.bincount(codes, weights) if class_weight == "balanced" else np.array([1, 5, 0.5])
    by_class = Classifier(loss, alpha=0.01, class_weight=class_weight).fit(X, y, weights)
    by_row = Classifier(loss, alpha=0.01).fit(X, y, weights * factors[codes])
    np.testing.assert_allclose(by_class.coef_, by_row.coef_, atol=1e-9)


def test_a_class_without_weight_is_left_out():
    X, y = load_wine(return_X_y=True)
    weighted, removed = Classifier().fit(X, y, y != 1), Classifier().fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == [0, 2]
    np.testing.assert_allclose(weighted.predict_proba(X), removed.predict_proba(X), atol=1e-8)


def test_a_warm_start_begins_at_the_last_fit():
    X, y = load_wine(return_X_y=True)
    estimator = Classifier(warm_start=True).fit(X, y)
    cold, coef = estimator.n_iter_, estimator.coef_
    assert estimator.fit(X, y).n_iter_ <= 2 < cold
    np.testing.assert_allclose(estimator.coef_, coef, atol=1e-8)
    assert estimator.fit(X[:, :3], y > 0).coef_.shape == (1, 3)


def test_a_warm_start_carries_a_textbook_run_on(diabetes):
    halves = Regressor(optimizer=gradfit.GD(lr=0.1, epochs=5), warm_start=True)
    with pytest.warns(exceptions.ConvergenceWarning):
        halves.fit(*diabetes).fit(*diabetes)
    with pytest.warns(gradfit.ConvergenceWarning):
        whole = Regressor(optimizer=gradfit.GD(lr=0.1, epochs=10)).fit(*diabetes)
    np.testing.assert_allclose(halves.coef_, whole.coef_, rtol=1e-9)
    assert (whole.status_, whole.n_iter_) == ("unfinished", 10)


def test_a_diverged_estimator_refuses_to_predict(diabetes):
    with pytest.warns(gradfit.ConvergenceWarning, match="Diverged"):
        estimator = Regressor(optimizer=gradfit.GD(lr=1, scale=False)).fit(*diabetes)
    with pytest.raises(gradfit.DivergedError):
        estimator.predict(diabetes[0])


@pytest.mark.parametrize(("l1_ratio", "penalties"), [(0, ["l2"]), (1, ["l1"]), (0.5, ["l1", "l2"])])
def test_alpha_can_be_cross_validated(diabetes, l1_ratio, penalties):
    estimator = Regressor(alpha="auto", l1_ratio=l1_ratio).fit(*diabetes)
    np.testing.assert_array_equal(estimator.coef_, gradfit.fit(*diabetes, **dict.fromkeys(penalties, "auto")).coef)


def test_grid_search_in_other_processes():
    X, y = load_wine(return_X_y=True)
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier()), {"classifier__alpha": [100, 0.01]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"classifier__alpha": 0.01}
    assert search.best_score_ > 0.95


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize(
    "learn",
    [
        Regressor().fit,
        Regressor().partial_fit,
        Regressor(alpha="auto").fit,
        Classifier(optimizer=gradfit.Adam(batch_size=500, epochs=2)).fit,
    ],
)
def test_the_training_rows_are_not_kept(learn):
    X = np.random.default_rng(0).normal(size=(5000, 4))
    estimator, alive = learn(X, X[:, 0] > X[:, 1] ** 2), weakref.ref(X)
    del X
    gc.collect()
    assert alive() is None
    assert len(pickle.dumps(estimator)) < 10_000


def test_a_large_array_is_not_copied():
    X = np.random.default_rng(0).standard_normal((100_000, 60), dtype=np.float32)
    y = X[:, 0] > X[:, 1] ** 2
    Classifier(n_jobs=1).fit(X, y)  # compiles
    tracemalloc.start()
    Classifier(n_jobs=1).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


@pytest.mark.parametrize("classes", [2, 3])
def test_a_few_rows_of_a_wide_matrix_are_predicted_without_copying_the_coefficients(classes):
    rng, columns = np.random.default_rng(0), 1 << 20
    X = scipy.sparse.csr_array((rng.random(60), rng.integers(0, columns, 60), [0, 0, 20, 60]), (3, columns))
    estimator = Classifier()
    estimator.classes_, estimator.n_features_in_ = np.arange(classes), columns
    estimator.coef_ = rng.normal(size=(1 if classes == 2 else 3, columns))
    estimator.intercept_ = rng.normal(size=len(estimator.coef_))
    tracemalloc.start()
    found = [estimator.decision_function(X[rows]) for rows in ([0], [1, 2])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(np.concatenate(found), (X @ estimator.coef_.T + estimator.intercept_).squeeze())
    assert peak < 500_000
    X.data[25] = np.nan
    with pytest.raises(InputError, match=f"x{X.indices[25]}"):
        estimator.predict(X)


@pytest.mark.parametrize(
    "labels", [[False, True], [-1, 1], np.int8([-128, 5, 127]), [2.0, 7.0, 9.0], [0, 10**12], ["b", "a", "c"]]
)
def test_labels_of_any_type_come_back_as_they_were(labels):
    y = np.repeat(labels, 10)
    X = np.repeat(np.eye(len(labels)), 10, axis=0)
    estimator = Classifier().fit(X, y)
    np.testing.assert_array_equal(estimator.classes_, np.unique(y), strict=True)
    np.testing.assert_array_equal(estimator.predict(X), y, strict=True)


def test_a_nan_is_named_and_leaves_no_stale_model(diabetes):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(diabetes[0][:, :2], columns=["age", "sex"], copy=True)
    estimator = Regressor().fit(frame, diabetes[1])
    assert estimator.model_.names == estimator.feature_names_in_.tolist() == ["age", "sex"]
    frame.loc[7, "sex"] = np.nan
    for call in (estimator.predict, lambda X: estimator.fit(X, diabetes[1])):
        with pytest.raises(InputError, match="'sex' holds nan in row 7"):
            call(frame)
    with pytest.raises(exceptions.NotFittedError):
        estimator.predict(frame)


@pytest.mark.parametrize(
    "option",
    [{"alpha": -1}, {"alpha": "big"}, {"l1_ratio": 2}, {"n_jobs": 0}, {"class_weight": "even"}, {"loss": "hinge"}],
)
def test_a_bad_argument_is_named(diabetes, option):
    with pytest.raises(InputError, match=next(iter(option))):
        Classifier(**option).fit(diabetes[0], diabetes[1] > 140)


def test_a_missing_scikit_learn_names_the_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import gradfit; gradfit.Regressor"
    assert (
        'pip install ".[sklearn]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_empty_columns_of_a_hashed_matrix_are_named(tmp_path):
    X = scipy.sparse.csr_array(([1.0, 2, 3, 5], [7, 7, 9, 9], range(5)), (4, 5000))
    model = pickle.loads(pickle.dumps(Regressor().fit(X, [1.5, 2, 3, 4]))).model_
    model.save(tmp_path / "model.json")
    empty = tuple(f"x{column}" for column in range(5000) if column not in (7, 9))
    assert model.constant == empty == gradfit.load(tmp_path / "model.json").constant
    assert model.notes[0].endswith("'x13' and 4,986 more.")


def test_classes_that_are_fitted_side_by_side_are_those_fitted_alone():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(30_000, 40))
    y = (X[:, :3] + rng.normal(size=(len(X), 3))).argmax(axis=1)
    together = Classifier("squared_hinge", n_jobs=2).fit(X, y)
    alone = [Classifier("squared_hinge", n_jobs=1).fit(X, y == label).coef_[0] for label in range(3)]
    np.testing.assert_array_equal(together.coef_, alone)
    np.testing.assert_allclose(together.partial_fit(X[:100], y[:100]).coef_, alone, atol=0.01)
