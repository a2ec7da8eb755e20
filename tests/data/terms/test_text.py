"""text(): its values, its names, and the advice that leads to it."""

import re

import numpy as np
import pytest
from data.reading import encode, read

import gradfit
from gradfit.data.training import vocabulary
from gradfit.errors import DataWarning, InputError

pd = pytest.importorskip("pandas")
rng = np.random.default_rng(2)
WORDS = ["the", "a", "card", "was", "not", "good", "bad", "late", "fee", "café", "straße", "12", "it", "my", "is"]
SENTENCES = [
    " ".join(rng.choice(WORDS, rng.integers(5, 15))).capitalize() + rng.choice([".", "!?", ""]) for _ in range(200)
]
FRAME = pd.DataFrame({"review text": SENTENCES, "x": rng.normal(size=200)})
FRAME["y"] = [int(("bad" in text.lower()) != (rng.random() < 0.05)) for text in SENTENCES]


def test_the_values_are_scikit_learns_tf_idf():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    peer = text.TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    expected, table = (
        peer.fit_transform(SENTENCES).toarray(),
        read(FRAME.rename(columns={"review text": "t"}), "y ~ text(t)"),
    )
    order = [peer.vocabulary_[name.removeprefix("text(t)=")] for name in table.names]
    assert len(order) == expected.shape[1] and pytest.approx(expected[:, order]) == table.X
    new = ["BAD bad, unheard-of fee", "", "???", "cafe\u0301 ＬＡＴＥ"]
    clean = [*new[:3], "café late"]
    assert pytest.approx(peer.transform(clean).toarray()[:, order]) == encode(table.encoding, {"t": new}).X


def test_a_script_without_spaces_gives_characters_and_their_pairs():
    table = read({"t": ["很好用iPhone", "很好，用"], "y": [0, 1]}, "y ~ text(t, min_count=1)")
    words = {name.partition(")=")[2] for name in table.names}
    assert words == {"很", "好", "用", "iphone", "很好", "好用", "用iphone", "好 用"}


def test_the_vocabulary_does_not_depend_on_how_the_rows_are_cut(tmp_path, streamed, monkeypatch):
    formula = "y ~ text(`review text`) + x | C(I(x > 0))"
    whole = read(FRAME, formula, holdout=0.2)
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    dd = pytest.importorskip("dask.dataframe")
    parted = gradfit.fit(dd.from_pandas(FRAME, npartitions=3), formula, holdout=0.2, l2=0.01, loss="squared")
    streamed(piece=1024)
    monkeypatch.setattr(vocabulary, "_BYTES_PER_PHRASE", 10**6)  # so that they are counted in shares
    monkeypatch.setattr(vocabulary, "_SAMPLED_SHARES", 3)
    cut = read(tmp_path / "rows.csv", formula, holdout=0.2)
    assert cut.names == whole.names == parted.column_names and pytest.approx(whole.X) == cut.X
    expected = gradfit.fit(FRAME, formula, holdout=0.2, l2=0.01, loss="squared")
    assert parted.test_metrics == pytest.approx(expected.test_metrics, rel=1e-4)


def test_sentences_get_advice_that_works_and_an_automatic_penalty(tmp_path):
    with pytest.warns(DataWarning, match="'review text'.*sentence") as caught:
        gradfit.fit(FRAME, "y")
    model = gradfit.fit(FRAME, formula=re.search("formula='(.*)'", str(caught[0].message))[1])
    assert 'l2="auto" was taken' in " ".join(model.notes) and model.metrics["auc"] > 0.95
    assert model.names[model.coef.argmax()] == "text(`review text`)=bad"
    model.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert (loaded.decision_function(FRAME) == model.decision_function(FRAME)).all()
    assert loaded.predict({"review text": "Bad, bad card", "x": 0}) == 1
    with pytest.raises(InputError, match="Text terms can't be written in SQL"):
        model.to_sql("reviews")


def test_sentences_that_are_named_as_a_feature_get_the_advice_too():
    with pytest.warns(DataWarning, match=r"as a category.*'y ~ x \+ text\(`review text`\)' in place of features"):
        gradfit.fit(FRAME, "y", features=["review text", "x"], l2=1.0)


def test_names_of_people_are_no_sentences(recwarn):
    gradfit.fit(FRAME.assign(**{"review text": [f"Braund, Mr. Owen Harris {row}" for row in range(200)]}), "y")
    assert not recwarn
