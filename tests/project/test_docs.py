"""Runs the manual's `python` and `console` examples, each page in order in a folder of samples.

An `sh` block needs a server, a cloud or a long time. Its commands are checked, and not run.
"""

import importlib.util
import re
import subprocess

import pytest
import typer
from beam_ldp_pipelines.cli import app

from tests import api_reference
from tests.manual import BLOCK, PAGES, blocks, commands, run_examples
from tests.support.files import ROOT


def pages_with(*kinds):
    pages = [page for page in PAGES if blocks(page, *kinds)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_every_block_is_run_or_checked_or_is_data():
    kinds = {kind for page in PAGES for kind, _ in blocks(page)}
    assert kinds == {"python", "console", "output", "sh", "js", "json", "text"}
    assert {kind for kind, _ in blocks(PAGES[0])} >= {"python", "console"}


def words_of(text):
    """The words of an output. Its numbers, and the order of its rows, change with the noise."""
    return re.findall(r"\b[A-Za-z_]+\b", text)


@pages_with("python", "console")
def test_examples_run_and_begin_as_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (_, shown), printed in zip(blocks(page, "output"), run_examples(page), strict=True):
        heading = words_of(shown.splitlines()[0])
        assert printed.strip()
        assert words_of(printed)[: len(heading)] == heading


def check(program, *arguments):
    if program == "beam-ldp":
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        assert re.search("^serve|kafka://|pubsub://|--runner", " ".join(own)), "Make it `console`."
        typer.main.get_command(app).commands[own[0]].make_context(own[0], list(own[1:]))
    elif program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    elif program == "python":
        assert arguments[0] == "-m"
        assert importlib.util.find_spec(arguments[1])
    else:
        assert program in ("pip", "docker", "gcloud") or "=" in program
        for path in re.findall(r"\brunners/[\w./]+", " ".join(arguments)):
            assert (ROOT / path).exists()


@pages_with("sh")
def test_commands_that_cannot_run_here_are_well_formed(page):
    for _, text in blocks(page, "sh"):
        for words in commands(text):
            check(*words)


@pytest.mark.parametrize("line", ["beam-ldp stream s kafka://h:1/t -o out --windw 1h", "make dmeo"])
def test_a_wrong_command_is_caught(line):
    with pytest.raises(Exception, match=r"No such option|exit status"):
        check(*line.split())


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE
    )
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page_and_the_manual_every_command():
    readme, listed = (
        path.read_text(encoding="utf-8") for path in (PAGES[0], ROOT / "docs/commands.md")
    )
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    shown = [name for name, one in typer.main.get_command(app).commands.items() if not one.hidden]
    assert [name for name in shown if f"| `{name} " not in listed] == []


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page()
