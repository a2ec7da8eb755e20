import socket
import sys

import numpy as np
import pytest
import reference
import scipy.sparse
import traps

import gradfit

da = pytest.importorskip("dask.array")
pytest.importorskip("distributed")

from gradfit.data.cluster import connection  # noqa: E402
from gradfit.engine.sources import remote_workers  # noqa: E402

PROBLEM = traps.make("plain", 300, "logistic")
X, Y = PROBLEM["X"], PROBLEM["y"]


def assert_optimal(model, X=X, y=Y, **problem):
    assert model.status == "converged"
    assert reference.true_gap(model, X, y, loss="logistic", **problem) < 1e-8


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


def test_each_array_may_be_chunked_its_own_way(scheduler):
    weights, offset = np.arange(300) % 3, np.linspace(-1, 1, 300)
    model = gradfit.fit(
        da.from_array(X, ((0, 100, 0, 199, 1, 0), (1, 3))),
        da.from_array(Y[:, None], ((7, 0, 250, 43, 0), 1)),
        weights=weights,
        offset=da.from_array(offset, 300),
        scheduler=scheduler,
    )
    assert_optimal(model, weights=weights, offset=offset)
    assert (model.target, model.names) == ("y", ["x0", "x1", "x2", "x3"])


def test_chunk_sizes_may_be_unknown(scheduler):
    kept = X[:, 0] > -0.3
    rows = da.from_array(X, (70, 2))[da.from_array(kept, 70)]
    target = da.from_array(Y, 45)[da.from_array(kept, 45)]
    assert_optimal(gradfit.fit(rows, target, scheduler=scheduler), X[kept], Y[kept])


def test_chunks_may_be_sparse(scheduler):
    holed = np.where(abs(X) > 0.5, X, 0)
    model = gradfit.fit(da.from_array(holed, (80, -1)).map_blocks(scipy.sparse.csr_array), Y, scheduler=scheduler)
    assert_optimal(model, holed)
    assert model.training.dataset.source.entries == np.count_nonzero(holed)


def test_one_column_a_scalar_weight_and_test_rows():
    labels = np.array(["no", "yes"], object)[Y.astype(int)]
    rows = da.from_array(X[:200, 0], 64)
    model = gradfit.fit(rows, labels[:200], test=(X[200:, 0], labels[200:]))
    assert_optimal(model, X[:200, :1], Y[:200])
    assert model.test_metrics["accuracy"] == pytest.approx((model.predict(X[200:, 0]) == labels[200:]).mean())
    assert gradfit.fit(rows, labels[:200], weights=2.0).coef == pytest.approx(model.coef)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": da.ones(299, chunks=50)}, "target has 299 values, but the data have 300 rows"),
        ({"target": "y"}, "target must be an array too"),
        ({"target": None}, "target must be an array too"),
        ({"target": da.ones((300, 2))}, "one value for each row"),
        ({"target": np.array(["a"] * 100 + [1.0] * 200, object)}, "labels such as 'a' in some rows"),
        ({"exposure": np.arange(300) - 210.0 != 0, "loss": "poisson"}, "starts at row 200: .* row 10 "),
        ({"features": "x0"}, "features is for files and data frames"),
        ({"names": ["a"]}, "4 different names"),
        ({"data": da.ones((300, 2, 2))}, "one or two dimensions"),
        ({"data": da.ones((0, 2)), "target": np.ones(0)}, "no rows"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(**{"data": da.from_array(X, (100, -1)), "target": Y} | arguments)


def test_without_a_cluster_rows_beyond_the_budget_go_to_disk(monkeypatch):
    from dataclasses import replace

    from gradfit.engine.sources import spill

    budget = connection.Budget(None)
    budget.shares = replace(budget.shares, rows=3000)
    monkeypatch.setattr(connection, "Budget", lambda memory: budget)
    monkeypatch.setattr(spill, "SURELY_FITS", 0)
    model = gradfit.fit(da.from_array(X, (70, -1)), Y)
    assert isinstance(model.training.dataset.source, spill.SpillSource)
    assert_optimal(model)


def test_predictions_are_lazy_and_match_those_in_memory():
    model = gradfit.fit(X, np.array(["no", "yes"])[Y.astype(int)], offset=np.zeros(300))
    rows, offset = da.from_array(X, ((0, 120, 180), 2)), np.linspace(-2, 2, 300)
    for method in (model.predict, model.decision_function, model.predict_proba):
        lazy, expected = method(rows, offset=da.from_array(offset, 77)), method(X, offset=offset)
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
        assert lazy.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())
    assert (model.predict(rows[rows[:, 0] > 0], offset=0).compute() == model.predict(X[X[:, 0] > 0], offset=0)).all()
    with pytest.raises(gradfit.InputError, match="3 columns, but the model has 4"):
        model.predict(rows[:, :3], offset=0)


def test_the_current_client_is_used_and_refuses_mini_batches_before_any_work(cluster):
    unreadable = da.from_array(X, (100, -1)).map_blocks(lambda chunk: 1 / 0, meta=X[:0])
    with cluster.as_current(), pytest.raises(gradfit.InputError, match="batch_size= can't be used on a cluster"):
        gradfit.fit(unreadable, Y, optimizer=gradfit.Adam(batch_size=32))


def test_the_scheduled_tree_gives_the_same_bits_as_the_direct_calls(cluster, monkeypatch):
    monkeypatch.setattr(remote_workers, "FAN_IN", 2)
    source = gradfit.fit(da.from_array(X, (45, -1)), Y, scheduler=cluster).training.problem.objective
    theta = np.full((1, 5), 0.1)
    direct = source.evaluate(theta)
    monkeypatch.setattr(remote_workers, "DIRECT_BYTES", 0)
    scheduled = source.evaluate(theta)
    assert (direct.value, direct.gradient.tolist()) == (scheduled.value, scheduled.gradient.tolist())


def test_only_sums_and_a_sample_leave_the_workers(cluster, monkeypatch):
    rng, received = da.random.default_rng(0), []
    rows, target = cluster.persist([rng.normal(size=(200_000, 4), chunks=(25_000, -1)), rng.random(200_000) < 0.5])
    sweep = remote_workers.Cluster.sweep
    monkeypatch.setattr(remote_workers.Cluster, "sweep", lambda *args: received.append(sweep(*args)) or received[-1])

    def moved():
        return sum(cluster.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    before = moved()
    assert gradfit.fit(rows, target, tol=1e-6, scheduler=cluster).status == "converged"
    assert len(received) <= 10
    assert sum(map(remote_workers.sizeof, received)) < rows.nbytes / 5
    assert moved() - before < rows.nbytes / 4


def test_a_model_keeps_its_own_connection_and_says_when_it_is_closed(cluster):
    model = gradfit.fit(da.from_array(X, (100, -1)), Y, scheduler=cluster.scheduler.address)
    np.testing.assert_allclose(model.stderr, gradfit.fit(X, Y).stderr, rtol=1e-6)
    model.training.dataset.source.cluster.client.close()
    assert "connection to the cluster that holds the rows is closed" in model.summary()
    assert model.predict(X).shape == (300,)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.2)
    with socket.socket() as held:  # bound, so that nothing else has the port, but not listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(gradfit.InputError, match=f"No Dask scheduler answers at '{address}'"):
            gradfit.fit("*.csv", "y", scheduler=address)


@pytest.mark.parametrize(
    ("data", "scheduler", "message"),
    [(X, "anything", "in this process's memory"), ("a.csv", 8786, "must be an address"), ("a.csv", "odd://", "odd")],
)
def test_a_scheduler_that_cannot_serve_is_refused(data, scheduler, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(data, Y, scheduler=scheduler)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "gradfit.data.cluster.connection")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match='needs the "dask" extra'):
        gradfit.fit("*.csv", "y", scheduler="anything")
