"""The figure of term effects shows what the model predicts."""

import numpy as np
import pytest
from plot.drawn import marked, plain_line, words

import gradfit
from gradfit.errors import InputError
from gradfit.plot.figures.effects import effects, one_column_curve

pd = pytest.importorskip("pandas")
rng = np.random.default_rng(4)
FRAME = pd.DataFrame({"x": rng.uniform(1, 5, 200), "z": rng.normal(size=200), "g": rng.choice(["$a$", "b", "c"], 200)})
FRAME["y"] = np.sin(FRAME.x) + (FRAME.g == "b") * FRAME.z + rng.normal(size=200) / 4


def test_curves_and_levels_follow_the_predictions(tmp_path):
    gradfit.fit(FRAME, "y ~ x + I(x^2) + g * z").save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    curve, levels, _, product = effects(model).axes
    x, effect = plain_line(curve).T
    predicted = model.predict(pd.DataFrame({"x": x, "z": 0.0, "g": "b"}))
    assert (x[0], x[-1]) == (FRAME.x.min(), FRAME.x.max()) and effect == pytest.approx(predicted - predicted.mean())
    assert "x + I(x^2)" in words(curve) and "95% intervals" in words(curve)

    names = [f"g={label.get_text()}" for label in levels.get_yticklabels()]
    assert marked(levels, "o")[:, 0] == pytest.approx(
        [dict(zip(model.names, model.coef, strict=True)).get(name, 0) for name in names]
    )
    bars = {name: bar[:, 0] for name, bar in zip(names, levels.collections[0].get_segments(), strict=True)}
    for name in set(names) & set(model.names):
        assert bars[name] == pytest.approx(model.intervals()[1 + model.names.index(name)])

    z = plain_line(product)[:, 0]
    apart = [model.predict(pd.DataFrame({"x": 1.0, "z": z, "g": level})) for level in ("b", "$a$")]
    assert plain_line(product, 1)[:, 1] - plain_line(product, 0)[:, 1] == pytest.approx(apart[0] - apart[1])


def test_terms_and_classes_can_be_chosen():
    model = gradfit.fit(FRAME, "g ~ ns(x, 2) + I(z / x) + I(y > 0)")
    [panel] = effects(model, terms="x", label="b").axes
    x, effect = plain_line(panel).T
    scores = model.decision_function(pd.DataFrame({"x": x, "z": 0.0, "y": 0.0}))[:, 1]
    assert effect == pytest.approx(scores - scores.mean()) and len(effects(model).axes) == 3
    with pytest.raises(InputError, match="no term 'w'"):
        effects(model, terms="w")
    with pytest.raises(InputError, match="its classes are"):
        effects(model, label="d")


def test_an_array_model_has_a_line_for_each_column():
    model = gradfit.fit(FRAME[["x", "z"]].to_numpy(), FRAME.y)
    z, effect = plain_line(effects(model).axes[1]).T
    assert z[0] == FRAME.z.min() and np.diff(effect) / np.diff(z) == pytest.approx(model.coef[1])


def test_a_formula_in_one_column_has_a_curve():
    model = gradfit.fit(FRAME, "y ~ poly(x, 5) + cut(x, 2)")
    curve = one_column_curve(model)
    assert curve.y == pytest.approx(model.predict({"x": curve.x}))
    assert one_column_curve(gradfit.fit(FRAME, "y ~ x")) is one_column_curve(gradfit.fit(FRAME, "y ~ x:z")) is None
