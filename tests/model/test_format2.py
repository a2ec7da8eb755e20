"""A file of format 2, with every type of factor. Every later release must open it, so it is never written again."""

from pathlib import Path

import pytest

import gradfit


def test_it_predicts_as_it_did_when_it_was_written():
    model = gradfit.load(Path(__file__).parent / "format2" / "terms.json")
    rows = {"x": [2.0, 7.0], "g": ["北京", "new"], "t": ["good 很好", ""], "firm": [1, 9]}
    with pytest.warns(gradfit.DataWarning, match="Unseen"):
        assert model.predict(rows) == pytest.approx([0.9529319155910869, 0.8782854627644276], rel=1e-12)
