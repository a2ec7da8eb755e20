"""Runs the examples in the manual, compares what they print with what it shows, and follows its links.

A ``python`` block is run, and a ``text`` block straight after it is its output. The ``gradfit`` commands of an ``sh``
block are run too. A block that needs a cluster, a GPU or a person is marked ``no-run``.
"""

import doctest
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from gradfit.cli.app import app, run
from gradfit.options import OPTIONS

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COURSE = [ROOT / "examples/README.md", *sorted(ROOT.glob("examples/*.ipynb"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def read(page):
    text = page.read_text("utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return text


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize("page", [page for page in MANUAL if "```python\n" in read(page)], ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, shown in EXAMPLE.findall(read(page)):
        capsys.readouterr()
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for command in re.findall(r"^gradfit (.*)", code, re.MULTILINE):
                assert run(shlex.split(command, comments=True)) == 0, command
        if shown:
            printed = capsys.readouterr().out
            assert doctest.OutputChecker().check_output(shown, printed, doctest.NORMALIZE_WHITESPACE), printed


@pytest.mark.parametrize("page", MANUAL + COURSE, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_reference_names_every_option_and_flag():
    reference = read(ROOT / "docs/reference.md")
    assert [name for name in OPTIONS if f"`{name}`" not in reference] == []
    for command in ("fit", "predict"):
        for parameter in app.commands[command].params:
            flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("--")]
            assert not flags or any(re.search(f"`{flag}[` ]", reference) for flag in flags), flags


def test_the_two_readmes_give_the_same_commands_and_figures():
    def facts(name):
        text = read(ROOT / name)
        commands = re.findall(r"^```(?:sh|bat|text)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        return commands, re.findall(r"[\d.]+ (?:s|ms|[MG]B)\b", text)

    assert facts("README.zh-CN.md") == facts("README.md")
