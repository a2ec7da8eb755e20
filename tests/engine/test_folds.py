"""Folds by group and in time, against scikit-learn on the same splits, and the one-standard-error rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import gradfit
from gradfit.engine.cross_validation.folds import make_folds

RNG = np.random.default_rng(0)
PERSON, DAY = RNG.integers(0, 60, 600), RNG.integers(0, 90, 600)
X = RNG.normal(size=(60, 40))[PERSON] + RNG.normal(0, 0.1, (600, 40))
Y = X[:, 0] + RNG.normal(size=60)[PERSON] + RNG.normal(0, 0.3, 600)
STRENGTHS = [1.0, 0.01]


def labels_of(model):
    objective = model.training.problem.objective
    return make_folds(objective, 5, 0).of_block(objective.source.take(np.arange(600)))


def held_out_loss(strength, splits):
    scaled, total, count = X / X.std(axis=0), 0.0, 0
    for train, test in splits:
        ridge = Ridge(strength * train.sum()).fit(scaled[train], Y[train])
        total, count = total + ((ridge.predict(scaled[test]) - Y[test]) ** 2).sum() / 2, count + test.sum()
    return total / count


def test_a_group_stays_in_one_fold():
    model = gradfit.fit(X, Y, l2=gradfit.Auto(STRENGTHS, groups=PERSON.astype(str)))
    labels = labels_of(model)
    assert len(set(zip(PERSON, labels, strict=True))) == 60 and np.ptp(np.bincount(labels)) < 12
    splits = [(labels != fold, labels == fold) for fold in range(5)]
    assert_allclose(model.validation.mean_loss, [held_out_loss(each, splits) for each in STRENGTHS], rtol=2e-3)


def test_a_period_is_predicted_from_the_earlier_ones():
    model = gradfit.fit(X, Y, l2=gradfit.Auto(STRENGTHS, time=np.datetime64("2024-01-01") + DAY))
    labels = labels_of(model)
    assert all(DAY[labels == fold - 1].max() < DAY[labels == fold].min() for fold in range(5))
    assert np.ptp(np.bincount(labels + 1)) < 25
    splits = [(labels < fold, labels == fold) for fold in range(5)]
    assert_allclose(model.validation.mean_loss, [held_out_loss(each, splits) for each in STRENGTHS], rtol=2e-3)


def test_random_folds_keep_the_columns_that_only_recognise_a_person():
    random, grouped = (gradfit.fit(X, Y, l1=gradfit.Auto(groups=groups)) for groups in (None, PERSON))
    assert np.count_nonzero(grouped.coef) < 15 < 30 < np.count_nonzero(random.coef)


def test_the_one_standard_error_rule():
    record = gradfit.fit(X, Y, l1=gradfit.Auto(rule="1se", groups=PERSON)).validation
    best = record.mean_loss.argmin()
    limit = record.mean_loss[best] + record.loss_stderr[best]
    assert record.chosen < best and record.mean_loss[record.chosen] <= limit < record.mean_loss[: record.chosen].min()


def test_few_groups_or_periods_give_fewer_folds():
    assert "3-fold" in gradfit.fit(X, Y, l2=gradfit.Auto(groups=PERSON % 3)).notes[-1]
    assert "2-fold" in gradfit.fit(X, Y, l2=gradfit.Auto(time=DAY % 3)).notes[-1]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (Y, {"groups": np.ones(600)}, "at least two groups"),
        (Y, {"time": DAY % 2}, "at least three periods"),
        (DAY > 50, {"time": DAY}, "one class only"),
        (Y, {"time": DAY, "groups": PERSON}, "not both"),
        (Y, {"rule": "2se"}, '"min" or "1se"'),
    ],
)
def test_what_cannot_be_validated_is_refused(target, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, target, l2=gradfit.Auto(**options))
