"""Homework as students write it, right and wrong."""

import numpy as np
import pytest
from plot.drawn import plain_line, words

import gradfit
from gradfit import GD, Adagrad, Adam, Momentum, check

rng = np.random.default_rng(0)
WIDE = rng.normal(size=(60, 3)) * [1, 3, 0.5] + [1, 2, -1]
TEN_X = np.array([338.0, 333, 328, 207, 226, 25, 179, 60, 208, 606])
TEN_Y = np.array([640.0, 633, 619, 393, 428, 27, 193, 66, 226, 1591])
NUMBERS = WIDE @ [1, -0.5, 2] + 3 + rng.normal(size=60)
DATA = {
    "ten points": (TEN_X, TEN_Y),
    "three columns": (WIDE, NUMBERS),
    "classes": (WIDE, 1.0 * (NUMBERS > 1.5)),
}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def predict(theta, A, y):
    return sigmoid(A @ theta) if set(np.ravel(y)) <= {0, 1} else A @ theta


def right(theta, A, y):
    return A.T @ (predict(theta, A, y) - y) / len(y)


def loss(theta, A, y):
    p = predict(theta, A, y)
    return (
        -np.mean(y * np.log(p + 1e-7) + (1 - y) * np.log(1 - p + 1e-7)) if y.max() == 1 else np.mean((p - y) ** 2) / 2
    )


def numerical(theta, A, y):
    return np.array([loss(theta + h, A, y) - loss(theta - h, A, y) for h in 1e-6 * np.eye(len(theta))]) / 2e-6


GRADIENTS = [
    (None, right),
    (None, lambda theta, A, y: (right(theta, A, y), loss(theta, A, y))),
    (None, lambda theta, A, y: (loss(theta, A, y), right(theta, A, y)[:, None])),
    (None, lambda theta, A, y: (right(theta, A, y)[0], right(theta, A, y)[1:])),
    (None, lambda theta, A, y: right(*(each.astype(np.float32) for each in (theta, A, y)))),
    (None, lambda theta, A, y: right(theta, A, y[:, [0]])),
    (None, numerical),
    ("sign", lambda theta, A, y: -right(theta, A, y)),
    ("sign", lambda theta, A, y: -2 * len(y) * right(theta, A, y)),
    ("sum", lambda theta, A, y: len(y) * right(theta, A, y)),
    ("sum", lambda theta, A, y: (len(y) * right(theta, A, y), len(y) * loss(theta, A, y))),
    ("factor", lambda theta, A, y: 0.01 * right(theta, A, y)),
    ("squared_residual", lambda theta, A, y: A.T @ (predict(theta, A, y) - y) ** 2 / len(y)),
    ("broadcast", lambda theta, A, y: A.T @ (predict(theta, A, y)[:, None] - y) / len(y)),
    ("broadcast", lambda theta, A, y: (A.T @ (predict(theta, A, y)[:, None] - y)).mean(axis=1) / len(y)),
    ("broadcast", lambda theta, A, y: [np.mean((predict(theta, A, y) - y[:, None]) * a) for a in A.T]),
    ("broadcast", lambda theta, A, y: [np.sum((predict(theta, A, y)[:, None] - y) * a) for a in A.T]),
    ("intercept", lambda theta, A, y: right(theta[1:], A[:, 1:], y)),
    ("intercept", lambda theta, A, y: np.append(0, right(theta, A, y)[1:])),
    ("intercept", lambda theta, A, y: right(np.append(0, theta[1:]), A, y)),
    ("loss", lambda theta, A, y: (right(theta, A, y), np.sqrt(loss(theta, A, y)))),
    ("shape", lambda theta, A, y: None),
    ("error", lambda theta, A, y: A @ theta[1:]),
    ("unknown", lambda theta, A, y: right(theta, A, y) + np.sin(theta) * y.max() ** 2),
]


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(("cause", "gradient"), GRADIENTS)
def test_a_gradient_s_slip_is_named(data, cause, gradient):
    found = check(*DATA[data], gradient=gradient)
    assert found.cause == cause, found
    assert found.is_convention == (cause == "sum")
    str(found).encode("gbk")
    if cause not in (None, "broadcast", "loss"):
        X, y = DATA[data]
        names = {"np": np, "A": np.column_stack([np.ones(len(y)), X]), "y": y, "theta": np.ones(1 + X.size // len(y))}
        exec(found.line, names)
        np.testing.assert_allclose(names["gradient"], right(names["theta"], names["A"], y))


def test_slips_of_one_loss_alone():
    X, y = DATA["classes"]
    missing = check(X, y, gradient=lambda theta, A, y: A.T @ (A @ theta - y) / len(y))
    assert (missing.cause, missing.step) == ("sigmoid", 1)
    mirrored = check(X, y, gradient=lambda theta, A, y: right(-theta, A, y))
    assert (mirrored.cause, mirrored.step) == ("sigmoid_sign", 2)  # at the start, 0, the two agree
    assert check(X, y, gradient=lambda theta, A, y: A.T @ (A @ theta - y) / len(y), loss="MSE").cause is None
    assert check(X, 2 * y - 1, gradient=lambda theta, A, y: -A.T @ (y * sigmoid(-y * (A @ theta))) / 60).cause is None
    assert check(X, np.where(y, "yes", "no"), gradient=right).cause is None
    double = check(TEN_X, TEN_Y, gradient=lambda theta, A, y: 2 * right(theta, A, y))
    assert (double.cause, double.is_convention, "2 times smaller" in double.message) == ("double", True, True)


@np.errstate(all="ignore")
def descend(X, y, lr, step, steps=40, start=None, gradient=right):
    """``step(g, state, t)`` gives what is subtracted, at a rate of 1."""
    A = np.column_stack([np.ones(len(y)), X])
    path, state = [np.zeros(A.shape[1]) if start is None else np.array(start, float)], {"m": 0, "v": 0}
    for t in range(1, steps + 1):
        path.append(path[-1] - lr * step(gradient(path[-1], A, y), state, t))
    return np.array(path)


def plain(g, state, t):
    return g


def adagrad(divisor):
    def step(g, state, t):
        state["v"] = state["v"] + g**2
        return g / divisor(state["v"], g)

    return step


def adam(corrected):
    def step(g, state, t):
        state.update(m=0.9 * state["m"] + 0.1 * g, v=0.999 * state["v"] + 0.001 * g**2)
        m, v = (state["m"] / (1 - 0.9**t), state["v"] / (1 - 0.999**t)) if corrected else state.values()
        return m / (np.sqrt(v) + 1e-7)

    return step


def momentum(share):
    def step(g, state, t):
        state["m"] = 0.9 * state["m"] + share * g
        return state["m"]

    return step


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(
    ("cause", "rule", "step", "gradient"),
    [
        (None, GD, plain, right),
        (None, GD, plain, numerical),
        (None, Momentum, momentum(1), right),
        (None, Adagrad, adagrad(lambda v, g: np.sqrt(v)), right),
        (None, Adagrad, adagrad(lambda v, g: np.sqrt(v + 1e-8)), lambda *arguments: 20 * right(*arguments)),
        (None, Adam, adam(True), right),
        ("sign", GD, lambda g, state, t: -g, right),
        ("sum", GD, plain, lambda theta, A, y: len(y) * right(theta, A, y)),
        ("squared_residual", GD, plain, lambda theta, A, y: A.T @ (predict(theta, A, y) - y) ** 2 / len(y)),
        ("intercept", GD, plain, lambda theta, A, y: np.append(0, right(theta, A, y)[1:])),
        ("averaged_momentum", Momentum, momentum(0.1), right),
        ("no_momentum", Momentum, plain, right),
        ("no_accumulation", Adagrad, adagrad(lambda v, g: np.sqrt(g**2 + 1e-8)), right),
        ("no_root", Adagrad, adagrad(lambda v, g: v + 1e-8), right),
        ("no_bias_correction", Adam, adam(False), right),
        ("unknown", GD, lambda g, state, t: g * (1 + (t >= 7)), right),
    ],
)
def test_a_path_s_slip_is_named(data, cause, rule, step, gradient):
    lr = 1e-6 if data == "ten points" and rule.linear else 0.02
    found = check(
        *DATA[data], path=descend(*DATA[data], lr, step, gradient=gradient), optimizer=rule(lr=lr, scale=False)
    )
    assert found.cause == cause, found
    assert found.step == {None: None, "unknown": 7, "no_momentum": 2, "no_accumulation": 2}.get(cause, 1)


@pytest.mark.parametrize(("data", "lr"), [("ten points", 1e-6), ("three columns", 0.05), ("classes", 0.1)])
@pytest.mark.parametrize("direction", [1, -1])
def test_updating_one_parameter_before_the_next(data, lr, direction):
    X, y = DATA[data]
    A = np.column_stack([np.ones(len(y)), X])
    theta, path = np.zeros(A.shape[1]), []
    for _ in range(30):
        for j in range(len(theta))[::direction]:
            theta[j] -= lr * right(theta, A, y)[j]
        path.append(theta.copy())
    found = check(X, y, path=path, optimizer=GD(lr=lr, scale=False))
    assert (found.cause, found.step) == ("not_simultaneous", 1)
    assert check(X, y, path=[theta] * 30, optimizer=GD(lr=lr)).cause == "same_array"


@pytest.mark.parametrize(
    "recorded",
    [
        lambda path: path[1:],
        lambda path: path[::25],
        lambda path: path.round(4),
        lambda path: path.astype(np.float32),
        lambda path: path[:, :, None],
        lambda path: [(row[0], row[1:]) for row in path],
        lambda path: np.roll(path, -1, axis=1),
    ],
)
@pytest.mark.parametrize(("rule", "step"), [(GD, plain), (Adagrad, adagrad(lambda v, g: np.sqrt(v) + 1e-8))])
def test_a_correct_path_is_never_accused_however_it_was_recorded(recorded, rule, step):
    path = descend(WIDE, NUMBERS, 0.05, step, steps=600)
    assert check(WIDE, NUMBERS, path=recorded(path), optimizer=rule(lr=0.05)).cause is None


def test_a_step_worked_by_hand():
    rule = GD(lr=0.01, scale=False)
    assert check([1, 3], [2, 4], path=[[0, 0], [0.03, 0.07]], optimizer=rule).cause is None
    assert check([1, 3], [2, 4], path=[[0, 0], [0.06, 0.14], [0.1132, 0.2636]], optimizer=rule).is_convention


def test_other_correct_paths():
    diverging = check(WIDE, NUMBERS, path=descend(WIDE, NUMBERS, 9, plain, 120), optimizer=GD(lr=9))
    assert (diverging.cause, "too large" in diverging.message) == (None, True)
    unstated = check(WIDE, NUMBERS, path=descend(WIDE, NUMBERS, 0.0123, plain, start=[1, 2, 3, 4]))
    assert (unstated.cause, "lr=0.0123" in unstated.message) == (None, True)
    for rule in (GD(lr=0.1), Adam(lr=0.1, batch_size=7, epochs=5), Momentum(lr=0.01, nesterov=True, schedule="sqrt")):
        with pytest.warns(gradfit.ConvergenceWarning):
            model = gradfit.fit(WIDE, NUMBERS, optimizer=(brief := type(rule)(**vars(rule) | {"epochs": 5})))
        assert check(WIDE, NUMBERS, path=model.history.path, optimizer=brief).cause is None
    with pytest.raises(gradfit.InputError, match="order of its rows"):
        check(WIDE, NUMBERS, path=model.history.path, optimizer=GD(lr=0.1, batch_size=7, epochs=2))


def test_both_paths_are_drawn():
    x = WIDE[:, 0]
    wrong = descend(x, NUMBERS, 0.1, plain, gradient=lambda theta, A, y: right(theta, A, y) * [0, 1])
    surface, curves = check(x, NUMBERS, path=wrong, optimizer=GD(lr=0.1, scale=False)).plot().axes
    np.testing.assert_allclose(plain_line(surface, 0), descend(x, NUMBERS, 0.1, plain))
    np.testing.assert_allclose(plain_line(surface, 1), wrong)
    assert "yours" in words(curves)
    check(WIDE, NUMBERS, gradient=lambda *arguments: -60 * right(*arguments)).plot().draw_without_rendering()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"gradient": [1.0, 2.0]}, "function itself"),
        ({"path": np.zeros((2, 40))}, "rows of 4 numbers"),
        ({"gradient": right, "loss": "poisson"}, "squared and the logistic"),
        ({"gradient": right, "loss": "logistic"}, "two classes"),
        ({"path": np.ones((3, 4)), "lr": 0.1}, r"gradfit.GD\(lr=0.1\)"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        check(WIDE, NUMBERS, **options)
