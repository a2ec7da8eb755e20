"""The compiled passes: their arithmetic, their cache, and how they share a process."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import traps
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit.engine import losses
from gradfit.engine.blocks import kernels

SCALAR_LOSSES = [
    losses.Squared(),
    losses.Logistic(),
    losses.Poisson(),
    losses.Gamma(),
    losses.Tweedie(1.3),
    losses.Huber(0.7),
    losses.SquaredHinge(),
]


def some_targets(loss, rng, rows):
    return rng.integers(0, 2, rows) * 1.0 if loss.classifies else rng.poisson(2, rows) + (loss.name == "gamma") * 0.5


@pytest.mark.parametrize("loss", SCALAR_LOSSES, ids=lambda loss: loss.name)
def test_slope_and_curvature_are_the_derivatives_of_the_value(loss):
    rng = np.random.default_rng(0)
    z, y, h = rng.normal(0, 2, (1, 200)), some_targets(loss, rng, 200), 1e-6
    (below, below_slope, _), (_, slope, curvature), (above, above_slope, _) = (loss.terms(z + d, y) for d in (-h, 0, h))
    assert_allclose(slope[0], (above - below) / (2 * h), rtol=1e-6, atol=1e-7)
    assert_allclose(curvature, (above_slope - below_slope) / (2 * h), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("loss", SCALAR_LOSSES, ids=lambda loss: loss.name)
def test_compiled_formulas_agree_with_numpy_at_any_score(loss):
    rng = np.random.default_rng(1)
    z = np.concatenate([rng.uniform(-690, 690, 2000), rng.normal(size=2000), 10.0 ** rng.uniform(-300, 0, 99)])
    y = some_targets(loss, rng, len(z))
    assert_allclose(
        kernels.terms(loss.formula, loss.constant, z, y), loss.formula(z, y, loss.constant), rtol=1e-12, atol=1e-14
    )


def test_a_well_fitted_row_keeps_its_tiny_loss():
    z = np.array([40.0, 700.0])
    assert_allclose(kernels.terms(losses.Logistic.formula, 0.0, z, np.ones(2))[0], np.exp(-z), rtol=1e-15)


def large_fit(threads=None):
    problem = traps.make("flag_in_two_rows", 150_000, "logistic")
    return gradfit.fit(problem["X"], problem["y"], threads=threads).parameters


def test_the_bits_are_the_same_on_any_threads_and_beside_other_fits():
    expected = large_fit(1)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(large_fit, [2, 2, 3]):
            assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = large_fit(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(large_fit, (2,)).get(120), expected)


PROGRAM = """
import logging, sys, numpy as np
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
{before}
import gradfit
x = np.arange(300_000.0)
print("slope", round(gradfit.fit(x, 2 * x + x % 2).coef[0], 6))
"""


def start(cache, before=""):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", PROGRAM.format(before=before)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def test_processes_fill_a_cold_cache_together_and_the_next_compiles_nothing(tmp_path):
    outputs = [process.communicate()[0] for process in [start(tmp_path), start(tmp_path)]]
    assert all("slope 2.0" in output for output in outputs)
    assert "Compiling" in "".join(outputs)
    assert start(tmp_path).communicate()[0] == "slope 2.0\n"


def test_it_runs_with_no_writable_cache_folder(tmp_path):
    # Root can write anywhere, so the probe that Numba makes of each folder is refused instead.
    refuse = "import tempfile\ndef refused(*a, **k): raise PermissionError\ntempfile.TemporaryFile = refused"
    assert "slope 2.0" in start(tmp_path, refuse).communicate()[0]
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_small_fit_imports_numpy_alone():
    program = "import sys, gradfit; gradfit.fit([1, 2, 3, 4], [0, 1, 0, 1]); print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split())
    assert "numpy" in loaded
    assert not loaded & {"numba", "scipy", "pandas", "pyarrow", "matplotlib", "rich", "sklearn", "dask"}
