import pickle

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sklearn")

from sklearn import linear_model
from sklearn.model_selection import GridSearchCV

from gradfit import Classifier, DataWarning, InputError, Regressor

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.uniform(1, 9, 200), "g": RNG.choice(list("abc"), 200)})
TABLE["y"] = np.log(TABLE.x) + (TABLE.g == "b") + RNG.normal(0, 0.3, 200)
DESIGN = np.column_stack([np.log(TABLE.x), pd.get_dummies(TABLE.g)])
LABELS = np.array(["low", "mid", "high"])[np.digitize(TABLE.y, [1.5, 2.2])]
WEIGHTS = 1.0 + np.arange(200) % 3


@pytest.mark.parametrize(
    ("formula", "X", "y"),
    [
        ("~ log(x) + g", TABLE[["x", "g"]], TABLE.y),
        ("y ~ log(x) + g", TABLE[["x", "g"]], TABLE.y.to_numpy()),
        ("`y` ~ log(x) + . - x", TABLE, None),
        ("~ log(x) + . - x", TABLE, TABLE.y),
    ],
)
def test_a_formula_gives_ridge_on_the_features_that_it_makes(formula, X, y):
    ours, peer = Regressor(formula=formula).fit(X, y, WEIGHTS), linear_model.Ridge().fit(DESIGN, TABLE.y, WEIGHTS)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-8)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(TABLE[["g", "x"]]), peer.predict(DESIGN))
    assert ours.feature_names_in_.tolist() == list(X) and ours.model_.names[0] == "log(x)"


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_classifier_with_a_formula_is_the_one_on_those_features(loss):
    ours = Classifier(loss, formula="~ log(x) + g", class_weight="balanced").fit(TABLE, LABELS)
    plain = Classifier(loss, class_weight="balanced").fit(DESIGN, LABELS)
    np.testing.assert_allclose(ours.decision_function(TABLE), plain.decision_function(DESIGN), atol=1e-3)
    assert ours.predict(TABLE).tolist() == plain.predict(DESIGN).tolist()


def test_a_search_can_choose_the_formula():
    search = GridSearchCV(Regressor(), {"formula": ["y ~ x", "y ~ log(x) + g"]}).fit(TABLE[["x", "g"]], TABLE.y)
    assert search.best_params_ == {"formula": "y ~ log(x) + g"}


def test_incomplete_rows_are_dropped_in_training_and_get_no_class():
    holed = TABLE.assign(x=TABLE.x.where(LABELS != "low"))
    ours = Classifier(formula="~ x + g").fit(holed, LABELS)
    assert ours.classes_.tolist() == ["high", "mid"]
    complete = Classifier(formula="~ x + g").fit(holed.dropna(), LABELS[LABELS != "low"])
    np.testing.assert_allclose(ours.predict_proba(TABLE), complete.predict_proba(TABLE), atol=1e-4)
    with pytest.warns(DataWarning), pytest.raises(InputError, match="lacks a value"):
        ours.predict(holed)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Regressor(formula="log(y) ~ x").fit(TABLE, TABLE.y), "TransformedTargetRegressor"),
        (lambda: Regressor(formula="~ x").fit(TABLE), "Pass y"),
        (lambda: Regressor(formula="~ x").fit(DESIGN, TABLE.y), "data frame"),
        (lambda: Regressor(formula="~ x").partial_fit(TABLE, TABLE.y), "partial_fit"),
    ],
)
def test_what_a_formula_cannot_do_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()
