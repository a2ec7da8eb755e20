import inspect

import pytest

import gradfit


@pytest.mark.parametrize(
    ("kind", "options", "advice"),
    [
        (gradfit.Auto, {"cv": 3}, r"Write Auto\(folds=3\)"),
        (gradfit.Auto, {"group": "id"}, r"Write Auto\(groups='id'\)"),
        (gradfit.Huber, {"delta": 1}, r"Write Huber\(threshold=1\)"),
        (gradfit.Tweedie, {"link": "log"}, "Its options are power"),
        (gradfit.GD, {"momentum": 0.9}, r"Write Momentum\(beta=0.9\)"),
    ],
)
def test_an_unknown_keyword_gets_the_call_that_was_meant(kind, options, advice):
    with pytest.raises(gradfit.InputError, match=advice):
        kind(**options)


def test_help_still_shows_the_keywords():
    assert "folds" in inspect.signature(gradfit.Auto).parameters
    assert "threshold" in inspect.signature(gradfit.Huber).parameters
