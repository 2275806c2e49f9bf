"""Runs the manual's `python` and `console` examples, each page in order in a folder of samples.

An `sh` block needs a server, a cloud or a long time. Its commands are checked, and not run.
"""

import importlib.util
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import matplotlib
import pytest
import typer
from beam_ldp_pipelines.cli import app, main

from tests import api_reference
from tests.support.files import ROOT, read_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, *kinds):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(kind, text) for kind, text in found if kind in kinds or not kinds]


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return list(filter(None, lines))


def pages_with(*kinds):
    pages = [page for page in PAGES if blocks(page, *kinds)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def write_samples():
    """The users' own files that examples name."""
    routes = read_rows(ROOT / "pipelines/assets/quickstart_flights.csv")
    days = [f"2013-{1 + i % 3:02}-{1 + i % 28:02}" for i in range(600)]
    tables = {
        "airports.csv": ["dest", *sorted({row["dest"] for row in routes})],
        "trips.csv": ["dest", *(row["dest"] for row in routes[:300])],
        "flights.csv": [
            "tailnum,time,dep_delay",
            *(f"N{i % 97},{day},{i % 40}" for i, day in enumerate(days)),
        ],
        "flows.csv": ["source,destination", *(f"10.0.0.{i % 9},10.1.0.1" for i in range(3000))],
        "aol-01.txt": [
            "AnonID\tQuery\tQueryTime\tItemRank\tClickURL",
            *(f"{i}\tmaps\t2006-03-01" + "\t1\thttp://example.org" * (i % 2) for i in range(900)),
        ],
        "params.csv": ["k,h,m,p,q,f", "4,1,2,0.25,0.75,0.5"],
        "counts.csv": ["100,70,40,40,40", "100,40,40,70,40"],
        "map.csv": ["example.org,1,7", "example.net,2,8"],
        "reports/1.csv": ["cohort,irr", "0,0101", "1,1100"],
        "urls.csv": ["value", "example.org"],
    }
    for name, lines in tables.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("\n".join(lines) + "\n")
    shutil.copytree(ROOT / "pipelines/assets", "pipelines/assets")


def test_every_block_is_run_or_checked_or_is_data():
    kinds = {kind for page in PAGES for kind, _ in blocks(page)}
    assert kinds == {"python", "console", "sh", "json", "text"}
    assert {kind for kind, _ in blocks(PAGES[0])} >= {"python", "console"}


@pages_with("python", "console")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_samples()
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    for kind, text in blocks(page, "python", "console"):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for prompt, program, *arguments in commands(text):
            assert (prompt, program) == ("$", "beam-ldp")
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, arguments


def check(program, *arguments):
    if program == "beam-ldp":
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        assert re.search("kafka://|pubsub://|--runner", " ".join(own)), "Make it a console block."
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
