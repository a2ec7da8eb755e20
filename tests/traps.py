"""Kinds of data on which fits go wrong. Each trap changes an ordinary problem of any size and loss."""

import numpy as np

TRAPS = {}
NO_OPTIMUM = {"rare_flag_of_one_outcome", "reference_level_of_one_outcome", "twins_differing_on_one_outcome"}


def targets(rng, z, loss):
    if loss == "squared":
        return z + rng.normal(size=len(z))
    if loss == "logistic":
        return (rng.logistic(size=len(z)) < z).astype(float)
    if loss == "poisson":
        return rng.poisson(np.exp(np.clip(z / 2, -20, 8))).astype(float)
    return (np.outer(z, [0, 1, -0.5]) + rng.gumbel(size=(len(z), 3))).argmax(axis=1).astype(float)


def make(name, rows, loss, seed=0, columns=4):
    """The keyword arguments of the problem, with X and y among them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    z = X @ (rng.choice([-1, 1], columns) * rng.uniform(1, 2, columns)) / np.sqrt(columns)
    problem = {"X": X, "y": targets(rng, z, loss), "loss": loss}
    TRAPS[name](problem, rng, z)
    return problem


def trap(function):
    TRAPS[function.__name__] = function
    return function


def _few(problem, rng, outcomes):
    """Some rows, given these targets. Softmax needs all three classes among them to have an optimum."""
    if problem["loss"] == "softmax" and len(set(outcomes)) > 1:
        outcomes = [0, 1, 2]
    rows = rng.choice(len(problem["y"]), len(outcomes), replace=False)
    problem["y"][rows] = outcomes
    return np.isin(np.arange(len(problem["y"])), rows)


def _add(problem, *columns):
    problem["X"] = np.column_stack([problem["X"], *columns])


@trap
def plain(problem, rng, z):
    pass


@trap
def any_scale(problem, rng, z):
    problem["X"] *= np.resize([1e-120, 1e120, 1e-9, 1e9], problem["X"].shape[1])


@trap
def any_offset(problem, rng, z):
    problem["X"] += np.resize([1e9, -1e6, 1e3, 2e10], problem["X"].shape[1])


@trap
def float32_large_means(problem, rng, z):
    problem["X"] = (problem["X"] + 1e5).astype(np.float32)


@trap
def flag_in_two_rows(problem, rng, z):
    _add(problem, _few(problem, rng, [0, 1]))


@trap
def raw_polynomial(problem, rng, z):
    age = 50 + 10 * problem["X"][:, 0]
    _add(problem, *(age**power for power in range(2, 8)))


@trap
def missing_code_agreeing(problem, rng, z):
    # The rows can be fitted perfectly, and until they are, their curvature hides the column's real slope.
    sign = np.sign(problem["X"][:, 0] @ z)
    outcome = {"logistic": 1, "softmax": 1}.get(problem["loss"], 0)
    problem["X"][:, 0] *= -sign if problem["loss"] == "poisson" else sign
    problem["X"][_few(problem, rng, [outcome] * 3), 0] = 999_999_999


@trap
def missing_code_anywhere(problem, rng, z):
    problem["X"][rng.choice(len(z), 4, replace=False), [0, 0, 1, 1]] = 999_999_999


@trap
def missing_code_in_whole_rows(problem, rng, z):
    problem["X"][rng.choice(len(z), 2, replace=False), :3] = 999_999_999


@trap
def twins_but_for_three_rows(problem, rng, z):
    _add(problem, problem["X"][:, 0] + _few(problem, rng, [0, 1, 1]))


@trap
def near_twins_but_for_three_rows(problem, rng, z):
    _add(problem, problem["X"][:, 0] + 1e-6 * rng.normal(size=len(z)) + _few(problem, rng, [0, 1, 1]))


@trap
def reference_level_of_three_rows(problem, rng, z):
    level = np.where(_few(problem, rng, [0, 1, 1]), 0, rng.integers(1, 4, len(z)))
    _add(problem, *(level == code for code in (1, 2, 3)))


@trap
def dummy_trap(problem, rng, z):
    level = rng.integers(0, 3, len(z))
    _add(problem, *(level == code for code in range(3)), 2 * problem["X"][:, 0])


@trap
def rare_outcomes(problem, rng, z):
    problem["y"] *= rng.random(len(z)) < max(0.002, 100 / len(z))


@trap
def uneven_weights(problem, rng, z):
    problem["weights"] = rng.lognormal(0, 4, len(z)) * (rng.random(len(z)) < 0.9)


@trap
def heavy_tails(problem, rng, z):
    _add(problem, rng.standard_cauchy(len(z)), rng.lognormal(0, 3, len(z)))


@trap
def sorted_by_target(problem, rng, z):
    order = np.argsort(problem["y"])
    problem["X"], problem["y"] = problem["X"][order], problem["y"][order]


@trap
def rare_flag_of_one_outcome(problem, rng, z):
    _add(problem, _few(problem, rng, [0] * int(rng.integers(1, 4))))


@trap
def reference_level_of_one_outcome(problem, rng, z):
    level = np.where(_few(problem, rng, [0] * 3), 0, rng.integers(1, 3, len(z)))
    _add(problem, level == 1, level == 2)


@trap
def twins_differing_on_one_outcome(problem, rng, z):
    _add(problem, problem["X"][:, 0] + _few(problem, rng, [0] * 3) * rng.uniform(0.1, 10, len(z)))


def random_problem(seed):
    """Small and untidy: flags, ties, skew, overlap and strong signals, so that about a third have no optimum."""
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(8, 150)), int(rng.integers(1, 8))
    kinds = [
        lambda: rng.normal(size=rows),
        lambda: (rng.random(rows) < rng.choice([0.03, 0.1, 0.5])).astype(float),
        lambda: rng.integers(0, 4, rows).astype(float),
        lambda: rng.lognormal(0, 2, rows),
    ]
    X = np.column_stack([kinds[kind]() for kind in rng.integers(0, len(kinds), columns)])
    z = (X - X.mean(axis=0)) / (X.std(axis=0) + 0.1) @ rng.normal(size=columns) * rng.choice([0.3, 1, 4])
    loss = ("logistic", "poisson", "softmax", "squared")[seed % 4]
    y = targets(rng, z - rng.choice([0, 2]), loss)
    y[:3] = [0, 1, 2] if loss == "softmax" else [0, 1, y[2]]
    if rng.random() < 0.3:
        X = X @ (np.eye(columns) + np.triu(rng.integers(-1, 2, (columns, columns)), 1))
    X = (X + rng.choice([0, 0, 1000], columns)) * 2.0 ** rng.integers(-20, 20, columns)
    return {"X": X, "y": y, "loss": loss}
