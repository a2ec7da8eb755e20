"""The CUDA kernels against NumPy. Only the formulas' transcripts can be checked without a GPU."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from gradfit.blocks import cuda
from gradfit.blocks.block import Block
from gradfit.blocks.transcript import in_c
from gradfit.losses import LOSSES, Huber, Logistic, Poisson

SCALAR_LOSSES = [Huber(0.7) if name == "huber" else kind() for name, kind in LOSSES.items() if name != "softmax"]


def targets(loss, rows, rng):
    return rng.integers(0, 2 if loss.classifies else 4, rows) + (0.5 if loss.name == "gamma" else 0.0)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize("loss", SCALAR_LOSSES, ids=lambda loss: loss.name)
def test_a_transcript_computes_its_formula(loss, tmp_path):
    source = f"""#include <math.h>
    void terms(double z, double y, double constant, double* out) {{
        double value, slope, curvature;
        {in_c(loss.formula)}
        out[0] = value, out[1] = slope, out[2] = curvature;
    }}"""
    library = tmp_path / "terms.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, "-xc", "-", "-lm"], input=source.encode(), check=True)
    rng, out = np.random.default_rng(0), (ctypes.c_double * 3)()
    for z, y in zip(rng.normal(0, 5, 50), targets(loss, 50, rng), strict=True):
        ctypes.CDLL(library).terms(*map(ctypes.c_double, (z, y, loss.constant)), out)
        np.testing.assert_allclose(out[:], loss.formula(z, y, loss.constant), rtol=1e-12, atol=1e-15)


def assert_pass_is_numpys(cupy, X, there, loss, weighted=False, flat=False):
    rng, (rows, width) = np.random.default_rng(1), X.shape
    y, centre, coef = targets(loss, rows, rng), rng.normal(size=width), rng.normal(size=width) / (5 + 5 * width)
    weights, offset = (rng.integers(0, 3, rows) * 1.0, rng.normal(size=rows)) if weighted else (None, None)
    block = Block(there, None, *(part if part is None else cupy.asarray(part) for part in (y, weights, offset)))
    found = cuda.fused_pass(block, loss.formula, loss.constant, centre, 0.3, coef, flat)

    centred = (X - centre) * (not flat)
    value, slope, _ = loss.formula(centred @ coef + 0.3 + (offset if weighted else 0), y, loss.constant)
    weights = weights if weighted else np.ones(rows)
    expected = np.hstack([weights @ value, weights @ slope, (weights * slope) @ centred])
    np.testing.assert_allclose(np.hstack(found), expected, rtol=1e-11, atol=1e-13 * rows)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("rows", "width"), [(1, 3), (700_001, 0), (700_001, 1), (300_007, 5), (99_991, 100), (3001, 777), (1201, 4096)]
)
def test_the_fused_pass_on_each_shape(real_cupy, rows, width, order):
    X = np.random.default_rng(0).normal(size=(rows, width)).astype(np.float32, order=order)
    assert_pass_is_numpys(real_cupy, X, real_cupy.asarray(X), Logistic(), weighted=True)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32, np.int16, np.int8, np.uint8, bool])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2, 3::2]], ids=["whole", "strided"])
def test_the_fused_pass_on_each_storage(real_cupy, dtype, view):
    X = np.random.default_rng(0).integers(0 if dtype is np.uint8 else -3, 9, (5003, 37)).astype(dtype)
    assert_pass_is_numpys(real_cupy, X[view], real_cupy.asarray(X)[view], Logistic())


@pytest.mark.parametrize("loss", SCALAR_LOSSES, ids=lambda loss: loss.name)
def test_the_kernels_on_each_loss(real_cupy, loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5003, 20)), targets(loss, 5003, rng)
    for flat in (False, True):
        assert_pass_is_numpys(real_cupy, X, real_cupy.asarray(X), loss, weighted=True, flat=flat)
    found = cuda.terms(loss.formula, loss.constant, real_cupy.asarray(X)[:, 0], real_cupy.asarray(y))
    np.testing.assert_allclose(found.get(), loss.formula(X[:, 0], y, loss.constant), rtol=1e-12, atol=1e-14)


def test_a_row_without_weight_may_overflow(real_cupy):
    X, y, weights = (real_cupy.asarray(part) for part in ([[1.0], [1e6]], [0.0, 1.0], [1.0, 0.0]))
    found = cuda.fused_pass(Block(X, None, y, weights), Poisson.formula, 0.0, np.zeros(1), 0.0, np.ones(1), False)
    np.testing.assert_allclose(np.hstack(found), np.e)


@pytest.mark.parametrize("order", "CF")
def test_rows_are_standardised(real_cupy, order):
    rng = np.random.default_rng(0)
    X, (centre, inverse_scale) = rng.normal(size=(1001, 7)).astype(np.float32, order=order), rng.normal(size=(2, 7))
    found = cuda.standardised(real_cupy.asarray(X), centre, inverse_scale)
    np.testing.assert_allclose(found.get(), np.hstack([np.ones((1001, 1)), (X - centre) * inverse_scale]))
