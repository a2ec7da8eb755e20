import sys

import numpy as np
import pytest
import reference
import scipy.sparse
import traps
from engine.sources import pretend_gpu

import gradfit

PROBLEM = traps.make("plain", 300, "logistic")
X, Y = PROBLEM["X"], PROBLEM["y"]


@pytest.fixture(params=["pretend_cupy", "real_cupy"])
def cupy(request):
    return request.getfixturevalue(request.param)


def held(model):
    return model.training.dataset.source.block.dense


def assert_optimal(model, X=X, **problem):
    assert reference.true_gap(model, X, Y, loss="logistic", **problem) < 1e-8


def test_the_stand_in_is_strict(pretend_cupy):
    array = pretend_cupy.asarray(Y)
    for slip in (lambda: np.asarray(array), lambda: array + Y, lambda: Y @ array, lambda: np.quantile(array, 0.5)):
        with pytest.raises(TypeError):
            slip()


def test_an_array_is_fitted_where_it_lies(cupy):
    rows = cupy.asarray(X.astype(np.float32))
    model = gradfit.fit(rows, Y > 0, weights=2, offset=cupy.asarray(Y[:, None] / 4))
    assert held(model) is rows
    assert_optimal(model, X.astype(np.float32), offset=Y / 4)
    expected = model.predict_proba(X.astype(np.float32), offset=Y)
    np.testing.assert_allclose(model.predict_proba(rows, offset=cupy.asarray(Y)), expected)


@pytest.mark.parametrize(
    ("rows", "stored"),
    [(X, np.float64), (X.astype(np.float32), np.float32), (scipy.sparse.csr_array(np.maximum(X, 0)), np.float64)],
)
def test_device_moves_rows_in_their_own_precision(cupy, rows, stored):
    weights = np.arange(300) % 3
    model = gradfit.fit(rows, Y, weights=weights, device="cuda")
    assert (type(held(model)), held(model).dtype) == (cupy.ndarray, stored)
    assert_optimal(model, rows, weights=weights)


def test_device_moves_a_table_with_categories(cupy, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,kind,y\n" + "".join(f"{row[0]},{'abc'[at % 3]},{row[1]}\n" for at, row in enumerate(X)))
    model, expected = (gradfit.fit(path, "y", holdout=0.2, device=device) for device in ("cuda", "cpu"))
    assert isinstance(held(model), cupy.ndarray)
    np.testing.assert_allclose(model.stderr, expected.stderr)
    assert model.test_metrics == pytest.approx(expected.test_metrics)


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [{"optimizer": gradfit.GD(batch_size=50, epochs=3)}, {"l2": "auto"}, {"loss": "huber"}, {"test": (X[:50], Y[:50])}],
)
def test_other_options_give_what_they_give_in_memory(cupy, options):
    model, expected = gradfit.fit(cupy.asarray(X), cupy.asarray(Y), **options), gradfit.fit(X, Y, **options)
    np.testing.assert_allclose(model.parameters, expected.parameters, rtol=1e-5)
    assert model.test_metrics == (expected.test_metrics and pytest.approx(expected.test_metrics))


def test_a_tensor_on_another_gpu_is_shared_through_dlpack(pretend_cupy):
    with pretend_cupy.cuda.Device(1):
        rows = pretend_cupy.asarray(X)
    tensor, target = pretend_gpu.Tensor(rows), pretend_gpu.Tensor(pretend_cupy.asarray(2 * Y - 1))
    for device, home in ((None, 1), ("cuda", 1), ("cuda:0", 0)):
        model = gradfit.fit(tensor, target, device=device)
        assert held(model).device.id == home
        assert_optimal(model)
    assert_optimal(gradfit.fit(tensor, target, device="cpu"))


def test_a_torch_tensor_is_not_copied(real_cupy):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, device="cuda", requires_grad=True)
    model = gradfit.fit(tensor, torch.tensor(Y, device="cuda"))
    assert held(model).data.ptr == tensor.data_ptr()
    assert_optimal(model)


def test_only_sums_come_back(pretend_cupy):
    problem = traps.make("plain", 200_000, "logistic")
    rows, target = pretend_cupy.asarray(problem["X"]), pretend_cupy.asarray(problem["y"])
    vars(pretend_gpu.traffic).update(to_host=0, to_device=0)
    assert gradfit.fit(rows, target).status == "converged"
    assert pretend_gpu.traffic.to_host + pretend_gpu.traffic.to_device < rows.nbytes / 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "gpu"}, 'must be "cpu", "cuda"'),
        ({"device": "cuda:2"}, "no GPU 2: CUDA finds 2"),
        ({"target": pretend_gpu.cupy.ones(299)}, "299 values, but X has 300 rows"),
        ({"data": pretend_gpu.cupy.ones((300, 2), complex)}, "real numbers"),
        ({"data": pretend_gpu.cupy.ones((300, 2, 2))}, "rows and columns"),
    ],
)
def test_bad_input_is_named(pretend_cupy, arguments, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(**{"data": pretend_cupy.asarray(X), "target": Y} | arguments)


def test_a_full_gpu_is_named(pretend_cupy, monkeypatch):
    monkeypatch.setattr(pretend_gpu.memory, "free", 1000)
    with pytest.raises(gradfit.InputError, match="the GPU hasn't that much free"):
        gradfit.fit(X, Y, device="cuda")


def test_a_gpu_that_is_not_there_is_refused_before_reading(pretend_cupy, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(pretend_cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(gradfit.InputError, match=r"CUDA finds no GPU here \(cudaErrorInsufficientDriver"):
        gradfit.fit("absent.csv", "y", device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(gradfit.InputError, match='needs the "gpu" extra'):
        gradfit.fit("absent.csv", "y", device="cuda")


def test_missing_cuda_libraries_are_named_before_reading(pretend_cupy, monkeypatch):
    def no_cublas(left, right):
        raise ImportError("libcublas.so.12: cannot open shared object file")

    monkeypatch.setattr(pretend_cupy.ndarray, "__matmul__", no_cublas)
    for data, target, device in (("absent.csv", "y", "cuda"), (pretend_cupy.asarray(X), Y, None)):
        with pytest.raises(gradfit.InputError, match=r"libcublas.*\[ctk\]"):
            gradfit.fit(data, target, device=device)
