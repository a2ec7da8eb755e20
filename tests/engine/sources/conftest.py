import sys

import pytest
from engine.sources import pretend_gpu


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes, shared by every test. No test finds it without being given it."""
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        # Profiling threads would take a good share of a small machine.
        dask.config.set({"distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as running,
        distributed.Client(running, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def pretend_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", pretend_gpu.cupy)
    return pretend_gpu.cupy


@pytest.fixture
def real_cupy():
    cupy = pytest.importorskip("cupy", exc_type=ImportError)
    if not cupy.is_available():
        pytest.skip("there is no GPU")
    return cupy
