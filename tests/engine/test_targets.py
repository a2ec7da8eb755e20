"""Which model a target stands for."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gradfit
from gradfit import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::gradfit.DataWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
EVENT = RNG.logistic(size=200) < X
COUNTS = RNG.poisson(np.exp(X / 2))


def glm(y, family, **options):
    return sm.GLM(y, sm.add_constant(X), family, **options).fit(tol=1e-12).params


LOGISTIC = glm(EVENT * 1.0, sm.families.Binomial())


def both_containers(y, **options):
    yield gradfit.fit(X, y, **options)
    yield gradfit.fit(pd.DataFrame({"x": X, "y": y}), "y", **options)


def test_a_target_of_ones_and_twos_is_logistic():
    for model in both_containers(EVENT + 1):
        assert (model.loss, model.classes) == ("logistic", (1, 2))
        assert_allclose(model.parameters[0], LOGISTIC, atol=1e-6)


@pytest.mark.parametrize("y", [[1, 2, 2], [1, 2], [2, 4, 2], [0, 1, 2, 3], [3] * 9, [0, 0.5, 2] * 5, [5, 6, 7] * 5])
def test_a_quantity_gets_least_squares_in_silence(y):
    assert gradfit.fit(np.arange(len(y)), y).loss == "squared"


@pytest.mark.parametrize(
    ("y", "advice"), [(np.arange(200) % 3, "softmax"), (COUNTS, "poisson"), (2 + 2 * EVENT, "logistic")]
)
def test_a_few_whole_numbers_get_a_warning_whose_advice_works(y, advice):
    with pytest.warns(DataWarning, match=f'squared loss.*loss="{advice}"') as caught:
        model = gradfit.fit(X, y)
    assert [str(each.message) for each in caught] == list(model.notes) and caught[0].filename == __file__
    assert gradfit.fit(X, y, loss=advice).loss == advice
    assert_allclose(gradfit.fit(X, y, loss="squared").coef, model.coef)


def test_a_row_without_weight_has_no_say_in_the_loss():
    y, weights = np.r_[7.5, EVENT[1:] + 1], np.r_[0, np.ones(199)]
    assert gradfit.fit(X, y, weights=weights).classes == (1, 2)
    assert gradfit.fit(X, y, weights=weights, positive=1).classes == (2, 1)


def test_an_offset_beside_counts_needs_the_loss_named():
    offset = np.log(np.linspace(1, 2, 200))
    for y in (COUNTS, 1000 + COUNTS):
        with pytest.raises(InputError, match='loss="poisson"'):
            gradfit.fit(X, y, offset=offset)
    model = gradfit.fit(X, COUNTS, offset=offset, loss="poisson")
    assert_allclose(model.parameters[0], glm(COUNTS, sm.families.Poisson(), offset=offset), atol=1e-6)
    assert [gradfit.fit(X, y, offset=offset).loss for y in (EVENT * 1, COUNTS + X**2)] == ["logistic", "squared"]


@pytest.mark.parametrize("loss", ["logistic", "cross_entropy"])
def test_proportions_fit_with_the_logistic_loss(loss):
    trials = 1 + np.arange(200) % 7
    rate = np.random.default_rng(1).binomial(trials, 1 / (1 + np.exp(-X))) / trials
    for model in both_containers(rate, loss=loss, weights=trials):
        assert_allclose(model.parameters[0], glm(rate, sm.families.Binomial(), var_weights=trials), atol=1e-6)
        assert_allclose(model.predict(X[:, None]), 1 / (1 + np.exp(-model.intercept - model.coef * X)))
    with pytest.raises(InputError, match="between 0 and 1"):
        gradfit.fit(X, 100 * rate, loss="logistic")


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("well", "ill"), "ill"), (("b", "A"), "a"), ((1, 0), 0), ((4, 2), "2"), ((True, False), "false")],
)
def test_positive_names_the_class_that_is_modelled(labels, positive, tmp_path):
    y = np.array(labels)[EVENT * 1]
    for model in both_containers(y, positive=positive):
        assert (model.classes, model.positive_class) == (labels, labels[1])
        assert_allclose(model.parameters[0], LOGISTIC, atol=1e-6)
        model.save(tmp_path / "model.json")
        assert gradfit.load(tmp_path / "model.json").predict([[-9], [9]]).tolist() == list(labels)
    held_out = both_containers(y, positive=positive, holdout=0.3), both_containers(y, loss="logistic", holdout=0.3)
    for named, plain in zip(*held_out, strict=True):
        assert named.test_metrics == pytest.approx(plain.test_metrics)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (EVENT, {"positive": "yes"}, "False or True, not 'yes'"),
        (COUNTS, {"positive": 1}, "needs two classes"),
        (EVENT, {"positive": True, "loss": "squared"}, "predicts a number"),
        (np.where(X > 2, np.nan, EVENT), {"positive": 1}, "must be finite"),
    ],
)
def test_positive_is_refused_where_it_means_nothing(y, options, words):
    with pytest.raises(InputError, match=words):
        gradfit.fit(X, y, **options)


def test_a_categorical_target_is_classes_unless_the_loss_needs_its_numbers():
    y = pd.Series(3 * COUNTS, dtype="category")
    assert [model.loss for model in both_containers(y, l2=0.1)] == ["softmax"] * 2
    for model in both_containers(y, loss="poisson"):
        assert_allclose(model.parameters[0], glm(3 * COUNTS, sm.families.Poisson()), atol=1e-6)
    tested = gradfit.fit(X, y, loss="poisson", test=(X, y))
    assert tested.test_metrics == pytest.approx(tested.metrics)


def test_an_ordered_target_has_its_last_level_as_the_event():
    for model in both_containers(pd.Categorical.from_codes(EVENT * 1, ["healthy", "case"], ordered=True)):
        assert model.positive_class == "case"
        assert_allclose(model.parameters[0], LOGISTIC, atol=1e-6)
