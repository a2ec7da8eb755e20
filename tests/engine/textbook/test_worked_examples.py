import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradfit

X = [338, 333, 328, 207, 226, 25, 179, 60, 208, 606]
Y = [640, 633, 619, 393, 428, 27, 193, 66, 226, 1591]
CLASSROOM = gradfit.GD(lr=0.01, start=[0, 0], scale=False, epochs=1500, step_tol=1e-3)


def test_adagrad_crawls_down_the_valley():
    optimizer = gradfit.Adagrad(lr=1, start=[-120, -4], scale=False, epochs=100_000)
    model = gradfit.fit(X, Y, optimizer=optimizer)
    assert "That is very close" in model.message
    assert_allclose(model.history.step, np.arange(100_001))
    expected = [[-120, -4], [-119, -3], [-118.9934079116, 2.4696748681], [-188.3668387495, 2.6692640713]]
    assert_allclose(model.history.path[[0, 1, 1000, -1]], expected, rtol=1e-8)
    assert_allclose([model.intercept, *model.coef], expected[-1], rtol=1e-8)
    assert model.status == "unfinished"
    assert model.gap == pytest.approx(1.2e-7, rel=0.01)


def test_the_default_optimizer_on_both_examples(diabetes):
    assert_allclose(gradfit.fit(X, Y).parameters, [[-188.43319666, 2.66945497]], rtol=1e-8)
    assert_allclose(gradfit.fit(diabetes[0][:, 2], diabetes[1]).parameters, [[-117.77336657, 10.23312787]], rtol=1e-8)


def test_descent_on_the_standardised_column_stops_early(diabetes):
    bmi = diabetes[0][:, 2]
    model = gradfit.fit((bmi - bmi.mean()) / bmi.std(ddof=1), diabetes[1], optimizer=CLASSROOM)
    assert (model.history.step[-1], model.status) == (757, "unfinished")
    assert_allclose(model.parameters, [[152.0579632690, 45.1883678527]], rtol=1e-10)


def test_descent_on_the_raw_column_diverges(diabetes):
    bmi = diabetes[0][:, 2]
    model = gradfit.fit(bmi, diabetes[1], optimizer=CLASSROOM, names=["BMI"])
    design = np.column_stack([np.ones(442), bmi])
    assert model.status == "diverged"
    for fact in ("0.00279", f"{np.linalg.cond(design.T @ design):.3g}", "'BMI'", "scale=True"):
        assert fact in model.message
    assert np.isfinite(model.history.path).all()
    with pytest.raises(ValueError, match="can't predict"):
        model.predict(bmi)
