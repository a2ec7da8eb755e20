import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import gradfit
from gradfit import GD, Adam, Momentum, functions, minimize

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")


@pytest.mark.parametrize("function", functions.FUNCTIONS.values(), ids=lambda function: function.name)
def test_each_function_knows_its_gradient_and_all_its_minima(function):
    low, high = np.transpose(function.window)
    found = set()
    for point in np.random.default_rng(0).uniform(low, high, (25, len(low))):
        slopes = [function.formula(*(point + 1e-30j * unit)).imag / 1e-30 for unit in np.eye(len(point))]
        assert_allclose(function.gradient(point), slopes, rtol=1e-12)
        if function.minima:
            end = optimize.minimize(function, point, jac=function.gradient, tol=1e-12).x
            distances = abs(np.array(function.minima) - end).max(axis=1)
            assert distances.min() < 1e-7
            found.add(distances.argmin())
    assert len(found) == len(function.minima)


@pytest.mark.parametrize("given", [True, False])
def test_the_steps_are_those_of_a_hand_written_loop(given):
    x, m, v, path = np.array([-1.2, 1.0]), 0, 0, [[-1.2, 1.0]]
    for t in range(1, 101):
        g = optimize.rosen_der(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - 0.05 * 0.99 ** (t - 1) * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        path.append(x)
    rule = Adam(lr=0.05, epochs=100, schedule=lambda t: 0.99**t)
    run = minimize(optimize.rosen, [-1.2, 1], optimizer=rule, gradient=optimize.rosen_der if given else None)
    assert_allclose(run.history.path, path, atol=1e-12 if given else 1e-6)
    assert_allclose(run.history.objective, [optimize.rosen(row) for row in run.history.path])
    assert (run.steps, run.status) == (100, "unfinished")


@pytest.mark.parametrize("optimizer", ["GD", "momentum", "Adagrad", Adam])
@pytest.mark.parametrize("name", ["bowl", "valley", "double_well", "himmelblau"])
def test_the_automatic_rate_reaches_a_minimum(name, optimizer):
    function = functions.FUNCTIONS[name]
    run = minimize(function, optimizer=optimizer)
    assert run.status == "converged"
    assert np.linalg.norm(np.array(function.minima) - run.x, axis=1).min() < 1e-4


@pytest.mark.parametrize(
    ("f", "start", "lr", "status", "word"),
    [
        (functions.double_well, [2], 0.02, "converged", "global minimum is -3.5"),
        (lambda v: (v[0] + v[1]) ** 2, [1, 2], 0.1, "converged", "local minimum"),
        (lambda v: 1e4 + ((v - 1e3) ** 2).sum(), [1, 2], 0.1, "converged", "local minimum"),
        (lambda x: x**4, 0, 0.1, "converged", "local minimum"),
        (lambda v: v[0] ** 2 - v[1] ** 2, [1, 0], 0.1, "unfinished", "at a saddle point, (0, 0)"),
        (functions.saddle, [1, 0], 1e-4, "unfinished", "on the way to a saddle"),
        (lambda v: (v[1] - v[0] ** 2) * (v[1] - 2 * v[0] ** 2), [0, 0], 0.1, "unfinished", "saddle"),
        (lambda v: (v @ v) ** 2 - v @ v, [0, 0], 0.1, "unfinished", "maximum"),
        (lambda x: 1 - math.exp(-x * x), 5, 0.1, "unfinished", "plateau"),
        (lambda x: math.exp(-x), 0, 1, "unfinished", "plateau"),
        (lambda v: 3, [1, 2], 0.1, "unfinished", "plateau"),
        (functions.saddle, [1, 0.001], 0.1, "no_optimum", "without end"),
        (lambda x: x**3, -1, 0.1, "no_optimum", "without end"),
        (lambda x: -math.log(x), 3, 1, "no_optimum", "without end"),
        (functions.bowl, [1, 2], 1.001, "diverged", "stable rate at the start is 1."),
        (functions.rosenbrock, [-1.2, 1], 0.1, "diverged", "smaller lr"),
        (lambda x: x - math.log(x), 3, 10, "diverged", "defined"),
        (functions.bowl, [1, 2], 1, "unfinished", "too large"),
        (lambda v: 1e-20 * (v @ v), [1, 2], 0.1, "unfinished", "too small"),
        (lambda v: 1e9 + v @ v, [1, 2], 0.1, "unfinished", "The value is"),
    ],
)
def test_the_ending_is_named(f, start, lr, status, word):
    run = minimize(f, start, GD(lr=lr, epochs=300))
    assert (run.status, word in run.message) == (status, True), run.message
    assert np.isfinite(run.history.objective).all()


@pytest.mark.parametrize(("least", "ended_at"), [(1, "minimum"), (-1, "saddle point")])
def test_a_saddle_is_found_among_thousands_of_variables(least, ended_at):
    curvatures, start = np.linspace(1, 10, 3000), np.ones(3000)
    curvatures[7], start[7] = least, 0
    run = minimize(lambda v: v @ (curvatures * v) / 2, start, GD(lr=0.1, epochs=200), lambda v: curvatures * v)
    assert run.ended_at == ended_at


def test_a_wrong_gradient_is_named_and_never_converges():
    with pytest.warns(gradfit.ConvergenceWarning, match=r"gives \(6, 4\), but the function's slopes are \(4, 2\)"):
        run = minimize(lambda v: (v - 1) @ (v - 1), [3, 2], GD(lr=0.1), lambda v: 2 * v)
    assert run.status == "unfinished"


def test_a_run_stops_where_it_is_asked_to(capsys):
    assert minimize(functions.bowl, [1, 0], GD(lr=0.25, epochs=99), tol=0).steps == 99
    assert minimize(functions.bowl, [1, 0], GD(lr=0.25, step_tol=0.1)).steps == 4  # steps of 1/2, 1/4, 1/8, 1/16
    minimize(functions.bowl, [1, 0], GD(lr=0.25, epochs=4), log_every=2)
    assert [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()] == [1, 4**-2, 4**-4]


def test_a_custom_rule_and_a_gradient_that_writes_to_its_argument():
    class HeavyBall(gradfit.Rule):
        def update(self, g, m, v, lr, t):
            m = 0.9 * m + g
            return -lr * m, m, v

    def gradient(v):
        v *= (2, 50)
        return v

    run = minimize(functions.valley, [-4, 1.5], HeavyBall(lr=0.01), gradient)
    assert_allclose(run.history.path, minimize(functions.valley, optimizer=Momentum(lr=0.01)).history.path)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((lambda x, y: x + y, [1, 2]), {}, "one argument"),
        ((lambda v: v, [1, 2]), {}, "f must return 1 number"),
        ((lambda v: None, [1, 2]), {}, "f must return 1 number"),
        ((lambda v: np.log(v[0]), [-1]), {}, "where it is finite"),
        ((np.sum, [1, 2]), {"gradient": np.sum}, "gradient must return 2 numbers"),
        ((np.sum,), {}, "start must be"),
        ((functions.bowl, [1, 2, 3]), {}, "vector of 2"),
        ((functions.bowl,), {"optimizer": "sgd"}, "batches of rows"),
        ((functions.bowl,), {"lr": 0.1}, r"optimizer=gradfit.GD\(lr=0.1\)"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        minimize(*arguments, **options)
