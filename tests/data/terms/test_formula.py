"""What a formula means, and what it says when it is wrong."""

import datetime

import numpy as np
import pytest
from data.reading import arrays, read

import gradfit
from gradfit.data.training import statistics
from gradfit.errors import DataWarning, InputError

pd = pytest.importorskip("pandas")
rng = np.random.default_rng(0)
ROWS = 120
FRAME = pd.DataFrame(
    {
        "a": rng.normal(size=ROWS),
        "b": rng.uniform(1, 9, ROWS),
        "c": rng.integers(0, 3, ROWS),
        "g": rng.choice(["p", "q", "r"], ROWS, p=[0.6, 0.2, 0.2]),
        "h": rng.choice(["u", "v"], ROWS, p=[0.7, 0.3]),
        "y": rng.uniform(1, 2, ROWS),
    }
)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("a * b - a", "b a:b"),
        ("b:a + a + b", "a b b:a"),
        ("(a + b + c)**2 - b:c", "a b c a:b a:c"),
        (". - g - h", "a b c"),
        ("a + a + (a)", "a"),
        ("g * h", "g=q g=r h=v g=q:h=v g=r:h=v"),
        ("0 + g + h", "g=p g=q g=r h=v"),
        ("-1 + h", "h=u h=v"),
        ("h / a", "h=v h=u:a h=v:a"),
        ("a * h", "a h=v a:h=v"),
        ("log(b)+poly(a,2)", "log(b) poly(a,2)[1] poly(a,2)[2]"),
        ("C(g,ref='r')", "C(g,ref='r')=p C(g,ref='r')=q"),
        ("a | h", "a h=u h=v"),
        ("a | h^c", "a h=u:c=0 h=u:c=1 h=u:c=2 h=v:c=0 h=v:c=1 h=v:c=2"),
        ("1", ""),
        ("Ａ＋log（B）", "a log（B）"),
    ],
)
def test_terms_and_their_names(terms, names):
    assert list(read(FRAME, f"y ~ {terms}").names) == names.split()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(-a^2 + 2 * b / 4 - 1)", lambda f: -(f.a**2) + f.b / 2 - 1),
        ("I(2^-a ** 2)", lambda f: 2 ** -(f.a**2)),
        ("I(a > 0 & b <= 5 | g != 'P')", lambda f: (f.a > 0) & (f.b <= 5) | (f.g != "p")),
        ("np.log(pmin(b, 3))", lambda f: np.log(np.minimum(f.b, 3))),
        ("cos(2 * pi * b)", lambda f: np.cos(2 * np.pi * f.b)),
        ("scale(log(b, 3))", lambda f: (np.log(f.b) - np.log(f.b).mean()) / np.log(f.b).std()),
        ("log(b, base=2)", lambda f: np.log2(f.b)),
        ("I(c == '1')", lambda f: f.c == 1),
    ],
)
def test_arithmetic(term, expected):
    assert read(FRAME, f"y ~ 1 + a + {term}").X[:, -1] == pytest.approx(expected(FRAME).astype(float))


def test_odd_names_go_in_backticks_and_a_column_may_hold_a_tilde():
    frame = FRAME.rename(columns={"a": "unit `price`", "b": "重量(kg)", "c": "class", "y": "x~y"})
    assert read(frame, "x~y").target == "x~y"
    table = read(frame, "`x~y` ~ `unit ``price``` + 重量(kg) + class")
    assert (FRAME[["a", "b", "c"]].to_numpy() == table.X).all()
    assert table.names == ("unit `price`", "重量(kg)", "class")


def test_parts_of_a_date_are_categories_in_the_calendars_order():
    moments = pd.date_range("1969-12-25 17:00", periods=ROWS, freq="31h")
    frame = FRAME.assign(when=moments, clock=[datetime.time(hour) for hour in moments.hour])
    table = read(frame, "y ~ month(when) + weekday(when) + I(hour(when)) + I(hour(clock)) + year(when)")
    assert table.column("I(hour(when))") == table.column("I(hour(clock))") == moments.hour.tolist()
    assert table.column("year(when)") == moments.year.tolist()
    assert table.column("month(when)=3") == (moments.month == 3).tolist()
    assert table.column("weekday(when)=Sun") == (moments.day_name() == "Sunday").tolist()
    assert [term.reference for term in table.terms[:2]] == ["month(when)=1", "weekday(when)=Mon"]
    assert read(frame, "y ~ I(when >= '1970-02-01')").X[:, 0].tolist() == (moments >= "1970-02-01").tolist()


def test_zero_padded_digits_are_numbers_where_a_term_computes_with_them(tmp_path):
    (tmp_path / "rows.csv").write_text("hour,y\n" + "".join(f"{row % 24:02},{row}\n" for row in range(48)))
    assert read(tmp_path / "rows.csv", "y ~ I(hour / 2)").X[:, 0].tolist() == [row % 24 / 2 for row in range(48)]


def test_bins_are_open_at_both_ends():
    table = read(pd.DataFrame({"x": [1, 20, 20.5, 40, 99], "y": range(5)}), "y ~ 0 + cut(x, [20, 40])")
    assert [name.partition("=")[2] for name in table.names] == ["(-inf, 20]", "(20, 40]", "(40, inf)"]
    assert table.X.argmax(axis=1).tolist() == [0, 0, 1, 1, 2]


def test_a_transformed_target_is_predicted_on_its_scale_and_the_model_says_so():
    model = gradfit.fit(FRAME, "log(y) ~ .")
    assert model.predict(FRAME) == pytest.approx(
        gradfit.fit(FRAME.drop(columns="y"), np.log(FRAME.y).values).predict(FRAME)
    )
    assert model.target == "log(y)" and "not on the scale of 'y'" in model.summary()


def test_the_target_may_come_beside_the_frame():
    expected = gradfit.fit(FRAME, "y ~ a * g").coef
    for formula in ("~ a * g", "y ~ a * g"):
        assert gradfit.fit(FRAME, FRAME.y.values, formula=formula).coef == pytest.approx(expected)
    assert gradfit.fit(FRAME, "y", formula="~ a * g").coef == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a +", "incomplete"),
        ("y ~ log(a", "incomplete"),
        ("y ~ a b", "from 'b' on.*backticks"),
        ("y ~ a + bb", "no column 'bb'"),
        ("y ~ __import__('os')", "no function '__import__'"),
        ("y ~ a + log(g)", r"at 'log\(g\)'.*'g' is a category"),
        ("y ~ log(a)", r"'log\(a\)' has no finite value in \d+ rows.*bad_rows"),
        ("y ~ a + a^2", r"use I\(a\^2\)"),
        ("y ~ 2 * a", "a number is no term"),
        ("y ~ a > 0", r"write I\(a > 0\)"),
        ("y ~ a + (1 | g)", "no random effects"),
        ("y ~ y + a", "target can't be among"),
        ("y ~ a - offset(b)", "can only be added"),
        ("~ a", "no target"),
        ("cbind(a, b) ~ c", "trials="),
        ("y ~ poly(c, 3)", r"at 'poly\(c, 3\)'.*3 different values"),
        ("y ~ poly(a, 2.5)", "degree must be a whole number"),
        ("y ~ ns(a, degree=2)", "df, knots, boundary"),
        ("y ~ ns(a, df=3, knots=[0])", "not both"),
        ("y ~ ns(b, knots=[10])", "strictly between"),
        ("y ~ bs(a, df=2)", "at least the degree"),
        ("y ~ log(ns(a, 3))", "within another function"),
        ("y ~ month(a)", "holds no dates"),
        ("y ~ text(g):h", "can't be multiplied"),
        ("y ~ a | ns(b, 2)", "only categories"),
        ("y ~ C(g, ref='z')", "no level of.*'p', 'q', 'r'"),
        ("y ~ ns(a, 500):ns(b, 500)", "250,000 columns"),
        (f"y ~ ({' + '.join(f'I(a + {n})' for n in range(60))})**9", "past the limit of 10,000 terms"),
        (f"y ~ {'(' * 5000}a{')' * 5000}", "nested too deeply"),
        (f"y ~ I(a{' + a' * 5000})", "too many steps"),
    ],
    ids=lambda text: text[:30],
)
def test_an_error_points_at_the_term(formula, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(FRAME, formula)


def test_arguments_in_the_order_of_r_are_refused_with_the_right_call():
    with pytest.raises(InputError, match=r"table comes first.*fit\(table, 'y ~ a'\)"):
        gradfit.fit("y ~ a", FRAME)


def test_rows_without_a_value_are_dropped_on_request_and_get_no_prediction():
    model = gradfit.fit(FRAME, "y ~ log(a) * g", bad_rows="drop")
    assert model.coef == pytest.approx(gradfit.fit(FRAME[FRAME.a > 0], "y ~ log(a) * g").coef)
    with pytest.warns(DataWarning, match=r"No prediction.*log\(a\)"):
        assert np.isnan(model.predict(FRAME)).tolist() == (FRAME.a <= 0).tolist()


def test_gaps_are_filled_before_a_term_is_computed():
    frame = FRAME.assign(b=FRAME.b.where(FRAME.c > 0))
    table = read(frame, "y ~ log(b)", missing="mean")
    assert table.column("log(b)") == pytest.approx(np.log(frame.b.fillna(frame.b.mean())))
    assert table.column("b=(missing)") == (FRAME.c == 0).tolist()


@pytest.mark.parametrize("most", [5, 10**6], ids=["by radix selection", "by counting"])
def test_knots_are_exact_quantiles_of_the_training_rows_however_they_are_cut(most, monkeypatch, tmp_path, streamed):
    monkeypatch.setattr(statistics, "_MOST_COUNTED", most)
    FRAME.assign(y=FRAME.a).to_csv(tmp_path / "rows.csv", index=False)
    streamed(piece=512)
    table = read(tmp_path / "rows.csv", "y ~ ns(a, df=7)", holdout=0.3)
    assert table.encoding.factors[0].breaks == pytest.approx(np.quantile(table.y, np.arange(8) / 7), rel=1e-14)


def test_a_product_of_large_categories_has_only_the_cells_that_occur():
    frame = pd.DataFrame({"g": rng.integers(0, 3000, 4000), "h": rng.integers(0, 3000, 4000), "y": 1.0})
    with gradfit.data.read_dataset(
        frame, gradfit.data.Roles("y ~ C(g):C(h)", l2=1.0), gradfit.data.ReadOptions()
    ) as rows:
        assert rows.source.columns == len(frame.drop_duplicates()) and rows.source.entries == 4000


def test_ids_too_long_for_a_float_are_absorbed_as_they_are_spelled():
    assert read(FRAME.assign(c=FRAME.c + 2**60), "y ~ a | c").names[1:] == tuple(f"c={2**60 + at}" for at in range(3))


def test_clusters_travel_with_the_rows_and_are_no_features():
    frame = FRAME.assign(g=FRAME.g.where(FRAME.index > 0))
    table = read(frame, "y ~ . - h", cluster=["g", "c"])
    extras = next(table.source.visit()).extras
    assert table.names == ("a", "b") and [each.levels for each in table.extras.values()] == [3, 3]
    assert extras["cluster"].tolist() == pd.factorize(frame.g[1:], sort=True)[0].tolist()
    assert extras["cluster2"].tolist() == frame.c[1:].tolist()


def test_a_holdout_takes_whole_groups_or_the_latest_rows():
    frame = FRAME.assign(y=np.arange(ROWS) // 6, person=[f"p{row // 6}" for row in range(ROWS)])
    frame["week"] = frame.y
    by_person = read(frame, "y ~ a", groups="person", holdout=0.25)
    held = set(arrays(by_person.held_out).y)
    assert len(held) == 5 and held.isdisjoint(by_person.y) and len(by_person.y) == 90
    assert set(arrays(read(frame, "y ~ a", time="week", holdout=0.25).held_out).y) == {15, 16, 17, 18, 19}
