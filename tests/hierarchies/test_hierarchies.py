"""Where values start, and what exact and private methods select."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.hierarchies.query import METHODS
from tests.support.hierarchies import HEAVY, PATHS, TIMES, query

RISK = 1e-9


def node_of(hierarchy, values):
    (node,) = query(hierarchy).exact(values, counts=[4000])
    return node


@pytest.mark.parametrize(
    ("hierarchy", "value", "node"),
    [
        ("ipv4", " 10.1.2.3 ", "10.1.2.3/32"),
        ("ipv4", "10.1.2.0/24", "10.1.2.0/24"),
        ("ipv4", "10.1.255.9/20", "10.1.0.0/16"),
        ("ipv4-bits", "10.1.255.9/20", "10.1.240.0/20"),
        ("ipv4-bits:9", "255.255.255.255", "255.128.0.0/9"),
        ("ipv4", "::FFFF:10.1.2.3", "10.1.2.3/32"),
        ("ipv4", 167838211, "10.1.2.3/32"),
        ("ipv4", "167838211", "10.1.2.3/32"),
        *(
            ("ipv4", bad, "0.0.0.0/0")
            for bad in [
                "10.1.2",
                "256.1.1.1",
                "010.1.1.1",
                "1.1.1.1/33",
                "é",
                "",
                None,
                -1,
                2**32,
                2**70,
                "\ud800",
            ]
        ),
        ("ipv6", "2001:DB8:1:2:3::4", "2001:db8:1:2::/64"),
        ("ipv6", "2001:db8::/33", "2001:db8::/32"),
        ("ipv6", "::ffff:10.1.2.3", "10.1.2.3/32"),
        ("ipv6", "10.1.0.0/16", "10.1.0.0/16"),
        ("ipv6", "2001:db8::g", "::/0"),
        ("path", "/a//b/?token=1#c", "/a/b"),
        ("path", "https://example.org/a/b", "/a/b"),
        ("path:2", "/a/b/c/d", "/a/b"),
        ("path", "/x" * 500, "/x" * 8),
        ("url", "HTTPS://user:secret@Example.org:8080/A/b?q=1", "example.org/A/b"),
        ("url", "example.org/a", "example.org/a"),
        ("url", "http://[broken", "(all)"),
        ("domain", "WWW.Bücher.example.", "www.xn--bcher-kva.example"),
        ("domain:2", "a.b.example.org", "example.org"),
        ("domain", "not a host", "(all)"),
        ("date", "2024-03-01T01:30:00+02:00", "2024-02-29T23"),
        ("date", pd.Timestamp("2024-03-01 09:00"), "2024-03-01T09"),
        ("date", "2024-03-01", "2024-03-01"),
        ("date", "2024-03", "2024-03"),
        ("date", 1709283600, "2024-03-01T09"),
        ("date", "2024-02-30", "(all)"),
        ("geohash", "U4PRUYDQQVJ", "u4pruydq"),
        ("geohash", "u4a", "(all)"),
        ("columns:a,b,c", ("NA", "US", 7), "NA/US/7"),
        ("columns:a,b,c", ("EU", None, "x"), "EU"),
        (("ipv4:1", "path:1"), ("10.1.2.3", "/a/b"), f"10.0.0.0/8{TIMES}/a"),
    ],
    ids=ascii,
)
def test_where_a_value_starts(hierarchy, value, node):
    assert node_of(hierarchy, [value]) == node


@pytest.mark.parametrize("container", [np.array, pd.Series, pa.array, iter, pd.Categorical])
@pytest.mark.parametrize("value", ["10.1.2.3", 167838211])
def test_addresses_in_any_container(container, value):
    assert node_of("ipv4", container([value])) == "10.1.2.3/32"


def test_a_users_own_hierarchy():
    class Digits(ldp.Hierarchy):
        def path(self, value):
            return str(int(value))

        def label(self, path):
            return "".join(path) + "*"

    values, counts = ["1234", "1299", "1300", "secret"], [3000, 3000, 1000, 3500]
    assert query(Digits(3)).exact(values, counts=counts) == {"12*": 6000, "*": 4500}
    assert list(query(Digits(3)).release(values, counts=counts, seed=1).value) == ["12*", "*"]


def test_exact_heavy_hitters():
    assert query().exact(list(PATHS), counts=list(PATHS.values())) == HEAVY


def test_a_selected_pair_claims_its_records():
    pairs = {
        ("a", "x"): 5000,
        ("a", "y"): 3000,
        ("a", "z"): 1500,
        ("b", "y"): 3000,
        ("c", "w"): 1200,
    }
    asked = query(("path:1", "path:1"))
    expected = {f"/a{TIMES}/x": 5000, f"/a{TIMES}/": 4500, f"/{TIMES}/": 4200}
    assert asked.exact(list(pairs), counts=list(pairs.values())) == expected
    result = asked.release(list(pairs), counts=list(pairs.values()), seed=1)
    assert (list(result.value), list(result.level), list(result.parent)) == (
        list(expected),
        [2, 1, 0],
        [1, 2, -1],
    )
    assert result.total[2] == result.estimate.sum()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_nodes_with_honest_intervals(method):
    asked, runs, held = query(method=method), 10 if method == "misra-gries" else 60, 0
    for seed in range(runs):
        result = asked.release(list(PATHS), counts=list(PATHS.values()), seed=seed)
        assert set(result.value) == set(HEAVY)
        truth = np.array([HEAVY[value] for value in result.value])
        held += np.sum((result.low <= truth) & (truth <= result.high))
        assert (abs(result.estimate - truth) < 12 * result.std_error).all()
    assert held >= binom.ppf(RISK, 5 * runs, 0.95)
    frame = result.to_pandas().set_index("value")
    assert frame.total["/a"] == frame.estimate[["/a", "/a/x", "/a/y"]].sum()
    assert result.simulated
    assert "protects nobody" in result.privacy_statement


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", [[], ["/a"], ["/a"] * 9000], ids=["nobody", "one", "all alike"])
def test_degenerate_data_with_secure_noise(method, values):
    """Unseeded, but wrong only with a chance far under RISK."""
    result = query(method=method).release(values)
    assert list(result.value) == ["/a"] * (len(values) > 1)
    assert not result.simulated
    assert str(result)
    assert result.plot().axes


def test_one_user_cannot_move_a_count_past_the_bound():
    asked, users = query(max_contributions=2), [*range(9000), *["spammer"] * 1000]
    crowd, spammed = (
        asked.release(["/a"] * size, users=users[:size], seed=1) for size in (9000, 10_000)
    )
    assert spammed.estimate[0] - crowd.estimate[0] == 2
    assert "one user" in spammed.privacy_statement
    assert "one row" in query().release([], seed=1).privacy_statement


def test_too_few_counters_are_pointed_out():
    result = query(method="misra-gries", counters=8).release(
        list(PATHS), counts=list(PATHS.values()), seed=1
    )
    assert "Use more counters" in str(result)


@pytest.mark.parametrize("method", ["offline", "misra-gries", "ordered", "tree-counting"])
def test_a_low_threshold_is_refused_naming_the_least(method):
    with pytest.raises(ldp.InputError, match="least usable") as error:
        query(threshold=2, method=method)
    least = int(re.search(r"one is (\d+)", str(error.value))[1])
    query(threshold=least, method=method)
    with pytest.raises(ldp.InputError, match="least usable"):
        query(threshold=least - 1, method=method)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: query("ipv5"), "no hierarchy"),
        (lambda: query("path:129"), "from 1 to 128"),
        (lambda: query(["path"] * 3), "one hierarchy or two"),
        (lambda: query(["path"] * 2, method="ordered"), "takes one hierarchy"),
        (lambda: query(method="exact"), "No method turns the noise off"),
        (lambda: query(counters=5), "has no counters"),
        (lambda: query(delta=0), "delta must be"),
        (lambda: query(epsilon=0.01, delta=0.4), "outside the usable"),
        (lambda: query(method="misra-gries", counters=2**20), "at most .* counters"),
        (lambda: query().release(["a"], counts=[-1]), "whole numbers"),
        (lambda: query().release(["a"], counts=[1, 2]), "one count"),
        (lambda: query().release(["a"], users=["u"]), "go together"),
        (lambda: query("columns:a,b").release(["a"]), "tuple of a, b"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ldp.InputError, match=message):
        attempt()


def test_a_data_frames_columns_go_by_name_and_a_missing_tuple_to_the_root():
    frame = pd.DataFrame({"user": ["u1"], "City": ["Lyon"], "Country": ["FR"]})
    assert node_of("columns:country,city", frame) == "FR/Lyon"
    assert node_of("columns:country,city", [None]) == "(all)"
    assert node_of(("path", "path"), [None]) == f"/{TIMES}/"
    with pytest.raises(ldp.InputError, match="no column 'town'"):
        node_of("columns:country,town", frame)
