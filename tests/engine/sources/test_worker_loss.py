"""These come last in their folder, as they take the shared cluster's workers away."""

import os
import signal

import pytest
import reference
import traps

import gradfit

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from gradfit.data.cluster.pieces import find_pieces  # noqa: E402
from gradfit.engine.sources.remote_workers import Cluster  # noqa: E402


def test_a_file_that_has_changed_is_not_read_again(cluster, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n1,2\n")
    [(piece, _)] = find_pieces(Cluster(cluster), path, {})
    path.write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(gradfit.InputError, match="changed during the fit"):
        piece.contents(())


def test_a_cluster_without_workers_does_not_hang(monkeypatch):
    monkeypatch.setattr("gradfit.data.cluster.connection.PATIENCE", 1.0)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **local) as empty, distributed.Client(empty) as client:
        with pytest.raises(gradfit.InputError, match="lost all its workers"):
            Cluster(client, patience=0.1).results([(int, [], ())])
        with pytest.raises(gradfit.InputError, match="has no workers"):
            gradfit.fit("*.csv", "y", scheduler=empty.scheduler_address)


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster):
    problem = traps.make("plain", 300, "logistic")
    rows, target = da.from_array(problem["X"], (40, -1)), da.from_array(problem["y"], 70)
    undisturbed = gradfit.fit(rows, target, scheduler=cluster).detached()
    killed = []

    def kill(progress):
        if progress.step == 1:
            holder = max(held := cluster.has_what(), key=lambda worker: len(held[worker]))
            killed.append(cluster.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    model = gradfit.fit(rows, target, scheduler=cluster, callback=kill)
    assert len(killed) == 1
    assert model.history.path.tolist() == undisturbed.history.path.tolist()
    assert model.stderr.tolist() == undisturbed.stderr.tolist()
    assert reference.true_gap(model, **problem) < 1e-8
