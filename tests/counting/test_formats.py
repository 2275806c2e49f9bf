"""The published schemas and vectors stay true, and what a release stored still opens."""

import io
import json
import re
from fractions import Fraction
from pathlib import Path

import fastavro
import pytest

import beam_ldp as ldp
from beam_ldp.counting import tally_format, wire
from beam_ldp.oracles.by_name import KINDS
from beam_ldp.results.folder import tabulate
from beam_ldp.storage.avro import message_header
from tests.support.files import ROOT, read_rows, read_summary
from tests.support.reference import Reference
from tests.support.report_files import as_record

SCHEMAS = ROOT / "avro_schemas"
GOLDEN = ROOT / "tests/golden/v1"


def published(name):
    return json.loads((SCHEMAS / name).read_text(encoding="utf-8"))


@pytest.fixture(params=[kind.name for kind in KINDS])
def vector(request):
    return published(f"vectors/{request.param}.json")


@pytest.fixture
def spec(vector, tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(vector["spec"]))
    return ldp.load_spec(tmp_path / "spec.json")


def test_the_published_schemas_are_those_in_use():
    assert published("report.avsc") == wire.report_schema(9)
    assert published("tally.avsc") == tally_format.SCHEMA
    assert published("estimate.avsc") == tabulate([], ldp.Estimates)[1]


def test_vectors_follow_the_manual(vector):
    reference = Reference(vector["spec"])
    assert reference.canonical_json() == vector["canonical_json"]
    assert reference.canonical_schema() == vector["canonical_schema"]
    for case in vector["accepted"]:
        message = reference.message(
            case["payload"], bytes.fromhex(case["id"]), case["time"], case["flags"]
        )
        assert message.hex() == case["message"]
        assert [x for x in range(reference.d) if reference.supports(case["payload"], x)] == case[
            "supports"
        ]
    ideal = reference.ideal_chances(vector["spec"]["parameters"]["epsilon"])
    for threshold, chance in zip(
        vector["thresholds"].values(), ideal if reference.unary else [ideal], strict=True
    ):
        assert abs(Fraction(int(threshold)) - chance * 2**64) < 1


def test_the_library_agrees_with_the_vectors(vector, spec):
    good, bad = (
        [bytes.fromhex(case["message"]) for case in vector[kind]]
        for kind in ("accepted", "rejected")
    )
    reasons = [wire.REASONS[code] for code in wire.decode_messages(spec, bad).reasons]
    assert reasons == [case["reason"] for case in vector["rejected"]]
    tally = spec.aggregate(good + bad)
    assert tally == ldp.Tally.from_bytes(spec, bytes.fromhex(vector["tally"]))
    assert {str(i): cell for i, cell in enumerate(tally.dense_cells()) if cell} == vector["cells"]
    assert tally.estimate().estimate[:7] == pytest.approx(vector["first_estimates"], abs=1e-5)


def test_a_message_is_standard_avro(spec):
    message = ldp.Client(spec).report(1)
    record = fastavro.schemaless_reader(
        io.BytesIO(message[10:]), wire.report_schema(len(message) - 43)
    )
    assert record == as_record(message)
    assert record["fingerprint"].hex() == spec.fingerprint


def test_the_single_object_header_is_javas(data):
    folder = data / "formats/avro/messageV1"
    schema = json.loads((folder / "test_schema.avsc").read_text())
    assert message_header(schema) == (folder / "test_message.bin").read_bytes()[:10]


@pytest.mark.parametrize("stored", ["reports.avro", "tally.avro"])
def test_version_1_files_open(stored, cli):
    cli("estimate", GOLDEN / "spec.json", GOLDEN / stored, "-o out")
    summary = read_summary("out")
    assert (summary["reports"], summary["simulated"], summary["fingerprint"]) == (
        60,
        True,
        "e21104ce22878101",
    )
    top = [
        (row["value"], round(float(row["estimate"]), 2))
        for row in read_rows("out/estimates.csv")[:2]
    ]
    assert top == [("ORD", 47.55), ("東京", 10.29)]


def test_version_1_tally_messages_open():
    spec = ldp.load_spec(GOLDEN / "spec.json")
    tally = ldp.Tally.from_bytes(spec, (GOLDEN / "tally-message.bin").read_bytes())
    assert tally == ldp.Tally.load(spec, GOLDEN / "tally.avro")


def test_results_keep_the_columns_and_keys_of_version_1(cli):
    cli("estimate", GOLDEN / "spec.json", GOLDEN / "tally.avro", "-o out")
    old, new = (
        list(fastavro.reader(io.BytesIO(Path(folder, "estimates.avro").read_bytes())))
        for folder in (GOLDEN, "out")
    )
    assert [dict(list(it.items())[:5]) for it in new] == [pytest.approx(it) for it in old]
    old, new = (
        [(list(row), row["value"]) for row in read_rows(Path(folder, "estimates.csv"))]
        for folder in (GOLDEN, "out")
    )
    assert new == [([*names, "share", "share_low", "share_high"], value) for names, value in old]
    old, new = read_summary(GOLDEN), read_summary("out")
    assert new.items() >= (old | {"privacy": new["privacy"]}).items()


def documented_formats():
    """Each row of the manual's table, as (name, version, golden paths)."""
    page = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    return [
        (name, version, [ROOT / path for path in re.findall(r"\]\(\.\./(.*?)\)", links)])
        for name, version, links in re.findall(r"^\| (.*) \| (\d+) \| .* \|(.*)\|$", page, re.M)
    ]


def test_the_manual_and_the_golden_files_list_the_same_formats():
    listed = set()
    for name, version, paths in documented_formats():
        assert paths, name
        for path in paths:
            assert path.exists()
            assert path.is_relative_to(GOLDEN.with_name(f"v{version}"))
            listed |= {path, *path.rglob("*")}
    assert {path for path in GOLDEN.parent.rglob("*") if path.is_file()} - listed == set()


def test_every_format_that_the_library_names_has_a_golden_file():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "beam_ldp").rglob("*.py"))
    named = set(re.findall(r'Envelope\(\s*"([a-z ]+)"(?![^)]*named=False)', source))
    stored = b"".join(path.read_bytes() for path in GOLDEN.parent.rglob("*") if path.is_file())
    assert named == set(map(bytes.decode, re.findall(rb'"format": "beam-ldp ([a-z ]+)"', stored)))
