"""A hashed matrix gives the model of its used columns, at the cost of those alone."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit.engine.sources import budget, spill

WIDTH = 1 << 20
RNG = np.random.default_rng(0)
USED = np.sort(RNG.choice(WIDTH, 40, replace=False))
DENSE = RNG.normal(size=(400, 40)) * (RNG.random((400, 40)) < 0.3)
Y = DENSE @ RNG.normal(size=40) + RNG.normal(size=400)


def hashed(dense, columns=USED):
    narrow = scipy.sparse.csr_array(dense)
    return scipy.sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (len(dense), WIDTH))


X = hashed(DENSE)
UNSEEN = X[:5] + hashed(np.ones((5, 1)), np.array([3]))


def test_every_result_is_that_of_the_used_columns_in_their_own_places(tmp_path):
    wide, plain = (gradfit.fit(rows, Y, holdout=0.2) for rows in (X, DENSE))
    wide.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 100_000
    for model in (wide, pickle.loads(pickle.dumps(wide)), gradfit.load(tmp_path / "model.json")):
        assert_array_equal(np.flatnonzero(model.coef), USED)
        assert_allclose(model.coef[USED], plain.coef)
        assert_allclose(model.stderr[1 + USED], plain.stderr[1:])
        assert_allclose(model.history.path[-1, 1 + USED], plain.coef)
        assert_allclose(model.predict(UNSEEN), plain.predict(DENSE[:5]))
        assert_allclose(model.predict(X[:1].toarray()), plain.predict(DENSE[:1]))
        assert model.test_metrics == pytest.approx(plain.test_metrics) and len(model.constant) == WIDTH - 40
    assert f"x{USED[0]}" in wide.summary() and "1,048,536 columns" in repr(wide)
    assert_allclose(wide.predict_interval(UNSEEN), plain.predict_interval(DENSE[:5]))
    with pytest.raises(gradfit.InputError, match="has 40 columns, but the model has 1,048,576"):
        wide.predict(DENSE)
    with pytest.raises(gradfit.InputError, match="'x3' holds nan"):
        wide.predict(hashed(np.full((1, 1), np.nan), np.array([3])))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_many_classes_at_a_hashing_vectorizers_width_take_little_memory(loss):
    pytest.importorskip("sklearn")
    y = np.argsort(np.argsort(Y)) % 77 if loss == "logistic" else np.digitize(Y, [-2, 0, 2])
    plain = gradfit.Classifier(loss).fit(scipy.sparse.csr_array(DENSE), y)
    tracemalloc.start()
    wide = pickle.loads(pickle.dumps(gradfit.Classifier(loss).fit(X, y)))
    scores = wide.decision_function(UNSEEN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * WIDTH * len(wide.classes_) / 2
    assert_allclose(scores, plain.decision_function(DENSE[:5]), atol=1e-3)


def test_reading_or_setting_the_coefficients_gives_all_the_columns():
    pytest.importorskip("sklearn")
    ours = gradfit.Regressor(warm_start=True).fit(X, Y)
    assert_allclose(ours.predict(X), X @ ours.coef_ + ours.intercept_)
    assert ours.fit(X, Y).n_iter_ <= 2
    ours.coef_ = np.ones(WIDTH)
    assert_allclose(ours.predict(UNSEEN), UNSEEN.sum(axis=1) + ours.intercept_)


def test_partial_fit_takes_in_columns_as_they_come():
    pytest.importorskip("sklearn")
    early = DENSE * (np.arange(40) % 2)
    rows = np.vstack([early[:200], DENSE[200:]])
    found = []
    # Past a thousand columns the summary is diagonal, as a hashed matrix's always is.
    for matrix in (hashed(rows), scipy.sparse.hstack([rows, scipy.sparse.csr_array((400, 2000))], "csr")):
        for begin in (gradfit.Regressor().fit, gradfit.Regressor().partial_fit):
            coef = begin(matrix[:200], Y[:200]).partial_fit(matrix[200:], Y[200:]).coef_
            found.append(coef[USED] if len(coef) == WIDTH else coef[:40])
    assert_allclose(found[:2], found[2:], atol=0.02)
    assert np.all(found)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_many_rows_are_renumbered_by_the_compiled_loops(index_type):
    rows, copies = scipy.sparse.vstack([X] * 200, "csr"), np.tile(Y, 200)
    rows.indices, rows.indptr = rows.indices.astype(index_type), rows.indptr.astype(index_type)
    exact = np.linalg.lstsq(np.column_stack([np.ones(400), DENSE]), Y)[0]
    assert_allclose(gradfit.fit(rows, copies).coef[USED], exact[1:], atol=1e-6)


def test_a_strength_for_each_column_follows_its_column():
    strengths = np.arange(WIDTH) % 5 / 10
    assert_allclose(gradfit.fit(X, Y, l2=strengths).coef[USED], gradfit.fit(DENSE, Y, l2=strengths[USED]).coef)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_hashed_libsvm_file_is_fitted_on_its_used_columns(streamed, tmp_path, monkeypatch):
    path = tmp_path / "rows.svm"
    lines = (
        " ".join([f"{y}", *(f"{USED[j]}:{row[j]}" for j in np.flatnonzero(row))])
        for row, y in zip(DENSE, Y, strict=True)
    )
    path.write_text("\n".join(lines))
    if streamed:
        monkeypatch.setattr(spill, "SURELY_FITS", 0)
        monkeypatch.setattr(budget.Budget, "shares", budget.Shares(rows=0, levels=1 << 30, solver=1 << 30))
    wide, plain = gradfit.fit(path), gradfit.fit(DENSE, Y)
    assert wide.compact.training.dataset.source.in_memory != streamed
    wide.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 100_000
    for model in (wide, pickle.loads(pickle.dumps(wide)), gradfit.load(tmp_path / "model.json")):
        assert model.compact.names == [f"x{index}" for index in USED]
        assert_allclose(model.coef[USED - 1], plain.coef)
        assert_allclose(model.predict(path), plain.predict(DENSE))
