import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

import gradfit
from gradfit.data.reading import open_dataset
from gradfit.model.solve import Settings, solve

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 3))


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
def test_slabs_join_up(monkeypatch, classes, storage):
    monkeypatch.setattr("gradfit.model.scores._SLAB_VALUES", 1)
    model = gradfit.fit(X, np.array(list("abcd"))[RNG.integers(classes, size=1000)])
    rows, offset = X.astype(np.float32), np.linspace(-1, 1, 1000)
    z = (rows.astype(float) @ model.coef.T + model.intercept).reshape(1000, -1) + offset[:, None]
    chances = scipy.special.softmax(np.c_[0 * z, z] if classes == 2 else z, axis=1)
    np.testing.assert_allclose(model.decision_function(storage(rows), offset=offset), z.squeeze(), atol=1e-14)
    np.testing.assert_allclose(model.predict_proba(storage(rows), offset=offset), chances, rtol=1e-13)
    assert model.predict(storage(rows), offset=offset).tolist() == ["abcd"[code] for code in chances.argmax(axis=1)]
    rows[700, 1] = np.nan
    with pytest.raises(gradfit.InputError, match="'x1' holds nan in row 700"):
        model.predict(storage(rows))


def test_tiny_probabilities_keep_their_digits():
    model = gradfit.fit(X, X[:, 0] > RNG.logistic(size=1000))
    rows = np.outer([-1e6, -500, 500, 1e6], [1, 0, 0])
    z = model.decision_function(rows)
    np.testing.assert_allclose(model.predict_proba(rows), scipy.special.expit(np.c_[-z, z]), rtol=1e-14)


def test_labels_dont_hold_every_score(monkeypatch):
    monkeypatch.setattr("gradfit.model.prediction._SCORES_AT_ONCE", 100_000)
    model = gradfit.fit(X[:, :1], np.arange(1000) % 100, loss="softmax", l2=1.0, tol=1e-3)
    rows = RNG.normal(size=(60_000, 1))
    for data in (rows, pd.DataFrame(rows, columns=["x0"])):
        model.predict(data[:5])  # loads the readers
        tracemalloc.start()
        labels = model.predict(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.5 * 60_000 * 100 * 8
        np.testing.assert_array_equal(labels, (rows @ model.coef.T + model.intercept).argmax(axis=1))


@pytest.mark.parametrize("data", [X[:, :1], pd.DataFrame({"u": X[:, 0]})], ids=["array", "frame"])
def test_any_route_to_a_model_remembers_the_offset(data):
    with open_dataset(data, X[:, 1], offset=X[:, 2]) as dataset:
        model = solve(dataset, Settings())
    with pytest.raises(gradfit.InputError, match="fitted with an offset"):
        model.predict(data)
