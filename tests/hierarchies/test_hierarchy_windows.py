"""What the windows of one hierarchy release may share."""

import apache_beam as beam
from apache_beam.transforms.window import SlidingWindows, TimestampedValue

from beam_ldp.beam.central.hierarchy_summaries import Summarise
from tests.support.hierarchies import query
from tests.support.in_process import pipeline


def test_misra_gries_has_one_hash_key_for_each_window(collect):
    asked = query(method="misra-gries", counters=8)
    with pipeline("--direct_num_workers=2") as p:
        summaries = collect(
            p
            | beam.Create([1, 2, 11, 12])
            | beam.Map(lambda time: TimestampedValue(asked.records_of(["/a"], None, None), time))
            | beam.WindowInto(SlidingWindows(20, 10))
            | Summarise(asked, None, 1)
        )
    found = [sketches for sketches, _ in summaries()]
    assert sorted(sketches.records for sketches in found) == [2, 2, 4]
    assert len({sketches.hash_key for sketches in found}) == 3
    for sketches in found:
        cells = asked.algorithm.cells(sketches.hash_key, 1, sketches.counters[1].keys)
        assert (sketches.tables[1][cells] == sketches.records).all()
