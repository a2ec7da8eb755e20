"""The other libraries' solvers, each set to gradfit's objective.

A solver takes (problem, tol) and returns rows of [intercept, *coef]. The likeliest winners come first.
glum's L-BFGS fails on SciPy 1.18, and scikit-learn-intelex's LogisticRegression on scikit-learn 1.10.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp


def parameters(model):
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])


def scikit_learn(solver, problem, tol):
    from sklearn import linear_model

    rows, strength, options = len(problem.y), problem.l1 + problem.l2, {"solver": solver, "tol": tol, "max_iter": 5000}
    if problem.loss == "squared":
        model = linear_model.Ridge(rows * strength, **options)
    elif problem.loss == "poisson":
        model = linear_model.PoissonRegressor(alpha=strength, **options)
    else:
        model = linear_model.LogisticRegression(alpha=rows * strength, l1_ratio=problem.l1 / strength, **options)
    return parameters(model.fit(problem.X, problem.y))


def intelex(solver, problem, tol):
    from sklearnex.linear_model import Ridge

    return parameters(Ridge(len(problem.y) * problem.l2).fit(problem.X, problem.y))


def glum(solver, problem, tol):
    from glum import GeneralizedLinearRegressor

    family = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[problem.loss]
    strength = problem.l1 + problem.l2
    options = {"alpha": strength, "l1_ratio": problem.l1 / strength, "gradient_tol": tol, "max_iter": 5000}
    return parameters(GeneralizedLinearRegressor(family=family, solver=solver, **options).fit(problem.X, problem.y))


def skglm(problem, tol):
    from skglm import SparseLogisticRegression

    return parameters(SparseLogisticRegression(problem.l1, tol=tol, max_iter=200).fit(problem.X, problem.y))


def snap_ml(dual, problem, tol):
    import snapml

    penalty = {"penalty": "l1" if problem.l1 else "l2", "regularizer": len(problem.y) * (problem.l1 + problem.l2)}
    model = snapml.LogisticRegression(**penalty, dual=dual, tol=tol, fit_intercept=True, n_jobs=2)
    return parameters(model.fit(problem.X, problem.y))


def liblinear(problem, tol):
    from liblinear import liblinearutil

    cost = 1 / (len(problem.y) * (problem.l1 + problem.l2))
    options = f"-s {6 if problem.l1 else 0} -c {cost} -e {tol} -B 1 -R -q"
    model = liblinearutil.train(problem.y, problem.X, options)
    found = np.ctypeslib.as_array(model.w, (problem.X.shape[1] + 1,))
    return np.roll(found, 1)[None] * (1 if model.get_labels()[0] == 1 else -1)


def solvers(problem):
    sparse, narrow = sp.issparse(problem.X), problem.X.shape[1] <= 500 and problem.loss != "softmax"
    if problem.loss == "squared":
        named = {intelex: ["ridge"], scikit_learn: ["cholesky", "lsqr"], glum: ["irls-ls"]}
    elif problem.l1:
        named = {scikit_learn: ["newton-cd" if sparse else "newton-cd-gram"], glum: ["irls-cd"] * narrow}
    else:
        named = {
            scikit_learn: ["newton-cholesky", "lbfgs", "newton-cg"]
            if narrow
            else ["newton-cg", "lbfgs", "newton-cholesky"][: 3 - sparse],
            glum: ["irls-ls"] * narrow,
        }
    found = {f"{peer.__name__} {name}": partial(peer, name) for peer, names in named.items() for name in names}
    if problem.loss == "logistic":
        found["snap_ml"] = partial(snap_ml, not problem.l1)
        if sparse:
            found["liblinear"] = liblinear
        if problem.l1:
            found["skglm"] = skglm
    return found
