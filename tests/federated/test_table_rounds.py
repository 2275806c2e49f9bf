"""`SumRounds` on the batches that `ReadTable` gives."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.transforms.window import FixedWindows, TimestampedValue

import beam_ldp as ldp
from tests.support.federation import plain_sum, small_spec, without_noise
from tests.support.in_process import pipeline

SPEC = small_spec()


def test_a_tables_column_gives_the_rounds(tmp_path, collect):
    (tmp_path / "t.csv").write_text("week,value,n\n3,a,2\n7,b,1\n3,,4\n3,c,1\n")
    with pipeline() as p:
        rows = p | ldp.ReadTable(tmp_path / "t.csv", ["value", "week"], count_column="n")
        sums = collect(rows | ldp.SumRounds(SPEC, tmp_path / "j", seed=1, round_column="week"))
    found = {one.round: (one.clients, without_noise(SPEC, [one], 1).tolist()) for one, _ in sums()}
    assert found == {
        3: (7, plain_sum(SPEC, ["a", "a", "c"], 3).tolist()),
        7: (1, plain_sum(SPEC, ["b"], 7).tolist()),
    }


def summed_in_a_window(batch, journal, collect):
    with pipeline() as p:
        rows = p | beam.Create([batch]) | beam.Map(TimestampedValue, 25)
        windowed = rows | beam.WindowInto(FixedWindows(10))
        sums = collect(windowed | ldp.SumRounds(SPEC, journal, seed=1))
    return sums()[0][0]


def test_a_window_gives_the_round(tmp_path, collect):
    one = summed_in_a_window(pa.record_batch({"value": ["a", None, "b"]}), tmp_path / "j", collect)
    assert one.clients == 3
    assert np.array_equal(without_noise(SPEC, [one], 1), plain_sum(SPEC, ["a", "b"], 2))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"count": ["secret"]}, "whole numbers"),
        ({"count": [-1]}, "whole"),
        ({"user": [1]}, "no more"),
    ],
)
def test_other_batches_are_refused(more, message, tmp_path, collect):
    with pytest.raises(Exception, match=message) as error:
        summed_in_a_window(pa.record_batch({"value": ["a"]} | more), tmp_path / "j", collect)
    assert "secret" not in str(error.value)
