import contextlib
import io
import json
import warnings

import numpy as np
import pytest
from plot.browser import shared_browser

import gradfit
from gradfit.teaching.playground import explore


class OpenPage:
    """A playground in Chromium, used as a reader would use it."""

    def __init__(self, browser, examples_file, folder):
        self.browser, self.evaluate, self._examples, self._folder = browser, browser.evaluate, examples_file, folder
        self._used = False

    def open(self, fragment="", playground=None, **screen):
        self.require_quiet()
        path = self._examples
        if playground:
            playground.save(path := self._folder / "page.html")
        self.browser.open(path, fragment, **screen)
        self._used = True
        # The charts take their final size in the first frame, which may come after the page has loaded.
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def go(self, fragment):
        """Edits the address of the page that is open."""
        change = f"location.hash = {json.dumps(fragment)}"
        self.evaluate(f"new Promise(done => {{ addEventListener('hashchange', done); {change} }}).then(() => 0)")

    def require_quiet(self):
        assert not (self._used and self.browser.complaints())

    def set(self, name, value):
        self.evaluate(
            f"""{{ const input = document.getElementById({json.dumps(name)});
            if (!input.checkVisibility() || input.disabled) throw new Error('it is not on offer');
            input.value = {json.dumps(value)};
            for (const type of ['input', 'change']) input.dispatchEvent(new Event(type)); }}"""
        )

    def click(self, name):
        self.browser.click(f"#{name}")

    def text(self, name):
        return self.evaluate(f"document.getElementById('{name}').innerText")

    def value(self, name):
        return self.evaluate(f"document.getElementById('{name}').value")

    def paste(self, text):
        if not self.evaluate("document.getElementById('paste-dialog').open"):
            self.click("paste")
        self.set("paste-text", text)
        self.click("paste-use")

    @property
    def path(self):
        return np.array(self.evaluate("playground.path()"), float)

    @property
    def state(self):
        return self.evaluate("document.getElementById('diagnosis').dataset.state")

    def python_path(self, **names):
        """Runs the code that the Python button gives."""
        self.click("python")
        code = self.value("copy-text")
        self.browser.press("Escape")
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
            exec(code, names)
        return names.get("model", names.get("run")).history.path

    def assert_path_is(self, expected):
        """To 1e-9 of each parameter's largest value."""
        path = self.path
        assert path.shape == expected.shape
        assert (abs(path - expected) <= 1e-9 * abs(expected).max(axis=0)).all()


@pytest.fixture(scope="session")
def examples_file(tmp_path_factory):
    explore().save(path := tmp_path_factory.mktemp("playground") / "examples.html")
    return path


@pytest.fixture
def page(examples_file, tmp_path):
    """Whatever a test does, the page must make no request, throw nothing and log nothing."""
    opened = OpenPage(shared_browser() or pytest.skip("Chromium isn't on the PATH"), examples_file, tmp_path)
    yield opened
    opened.require_quiet()
