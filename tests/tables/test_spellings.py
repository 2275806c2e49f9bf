"""Every spelling of a node is that node."""

import pytest

import beam_ldp as ldp


@pytest.mark.parametrize(
    ("hierarchy", "node", "others"),
    [
        ("domain", "xn--strae-oqa.example", ["straße.example", "Straße\u3002Example\u3002"]),
        ("domain", "strasse.example", ["STRASSE.example."]),
        ("domain", "xn--pxavbq.example", ["ΟΔΟΣ.example"]),
        ("domain", "_dmarc.xn--bcher-kva.example", ["_dmarc.bücher.example"]),
        ("domain", "r3---sn-.example", ["R3---SN-.example"]),
        ("domain", "xn--n3h.example", ["\u2603.example"]),
        ("url", "xn--strae-oqa.example/a", ["http://straße.example:80/a", "stra%C3%9Fe.example/a"]),
        ("url", "[2001:db8::1]/a", ["http://[2001:0DB8:0:0:0:0:0:1]:80/a"]),
        ("path", "/café/~a b", ["/caf%C3%A9/%7ea%20b", "/cafe%cc%81/./x/../~a b", "/../café/~a b"]),
        ("path", "/a%2Fb%2541/%FF", ["/%61%2fb%2541/%ff"]),
        ("ipv4", "10.1.2.3/32", ["::ffff:a01:203", "0:0:0:0:0:FFFF:10.1.2.3", "[::ffff:10.1.2.3]"]),
        ("ipv4", "10.1.0.0/16", ["::ffff:10.1.0.0/112", "10.1.0.0/255.255.0.0"]),
        ("ipv6", "fe80::/16", ["[FE80::]/16", "fe80::1%eth0/16"]),
        ("date", "2024-03", [202403]),
        ("date", "2024-03-05T22", [2024030522, 1709676000000, "2024-03-06T07:00+09:00"]),
    ],
    ids=ascii,
)
def test_spellings_of_one_node(hierarchy, node, others):
    query = ldp.HierarchyQuery(hierarchy=hierarchy, threshold=4000, epsilon=1, delta=1e-6)
    for value in node, *others:
        assert list(query.exact([value], counts=[4000])) == [node], value


def test_spaces_round_a_columns_name():
    query = ldp.HierarchyQuery(hierarchy="columns:a,b", threshold=4000, epsilon=1, delta=1e-6)
    assert query.exact([(" EU", "FR "), ("EU", "FR")], counts=[2000, 2000]) == {"EU/FR": 4000}
