"""Files that gradfit 0.1.0 wrote. Every later release must open them, so they are never written again."""

from pathlib import Path

import numpy as np
import pytest
import scipy.special

import gradfit

FOLDER = Path(__file__).parent / "format1"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_each_has_a_summary(path):
    model = gradfit.load(path)
    assert f"{model.loss} loss" in model.summary() and "training" in model.summary()


def test_a_table_with_a_date_a_fill_pooled_levels_and_an_exposure(tmp_path):
    model = gradfit.load(FOLDER / "claims.json")
    text = "years,city,day,age\n2,北京,2020-01-01,30\n0.5,Oslo,2020-01-02,\n1,Suva,2020-01-01,30\n"
    (tmp_path / "new.csv").write_text(text, "utf-8")
    design = [[1, 30, 18262, 0, 0, 0], [1, 46.1901408451, 18263, 1, 1, 0], [1, 30, 18262, 0, 0, 1]]
    parameters = [2.0030187250, 0.0063915688, -0.000101831363, 0.0334974918, 0.0258232768, 0.3517914479]
    with pytest.warns(gradfit.DataWarning, match="filled"):
        assert model.predict(tmp_path / "new.csv") == pytest.approx(np.exp(np.dot(design, parameters)) * [2, 0.5, 1])
    assert model.stderr[-1] == 0.16665397652179129 and "deviance_explained" in model.test_metrics


def test_softmax_on_an_array():
    model = gradfit.load(FOLDER / "softmax.json")
    expected = scipy.special.softmax([0.0956042308 + 0.0117826649, -0.0275221260 + 0.8311202646, -0.9109850343])
    assert model.predict_proba([[0, 1]])[0] == pytest.approx(expected)
    assert model.predict([[9, 0], [0, 9], [0, -9]]).tolist() == ["high", "low", "mid"]


def test_libsvm(tmp_path):
    model = gradfit.load(FOLDER / "libsvm.json")
    (tmp_path / "new.svm").write_text("1 1:1\n1 3:1\n")
    assert model.decision_function(tmp_path / "new.svm") == pytest.approx([1.3255921553, -1.4061209213])
    assert model.classes == (-1, 1) and np.isnan(model.stderr[2])


def test_a_textbook_run():
    model = gradfit.load(FOLDER / "adagrad.json")
    assert model.status == "unfinished" and model.optimizer.start == [-120, -4]
    assert model.history.path[1] == pytest.approx([-119, -3])
    assert model.predict([10.0]) == pytest.approx([-117.8621407477 - 18.5994825527])
