import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import traps
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit.data.reading import open_dataset


def with_indices(matrix, dtype):
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def unsorted(X):
    flipped = sp.csr_array(X[:, ::-1])
    return sp.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), shape=X.shape)


def in_halves(X):
    matrix = sp.csr_array(X)
    return sp.csr_array((np.repeat(matrix.data / 2, 2), np.repeat(matrix.indices, 2), 2 * matrix.indptr), shape=X.shape)


STORAGES = {
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "some columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr": sp.csr_matrix,
    "csr64": lambda X: with_indices(sp.csr_array(X), np.int64),
    "csc": sp.csc_array,
    "unsorted": unsorted,
    "duplicates": in_halves,
}


@pytest.fixture(scope="module", params=[300, 150_001])
def whole_numbers(request):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(request.param, 9)) * 3) + np.eye(9)[0] * 1000
    y = traps.targets(rng, (X - X.mean(axis=0)) @ rng.normal(size=9) / 9, "logistic")
    return X, y, reference.optimum(X, y, "logistic")


def raw_bytes(X):
    return [part.tobytes() for part in ((X.data, X.indices, X.indptr) if sp.issparse(X) else (X,))]


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_optimum_and_is_left_alone(whole_numbers, storage):
    X, y, best = whole_numbers
    stored = STORAGES[storage](X)
    before = raw_bytes(stored)
    model = gradfit.fit(stored, y)
    assert_allclose(model.parameters, best, rtol=1e-6, atol=1e-9)
    assert_allclose(model.predict_proba(stored)[:, 1], 1 / (1 + np.exp(-X @ best[0, 1:] - best[0, 0])), rtol=1e-6)
    assert raw_bytes(stored) == before


def test_a_read_only_memory_map(whole_numbers, tmp_path):
    X, y, best = whole_numbers
    np.save(tmp_path / "X.npy", X)
    assert_allclose(gradfit.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y).parameters, best, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
def test_a_large_matrix_is_not_copied(storage):
    problem = traps.make("plain", 400_000, "logistic", columns=60)
    X = storage(problem["X"])
    gradfit.fit(X[:40_000], problem["y"][:40_000], tol=1e-6)  # loads the kernels
    tracemalloc.start()
    try:
        assert gradfit.fit(X, problem["y"], threads=2).status == "converged"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.15 * sum(map(len, raw_bytes(X)))


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "softmax"])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_repeat_rows_with_an_offset_and_a_penalty(loss, intercept):
    problem = traps.make("plain", 200, loss)
    X, y, counts = problem["X"] + 1, problem["y"], np.arange(200) % 4
    offset = np.linspace(-1, 1, 200)
    best = reference.optimum(X.repeat(counts, 0), y.repeat(counts), loss, 0.01, None, offset.repeat(counts), intercept)
    best[:, 0] -= best[:, 0].mean() * (loss == "softmax")
    X[counts == 0] = 1e300
    model = gradfit.fit(X, y, loss=loss, l2=0.01, weights=counts, offset=offset, intercept=intercept)
    assert_allclose(model.parameters, best, atol=1e-8)
    assert model.rows == 150


@pytest.mark.parametrize(
    ("y", "loss", "classes"),
    [
        ([0, 1, 1, 0], "logistic", (0, 1)),
        ([-1, 1, 1, -1], "logistic", (-1, 1)),
        ([True, False, False, True], "logistic", (False, True)),
        (["no", "yes", "yes", "no"], "logistic", ("no", "yes")),
        (["b", "a", "c", "b"], "softmax", ("a", "b", "c")),
        ([1, 2, 2, 1], "logistic", (1, 2)),
        ([0, 0.5, 1, 0], "squared", None),
    ],
)
def test_the_loss_follows_the_target(y, loss, classes):
    X = np.array([[0, 0], [1, 0], [0, 1], [0, 0]])
    model = gradfit.fit(X, y, l2=1e-9)
    assert (model.loss, model.classes) == (loss, classes)
    (assert_array_equal if classes else lambda a, b: assert_allclose(a, b, atol=1e-6))(model.predict(X), y)


def test_predictions_are_means_and_probabilities_stay_finite():
    group = np.repeat([0.0, 1.0], 3)
    assert_allclose(gradfit.fit(group, [1, 2, 3, 7, 8, 9], loss="poisson").predict([0, 1]), [2, 8])
    for y in ([0, 1, 0, 1, 1, 0], list("abcabb")):
        probabilities = gradfit.fit(group, y, l2=1e-3).predict_proba([-1e308, -1e4, 1e4, 1e308])
        assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("rows", [20, 300_000])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_bad_values_are_refused_by_row_and_column(rows, storage):
    problem = traps.make("plain", rows, "poisson")
    X, y, last = problem["X"], problem["y"], rows - 3

    def spoilt(values, value, *place):
        values = values.copy()
        values[(last, *place)] = value
        return values

    for value in (np.nan, np.inf):
        with pytest.raises(ValueError, match=f"'x2' holds {value} in row {last}"):
            gradfit.fit(storage(spoilt(X, value, 2)), y, loss="poisson", weights=spoilt(np.ones(rows), 0))
    for cause, bad in {
        "target": {"target": spoilt(y, np.nan)},
        "0 or more": {"target": spoilt(y, -1)},
        "Weights": {"target": y, "weights": spoilt(np.ones(rows), -1)},
        "offset": {"target": y, "offset": spoilt(np.zeros(rows), np.inf)},
        "exposure": {"target": y, "exposure": spoilt(np.ones(rows), 0)},
    }.items():
        with pytest.raises(ValueError, match=f"{cause}.*row {last}"):
            gradfit.fit(storage(X), loss="poisson", **bad)


@pytest.mark.parametrize(
    ("X", "y", "options", "cause"),
    [
        (np.empty((0, 2)), [], {}, "no rows"),
        ([1, 2, 3], [1, 2], {}, "2 values, but X has 3 rows"),
        ([1, 2, 3], [1, 2, 3], {"weights": [1, 2]}, "weights has 2 values"),
        ([1, 2, 3], [1, 2, 3], {"weights": [0, 0, 0]}, "Every weight is 0"),
        ([1, 2, 3], [1, 1, 1], {"loss": "logistic"}, "one class only"),
        ([1, 2, 3], [1, 1, 0], {"weights": [1, 1, 0]}, "one class only"),
        ([1, 2, 3], [0, 1, 2], {"loss": "logistic"}, "softmax"),
        ([1, 2, 3], [0, 0, 0], {"loss": "poisson"}, "0 in every row"),
        ([1, 2, 3], ["a", None, "b"], {}, "row 1"),
        ([1, 2, 3], ["a", "b", "b"], {"loss": "squared"}, "needs numbers"),
        ([1, 2, 3], [1e200, 2, 3], {}, "Rescale"),
        (np.array(["a", "b"]), [1, 2], {}, "real numbers"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, 2, 3], {}, "masked value in row 1"),
        ([1, 2, 3], [1, 2, 3], {"loss": "hinge"}, "Unknown loss"),
        ([1, 2, 3], [1, 2, 3], {"l2": -1}, "l2 must be"),
        (np.zeros(20_000), np.arange(20_000), {"loss": "softmax"}, "10,000 classes"),
    ],
)
def test_bad_input_names_its_cause(X, y, options, cause):
    with pytest.raises(gradfit.InputError, match=cause):
        gradfit.fit(X, y, **options)


def test_a_damaged_sparse_matrix_is_refused():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = -7
    with pytest.raises(ValueError, match="damaged"):
        gradfit.fit(X, [1, 2, 3])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("optimizer", [None, gradfit.GD()])
def test_constant_columns_are_reported_and_get_zero(diabetes, storage, optimizer):
    bmi, y = diabetes[0][:, 2], diabetes[1]
    wobble = np.where(np.arange(442) % 3, 0.3, 0.1 + 0.2)
    model = gradfit.fit(storage(np.column_stack([np.full(442, 7.0), bmi, 0 * bmi, wobble])), y, optimizer=optimizer)
    assert_allclose(model.coef, [0, 10.23312787, 0, 0], rtol=1e-3)
    assert model.constant == ("x0", "x2", "x3")
    assert "'x0', 'x2' and 'x3'" in model.notes[0]


def test_one_row_and_no_columns():
    assert_allclose(gradfit.fit([[1.0, 2.0]], [5.0]).parameters, [[5, 0, 0]])
    assert gradfit.fit(np.empty((3, 0)), [2, 3, 7]).intercept == pytest.approx(4)


def test_huber_settles_where_every_row_can_be_fitted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 15)), rng.normal(size=12)
    model = gradfit.fit(X, y, loss="huber")
    assert model.status == "converged"
    assert_allclose(model.predict(X), y, atol=1e-10)


def test_a_holdout_takes_whole_groups_or_the_latest_rows():
    x = np.random.default_rng(0).permutation(100).astype(float)

    def sides(**given):
        with open_dataset(x, x**2, holdout=0.2, **given) as dataset:
            return [source.take(np.arange(source.rows)).dense[:, 0] for source in (dataset.source, dataset.held_out)]

    training, held = sides(groups=x % 10)
    assert (len(held), set(training % 10) & set(held % 10)) == (20, set())
    assert sorted(sides(time=x)[1]) == [*range(80, 100)]
