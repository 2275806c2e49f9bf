"""A glob never reads what the command's earlier runs wrote."""

import shutil
from pathlib import Path

import pytest

from beam_ldp.storage.files import match_local
from beam_ldp.storage.globs import skipping, without_output
from tests.support.files import ROOT, read_summary

GOLDEN = ROOT / "tests/golden/v1"
SPEC = GOLDEN / "spec.json"


@pytest.fixture
def monday(cli):
    """A tally of 60 reports."""
    Path("days/monday").mkdir(parents=True)
    shutil.copy(GOLDEN / "tally.avro", "days/monday")


@pytest.mark.parametrize(
    ("glob", "output"),
    [("days/*/tally.avro", "days/week"), ("days/**/tally.avro", "./days/"), ("**/*.avro", ".")],
)
def test_a_rerun_gives_the_same_result(glob, output, cli, monday):
    assert not cli("estimate", SPEC, glob, "-o", output).err
    assert cli("estimate", SPEC, glob, "-o", output).err.count(f"Note: {glob} skips") == 1
    assert read_summary(output)["reports"] == 60


def test_a_file_named_outright_counts_and_a_glob_left_with_nothing_is_refused(cli, monday):
    shutil.copytree("days/monday", "days/week")
    cli("estimate", SPEC, "days/*/tally.avro days/week/tally.avro -o days/week")
    assert read_summary("days/week")["reports"] == 120
    assert "only 1 file in the output" in cli.refuses("estimate", SPEC, "*/w*/t* -o days/week")


def test_a_glob_of_tables_skips_the_output_too(cli):
    Path("in").mkdir()
    Path("in/table.csv").write_text("value\na\nb\n")
    for _ in range(2):
        cli("simulate */*.csv --epsilon 3 -o out")
        assert read_summary("out")["reports"] == 2


def test_a_link_to_the_output_is_skipped_and_only_inside_the_block(cli, monday):
    shutil.copytree("days/monday", "days/monday2")
    Path("days/latest").symlink_to("monday")
    with skipping("days/monday", print):
        assert list(match_local("days/*/tally.avro").values()) == ["days/monday2/tally.avro"]
    assert len(match_local("days/*/tally.avro")) == 2


def test_a_remote_output_is_skipped():
    paths = ["gs://bucket/week/tally.avro", "gs://bucket/week2/tally.avro"]
    with skipping("gs://bucket/week/", print):
        assert without_output("gs://bucket/*/tally.avro", paths) == paths[1:]
