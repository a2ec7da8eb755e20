"""The loop, the stopping test, each step method alone, and the ways in which they recover."""

import copy
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import traps
from planted import planted
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import gradfit
from gradfit.engine.objective import Point
from gradfit.engine.objective.curvature import LEAST_DAMPING, curvature_at
from gradfit.engine.solvers.convergence.duality_gap import duality_gap
from gradfit.engine.solvers.convergence.stopping import Proof, StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.dual_point import after_step
from gradfit.engine.solvers.curvature.partition import largest_category
from gradfit.engine.solvers.loop import descend, descend_in_turn
from gradfit.engine.solvers.methods import column_store
from gradfit.engine.solvers.methods.coordinate_descent import CoordinateDescent
from gradfit.engine.solvers.methods.dual_descent import DualDescent
from gradfit.engine.solvers.methods.gram_newton import GramNewton
from gradfit.engine.solvers.methods.interior_point import InteriorPoint
from gradfit.engine.solvers.methods.lbfgs import PreconditionedLbfgs
from gradfit.engine.solvers.methods.newton_cg import NewtonCG
from gradfit.engine.solvers.state import State, Step, StepMethod

TOL = 1e-8
METHODS = {
    "gram": lambda objective: GramNewton(Costs(objective, TOL), TOL, 0),
    "lbfgs": lambda objective: PreconditionedLbfgs(Costs(objective, TOL), TOL, 0, alone=True),
    "dual": lambda objective: DualDescent(objective, TOL, 0),
    "newton": lambda objective: NewtonCG(objective, TOL, largest_category(objective)),
    "coordinates": lambda objective: CoordinateDescent(objective, TOL, column_store(objective)),
    "interior": lambda objective: InteriorPoint(objective, TOL, largest_category(objective)),
}


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 120), density=0.08, rng=rng, format="csr")
    return X, X @ rng.normal(size=120), rng.integers(1, 4, 300) * 1.0


def solved_alone(name, objective):
    zeros = np.zeros(objective.shape)
    method, state, decision = descend_in_turn([METHODS[name](objective)], zeros, Proof(TOL, objective, 1.0))
    assert decision.converged
    return objective.scaling.to_data_units(method.finish(state).theta), decision


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("name", ["gram", "lbfgs", "dual", "newton"])
def test_each_smooth_method_reaches_the_optimum_within_its_bound(objective_of, words, name, loss):
    X, z, weights = words
    problem = {
        "X": X,
        "y": traps.targets(np.random.default_rng(1), z, loss),
        "loss": loss,
        "l2": 2e-2,
        "weights": weights,
    }
    found, decision = solved_alone(name, objective_of(**problem))
    excess = reference.value(found, **problem) - reference.value(reference.optimum(**problem), **problem)
    assert excess <= 1.01 * decision.excess + 1e-15


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("name", ["gram", "coordinates", "interior"])
def test_each_lasso_method_meets_the_optimality_conditions_with_exact_zeros(objective_of, words, name, loss):
    (X, z, weights), l1 = words, 2e-3
    y = traps.targets(np.random.default_rng(1), z, loss).astype(int)
    found, _ = solved_alone(name, objective_of(X, y, loss, l1=l1, weights=weights))
    scores = X @ found[:, 1:].T + found[:, 0]
    odds = np.exp(scores if loss == "softmax" else np.column_stack([0 * y, scores]))
    slopes = (odds / odds.sum(axis=1, keepdims=True) - np.eye(odds.shape[1])[y])[:, -len(found) :]
    gradient, coef = (weights * slopes.T) @ X / weights.sum(), found[:, 1:]
    assert 0.1 < np.mean(coef == 0) < 0.9
    assert abs(gradient).max() < 1.001 * l1
    np.testing.assert_allclose(gradient[coef != 0], -l1 * np.sign(coef[coef != 0]), rtol=2e-3)


def test_dual_descent_on_the_squared_hinge_matches_liblinear(objective_of, words):
    X, z, _ = words
    X = sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    objective = objective_of(X, z > 0, "squared_hinge", l2=1 / 300)
    found, _ = solved_alone("dual", replace(objective, free=np.r_[False, objective.free[1:]]))
    np.testing.assert_allclose(found[:, 1:], LinearSVC(fit_intercept=False, tol=1e-10).fit(X, z > 0).coef_, atol=3e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_duality_gap_bounds_the_excess_far_from_the_optimum_too(objective_of, seed):
    problems = (planted(later, 500) for later in count(seed, 8))
    problem = next(found for found in problems if ", l2 of size 1e+00" in found.title and "twins" not in found.title)
    loss = gradfit.Huber(1.0) if problem.loss == "huber" else problem.loss
    objective = objective_of(problem.X, problem.y, loss, **problem.options)
    best, rng = objective.scaling.from_data_units(problem.fit().parameters), np.random.default_rng(0)
    for distance in (1e-5, 1e-3, 1e-1):
        point = objective.evaluate(best + distance * rng.normal(size=best.shape) * objective.free)
        dual = after_step(objective, point, curvature_at(objective, point.theta), np.zeros(1))
        assert 0 < point.value - problem.optimum <= duality_gap(objective, point, dual).excess < 1e100


@pytest.mark.parametrize("name", ["gram", "newton"])
def test_the_stopping_test_changes_nothing(objective_of, words, name):
    X, z, _ = words
    objective = objective_of(X, z > 0, "logistic", l2=1e-3)
    method, test = METHODS[name](objective), Proof(0.5, objective, 1.0)
    state, _ = descend(method, method.start(np.zeros(objective.shape)), StoppingTest(1e-3))
    before = copy.deepcopy((state.point.theta, state.point.gradient, state.step.direction))
    steps, first, second = method.steps, test(state), test(state)
    assert first.converged
    assert (first.excess, method.steps) == (second.excess, steps)
    np.testing.assert_equal((state.point.theta, state.point.gradient, state.step.direction), before)


def test_a_small_estimate_is_refuted_by_the_bound(objective_of, words):
    X, z, _ = words
    objective = objective_of(X, z, "squared", l2=1e-3)
    state = METHODS["lbfgs"](objective).start(np.zeros(objective.shape))
    decision = Proof(TOL, objective, 1.0)(replace(state, excess=0.0))
    assert (decision.converged, decision.refuted) == (False, True)


class Halving(StepMethod):
    """On ½θ² + 1, for at most some steps. With none, it doesn't suit the problem."""

    def __init__(self, steps):
        self.left = steps

    def start(self, theta):
        gain = float(theta[0]) ** 2 / 2
        return State(Point(theta, 1 + gain, theta), Step(-theta, 0.0, gain), gain, 0.0, None) if self.left else None

    def step(self, state, refuted):
        self.left -= 1
        return self.start(state.point.theta / 2)


def test_each_method_goes_on_from_the_last_and_later_ones_are_never_made():
    def methods():
        yield from (Halving(0), Halving(3), Halving(99))
        raise AssertionError

    seen = []
    _, _, decision = descend_in_turn(
        methods(), np.ones(1), StoppingTest(1e-3), lambda point: seen.append(point.theta[0])
    )
    assert (seen, decision.converged) == ([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32], True)
    assert not descend_in_turn([Halving(3)], np.ones(1), StoppingTest(1e-3))[2].is_final


def test_a_step_that_overshoots_is_cut_short_and_raises_the_damping(objective_of):
    x = np.linspace(-1, 1, 40)[:, None]
    objective = objective_of(x, np.arange(40) % 2, "logistic")
    method = METHODS["gram"](objective)
    far = method.start(np.array([[15.0, 0.0]]))
    assert method.step(far, refuted=False).point.value < far.point.value
    assert method.damping > LEAST_DAMPING
    assert descend(method, far, Proof(TOL, objective, 1.0))[1].converged


def test_a_refutation_measures_stale_curvature_again_without_moving(objective_of, words):
    X, z, _ = words
    objective = objective_of(X, z > 0, "logistic", l2=1e-2)
    method = METHODS["gram"](objective)
    method.start(np.zeros(objective.shape))
    stale = method._state(objective.evaluate(np.full(objective.shape, 0.1)))
    fresh = method.step(stale, refuted=True)
    assert fresh.point is stale.point
    assert fresh.evidence.factor.hessian.curvature.theta is stale.point.theta
    assert method.step(fresh, refuted=True).point.value < stale.point.value


def test_a_method_that_only_stalls_gives_up(objective_of, words):
    X, z, _ = words
    objective = objective_of(X, z, "squared", l2=1e-2)
    method = METHODS["gram"](objective)
    state, steps = method.start(np.zeros(objective.shape)), 0
    while state:
        state, steps = method.step(state, refuted=True), steps + 1
    assert steps < 60


def test_a_sample_that_lacks_a_column_is_drawn_again(objective_of):
    problem = traps.make("flag_in_two_rows", 150_000, "logistic")
    method = METHODS["gram"](objective := objective_of(problem["X"], problem["y"], "logistic"))
    flagged = set(np.flatnonzero(problem["X"][:, -1]))
    assert not flagged <= set(method.sample.rows)
    method.start(np.zeros(objective.shape))
    assert flagged <= set(method.sample.rows)


@pytest.mark.parametrize(("name", "penalty"), [("gram", "l1"), ("coordinates", "l1"), ("lbfgs", "l2")])
def test_methods_that_cant_see_between_two_timestamps_give_way(objective_of, name, penalty):
    rng = np.random.default_rng(0)
    start, took = np.round(1.6e9 + rng.uniform(0, 1e8, 200)), np.round(rng.exponential(2, 200))
    objective = objective_of(
        np.column_stack([start, start + took]), took + rng.normal(size=200), "squared", **{penalty: 1e-4}
    )
    method = METHODS[name](objective)
    state = method.start(np.zeros(objective.shape))
    assert state is None or not descend(method, state, Proof(TOL, objective, 1.0))[1].converged
    assert method.steps < 30
    found, _ = solved_alone("interior" if penalty == "l1" else "newton", objective)
    assert found[0, 2] == pytest.approx(1, abs=0.15)


def test_coordinate_descent_gives_way_without_room_for_its_columns(objective_of, words):
    X, z, _ = words
    objective = objective_of(X, z, "squared", l1=1e-3)
    objective.source.spare_bytes = 40_000
    assert METHODS["coordinates"](objective).start(np.zeros(objective.shape)) is None


def test_dual_descent_declines_a_penalty_that_is_too_weak(objective_of, words):
    X, z, _ = words
    objective = objective_of(X, z > 0, "logistic", l2=1e-8)
    assert METHODS["dual"](objective).start(np.zeros(objective.shape)) is None


def test_dual_descent_gives_way_when_it_is_slow(objective_of, words, monkeypatch):
    monkeypatch.setattr("gradfit.engine.solvers.methods.dual_descent._MAX_COUPLING", np.inf)
    X, z, _ = words
    objective = objective_of(X, z, "squared", l2=1e-7)
    method, _, decision = descend_in_turn(
        (METHODS[name](objective) for name in ("dual", "newton")), np.zeros(objective.shape), Proof(TOL, objective, 1.0)
    )
    assert (type(method), decision.converged) == (NewtonCG, True)
    assert objective.meter.passes < 200


@pytest.mark.filterwarnings("ignore:.C. was deprecated")
def test_many_short_documents_take_few_passes():
    rng = np.random.default_rng(0)
    words = (40_000 ** rng.random(1_100_000)).astype(int) - 1
    X = sp.csr_array((np.full(len(words), 0.1), (np.arange(len(words)) // 55, words)))
    y = traps.targets(rng, 2 * X @ rng.normal(size=X.shape[1]), "logistic")
    X = sp.hstack([X, sp.random_array((len(y), 5000), density=0.003, rng=rng) / 10], format="csr")
    model, peer = gradfit.fit(X, y, l2=1 / len(y)), LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert (model.status, model.passes < 25) == ("converged", True)
    np.testing.assert_allclose(model.coef, peer.coef_[0], atol=2e-3)
