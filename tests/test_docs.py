"""Runs the manual's `python` and `console` examples, each page in order in an empty folder."""

import re
import shlex
import shutil

import matplotlib
import pytest
from beam_ldp_pipelines.cli import main

from .conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def test_the_readme_has_examples_of_both_kinds():
    assert {kind for kind, _ in examples(PAGES[0])} == {"python", "console"}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "pipelines/assets", tmp_path / "pipelines/assets")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    for kind, text in examples(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for line in text.splitlines():
            prompt, program, *arguments = shlex.split(line, comments=True)
            assert (prompt, program) == ("$", "beam-ldp")
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
