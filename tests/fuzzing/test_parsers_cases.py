"""One small case of each fault that a parser once had. Each must now be refused."""

import lzma
import math
from functools import reduce
from operator import getitem

import pytest
from beam_ldp_pipelines.engines.streaming import open_windows

from beam_ldp.counting import tally_format
from tests.fuzzing import fuzz_forms as forms
from tests.fuzzing.bounded import bounded_attempt
from tests.fuzzing.parsers import TARGETS, counting_specs, evolving_specs

GONE = object()
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT"

# A target, which of its seeds, and new values by their paths.
CASES = [
    ("spec", "de", {"parameters epsilon": 10**400}),
    ("spec", "thresh", {"parameters start": 10**400}),
    ("spec", "thresh", {"decoding reason": "\ud800"}),
    ("spec", "head-list", {"parameters queries 0": "\ud800"}),
    ("spec", "head-list", {"decoding release least_total": 10**400}),
    ("spec", "head-list", {"decoding release estimation_users": 0}),
    ("spec", "head-list", {"decoding release accounting": "\ud800"}),
    (
        "report-file",
        0,
        {"schema fields 4 type size": -30, "blocks": [{"count": 1, "data": b"abc"}]},
    ),
    ("tally", "de", {"values 0": -(2**63)}),
    ("tally", "head-list", {"values 0": 2**53}),
    ("tally", "count-min", {"values -1": 0, "values -2": 0}),
    ("tally", "rappor", {"values 0": -1}),
    ("tally", "sfp", {"values -1": 0, "values -2": 0}),
    ("tally-file", 0, {"records 0 counters late": 2**62, "records 1 counters late": 2**62}),
    ("tally-file", 0, {"records 0 counters late": 2**53, "records 1 counters late": 2**53}),
    ("rappor-state", 0, {"fingerprint": "\ud800"}),
    ("rappor-state", 0, {"secret": ""}),
    ("evolving-state", "thresh", {"device turn": GONE}),
    ("evolving-state", "thresh", {"device reference 1": []}),
    ("evolving-state", "thresh", {"device role 0": "V1000000000"}),
    ("evolving-state", "thresh", {"pending": "x"}),
    ("evolving-state", "rappor", {"device secret 1": [0]}),
    ("evolving-state", "split", {"observed 3": [0.5, 0.5]}),
    ("evolving-state", "split", {"observed": {"x": [0, 0, 0]}}),
    ("evolving-state", "split", {"seed": "(nested 5000)"}),
    ("bulletin", "thresh", {"epoch": math.nan}),
    ("bulletin", "thresh", {"fingerprint": "\ud800"}),
    ("bulletin", "thresh", {"_memory": {"estimate": [1, 1, 0, 0, 1]}}),
    ("bulletin", "pooled", {"_memory trail": [[]]}),
    ("bulletin", "pooled", {"_memory trail 0 2": 10**400}),
    ("bulletin", "pooled", {"readings 0 low 0": "(nested 800)"}),
    ("stream-state", 0, {"records 0 epochs 0 ids": [b"\xff"]}),
    (
        "stream-state",
        0,
        {"records 0 epochs 0 start": -(2**62), "records 0 published_until": -(2**63)},
    ),
    ("ledger", 0, {"budget rows 0 0": "1/0"}),
    ("ledger", 0, {"charges rows 0 2": "-1"}),
    ("ledger", 0, {"charges rows 0 3": "1e999999999"}),
    (
        "ledger",
        0,
        {
            "charges": {
                "sql": f"CREATE VIEW charges AS {ENDLESS} 0 epsilon, 0 delta FROM n",
                "rows": [],
            }
        },
    ),
    ("heavy-nodes", 0, {"parent": [1, 1]}),
    ("heavy-nodes", 0, {"parent": [255, -1]}),
    ("heavy-nodes", 0, {"low": [0]}),
    ("heavy-nodes", 0, {"simulated": 2**63 - 1}),
    ("heavy-nodes", 0, {"value 0": "\ud800"}),
    ("heavy-nodes", 0, {"high 0": "(nested 5000)"}),
    ("federated-spec", 0, {"parameters delta": 10**400}),
]


def case(name, which, changes):
    target = TARGETS[name]
    if isinstance(which, str):
        counting, evolving = (
            [it.name for it in counting_specs()],
            [it.method for it in evolving_specs()],
        )
        names = {"spec": counting + evolving, "tally": counting}.get(name, evolving)
        which = names.index(which)
    seed = target.seeds()[which]
    tree = target.form.open(seed.content)
    for path, value in changes.items():
        *steps, last = path.split()
        parent = reduce(lambda node, step: getitem(node, _key(node, step)), steps, tree)
        parent[_key(parent, last)] = value
        if value is GONE:
            del parent[last]
    return seed, target.form.seal(tree)


def _key(node, step):
    return int(step) if isinstance(node, list) else step


@pytest.mark.parametrize(
    ("name", "which", "changes"), CASES, ids=[f"{it[0]} {', '.join(it[2])}" for it in CASES]
)
def test_a_malformed_file_is_refused(name, which, changes):
    assert bounded_attempt(*case(name, which, changes))


@pytest.mark.parametrize(
    ("name", "which", "changes"),
    [
        ("spec", "thresh", {"decoding reason": ["not", "text"]}),
        ("tally-file", 0, {"schema fields 3 type 1 logicalType": "date"}),
        ("tally-file", 0, {"schema fields 3 type 1 logicalType": "unknown"}),
    ],
)
def test_a_harmless_oddity_is_read(name, which, changes):
    assert bounded_attempt(*case(name, which, changes)) is None


def test_a_ledgers_trigger_never_runs():
    sql = f"CREATE TRIGGER t AFTER INSERT ON charges BEGIN {ENDLESS} max(i) FROM n; END"
    assert bounded_attempt(*case("ledger", 0, {"t": {"sql": sql, "rows": []}}))


def test_a_streams_state_cannot_bring_its_own_schema():
    """An array of nulls may be as long as it likes, in no bytes."""
    nulls = {"name": "more", "type": {"type": "array", "items": "null"}}
    schema = open_windows._SCHEMA | {"fields": [nulls, *open_windows._SCHEMA["fields"]]}
    content = forms.container(schema, "null", [(1, forms.as_avro("long", 2**62))])
    assert bounded_attempt(*TARGETS["stream-state"].seeds(), content)


def test_a_streams_state_cannot_inflate(monkeypatch):
    monkeypatch.setitem(forms.CODECS, "xz", lambda _: lzma.compress(bytes(2**27), preset=0))
    content = forms.container(open_windows._SCHEMA, "xz", [(1, b"")])
    assert bounded_attempt(*TARGETS["stream-state"].seeds(), content)


def test_a_block_of_tallies_is_not_decoded_all_at_once():
    count = 400_000  # Each is 19 zero bytes as a record, and many times that as a dict.
    content = forms.container(tally_format.SCHEMA, "deflate", [(count, bytes(19 * count))])
    assert "made under spec 0000" in str(bounded_attempt(TARGETS["tally-file"].seeds()[0], content))
