"""The status on wide problems. ``benchmarks/status.py`` runs the same check on thousands of larger ones."""

import functools
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from engine.sources import pretend_gpu
from planted import one_hot, planted

import gradfit
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import SpillSource
from gradfit.model.solve import solve
from gradfit.options import Settings


@pytest.mark.parametrize("seed", range(0, 280, 5))  # each loss meets each layout once
def test_planted_optima_are_reached_and_separation_is_found(seed):
    problem = planted(seed, largest=2600)
    assert problem.fault(problem.fit()) is None, problem.title


@pytest.mark.parametrize(
    ("levels", "loss", "penalty"), [(1000, "squared", {"l1": 1e-4}), (4300, "logistic", {"l2": 1e-4})]
)
def test_two_timestamps_beside_many_levels(levels, loss, penalty):
    rng, rows = np.random.default_rng(3), 12_000
    level = np.arange(rows) % levels
    start, took = np.round(1.7e9 + rng.uniform(0, 5e7, rows)), rng.integers(0, 6, rows)
    z = rng.normal(size=levels)[level] / 3 + (took - 2.5) / 3
    y = z + rng.normal(size=rows) if loss == "squared" else z > rng.logistic(size=rows)
    model = gradfit.fit(sp.hstack([one_hot(level), np.c_[start, start + took]], format="csr"), y, loss=loss, **penalty)
    # The duration's coefficient is paid for twice, on the end and against the start.
    twice = {name: np.r_[np.full(levels, value), 0, 2 * value] for name, value in penalty.items()}
    plain = gradfit.fit(sp.hstack([one_hot(level), np.c_[start - 1.7e9, took]], format="csr"), y, loss=loss, **twice)
    assert model.status == "converged"
    assert model.objective == pytest.approx(plain.objective, rel=2e-8)
    assert model.coef[-1] == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize(("levels", "loss"), [(2100, "logistic"), (4300, "poisson"), (900, "softmax")])
def test_flags_that_differ_only_where_the_target_is_0_beside_many_levels(levels, loss):
    rng, classes = np.random.default_rng(1), 3 if loss == "softmax" else 2
    y = np.column_stack([np.tile(np.arange(classes), (levels, 1)), rng.integers(classes, size=(levels, 5))]).ravel()
    first = rng.integers(2, size=len(y))
    second = first + np.isin(np.arange(len(y)), np.flatnonzero(y + first == 0)[[5, 50, 500]])
    shop = np.repeat(np.arange(levels), classes + 5).astype(str)
    table = pd.DataFrame({"shop": np.char.add("s", shop), "first": first, "second": second, "y": y})
    model = gradfit.fit(table, "y", loss=loss)
    assert (model.status, sorted(model.escaping)) == ("no_optimum", ["first", "second"])
    advised = float(model.message.partition("l2=")[2].partition(",")[0])
    assert gradfit.fit(table, "y", loss=loss, l2=advised).status == "converged"


def test_a_penalised_fit_is_never_told_that_it_may_lack_an_optimum():
    x = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gradfit.engine.solvers.methods.gram_newton.GramNewton.max_steps", 0)
        penalised, plain = (gradfit.fit(x, x[:, 0] > x[:, 1] ** 2, l2=l2) for l2 in (1e-3, 0))
    assert (penalised.status, plain.status) == ("unfinished", "unfinished")
    assert ("no optimum" in penalised.message, "no optimum" in plain.message) == (False, True)


@pytest.mark.parametrize(
    "optimizer", [None, gradfit.GD(lr=0.1, scale=False), gradfit.Momentum(), gradfit.Adam(epochs=5000)]
)
def test_a_line_through_every_point_converges(optimizer):
    model = gradfit.fit([1, 2, 3], [2.1, 4.1, 6.1], optimizer=optimizer)
    assert (model.status, model.gap <= 1e-8) == ("converged", True)
    assert (model.intercept, *model.coef) == pytest.approx((0.1, 2), abs=1e-3)


@pytest.mark.parametrize("penalty", [{"l1": 2e-3}, {"l2": 2e-3}, {}])
@pytest.mark.parametrize("home", ["streamed", "streamed without room", "gpu"])
def test_wide_fits_agree_wherever_the_rows_are(home, penalty, monkeypatch):
    rng = np.random.default_rng(0)
    X = sp.hstack([rng.normal(size=(900, 2)), one_hot(np.arange(900) % 300), sp.csr_array((900, 4000))], format="csr")
    X = X if home != "gpu" else np.hstack([X[:200, :302].toarray(), rng.normal(size=(200, 3900))])
    y = X @ rng.normal(size=X.shape[1]) / 3 + rng.normal(size=X.shape[0])
    penalty = {name: 50 * value if home == "gpu" else value for name, value in penalty.items()}
    here = gradfit.fit(X, y, **penalty)
    if home == "gpu":
        monkeypatch.setitem(sys.modules, "cupy", pretend_gpu.cupy)
        there = gradfit.fit(X, y, **penalty, device="cuda")
    else:
        parts = [slice(start, start + 300) for start in (0, 300, 600)]
        source = SpillSource(
            [functools.partial(Block, np.empty((300, 0)), X[part], y[part]) for part in parts], Budget(None)
        )
        source.spare_bytes = 50_000 if "without" in home else source.spare_bytes
        there = solve(Dataset(source, NumberedNames(X.shape[1])), Settings(**penalty))
    assert there.status == "converged"
    assert there.objective == pytest.approx(here.objective, rel=2e-8, abs=1e-20)
    np.testing.assert_array_equal(there.coef == 0, here.coef == 0)
