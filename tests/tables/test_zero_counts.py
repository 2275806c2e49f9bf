"""A named user whose count is 0 takes part, and holds nothing."""

from pathlib import Path

import pytest

from tests.support.files import read_rows, read_summary

COUNTED = "--user-column user --count-column count --seed 1 -o out"


@pytest.fixture
def users(cli):
    """User 0 holds nothing, and user 1 has a row of 0 beside a real one."""
    rows = "".join(f"{user},a,x,2024-01-01,1\n" for user in range(1, 200))
    zeros = "0,a,x,2024-01-01,0\n1,b,x,2024-01-01,0\n"
    Path("t.csv").write_text("user,value,item,time,count\n" + zeros + rows)
    Path("list.csv").write_text("value\na\nb\n")
    return cli


def test_blend_counts_the_user_and_no_click(users):
    users(
        "blend t.csv --query-column value --opt-in 50% --head 1 --epsilon 4 --delta 1e-6", COUNTED
    )
    assert read_summary("out")["users"] == 200
    assert read_rows("out/estimates.csv")[0]["truth"] == "199"


@pytest.mark.parametrize("way", ["", "--secure"])
def test_federate_counts_the_client_and_no_item(users, way):
    flags = "--round-column time --candidates list.csv --width 64 --epsilon 2 --delta 1e-6"
    users("federate t.csv", flags, way, COUNTED)
    assert read_summary("out")["reports"] == 200
    truth = {row["value"]: row["truth"] for row in read_rows("out/estimates.csv")}
    assert truth == {"a": "199", "b": "0"}


def test_evolve_counts_the_device(users):
    users("evolve t.csv --domain list.csv --time-column time --window 1d --epsilon 2", COUNTED)
    assert read_summary("out")["users"] == 200
