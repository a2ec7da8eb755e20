"""Random formulas and randomly damaged model files. Each is refused with an InputError, or gives a working model.

GRADFIT_FUZZ=20 runs twenty times as many, with other seeds.
"""

import copy
import json
import os
import random
import re
import sqlite3
from contextlib import closing, contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit import InputError

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning", "ignore::gradfit.ConvergenceWarning")

SEEDS = range(int(os.environ.get("GRADFIT_FUZZ", 1)))
RNG, ROWS = np.random.default_rng(0), 80
FRAME = pd.DataFrame(
    {
        "y": RNG.gamma(3, size=ROWS),
        "count": RNG.poisson(3, ROWS),
        "x": RNG.normal(size=ROWS),
        "unit price": RNG.uniform(1, 90, ROWS),
        "gaps": np.where(np.arange(ROWS) % 9, RNG.normal(size=ROWS), np.nan),
        "k": RNG.integers(0, 4, ROWS),
        "one": 1,
        "flag": RNG.random(ROWS) < 0.4,
        "城市": RNG.choice(["北京", "it's", "c", "d"], ROWS, p=[0.5, 0.3, 0.17, 0.03]),
        "g": RNG.choice(["u", "v", None], ROWS),
        "day": pd.date_range("2020-01-01", periods=ROWS, freq="53h"),
    }
)
NAMES = ["x", "x", "`unit price`", "`unit price`", "gaps", "k", "k", "one", "flag", "城市", "g", "day"]
NUMBERS = ["0", "1", "2", "2", "3", "3", "4", "5", "0.5", "-1", "40", "1e308", "1e-320", "1e999", "TRUE", "'c'", "[]"]
ARITHMETIC = [
    *("({e} " + sign + " {e})" for sign in ["+", "-", "*", "/", "^", "<", ">=", "==", "!=", "&", "|"]),
    *(name + "({e})" for name in ["log", "log1p", "sqrt", "exp", "abs", "cos", "floor", "scale", "year", "month", "-"]),
    *["{n}", "{n}", "pmin({e}, {n})", "log({e}, {n})", "{c} == 'c'", "{c} > '2020-02-01'"],
]
TERMS = [
    *["{t} + {t}", "{t} + {t}", "{t}:{t}", "{t} * {t}", "{t} / {t}", "({t} + {t})^{n}", "{t} - {t}", "0 + {t}", "."],
    *["I({e})", "C({e})", "C({c}, ref={n})", "{t} + offset({e})", "scale({e})", "text({c})", "weekday({c})"],
    *["poly({e}, {n})", "poly({e}, {n}, raw=True)", "ns({e}, df={n})", "bs({e}, df=5, degree={n})"],
    *["ns({e}, knots=[{n}, {n}])", "bs({e}, boundary=c({n}, {n}))", "cut({e}, {n})", "cut({e}, [{n}, {n}])"],
]
FORMULAS = ["y ~ {t}", "y ~ {t} + {t}", "flag ~ {t}", "C(k) ~ {t}", "{e} ~ {t}", "y ~ {t} | {c}", "y ~ {t} | {c}^{c}"]
OPTIONS = [{}, {}, {"l2": 0.1}, {"l1": 0.01}, {"missing": "mean"}, {"bad_rows": "drop"}, {"min_count": 9}]
TYPOS = [*"~+-*/:^|()[],.=`'\"\\ 0\n\0（，～²", "", "", "**", "df=", "\ud800", "٣"]


@contextmanager
def reporting(*case):
    try:
        yield
    except Exception as error:
        error.add_note(f"The case was {case!a}.")
        raise


def expand(rng, template, depth=0):
    """Fill in each {c}olumn, {n}umber, {e}xpression and {t}erm."""

    def fill(match):
        choices = {"c": NAMES, "n": NUMBERS, "e": ARITHMETIC, "t": TERMS}[match[1]]
        stop = match[1] in "et" and rng.random() < 0.1 + 0.3 * depth
        return expand(rng, rng.choice(NAMES if stop else choices), depth + 1)

    return re.sub(r"\{(.)\}", fill, template)


def use(model):
    """Call what a user would. Each call may be refused."""
    calls = [model.summary, model._repr_html_, model.table, model.to_sql, lambda: model.fixed_effects]
    calls += [lambda: model.predict(FRAME[:9]), lambda: model.predict(FRAME.iloc[1].to_dict())]
    calls += [lambda: model.predict_interval(FRAME[:9]), lambda: model.contributions(FRAME[:9]), lambda: model.aic]
    for call in calls:
        with suppress(InputError):
            call()


def check_scores(model, path):
    """A table, one row, the saved model, the terms' contributions and SQL all give the same scores."""
    scores = model.decision_function(FRAME)
    assert np.isfinite(scores.reshape(ROWS, -1)).all(axis=1).sum() >= model.rows
    model.save(path)
    assert_array_equal(gradfit.load(path).decision_function(FRAME), scores)
    if model.status != "converged" or model.classes:
        return
    parts = np.asarray(model.contributions(FRAME))
    close = {"rtol": 1e-6, "atol": 1e-6 * max(1, np.nanmax(abs(parts)))}
    assert_allclose(parts.sum(axis=1), scores, **close)
    assert_allclose(model.decision_function(FRAME.iloc[1].to_dict()), scores[1], **close)
    if re.search(r"C\(.*(exp|log|cos)", model.encoding.formula):
        return  # a database's last digit may differ, which makes another level
    with suppress(InputError), closing(sqlite3.connect(":memory:")) as database:
        FRAME.to_sql("data", database)
        found = np.array(database.execute(model.to_sql()).fetchall(), float)[:, 0]
        # SQL has no infinity, so a term that passes through one, as pmax(log(0), 1) does, is NULL.
        rows = ~np.isnan(found) if re.search(r"log|exp|/|\^|1e308", model.encoding.formula) else slice(None)
        assert_allclose(found[rows], scores[rows], **close)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_formula_is_refused_or_fitted(seed, tmp_path):
    rng, fitted = random.Random(seed), 0
    for _ in range(120):
        formula, options = expand(rng, rng.choice(FORMULAS)), rng.choice(OPTIONS)
        if rng.random() < 0.25:
            at = rng.randrange(len(formula))
            formula = formula[:at] + rng.choice(TYPOS) + formula[at + rng.randrange(2) :]
        with reporting(formula, options):
            try:
                model = gradfit.fit(FRAME, formula=formula, **options)
            except InputError:
                continue
            fitted += 1
            use(model)
            check_scores(model, tmp_path / "model.json")
    assert fitted > 20


SAVED = [
    ("y ~ ns(x, 2):g + poly(gaps, 2) + month(day) + I(城市 == 'c') + cut(x, 3) + offset(k)", {"missing": "mean"}),
    ("count ~ x + log(`unit price`) + C(k) | 城市", {"loss": "poisson", "exposure": "y", "cluster": "g"}),
    ("count ~ x + 城市", {"loss": "negative_binomial", "min_count": 20, "holdout": 0.2}),
    ("flag ~ bs(x, df=4) + g", {"loss": "probit", "weights": "y", "weight_kind": "sampling"}),
    ("g ~ x + text(城市)", {"l2": 0.1}),
    ("y ~ x", {"optimizer": gradfit.Adam(epochs=3)}),
]
STRANGE = [None, True, 0, -1, 1, 2, 0.5, 1e308, 5e-324, 2**63, 10**400, float("nan"), "", "\ud800", [], [[]], {}]


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damage(rng, record):
    """Change one place, often to a value that is valid elsewhere in the file. Return what was done."""
    everywhere = list(places(record))
    node, key = rng.choice(everywhere)
    old, chance = node[key], rng.random()
    if chance < 0.1:
        del node[key]
        return key, old, "deleted"
    alike = [other[at] for other, at in everywhere if type(other[at]) is type(old)]
    node[key] = copy.deepcopy(rng.choice(alike if chance < 0.55 else STRANGE))
    return key, old, node[key]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("formula", "options"), SAVED)
def test_a_damaged_model_is_refused_or_works(formula, options, seed, tmp_path):
    rng, path, refused = random.Random(seed), tmp_path / "model.json", 0
    gradfit.fit(FRAME, formula, **options).save(path)
    text = path.read_text("utf-8")
    for _ in range(40):
        record = json.loads(text)
        with reporting(*damage(rng, record)):
            path.write_text(json.dumps(record))
            try:
                model = gradfit.load(path)
            except InputError:
                refused += 1
                continue
            use(model)
            model.save(path)
    assert 0 < refused < 40
