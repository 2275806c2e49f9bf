"""Audits the JavaScript client, on its real noise. `-s` prints each bound.

That noise cannot be seeded. A sound client's bound exceeds its epsilon with chance at most 1e-6.
The floor of 90% lies about five standard errors, or more, under the bound that is to be expected.
"""

import json
import subprocess
from collections import defaultdict

import pytest

import beam_ldp as ldp
from beam_ldp.catalogue import BUILDERS
from tests.support.files import ROOT

pytestmark = pytest.mark.web

PACKAGE = ROOT / "clients/js"
EPSILON, TRIALS, BATCH = 2, 50_000, 2_000
HEAD = {"queries": ["maps", "news"], "items": [["a.org", "b.org"], ["c.org"]]}
# The paper's second stage never uses all of its share of epsilon, so that share is small here.
PAPER = {"method": "paper", "query_share": 0.95}
SPECS = {
    **{name: {"domain": 4} for name in ("de", "hr", "wlh", "hm", "olh", "oue", "sue")},
    "ss": {"domain": 4, "k": 2, "optional": True, "metric": "example"},
    "count-min": {"rows": 2, "columns": 4, "hash_seed": 1},
    "pem": {
        "max_length": 3,
        "rows": 2,
        "columns": 256,
        "oracle": {"name": "hm", "t": 1},
        "hash_seed": 1,
    },
    "mean": {"low": 0, "high": 10, "optional": True},
    "distribution": {"low": 0, "high": 10, "bins": 8, "oracles": [{"name": "de"}] * 2},
    "set": {"domain": 6, "max_items": 2, "k": 2},
    "crosstab": {"domains": {"a": ["x"], "b": 2}},
    "head-list": HEAD,
    "head-list paper": {"queries": ["maps"], "items": [["a.org"]], **PAPER},
}
# Their telling events are rarer, so they need more trials for the same margin.
LONGER = {"wlh": 3, "head-list paper": 3}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    script = tmp_path_factory.mktemp("audit") / "pipe.mjs"
    bundle = ["test/pipe.ts", "--bundle", "--format=esm", "--platform=node", f"--outfile={script}"]
    subprocess.run([PACKAGE / "node_modules/.bin/esbuild", *bundle], cwd=PACKAGE, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", script], text=True, **pipes) as process:
        yield process


def client_in(node, spec):
    """A function from a value to a fresh message. Node makes them in batches."""
    document, waiting = json.loads(spec.to_json()), defaultdict(list)

    def send(value):
        if not (own := waiting[repr(value)]):
            request = {"spec": document, "value": value, "count": BATCH}
            print(json.dumps(request), file=node.stdin, flush=True)
            own += map(bytes.fromhex, node.stdout.readline().split())
        return own.pop()

    return send


@pytest.mark.parametrize("name", SPECS)
def test_the_bound_is_near_epsilon_and_not_above_it(name, node):
    parameters = {"epsilon": EPSILON, **SPECS[name]}
    spec = (
        ldp.HeadList(**parameters) if "queries" in parameters else BUILDERS.build(name, parameters)
    )
    found = ldp.audit(spec, client=client_in(node, spec), trials=TRIALS * LONGER.get(name, 1))
    print(f"{name}: {found.lower_bound:.3f}, or {found.lower_bound / EPSILON:.1%} of epsilon")
    assert found.passed, found
    assert found.lower_bound >= 0.9 * EPSILON, found


def test_a_client_that_spends_a_tenth_more_is_caught(node):
    spec = ldp.DirectEncoding(epsilon=1.1 * EPSILON, domain=4)
    found = ldp.audit(spec, client=client_in(node, spec), claim=EPSILON, trials=TRIALS)
    assert found.lower_bound > EPSILON
