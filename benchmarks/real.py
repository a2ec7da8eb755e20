"""Real text, ids, pixels and embeddings through ``Classifier``: the time to a relative excess of 1e-6.

Each peer runs at its loosest sufficient tolerance. With --defaults, both sides keep their default settings instead.
With --auto, l2="auto" is set beside plain strengths. The files are described in docs/performance.md.

Usage: python benchmarks/real.py FOLDER [PROBLEM ...] [--defaults | --auto]
"""

import argparse
import itertools
import tracemalloc
import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from timing import best_of, seconds

import gradfit

EXCESS = 1e-6
TOLERANCES = [factor * 10.0**-power for power in range(1, 10) for factor in (3, 1)]


@dataclass
class Problem:
    """The penalty is 1 / (C·n), on the L1 norm if ``l1``."""

    X: object
    y: np.ndarray
    peers: tuple
    C: float = 1.0
    l1: bool = False
    loss: str = "log_loss"
    intercept: bool = True

    def value(self, coef, intercept, on_intercept=0.0):
        z, y = self.X @ coef.T + intercept, self.y
        if self.loss == "squared_hinge":
            signs = np.where(y[:, None] == (np.arange(z.shape[1]) if z.shape[1] > 1 else 1), 1, -1)
            losses = (np.maximum(0, 1 - signs * z) ** 2).sum(axis=1)
        elif z.shape[1] > 1:
            losses = -log_softmax(z, axis=1)[np.arange(len(y)), y]
        else:
            losses = np.logaddexp(0, (1 - 2 * y) * z[:, 0])
        coef = np.append(coef, on_intercept * intercept)
        return losses.mean() + (abs(coef).sum() if self.l1 else coef @ coef / 2) / (self.C * len(y))

    def ours(self, tol):
        options = {"alpha": 1 / (self.C * len(self.y)), "l1_ratio": float(self.l1), "fit_intercept": self.intercept}
        model = gradfit.Classifier(self.loss, tol=tol, **options).fit(self.X, self.y)
        assert model.status_ == "converged"
        return model


def newton_cg(problem, tol):
    return LogisticRegression(C=problem.C, solver="newton-cg", tol=tol, max_iter=1000).fit(problem.X, problem.y)


def lbfgs(problem, tol):
    return LogisticRegression(C=problem.C, tol=tol, max_iter=5000).fit(problem.X, problem.y)


def liblinear(problem, tol, dual=False):
    options = {"C": problem.C, "l1_ratio": float(problem.l1), "dual": dual, "tol": tol, "max_iter": 5000}
    return LogisticRegression(solver="liblinear", random_state=0, **options).fit(problem.X, problem.y)


def liblinear_dual(problem, tol):
    return liblinear(problem, tol, dual=True)


def linear_svc(problem, tol):
    return LinearSVC(C=problem.C, tol=tol, fit_intercept=False, random_state=0).fit(problem.X, problem.y)


def snap_ml(problem, tol):
    import snapml

    options = {"regularizer": 1 / problem.C, "dual": True, "fit_intercept": True, "n_jobs": 2}
    return snapml.LogisticRegression(tol=tol, **options).fit(problem.X, problem.y)


def arrays(file):
    stored = np.load(file)
    X = (
        sp.csr_matrix((stored["data"] * 1.0, stored["indices"], stored["indptr"]), stored["shape"])
        if "data" in stored
        else stored["X"] * 1.0
    )
    return X[: stored["train"]], stored["y"][: stored["train"]].astype(int)


def reviews(folder, **options):
    table = pd.read_parquet(folder / "shop_reviews.parquet").query("split == 'train'")
    X = TfidfVectorizer(analyzer="char", ngram_range=(1, 2)).fit_transform(table["review"])
    return Problem(X, table["label"].to_numpy(), **options)


def access(folder):
    table = pd.read_parquet(folder / "amazon_access.parquet")
    ids = table.iloc[:, 1:9].to_numpy()
    pairs = [ids[:, a] * 1_000_000 + ids[:, b] for a, b in itertools.combinations(range(8), 2)]
    X = OneHotEncoder().fit_transform(np.column_stack([ids, *pairs]))
    return Problem(X, table["ACTION"].to_numpy(), (liblinear,), l1=True)


def news(folder, **options):
    X, y = arrays(folder / "news20_counts.npz")
    return Problem(TfidfTransformer().fit_transform(X), y, **options)


def dense(file, divisor, folder, **options):
    X, y = arrays(folder / file)
    return Problem(X / divisor, y, (newton_cg, lbfgs), **options)


PROBLEMS = {
    "reviews": partial(reviews, peers=(snap_ml, liblinear_dual, newton_cg)),
    "reviews-l1": partial(reviews, peers=(liblinear,), l1=True),
    "access-l1": access,
    "criteo": lambda folder: Problem(*arrays(folder / "criteo_hashed.npz"), (liblinear, snap_ml), C=0.1),
    "news": partial(news, peers=(newton_cg,)),
    "news-hinge": partial(news, peers=(linear_svc,), loss="squared_hinge", intercept=False),
    "mnist": partial(dense, "mnist10k.npz", 255),
    "raw-mnist": partial(dense, "mnist10k.npz", 1),
    "banking77": partial(dense, "banking77_embeddings.npz", 400, C=100),
}


def peer_time(problem, peer, limit):
    """None if it takes longer than the limit. A peer that penalises the intercept is timed to its own optimum."""
    on_intercept = float(problem.intercept and peer not in (newton_cg, lbfgs))
    own = (
        replace(problem, X=sp.hstack([problem.X, np.ones((len(problem.y), 1))], "csr"), intercept=False)
        if on_intercept
        else problem
    )
    best = own.ours(1e-9)
    optimum = own.value(best.coef_, best.intercept_)
    for tol in TOLERANCES:
        took, model = seconds(partial(peer, problem, tol))
        if problem.value(np.atleast_2d(model.coef_), model.intercept_, on_intercept) <= optimum * (1 + EXCESS):
            return min(took, best_of(partial(peer, problem, tol), budget=1)) if took < 1.5 else took
        if took > limit:
            break
    return None


def race(name, problem):
    best, found = problem.ours(1e-9), problem.ours(EXCESS)
    assert problem.value(found.coef_, found.intercept_) <= problem.value(best.coef_, best.intercept_) * (1 + EXCESS)
    took, times = best_of(partial(problem.ours, EXCESS), budget=1.5), {}
    for peer in problem.peers:
        if peer_took := peer_time(problem, peer, min(times.values(), default=20)):
            times[peer.__name__] = peer_took
    listed = ", ".join(f"{peer} {times[peer]:.3g} s" for peer in sorted(times, key=times.get))
    print(f"{name:<12}{took:>8.3f} s{min(times.values()) / took:>7.1f}x   {listed}", flush=True)


def defaults(name, problem):
    def measured(model):
        fit = partial(model.fit, problem.X, problem.y)
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{type(model).__name__} {best_of(fit, budget=1):.3f} s, {peak / 1e6:.0f} MB"

    peer = LinearSVC() if problem.loss == "squared_hinge" else LogisticRegression()
    print(f"{name:<12}{measured(gradfit.Classifier(problem.loss)):<36}{measured(peer)}", flush=True)


def automatic(name, problem):
    """On every fifth row, held out: the loss under l2="auto", and under the plain strengths on either side of it."""
    out, loss = np.arange(len(problem.y)) % 5 == 0, "softmax" if problem.y.max() > 1 else "logistic"
    fit = partial(gradfit.fit, problem.X[~out], problem.y[~out], loss=loss, test=(problem.X[out], problem.y[out]))
    took, model = seconds(partial(fit, l2="auto"))
    chosen, one = float(np.median(model.l2)), seconds(partial(fit, l2=1 / (problem.C * len(out))))[0]
    plain = [fit(l2=chosen * factor, tol=1e-4).test_metrics["log_loss"] for factor in (4, 2, 1, 0.5, 0.25)]
    found = model.test_metrics["log_loss"]
    print(f"{name:<12}auto {found:.4f} in {took / one:.1f} plain fits; plain {np.round(plain, 4)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=", ".join(PROBLEMS))
    for flag, job in (("--defaults", defaults), ("--auto", automatic)):
        parser.add_argument(flag, dest="job", action="store_const", const=job, default=race)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # These would repeat another row, or never reach the excess.
    skipped = {race: ["raw-mnist"], defaults: ["reviews-l1"], automatic: ["reviews-l1", "news-hinge", "raw-mnist"]}
    for name in arguments.names or [name for name in PROBLEMS if name not in skipped[arguments.job]]:
        arguments.job(name, PROBLEMS[name](arguments.folder))
