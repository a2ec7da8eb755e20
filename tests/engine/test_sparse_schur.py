"""The Newton system of several large categories, against the Hessian written out as a matrix."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu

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
    *_, iterate = system.iterates(gradient[None])
    assert_allclose(matrix @ iterate.solution[0] * objective.free, gradient, atol=1e-10)
    assert_allclose(system.diagonal[0] * objective.free, matrix.diagonal() * objective.free)
    assert abs(iterate.residual).max() < 1e-10


def awkward(name, rows):
    """A formula and table that are hard on the solver, and a benign restatement with the same optimum."""
    plain = "y ~ x + u | worker + firm"
    if name == "near-equal timestamps":
        start = 1.7e9 + (rows.worker * 7919 + rows.job * 104729) % 30_000_000
        rows = rows.assign(start=start, end=start + rows.w, y=rows.y + rows.w)
        return rows, "y ~ x + start + end | worker + firm", "y ~ x + I(start - 1700000000) + w | worker + firm"
    if name == "nested terms":
        return rows.assign(group=rows.firm // 8, town=rows.worker // 9), f"{plain} + group + town", plain
    if name == "disconnected parts":
        return rows.assign(firm=rows.firm + 2500 * (rows.worker % 7)), plain, "y ~ x + u + C(firm) | worker"
    # Each worker links one firm to the next, which is as weakly as firms can be connected.
    return rows.assign(firm=rows.worker // 8 + (rows.year == 5)), plain, "y ~ x + u + C(firm) | worker"


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("name", ["near-equal timestamps", "nested terms", "disconnected parts", "a chain"])
def test_awkward_tables_reach_the_optimum_of_a_benign_restatement(panel, name, loss):
    rows, *formulas = awkward(name, panel.assign(y=panel.y + 1))
    model, benign = (gradfit.fit(rows, formula, loss=loss) for formula in formulas)
    assert model.status == benign.status == "converged"
    assert model.objective == pytest.approx(benign.objective, rel=2e-8)
    assert abs(model.parameters[0, 4:]).max() < 100  # the effects have not run off along an aliased direction
    # At the optimum, the residuals sum to 0 in every group.
    residuals = rows.y - model.predict(rows)
    assert max(abs(residuals.groupby(rows[term]).mean()).max() for term in ("worker", "firm")) < 2e-3


def test_separation_that_needs_a_column_and_an_effect_together(panel):
    """The flag marks one firm's rows, and three more whose counts are 0."""
    rows = panel.assign(y=panel.y + 1, flag=1.0 * (panel.firm == 7))
    rows.loc[rows.index[rows.firm == 900][:3], ["y", "flag"]] = 0, 1.0
    with pytest.warns(gradfit.ConvergenceWarning):
        model = gradfit.fit(rows, "y ~ x + flag | worker + firm", loss="poisson")
    assert model.status == "no_optimum" and "flag" in model.escaping
    rest = gradfit.fit(rows[rows.y > 0], "y ~ x | worker + firm", loss="poisson")
    assert np.isnan(model.stderr[2]) and model.stderr[1] == pytest.approx(rest.stderr[1], rel=1e-4)


def test_a_chain_against_a_direct_sparse_solve(panel):
    rows, formula, _ = awkward("a chain", panel)
    codes = [scipy.sparse.coo_array((np.ones(ROWS), (np.arange(ROWS), rows[term]))) for term in ("worker", "firm")]
    X = scipy.sparse.hstack([*codes, rows[["x", "u"]].to_numpy()], format="csc")[:, 1:]
    factor = splu((X.T @ X).tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)  # this order makes no fill
    best = X @ factor.solve(X.T @ rows.y.to_numpy(float))
    assert_allclose(gradfit.fit(rows, formula, loss="squared").predict(rows), best, atol=1e-6)
