"""The penalties and the curvature models, beside dense linear algebra."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import one_hot
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

from gradfit.engine.objective import Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, LossCurvature, UnitCurvature, curvature_at
from gradfit.engine.penalties import penalty_of
from gradfit.engine.solvers.curvature.class_blocks import ClassBlocks
from gradfit.engine.solvers.curvature.exact_block import ExactBlock
from gradfit.engine.solvers.curvature.lbfgs import LbfgsHistory
from gradfit.engine.solvers.curvature.newton_system import NewtonSystem
from gradfit.engine.solvers.curvature.partition import Partition, exact_partition, largest_category
from gradfit.engine.solvers.curvature.row_space import RowSpace


def dense_hessian(objective, X, theta):
    scaling = objective.scaling
    A = np.column_stack(
        [np.ones(X.shape[0]), ((X.toarray() if sp.issparse(X) else X) - scaling.centre) / scaling.scale]
    )
    z = A @ theta.T
    if len(theta) == 1:
        blocks = (expit(z) * expit(-z))[:, :, None]
    else:
        p = softmax(z, axis=1)
        blocks = p[:, :, None] * (np.eye(len(theta)) - p[:, None, :])
    matrix = np.block([[A.T @ (blocks[:, a, b, None] * A) for b in range(len(theta))] for a in range(len(theta))])
    return matrix / len(A) + np.diag(np.tile(objective.ridge, len(theta)))


def categories(rng, *sizes, rows=900):
    codes = [np.r_[np.arange(size), rng.integers(size, size=rows - size)] for size in sizes]
    return sp.hstack([*map(one_hot, codes), rng.normal(size=(rows, 2))], format="csr")


@pytest.mark.parametrize(("l1", "l2"), [(0.0, 0.7), (0.4, 0.0), (0.4, 0.7)])
@pytest.mark.parametrize(("theta", "slope"), [(0.0, 0.3), (0.0, -0.9), (1.5, -0.2), (-2.0, 0.35)])
def test_a_penalty_agrees_with_numerical_minimisation(l1, l2, theta, slope):
    def lowest(function):
        return minimize_scalar(function, bounds=(-20, 20), method="bounded", options={"xatol": 1e-11})

    def value(x):
        return l1 * abs(x) + l2 * x * x / 2

    penalty, at = penalty_of(np.array([l1]), np.array([l2])), np.array([[theta]])
    assert penalty(at) == pytest.approx(value(theta))
    assert penalty.proximal(at, np.array(2.0)) == pytest.approx(
        lowest(lambda x: x * x - theta * x + value(x)).x, abs=1e-7
    )
    gap, scale = penalty.conjugate_gap(at, np.array([[slope]]), np.zeros(1), 1.0)
    conjugate = -lowest(lambda x: value(x) + scale * slope * x).fun
    assert gap == pytest.approx(value(theta) + conjugate + scale * slope * theta, abs=1e-6)


def test_an_unpenalised_coefficient_with_a_slope_gives_no_bound():
    none, zero = penalty_of(np.zeros(1), np.zeros(1)), np.zeros((1, 1))
    assert none.conjugate_gap(zero, zero + 1e-9, np.array([1e-12]), 1.0)[0] > 1e100
    assert none.conjugate_gap(zero, zero + 1e-13, np.array([1e-12]), 1.0)[0] == 0


@pytest.mark.parametrize("classes", [2, 3])
def test_eliminating_a_category_gives_newtons_step(objective_of, classes):
    rng = np.random.default_rng(0)
    X = categories(rng, 5, 80)
    objective = objective_of(X, rng.integers(classes, size=900), "softmax" if classes > 2 else "logistic", l2=1e-3)
    theta = 0.3 * rng.normal(size=objective.shape)
    gradient, levels = objective.evaluate(theta).gradient, largest_category(objective)
    assert levels.tolist() == list(range(5, 84))
    partition = Partition(np.setdiff1d(np.arange(87), levels), levels)
    step = ExactBlock(Hessian(objective, LossCurvature(objective.loss, theta)), partition).solve(gradient)
    assert_allclose(dense_hessian(objective, X, theta) @ step.ravel(), gradient.ravel(), atol=1e-13)


def test_a_category_is_found_among_shuffled_columns(objective_of):
    rng = np.random.default_rng(0)
    order = rng.permutation(305)
    X = categories(rng, 300, 3)[:, order]
    levels = largest_category(objective_of(X, rng.normal(size=900), "squared"))
    assert len(levels) == 299
    assert (order[levels] < 300).all()


def test_the_least_penalised_columns_are_solved_for_exactly(objective_of, monkeypatch):
    monkeypatch.setattr("gradfit.engine.solvers.curvature.partition.EXACT_PARAMETERS", 10)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 30)) * np.where(np.arange(30) == 7, 1e8, 1)
    objective = objective_of(X, rng.normal(size=50), "squared", l2=np.arange(30) != 20)
    diagonal = Hessian(objective, UnitCurvature(1)).margins()[1]
    assert exact_partition(objective, np.empty(0, int), diagonal, head=2).columns.tolist() == [7, 20]


def test_conjugate_gradients_solve_for_a_second_category(objective_of, monkeypatch):
    monkeypatch.setattr("gradfit.engine.solvers.curvature.partition.EXACT_PARAMETERS", 10)
    rng = np.random.default_rng(0)
    X = categories(rng, 100, 70)
    objective = objective_of(X, rng.integers(2, size=900), "logistic")
    theta = 0.3 * rng.normal(size=objective.shape)
    gradient, matrix = objective.evaluate(theta).gradient, dense_hessian(objective, X, theta)
    system = NewtonSystem(Hessian(objective, curvature_at(objective, theta)), largest_category(objective))
    *_, last = system.iterates(gradient)
    assert system.block.inside.sum() < 120
    assert_allclose(last.residual[0], gradient[0] - matrix @ last.solution[0], atol=1e-14)
    assert np.vdot(gradient, last.solution) == pytest.approx(
        gradient[0] @ scipy.linalg.pinvh(matrix) @ gradient[0], 1e-8
    )


def test_nested_categories_are_held_still(objective_of):
    level = np.arange(900) % 300
    X = sp.hstack([one_hot(level), one_hot(level // 5)], format="csr")
    objective = objective_of(X, np.sin(np.arange(900.0)), "squared")
    system = NewtonSystem(Hessian(objective, UnitCurvature(1)), largest_category(objective))
    assert system.block.held.tolist() == list(range(301, 360))


def test_the_row_space_inverts_the_hessian(objective_of):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 60))
    objective = objective_of(X, np.arange(20) % 2, "logistic", l2=0.1)
    theta, vector = 0.1 * rng.normal(size=(2, 1, 61))
    found = RowSpace(Hessian(objective, LossCurvature(objective.loss, theta))).solve(vector)
    assert_allclose(found[0], np.linalg.solve(dense_hessian(objective, X, theta), vector[0]), rtol=1e-3, atol=1e-5)


def test_class_blocks_undo_correlated_columns(objective_of):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8)) + 30 * rng.normal(size=(600, 1))
    objective = objective_of(X, rng.integers(4, size=600), "softmax", l2=1e-4)
    theta = 0.3 * rng.normal(size=(4, 9))
    blocks = ClassBlocks(Hessian(objective, curvature_at(objective, theta)), None)
    matrix = dense_hessian(objective, X, theta)
    sizes = np.sort(np.linalg.eigvals([blocks.solve(row.reshape(4, 9)).ravel() for row in matrix]).real)[1:]
    assert np.linalg.cond(matrix[1:, 1:]) > 1e4
    assert sizes[-1] / sizes[0] < 15


def test_a_negligible_penalty_doesnt_make_a_repeated_column_a_direction(objective_of):
    x = np.random.default_rng(0).normal(size=50)
    for l2, dropped in ((1e-26, [2]), (1e-14, [])):
        objective = objective_of(np.column_stack([x, x]), x, "squared", l2=l2)
        assert CholeskyFactor(Hessian(objective, UnitCurvature(1)), objective.free).dropped.tolist() == dropped


def test_lbfgs_meets_the_secant_equation_and_skips_negative_curvature():
    rng = np.random.default_rng(0)
    root, history = rng.normal(size=(6, 6)), LbfgsHistory()
    points = [Point(theta, 0.0, theta @ root.T @ root) for theta in rng.normal(size=(4, 1, 6))]
    for before, after in pairwise(points):
        history.remember(before, after)
    history.remember(points[0], Point(points[1].theta, 0.0, 2 * points[0].gradient - points[1].gradient))
    assert len(history.pairs) == 3
    assert_allclose(history.solve(after.gradient - before.gradient, np.copy, True), after.theta - before.theta)
