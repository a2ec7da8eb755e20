"""Every control, by mouse, keyboard and finger."""

import html
import re

import numpy as np
import pytest

from gradfit.teaching.playground import explore

PHONE = {"width": 390, "height": 800, "phone": True}
PICTURES = "['fit', 'surface', 'curve'].map(name => document.getElementById(name).toDataURL())"
SURFACE, FIT = "playground.views[0]", "playground.views[2]"


def on_screen(page, canvas, pixel):
    box = page.browser.box(f"#{canvas}")
    return np.add((box["x"], box["y"]), page.evaluate(pixel))


def test_each_setting_changes_the_run_and_lives_in_the_address(page):
    page.open("data=diabetes_classes&lr=0.1")
    for name, value in [
        ("rate", -1.5),
        ("rate-number", "0.02"),
        ("optimizer", "momentum"),
        ("option-beta", 0.5),
        ("option-nesterov", None),
        ("optimizer", "adam"),
        ("number-option-beta2", "0.9"),
        ("option-eps", -1),
        ("auto-rate", None),
        ("batch", "64"),
        ("schedule", "sqrt"),
        ("steps", "50"),
        ("scale", None),
        ("penalty", "l2"),
        ("strength", 1),
        ("penalty", "l1"),
        ("strength-number", "0.01"),
        ("loss", "squared"),
        ("columns input", None),
        ("start-1", "−０.５"),
    ]:
        before = page.path
        page.click(name) if value is None else page.set(name, value)
        assert not np.array_equal(page.path, before), name
    for name, value in [
        ("axis-0", "0"),
        ("zoom-in", None),
        ("zoom-in", None),
        ("zoom-out", None),
        ("curve-kind", None),
    ]:
        before = page.evaluate(PICTURES)
        page.click(name) if value is None else page.set(name, value)
        assert page.evaluate(PICTURES) != before, name
    page.click("pin")
    page.click("language")
    page.evaluate("new Promise(done => setInterval(() => playground.addressTimer || done(), 20))")
    address, path, text = page.evaluate("location.href"), page.path, page.evaluate("document.body.innerText")
    page.click("link")
    assert page.value("copy-text") == address
    page.click("copy")
    page.click("copy-dialog .close")

    page.open(address.partition("#")[2])
    assert np.array_equal(page.path, path)
    assert page.evaluate("document.body.innerText") == text
    page.click("restart")
    assert (page.value("data"), page.value("optimizer"), page.text("play")) == ("ten_points", "gd", "播放")


def test_a_bad_number_or_address_changes_nothing(page):
    page.open()
    usual = page.path
    for text in ("0", "-1", "fast", "", "1e999"):
        page.set("rate-number", text)
        assert page.evaluate("document.getElementById('rate-number').ariaInvalid") == "true"
    assert np.array_equal(page.path, usual)
    for fragment in [
        "data=constructor&optimizer=__proto__&schedule=toString&lang=xx&loss=logistic&penalty=l3&strength=-1",
        "data=pasted&pasted=a&lr=NaN&steps=-5&batch=1.5&start=1,2,3&columns=7,x&axes=1,1&zoom=1e9&moved=99,0,1&moved=%",
    ]:
        page.go(fragment)
        assert np.array_equal(page.path, usual)


def test_play_step_reset_and_the_scrubber(page):
    page.open()
    at_end = page.evaluate(PICTURES)
    page.click("reset")
    assert (page.text("clock"), page.text("equation")) == ("step 0 of 100", "y ≈ 0 + 0·x")
    assert all(now != then for now, then in zip(page.evaluate(PICTURES), at_end, strict=True))
    page.click("step")
    page.browser.press("Enter")
    assert page.text("clock") == "step 2 of 100"
    page.click("play")
    assert page.text("play") == "Pause"
    page.evaluate("new Promise(done => setInterval(() => playground.player.position > 2 && done(), 20))")
    page.evaluate("playground.player.playing && document.getElementById('play').click()")
    assert page.text("play") == "Play"
    page.click("scrubber")
    assert page.text("clock") == "step 50 of 100"
    page.browser.press("End")
    assert page.evaluate(PICTURES) == at_end


def test_pinned_runs_race_on_the_present_data(page):
    page.open("data=ten_points&lr=0.01")
    page.click("pin")
    page.set("optimizer", "momentum")
    page.set("steps", "200")
    assert re.findall(r"(.+) · lr 0.01", page.text("racers")) == ["Momentum", "Gradient descent"]
    pinned = "playground.scene.pins[0].value(100)"
    before = page.evaluate(pinned)
    page.set("penalty", "l2")
    assert page.evaluate(pinned) > before
    page.click("racers button")
    assert "Gradient descent" not in page.text("racers")


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["mouse", "finger"])
def test_the_start_and_the_points_can_be_dragged(page, screen):
    page.open(**screen)
    start = on_screen(page, "surface", f"{SURFACE}.pixelOf()")
    page.browser.drag(start, np.add(start, (20, -20)), np.add(start, (40, -90)))
    assert on_screen(page, "surface", f"{SURFACE}.pixelOf()") == pytest.approx(np.add(start, (40, -90)), abs=1.5)
    page.browser.drag(np.add(start, (100, 0)))
    assert on_screen(page, "surface", f"{SURFACE}.pixelOf()") == pytest.approx(np.add(start, (100, 0)), abs=1.5)

    surface = page.evaluate(PICTURES)[1]
    point = on_screen(page, "fit", f"{FIT}.pixelOf(9)")
    page.browser.drag(point, np.add(point, (0, 20)), np.add(point, (-10, 50)))
    x, y = page.evaluate("[playground.scene.table.columns[0], playground.scene.table.y]")
    assert x[9] < 600 and y[9] < 1400
    assert page.path[-1] == pytest.approx(np.polyfit(x, y, 1)[::-1], rel=1e-6)
    assert page.evaluate(PICTURES)[1] != surface
    page.click("undo-moves")
    assert page.evaluate("playground.scene.table.y[9]") == 1591


def test_the_keyboard_reaches_everything(page):
    page.open()
    reached = []
    while (page.browser.press("Tab"), name := page.evaluate("document.activeElement.id"))[1]:
        reached.append(name)
    shown = "[...document.querySelectorAll('button, input, select')].filter(each => each.checkVisibility())"
    assert set(reached) == {"surface", "fit", *page.evaluate(f"{shown}.map(each => each.id)")}
    assert page.evaluate(f"{shown}.every(each => each.ariaLabel || each.labels.length || each.innerText)")

    page.evaluate("document.getElementById('surface').focus()")
    page.browser.press("ArrowUp")
    assert page.path[0][1] > 0
    page.evaluate("document.getElementById('fit').focus()")
    page.browser.press("PageDown")
    page.browser.press("ArrowDown")
    ((row, column, value),) = page.evaluate("playground.settings.moved")
    assert (row, column) == (9, -1) and value < 1591  # the next point to the right of the first row's


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_problem_fits_a_phone(page, language):
    page.open(playground=explore(language=language, optimizer="adam"), **PHONE)
    for name in page.evaluate("[...document.getElementById('data').options].map(option => option.value)"):
        page.set("data", name)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not re.search(r"NaN|undefined|null|[{}]", page.evaluate("document.body.innerText"))
        assert bool(re.search("[一-鿿]", page.text("sentence"))) == (language == "zh")
    page.browser.box("#start-0")
    assert page.evaluate("document.getElementById('surface-card').getBoundingClientRect().top") >= 0


def test_a_diverging_run_leaves_the_views_whole(page):
    picture_sizes = """['fit', 'section', 'surface', 'curve'].map(name => document.getElementById(name))
      .filter(canvas => canvas.checkVisibility())
      .map(canvas => canvas.toDataURL().length)"""
    page.open(width=900, height=700)
    for fragment in [
        "data=diabetes&scale=false&lr=1&steps=2000&pin=lr%3D0.1&pin=lr%3D1e6",
        "data=diabetes&lr=1e150&curve=excess&batch=1",
        "data=diabetes_classes&lr=1e9&optimizer=momentum&penalty=l2",
        "data=rosenbrock&lr=1",
        "data=double_well&lr=1e100&start=1e60",
    ]:
        page.go(fragment)
        assert page.state == "diverging", fragment
        for button in ("reset", "step", "step"):
            assert min(page.evaluate(picture_sizes)) > 5000
            assert not re.search(r"NaN|undefined|Infinity", page.evaluate("document.body.innerText"))
            page.click(button)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("面积\t价格\r\n1000\t2.5\r\n2000\t-4\r\n3000\t7\r\n\r\n", ["面积", "价格"]),
        ('\ufeffa,"b, net"\n1000,2.5\n2000,-4,\n5,\n3000,7', ["a", "b, net"]),
        ("a;b\n1000;2,5\n2000;-4\n3000;7,0", ["a", "b"]),
        ("$1,000.00\t250%\n$2,000.00\t-400%\n$3,000.00\t700%", ["x", "y"]),
        ("１０００，２.５\n2000，−4\n3e3，7", ["x", "y"]),
        ("  1000   2.5\n2000 -4\n 3000 +7 ", ["x", "y"]),
    ],
)
def test_pasted_text_is_read_as_people_have_it(page, text, names):
    page.open()
    page.paste(text)
    table = page.evaluate("playground.scene.table")
    assert (table["columns"], table["y"]) == ([[1000, 2000, 3000]], [2.5, -4, 7])
    assert [*table["names"], table["target"]] == names
    assert ("missing value: 1" in page.text("notice")) == ("\n5,\n" in text)


def test_bad_pasted_text_is_refused_with_its_cause(page):
    page.open()
    for text, message in [
        ("", "At least two"),
        ("1\t2\n3\t4\t5", "line 2 has 3"),
        ("1\n2\n3", "line 1 has 1"),
        ("x\ty\n1\t2\n\n<b>n</b>\t4\n5\t6", "Line 4 holds “<b>n</b>”"),
        ("1\ta\n2\tb\n3\tc", "exactly two"),
        ("1,234\t1\n2,345\t2", "thousands or decimals"),
        ("1\t1e200\n2\t2", "too large"),
        ("5\t1\n5\t2", "the same in every row"),
        ("1" * 1_000_001, "longer than"),
    ]:
        # With the dialog closed, the browser is spared laying out the text.
        page.evaluate(
            f"document.getElementById('paste-text').value = {text!r}, document.getElementById('paste-use').click()"
        )
        assert message in page.text("paste-error")
    assert page.value("data") == "ten_points"


def test_pasted_labels_give_logistic_regression_and_many_rows_a_sample(page):
    page.open()
    page.paste("\n".join(f"{row % 97}\t{'yes' if row % 97 > row * 31 % 100 else 'no'}" for row in range(1200)))
    assert (page.value("loss"), page.state) == ("logistic", "arrived")
    assert "1000 of the 1,200 rows" in page.text("notice")
    assert page.text("equation").startswith("P(yes) = ")


def test_names_and_labels_stay_text(page):
    names = ["</script><script>window.ran = 1</script>", '"]); raise SystemExit #\\ {name} $& <!--\u2028']
    X = np.random.default_rng(0).normal(size=(30, 2))
    page.open(
        playground=explore(X, np.where(X[:, 0] > X[::-1, 1], "<img src=x onerror=ran=1>", "{{ 7*7 }}"), names=names)
    )
    assert page.evaluate("window.ran === undefined && !document.images.length")
    assert names[0] in page.text("update")
    assert "P({{ 7*7 }})" in page.text("equation")
    page.assert_path_is(page.python_path())


def test_it_runs_inside_a_notebook(page, tmp_path):
    shown = explore(language="zh")._repr_html_()
    assert "<script" not in shown and "<script" in html.unescape(shown)
    (notebook := tmp_path / "notebook.html").write_text(
        f"<meta charset=utf-8><link rel=icon href=data:,>{shown * 2}", "utf-8"
    )
    page.browser.open(notebook, width=1000)
    page.evaluate("frames[0].document.getElementById('language').click()")
    assert page.evaluate("[0, 1].map(k => frames[k].document.getElementById('play').innerText)") == ["Play", "播放"]
    page.evaluate(
        "new Promise(done => setInterval(() => frames[0].frameElement.style.height != '900px' && done(), 20))"
    )
    assert page.evaluate("frames[0].document.documentElement.scrollHeight <= frames[0].innerHeight + 1")
    assert not page.browser.complaints()
