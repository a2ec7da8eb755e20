"""References, unseen and rare levels, and how a penalty changes them."""

import numpy as np
import pytest

import gradfit
from gradfit.errors import DataWarning, InputError

pd = pytest.importorskip("pandas")
rng = np.random.default_rng(1)
FRAME = pd.DataFrame(
    {
        "plan": rng.choice(["gold", "basic", "plus"], 200, p=[0.6, 0.2, 0.2]),
        "zone": rng.choice(["n", "s", "e", "w"], 200),
        "x": rng.normal(size=200),
    }
)
FRAME["y"] = FRAME.x + 3.0 * (FRAME.plan == "gold") + FRAME.x * (FRAME.zone == "n") + rng.normal(size=200)
MEANS = FRAME.groupby("plan").y.mean()


def unseen(model, rows):
    with pytest.warns(DataWarning, match="Unseen levels"):
        return model.predict(rows)


def test_the_reference_can_be_chosen():
    model = gradfit.fit(FRAME, "y", features="plan", reference={"plan": "Basic"})
    assert model.names == ["plan=gold", "plan=plus"]
    assert [model.intercept, *model.coef] == pytest.approx([MEANS.basic, *(MEANS[["gold", "plus"]] - MEANS.basic)])
    assert gradfit.fit(FRAME, "y ~ C(plan)", reference={"plan": "basic"}).coef == pytest.approx(model.coef)
    assert gradfit.fit(FRAME, "y ~ plan", reference={"plan": "basic"}, l2=0.1).names == model.names
    with pytest.raises(InputError, match=r"'silver' is no level of 'plan'.*'basic', 'gold', 'plus'"):
        gradfit.fit(FRAME, "y", reference={"plan": "silver"})
    with pytest.raises(InputError, match="'x', which is not among the model's categories"):
        gradfit.fit(FRAME, "y", reference={"x": 1})


def test_an_ordered_categorical_starts_with_its_reference_and_ends_with_its_event():
    frame = FRAME.assign(
        plan=pd.Categorical(FRAME.plan, ["free", "plus", "basic", "gold"], ordered=True),
        y=pd.Categorical(np.where(FRAME.y > 1, "case", "control"), ["control", "case"], ordered=True),
    )
    model = gradfit.fit(frame, "y ~ x + plan")
    assert (model.names, model.positive_class) == (["x", "plan=basic", "plan=gold"], "case")
    assert model.coef[0] > 0


def test_under_a_penalty_every_level_has_an_indicator_and_an_unseen_one_counts_as_zero():
    model = gradfit.fit(FRAME, "y", features="plan", l2=0.5)
    X = pd.get_dummies(FRAME.plan).to_numpy(float)
    X = X - X.mean(axis=0)
    assert model.names == ["plan=basic", "plan=gold", "plan=plus"]
    assert model.coef == pytest.approx(np.linalg.solve(X.T @ X / 200 + 0.5 * np.eye(3), X.T @ FRAME.y / 200), rel=1e-6)
    assert unseen(model, {"plan": ["new"]}) == pytest.approx([model.intercept])


@pytest.mark.parametrize(
    "formula", ["y ~ plan * zone", "y ~ plan * x + zone", "y ~ x | plan + zone", "y ~ zone / plan"]
)
def test_without_a_penalty_an_unseen_level_takes_the_levels_mean(formula):
    model, rows = gradfit.fit(FRAME, formula), FRAME[:10]
    expected = np.mean([model.predict(rows.assign(plan=plan)) for plan in MEANS.index], axis=0)
    assert unseen(model, rows.assign(plan="new")) == pytest.approx(expected)
    both = [model.predict(rows.assign(plan=plan, zone=zone)) for plan in MEANS.index for zone in "nsew"]
    assert unseen(model, rows.assign(plan="new", zone="c")) == pytest.approx(np.mean(both, axis=0))
    tested = gradfit.fit(FRAME, formula, test=rows.assign(plan="new"))
    assert tested.test_metrics["rmse"] == pytest.approx(np.sqrt(np.mean((rows.y - expected) ** 2)))


def test_a_lone_rare_level_joins_the_commonest():
    columns = {"g": list("aaaabbbc"), "y": [0, 1, 1, 0, 0, 1, 0, 0]}
    model = gradfit.fit(columns, "y", min_count=2)
    assert (model.status, model.names) == ("converged", ["g=b"])
    assert model.predict_proba({"g": ["c"]})[0, 1] == pytest.approx(2 / 5)
    assert "1 too rare to pool and counted as 'a'" in " ".join(model.notes)


def test_a_column_that_is_named_is_never_left_out_as_an_identifier():
    frame = FRAME.assign(id=[f"id{row}" for row in range(200)])
    assert len(gradfit.fit(frame, "y", features="id", l2=1.0).names) == 200
    assert len(gradfit.fit(frame, "y ~ . - plan - zone - x + id", l2=1.0).names) == 200


def test_a_penalty_can_be_given_by_term():
    model = gradfit.fit(FRAME, "y ~ x + C(plan) + zone", l2={"plan": 0.3})
    X = np.column_stack(
        [np.ones(200), FRAME.x, pd.get_dummies(FRAME.plan), pd.get_dummies(FRAME.zone, drop_first=True)]
    ).astype(float)
    theta = np.linalg.solve(X.T @ X / 200 + np.diag([0, 0, 0.3, 0.3, 0.3, 0, 0, 0]), X.T @ FRAME.y / 200)
    assert len(model.names) == 7 and model.predict(FRAME) == pytest.approx(X @ theta, rel=1e-6)
    assert gradfit.fit(FRAME, "y ~ x + C(plan) + zone", l2=model.l2).coef == pytest.approx(model.coef)
    with pytest.raises(InputError, match=r"names 'plans', but the terms.*'C\(plan\)'"):
        gradfit.fit(FRAME, "y ~ x + C(plan)", l2={"plans": 1.0})


@pytest.mark.parametrize("formula", ["y ~ schooling + sex + x + person", "y ~ schooling + sex + x | person"])
def test_what_is_constant_within_a_category_is_the_aliased_column(formula):
    person = np.arange(200) // 10
    frame = FRAME.assign(
        person=[f"p{each}" for each in person], schooling=8.0 + person % 7, sex=np.where(person % 3, "f", "m")
    )
    assert set(gradfit.fit(frame, formula).aliased) - {f"person=p{each}" for each in range(20) if "|" in formula} == {
        "schooling",
        "sex=m",
    }


def test_a_strength_is_chosen_for_some_terms_alone_and_never_for_absorbed_ones():
    model = gradfit.fit(FRAME, "y ~ x + zone + plan", l2={"zone": "auto", "x": 0.01})
    assert model.l2[0] == 0.01 and (model.l2[1:5] > 0).all() and not model.l2[5:].any()
    for l2 in (0.5, "auto"):
        model = gradfit.fit(FRAME, "y ~ x | plan", l2=l2)
        assert (FRAME.y - model.predict(FRAME)).groupby(FRAME.plan).mean().tolist() == pytest.approx([0] * 3, abs=1e-5)
