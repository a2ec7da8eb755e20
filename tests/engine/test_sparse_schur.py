"""The Newton system of several large categories, against the Hessian written out as a matrix."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import gradfit
from gradfit.engine.objective.curvature import Hessian, LossCurvature
from gradfit.engine.solvers.curvature.partition import largest_category
from gradfit.engine.solvers.curvature.sparse_schur import sparse_system

ROWS = 120_000


@pytest.fixture(scope="module")
def panel():
    """Shuffled, with many firms that no worker joins or leaves, and a third category of middling size."""
    rng, worker = np.random.default_rng(0), np.arange(ROWS) // 6
    firm = np.where(rng.random(ROWS) < 0.03, rng.integers(2500, size=ROWS), worker % 2500)
    rows = pd.DataFrame(
        {"worker": worker, "firm": firm, "job": rng.integers(100, size=ROWS), "year": np.arange(ROWS) % 6}
    )
    rows = rows.assign(x=rng.normal(size=ROWS) + firm % 3, flat=1.0, w=rng.integers(3, size=ROWS), u=rng.random(ROWS))
    return rows.assign(y=rng.poisson(np.exp(rows.x / 3 + worker % 2))).sample(frac=1, random_state=0)


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ flat + x + u + C(year) | worker + firm + job", {"loss": "poisson", "weights": "w"}),
        ("y ~ flat + x + u + C(worker) + C(firm)", {"loss": "squared", "l2": 1e-4}),
        ("y ~ flat + x + u | worker + year", {"loss": "squared"}),
    ],
)
def test_a_solve_leaves_no_residual(panel, monkeypatch, formula, options, in_memory):
    model = gradfit.fit(panel, formula, **options)
    objective, rng = model.training.problem.objective, np.random.default_rng(1)
    theta, rows = objective.scaling.from_data_units(model.training.optimum), objective.source.take(np.arange(ROWS))
    weights = np.ones(ROWS) if rows.weights is None else rows.weights
    dense = (rows.dense - objective.scaling.centre[:3]) / objective.scaling.scale[:3]
    X = scipy.sparse.hstack([np.ones((ROWS, 1)), dense, rows.sparse / objective.scaling.scale[3:]], format="csr")
    h = weights * (np.exp(X @ theta[0]) if model.loss == "poisson" else 1.0) / weights.sum()
    matrix = X.T @ scipy.sparse.diags_array(h) @ X + scipy.sparse.diags_array(objective.ridge)
    # The fit's own gradient, from the matrix, shows that it converged.
    slopes = weights * (model.loss_function.mean(X @ theta[0]) - rows.y) / weights.sum()
    assert (
        model.status == "converged" and abs((X.T @ slopes + objective.ridge * theta[0]) * objective.free).max() < 1e-5
    )

    monkeypatch.setattr(type(objective.source), "in_memory", in_memory)
    system = sparse_system(Hessian(objective, LossCurvature(objective.loss, theta)), largest_category(objective))
    gradient = matrix @ (rng.normal(size=len(objective.free)) * objective.free) * objective.free
    [iterate] = system.iterates(gradient[None])
    assert_allclose(matrix @ iterate.solution[0] * objective.free, gradient, atol=1e-13)
    assert_allclose(system.diagonal[0] * objective.free, matrix.diagonal() * objective.free)
    assert abs(iterate.residual).max() < 1e-13
