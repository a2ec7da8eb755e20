"""In a seeded simulation, each kind of 95% interval covers the truth 93 to 97% of the time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

import gradfit

ROWS, COLUMNS, REPEATS = 1200, 12, 120
GROUPS = 200
TRUTH = np.linspace(-0.2, 0.2, COLUMNS)
FIRM, YEAR = np.arange(ROWS) % GROUPS, np.arange(ROWS) // 7


def plain(rng):
    X = rng.normal(size=(ROWS, COLUMNS))
    return X, X @ TRUTH


def shared_within(rng, *groups):
    """Columns and noise that are both correlated within the groups."""
    both = rng.normal(size=(ROWS, COLUMNS + 1)) + sum(rng.normal(size=(GROUPS, COLUMNS + 1))[each] for each in groups)
    return both[:, 1:], both[:, 1:] @ TRUTH + both[:, 0]


def classical(rng):
    X, z = plain(rng)
    return gradfit.fit(X[:20], z[:20] + rng.normal(size=20))


def robust(rng):
    X, z = plain(rng)
    return gradfit.fit(X, z + rng.normal(size=ROWS) * X[:, :4].sum(axis=1), robust=True)


def precision(rng):
    (X, z), sizes = plain(rng), rng.integers(1, 500, 30)
    return gradfit.fit(X[:30], z[:30] + rng.normal(size=30) / np.sqrt(sizes), weights=sizes, weight_kind="precision")


def sampling(rng):
    """Rows with a high target are sampled five times as often."""
    X = rng.normal(size=(2 * ROWS, COLUMNS))
    y = X @ TRUTH + rng.normal(size=len(X))
    chance = np.where(y > 0, 1.0, 0.2)
    taken = rng.random(len(X)) < chance
    return gradfit.fit(X[taken], y[taken], weights=1 / chance[taken], weight_kind="sampling")


def clustered(rng):
    return gradfit.fit(*shared_within(rng, FIRM), cluster=FIRM)


def clustered_twice(rng):
    return gradfit.fit(*shared_within(rng, FIRM, YEAR), cluster=(FIRM, YEAR))


def absorbed(rng):
    X, y = shared_within(rng, FIRM, YEAR)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y, firm=FIRM, year=YEAR)
    return gradfit.fit(rows, "y ~ . | firm + year", cluster="firm")


def overdispersed(rng):
    X, z = plain(rng)
    return gradfit.fit(X, 4 * rng.poisson(np.exp(z)), loss="poisson")


def negative_binomial(rng):
    X, z = plain(rng)
    return gradfit.fit(X, rng.poisson(np.exp(z + 1) * rng.gamma(1.5, 1 / 1.5, ROWS)), loss="negative_binomial")


def probit(rng):
    X, z = plain(rng)
    return gradfit.fit(X, rng.random(ROWS) < ndtr(z), loss="probit")


def trials(rng):
    (X, z), tries = plain(rng), rng.integers(1, 30, 200)
    return gradfit.fit(X[:200], rng.binomial(tries, expit(z[:200])), trials=tries)


KINDS = [classical, robust, precision, sampling, clustered, clustered_twice, absorbed]


@pytest.mark.parametrize("simulate", [*KINDS, overdispersed, negative_binomial, probit, trials])
def test_coefficients(simulate):
    rng = np.random.default_rng(0)
    ends = np.array([simulate(rng).intervals()[1:] for _ in range(REPEATS)])
    assert 0.93 <= ((ends[..., 0] < TRUTH) & (ends[..., 1] > TRUTH)).mean() <= 0.97


def test_new_rows():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        X = rng.normal(size=(130, COLUMNS))
        z = X @ TRUTH
        y = z + rng.normal(size=130)
        model = gradfit.fit(X[:30], y[:30])
        ends = [model.predict_interval(X[30:], kind=kind).T for kind in ("mean", "observation")]
        covered.append(
            [((low < true[30:]) & (true[30:] < high)).mean() for (low, high), true in zip(ends, (z, y), strict=True)]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.02)
