import json
import sys

import pytest

from tests.support.specs import make

MINE = """
print("loading")

def raw(value):
    return repr(value).encode()

def hello(value):
    return b"hello"

def broken(value):
    raise SystemExit(1)
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    make("de", epsilon=1, domain=2).save(tmp_path / "spec.json")
    (tmp_path / "my_client.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("my_client", None)


def test_an_honest_spec_passes(cli):
    assert cli("audit spec.json --trials 2000 --seed 1").out.startswith("Passed")


def test_a_claim_a_fifth_too_low_fails(cli):
    found = json.loads(cli("audit spec.json --claim 0.8 --seed 1 --json", status=1).out)
    assert found["claimed"] == 0.8
    assert 0.9 < found["lower_bound"] <= 1
    assert (found["passed"], found["simulated"]) == (False, True)
    assert "Passing proves nothing" in found["verdict"]


@pytest.mark.parametrize(("given", "values"), [("007,7", {"007", 7}), ('["7",0.5]', {"7", 0.5})])
def test_a_teams_own_client(cli, given, values):
    command = f"audit --client my_client:raw --claim 1 --values {given} --trials 200 --json"
    assert set(json.loads(cli(command, status=1).out)["evidence"][0]["values"]) == values


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "nothing to audit"),
        ("absent.json", "Cannot read"),
        ("spec.json --claim -1", "claim must"),
        ("spec.json --values a", "list of 2"),
        ("spec.json --values [a,b]", "not valid JSON"),
        ("spec.json --client my_client.py", "MODULE:FUNCTION"),
        ("spec.json --client absent:raw", "Cannot load"),
    ],
)
def test_bad_input(cli, arguments, said):
    assert said in cli.refuses(f"audit {arguments}")


def test_a_client_that_stops_is_no_failed_audit(cli):
    assert "raised SystemExit" in cli("audit spec.json --client my_client:broken", status=2).err


def test_a_client_whose_messages_the_spec_rejects_fails(cli):
    command = "audit spec.json --client my_client:hello --trials 100"
    assert "FAILED: the spec rejects" in cli(command, status=1).out
    result = json.loads(cli(command, "--json", status=1).out)
    assert (result["lower_bound"], list(result["rejected"])) == (0, ["wrong length"])
