"""A device accepts only the spec that it pinned, and a path of the wrong type gets a message."""

import hashlib
import json
from pathlib import Path

import pytest

import beam_ldp as ldp
from tests.support.files import ROOT

GOLDEN = ROOT / "tests/golden/v1"


@pytest.mark.parametrize(
    "name", ["spec", "rappor-spec", "evolving-spec", "head-list-improved", "head-list-paper"]
)
def test_the_digest_follows_the_manual_and_pins_the_spec(name):
    path = GOLDEN / f"{name}.json"
    stored = json.loads(path.read_bytes())
    identity = {key: stored[key] for key in ("mechanism", "parameters", "version")}
    text = json.dumps(identity, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert ldp.load_spec(path, sha256=f"{digest.upper()}\n").sha256 == digest
    with pytest.raises(ldp.InputError, match="not the pinned spec"):
        ldp.load_spec(path, sha256=stored["fingerprint"] + "0" * 48)


@pytest.mark.parametrize("pin", ["", "e21104ce22878101", "g" * 64, b"0" * 64, 0, False])
def test_only_a_whole_digest_is_a_pin(pin):
    with pytest.raises(ldp.InputError, match="all 64 hex digits"):
        ldp.load_spec(GOLDEN / "spec.json", sha256=pin)


def test_the_command_prints_the_digest(cli):
    printed = cli("spec --epsilon 1 --domain-size 4 -o spec.json")
    assert ldp.load_spec("spec.json").sha256 in printed.out


@pytest.mark.parametrize("path", [{"format": "beam-ldp spec"}, [Path("a")], 0, 1.5, "a\0b"])
def test_a_path_of_the_wrong_type_is_refused(path):
    spec = ldp.Rappor(epsilon=1)
    evolving = ldp.EvolvingSpec(epsilon=1, epochs=2, method="split")
    for use in (
        ldp.load_spec,
        ldp.FederatedSpec.load,
        spec.save,
        lambda state: ldp.Client(spec, state),
        lambda state: ldp.EvolvingClient(evolving, state),
        lambda state: ldp.EvolvingClient.enrol(evolving, state),
    ):
        with pytest.raises(ldp.InputError, match="must be a file's name"):
            use(path)
