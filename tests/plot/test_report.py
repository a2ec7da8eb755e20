"""The report in a real browser, and the view in a notebook."""

import io
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from plot.browser import shared_browser
from plot.drawn import X, Y

import gradfit
from gradfit import plot

NAMES = ["<script>window.ran = 1</script>", "</td><img src=x onerror='window.ran = 1'>", "$_价格$"]
SHAPES = "[...document.querySelectorAll('path[data-shape]')].map(path => path.getAttribute('d'))"


@pytest.fixture
def browser():
    return shared_browser() or pytest.skip("Chromium isn't on the PATH")


def colours(browser):
    """How many pixels have the path's colour, and how many the surface's deepest."""
    pixels = np.array(Image.open(io.BytesIO(browser.screenshot())).convert("RGB"), dtype=int)
    box = browser.evaluate("document.querySelector('svg').getBoundingClientRect().toJSON()")
    pixels = pixels[int(box["top"]) : int(box["bottom"]), 470:930]
    return [(abs(pixels - colour).sum(axis=2) < 60).sum() for colour in ([0, 166, 207], [100, 119, 141])]


def test_it_renders_and_the_slider_moves_the_path(browser, adagrad, tmp_path):
    plot.report(adagrad, page := tmp_path / "report.html")
    browser.open(page)
    text = browser.evaluate("document.body.innerText")
    for expected in (adagrad.message, "-188.367", "2.66926", "RMSE", "step 100,000 of 100,000"):
        assert expected in text
    at_end, (whole_path, valley) = browser.evaluate(SHAPES), colours(browser)
    assert whole_path > 300
    assert valley > 100

    browser.evaluate("document.getElementById('slider').focus()")
    browser.press("Home")
    assert colours(browser)[0] < whole_path / 5
    browser.press("ArrowRight")
    assert browser.evaluate("document.getElementById('clock').textContent").startswith("step 1 of 100,000")
    browser.press("End")
    assert browser.evaluate(SHAPES) == at_end

    moved = "new Promise(done => { play.click(); setInterval(() => slider.value > 1 && done(play.textContent), 20) })"
    assert browser.evaluate(moved) == "Pause"
    assert not browser.complaints()


def test_the_panels_stack_on_a_phone(browser, adagrad, tmp_path):
    plot.report(adagrad, page := tmp_path / "report.html")
    boxes = "[...document.querySelectorAll('svg')].map(svg => svg.getBoundingClientRect().toJSON())"
    browser.open(page)
    assert len({round(box["top"]) for box in browser.evaluate(boxes)}) == 1
    browser.open(page, width=390, height=800, phone=True)
    fit, surface, curve = browser.evaluate(boxes)
    assert fit["bottom"] <= surface["top"] < surface["bottom"] <= curve["top"]
    assert min(fit["width"], surface["width"], curve["width"]) > 340
    assert browser.evaluate("document.documentElement.scrollWidth") == 390
    at_end = browser.evaluate(SHAPES)
    browser.click("#slider")
    assert browser.evaluate(SHAPES) != at_end


def test_names_stay_text(browser, tmp_path):
    model = gradfit.fit(X, np.where(Y > 0, "</title></p><b>", "no"), names=NAMES)
    plot.report(replace(model, target=NAMES[0]), page := tmp_path / "report.html")
    (notebook := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{model._repr_html_()}", encoding="utf-8")
    for each in (notebook, page):
        browser.open(each)
        headings = browser.evaluate("[...document.querySelectorAll('tbody th')].map(cell => cell.textContent)")
        assert set(NAMES) <= set(headings)
        assert browser.evaluate("window.ran === undefined && !document.querySelector('b')")
    assert NAMES[0] in browser.evaluate("document.title")
    assert browser.evaluate("[...document.images].map(image => image.naturalWidth > 100)") == [True] * 4
    assert not browser.complaints()


def test_a_race_has_a_report_too(browser, tmp_path):
    race = gradfit.compare(X[:, 0], Y, optimizers={"<i>slow": gradfit.GD(lr=0.1, epochs=9), "best": None}, rates=[1])
    plot.report(race, page := tmp_path / "race.html")
    browser.open(page)
    assert "<i>slow" in browser.evaluate("document.body.innerText")
    at_end = browser.evaluate(SHAPES)
    browser.evaluate("slider.value = 20; slider.dispatchEvent(new Event('input'))")
    assert browser.evaluate(SHAPES) != at_end
    assert not browser.complaints()


def test_a_race_on_a_function_has_a_report(tmp_path):
    race = gradfit.compare(gradfit.functions.valley, optimizers=["gd", "adam"], epochs=20, rates=[0.01])
    plot.report(race, page := tmp_path / "race.html")
    assert "Optimizers compared on a function" in page.read_text(encoding="utf-8")


def test_a_formula_has_a_figure_for_each_term(examples, tmp_path):
    plot.report(gradfit.fit(examples / "diabetes.csv", "Y ~ ns(AGE, df=3) + C(SEX)"), page := tmp_path / "report.html")
    assert len(re.findall('alt="The effect of', page.read_text(encoding="utf-8"))) == 2


def test_a_model_without_its_data_has_a_shorter_report(tmp_path):
    plot.report(pickle.loads(pickle.dumps(gradfit.fit(X[:, 0], Y))), page := tmp_path / "report.html")
    text = page.read_text(encoding="utf-8")
    assert "The fit and the surface are left out" in text
    assert not re.search(r"https?:|(src|href)=\"(?!data:)", text)


def test_the_notebook_view_is_compact():
    rows = np.random.default_rng(0).normal(size=(len(Y), 60))
    html = gradfit.fit(rows, Y, names=[NAMES[0], *map(str, range(59))])._repr_html_()
    assert html.count("<tr>") < 20
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "converged" in html
