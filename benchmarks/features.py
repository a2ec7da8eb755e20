"""Each feature beside its usual alternative, on shapes that gradfit wasn't tuned to. Both keep their defaults.

Usage: python benchmarks/features.py [NAME ...]
"""

import math
import sys
import tempfile
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import problems
import scipy.sparse as sp
import statsmodels.api as sm
from sklearn import linear_model as sk
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import LinearSVC
from timing import best_of

import gradfit

CASES = {}


def case(function):
    """A case is a generator of (title, our call, their name, their call)."""
    CASES[function.__name__] = function
    return function


def logistic(title, X, y, solver="newton-cholesky", **options):
    weights = options.get("weights")
    return (
        title,
        lambda: gradfit.fit(X, y, l2=1 / len(y), **options),
        solver,
        lambda: sk.LogisticRegression(solver=solver, max_iter=1000).fit(X, y, sample_weight=weights),
    )


@case
def storage():
    problem = problems.dense("logistic", 400_000, 50, 0.5)
    X, y = problem.X, problem.y
    yield logistic("float32, 400k x 50", X.astype(np.float32), y, "lbfgs")
    yield logistic("Fortran order", np.asfortranarray(X), y, "lbfgs")
    yield logistic("pandas frame", pd.DataFrame(X).add_prefix("x"), y, "lbfgs")
    yield logistic("Polars frame", pl.DataFrame(X), y, "lbfgs")
    yield logistic("weights", X, y, "lbfgs", weights=np.random.default_rng(0).lognormal(size=len(y)))
    yield (
        "Classifier",
        lambda: gradfit.Classifier().fit(X, y),
        "SGDClassifier",
        lambda: sk.SGDClassifier("log_loss").fit(X, y),
    )


@case
def shapes():
    rng = np.random.default_rng(1)
    for rows, columns in ((500, 10), (10_000, 30), (1_000_000, 5), (10_000_000, 5)):
        problem = problems.dense("logistic", rows, columns, 0.5)
        yield logistic(f"{rows:,} x {columns}", problem.X, problem.y, "newton-cholesky")
    X = rng.standard_t(2, (400_000, 50))
    yield logistic("heavy tails, 400k x 50", X, (X @ rng.normal(size=50) / 7 > rng.logistic(size=len(X))) * 1.0)
    X = problems.gaussian_rows(rng, 400_000, 50, 0.5)
    yield logistic("1% positives", X, (X[:, 0] + X[:, 9] - 5.6 > rng.logistic(size=len(X))) * 1.0)
    level = rng.zipf(1.2, len(X)) % 10_000
    indicators = sp.csr_matrix((np.ones(len(X)), (np.arange(len(X)), level)))
    y = (X[:, 0] + rng.normal(size=10_000)[level] > rng.logistic(size=len(X))) * 1.0
    yield logistic("10,000 levels", sp.hstack([X[:, :5], indicators], format="csr"), y, "lbfgs", tol=1e-6)
    problem = problems.dense("softmax", 50_000, 40, 0.5, classes=100)
    yield logistic("100 classes, 50k x 40", problem.X, problem.y, "lbfgs", loss="softmax", tol=1e-6)


@case
def losses():
    problem = problems.dense("poisson", 200_000, 30, 0.5)
    X, counts = problem.X, problem.y
    amounts = np.random.default_rng(2).gamma(1 + counts)
    for loss, y, peer in (
        ("squared", amounts, sk.LinearRegression()),
        ("huber", amounts, sk.HuberRegressor()),
        ("poisson", counts, sk.PoissonRegressor(alpha=0)),
        ("gamma", amounts, sk.GammaRegressor(alpha=0)),
        ("tweedie", counts, sk.TweedieRegressor(alpha=0, power=1.5)),
        ("squared_hinge", counts > 0, LinearSVC()),
    ):
        ours, theirs = (lambda: gradfit.fit(X, y, loss=loss)), (lambda: peer.fit(X, y))  # noqa: B023
        yield f"{loss}, 200k x 30", ours, type(peer).__name__, theirs


@case
def cross_validation():
    from gradfit.engine.cross_validation.folds import make_folds

    problem = problems.dense("logistic", 100_000, 50)
    X, y, grid = problem.X, problem.y, np.geomspace(1, 1e-6, 10)
    objective = gradfit.fit(X, y).training.problem.objective
    folds = PredefinedSplit(make_folds(objective, 5, 0).of(np.arange(len(y))))
    peer = sk.LogisticRegressionCV(
        alphas=grid * 0.8 * len(y), cv=folds, scoring="neg_log_loss", solver="newton-cholesky"
    )
    ours = lambda: gradfit.fit(X, y, l2=gradfit.Auto(grid))  # noqa: E731
    yield "l2 by 5 folds x 10, 100k x 50", ours, "LogisticRegressionCV", lambda: peer.fit(X, y)


@case
def penalties():
    for title, problem, peer, penalty in (
        ("lasso, diabetes", problems.diabetes(), sk.Lasso(1.0), {"l1": 1.0}),
        ("lasso by cross-validation, diabetes", problems.diabetes(), sk.LassoCV(), {"l1": "auto"}),
        ("ridge, 200 x 5,000", few := problems.dense("squared", 200, 5000, 0.5, 10), sk.Ridge(20.0), {"l2": 0.1}),
        ("lasso, 200 x 5,000", few, sk.Lasso(0.1), {"l1": 0.1}),
        ("lasso by cross-validation, the same", few, sk.LassoCV(), {"l1": "auto"}),
        ("lasso, 200k x 100", problems.dense("squared", 200_000, 100, 0.5, 30), sk.Lasso(0.02), {"l1": 0.02}),
        ("l2 by cross-validation, tf-idf 20k", problems.text(20_000), sk.LogisticRegressionCV(), {"l2": "auto"}),
    ):
        ours = partial(gradfit.fit, problem.X, problem.y, **penalty)
        yield title, ours, type(peer).__name__, partial(peer.fit, problem.X, problem.y)


@case
def chunks():
    problem = problems.dense("logistic", 100_000, 50, 0.5)

    def learn(make, size):
        model = make()
        for start in range(0, min(len(problem.y), 200 * size), size):
            model.partial_fit(problem.X[start : start + size], problem.y[start : start + size], classes=[0, 1])

    for size in (100, 10_000):
        theirs = partial(learn, partial(sk.SGDClassifier, "log_loss"), size)
        yield f"partial_fit, chunks of {size:,} x 50", partial(learn, gradfit.Classifier, size), "SGDClassifier", theirs


@case
def files():
    problem = problems.text(20_000)
    ours, theirs = gradfit.fit(problem.X, problem.y, l2=problem.l2), sk.LogisticRegression().fit(problem.X, problem.y)
    with tempfile.TemporaryDirectory() as folder:
        own, other = f"{folder}/model.json", f"{folder}/model.pkl"
        yield "save 50,000 coefficients", partial(ours.save, own), "joblib", partial(joblib.dump, theirs, other)
        yield "load them", partial(gradfit.load, own), "joblib", partial(joblib.load, other)


@case
def epochs():
    peer = sk.SGDClassifier("log_loss", max_iter=1, tol=None, learning_rate="constant", eta0=0.001, alpha=1e-6)
    for title, problem in (("1M x 100", problems.dense("logistic")), ("tf-idf", problems.text())):
        rules = gradfit.GD, gradfit.Momentum, gradfit.Adagrad, gradfit.RMSProp, gradfit.Adam
        # Adam moves every coefficient at every step, and so do the other adaptive rules under an L2 penalty.
        for rule in rules[:4] if title == "tf-idf" else rules:
            optimizer, l2 = rule(lr=0.001, batch_size=1, epochs=1, scale=False), 1e-6 * rule.linear
            yield (
                f"one shuffled {rule.__name__} epoch, {title}",
                lambda: gradfit.fit(problem.X, problem.y, l2=l2, optimizer=optimizer),  # noqa: B023
                "SGDClassifier",
                lambda: peer.fit(problem.X, problem.y),  # noqa: B023
            )


@case
def five_epochs():
    problem, optimizer = problems.dense("logistic"), gradfit.GD(lr=0.001, batch_size=1, epochs=5, scale=False)
    peer = sk.SGDClassifier("log_loss", max_iter=5, tol=None, learning_rate="constant", eta0=0.001, alpha=1e-6)
    ours = partial(gradfit.fit, problem.X, problem.y, l2=1e-6, optimizer=optimizer)
    yield "five shuffled GD epochs, 1M x 100", ours, "SGDClassifier", partial(peer.fit, problem.X, problem.y)


@case
def hashed():
    problem = problems.text(5000)
    X = sp.csr_matrix((problem.X.data, problem.X.indices * 20, problem.X.indptr), (5000, 1 << 20))
    ours, theirs = gradfit.Classifier().fit(X, problem.y), sk.LogisticRegression().fit(X, problem.y)
    row = X[:1]
    yield "predict one row of 2^20 columns", partial(ours.predict, row), "scikit-learn", partial(theirs.predict, row)


@case
def adagrad():
    x, y = [338, 333, 328, 207, 226, 25, 179, 60, 208, 606], [640, 633, 619, 393, 428, 27, 193, 66, 226, 1591]

    def plain():
        b, w, b_squares, w_squares, history = -120.0, -4.0, 0.0, 0.0, []
        for _ in range(100_000):
            b_slope = w_slope = 0.0
            for i in range(len(x)):
                b_slope += (b + w * x[i] - y[i]) / len(x)
                w_slope += (b + w * x[i] - y[i]) * x[i] / len(x)
            b_squares, w_squares = b_squares + b_slope**2, w_squares + w_slope**2
            b, w = b - b_slope / math.sqrt(b_squares), w - w_slope / math.sqrt(w_squares)
            history.append((b, w))

    optimizer = gradfit.Adagrad(lr=1, start=[-120, -4], scale=False, epochs=100_000)
    yield "100,000 Adagrad steps", lambda: gradfit.fit(x, y, optimizer=optimizer), "a Python loop", plain


@case
def results():
    problem = problems.dense("logistic", 400_000, 50, 0.5)
    X, y = problem.X, problem.y
    yield (
        "fit and standard errors, 400k x 50",
        lambda: gradfit.fit(X, y).stderr,
        "statsmodels",
        lambda: sm.Logit(y, sm.add_constant(X)).fit(disp=0).bse,
    )
    ours, theirs = gradfit.fit(X, y), sk.LogisticRegression().fit(X, y)
    for rows in (len(X), 1):
        yield (
            f"predict_proba, {rows:,} rows",
            lambda: ours.predict_proba(X[:rows]),  # noqa: B023
            "scikit-learn",
            lambda: theirs.predict_proba(X[:rows]),  # noqa: B023
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or CASES:
        for title, ours, peer, theirs in CASES[name]():
            ours()  # compiles
            took, peer_took = best_of(ours, budget=1), best_of(theirs, budget=1)
            print(f"{title:<40}{took:>9.4f} s   {peer:<22}{peer_took:>9.4f} s{peer_took / took:>8.1f}x", flush=True)
