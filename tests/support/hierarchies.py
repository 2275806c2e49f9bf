"""A small tree with known heavy nodes, and queries of it."""

from apache_beam.transforms.window import (
    TimestampedValue,
)

import beam_ldp as ldp

# Heavy children, a parent that is heavy without them, one that is not, and a remainder.
PATHS = {"/a/x": 9000, "/a/y": 6000, "/b/x": 7001, "/b/y": 900, "/c": 2900, "/d": 1300} | {
    f"/a/{i}": 50 for i in range(100)
}
HEAVY = {"/a/x": 9000, "/b/x": 7001, "/a/y": 6000, "/": 5100, "/a": 5000}


def query(hierarchy="path:2", threshold=4000, **more):
    return ldp.HierarchyQuery(
        hierarchy=hierarchy, threshold=threshold, **{"epsilon": 1, "delta": 1e-6} | more
    )


# In fixed windows of 10: a heavy node, nothing heavy, no records, and another heavy node.
EVENTS = [("/a/x", 5000, 1), ("/a/x", 3000, 9), ("/rare", 2, 15), ("/b", 6000, 35)]


def stamped(value, count, time, **more):
    return TimestampedValue({"value": value, "count": count, **more}, time)


def by_start(results):
    """Residuals, to the nearest thousand."""
    found = [(int(window.start), result) for result, window in results()]
    assert len(found) == len(dict(found))
    return {start: dict(zip(r.value, r.estimate.round(-3), strict=True)) for start, r in found}


TIMES = " \N{MULTIPLICATION SIGN} "
