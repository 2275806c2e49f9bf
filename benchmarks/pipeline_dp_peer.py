"""Times PipelineDP on Beam, counting addresses' byte prefixes, in the peers' environment."""

import tempfile
import time

import apache_beam as beam
import pipeline_dp

from .workload import ipv4_addresses

_RECORDS = 30_000


def _prefixes(numbered: tuple[int, str]) -> list[tuple[int, str]]:
    number, address = numbered
    return [(number, ".".join(address.split(".")[:length])) for length in range(5)]


def _count(addresses: list[str], folder: str) -> None:
    """Each record is a privacy unit. Its five prefixes are declared, so nothing need be sampled."""
    accountant = pipeline_dp.NaiveBudgetAccountant(total_epsilon=1, total_delta=1e-6)
    parameters = pipeline_dp.AggregateParams(
        metrics=[pipeline_dp.Metrics.COUNT],
        max_partitions_contributed=5,
        max_contributions_per_partition=1,
        contribution_bounds_already_enforced=True,
    )
    extractors = pipeline_dp.DataExtractors(
        partition_extractor=lambda row: row[1], value_extractor=lambda row: 0
    )
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        rows = pipeline | beam.Create([None]) | beam.FlatMap(lambda _: enumerate(addresses))
        engine = pipeline_dp.DPEngine(accountant, pipeline_dp.BeamBackend())
        counts = engine.aggregate(rows | beam.FlatMap(_prefixes), parameters, extractors)
        accountant.compute_budgets()
        _ = counts | beam.io.WriteToText(f"{folder}/counts")


if __name__ == "__main__":
    records = ipv4_addresses(_RECORDS, 0)
    with tempfile.TemporaryDirectory() as scratch:
        times = [time.process_time()]
        for some in records[:1], records:  # The first run is the fixed cost, which is taken out.
            _count(some, scratch)
            times.append(time.process_time())
    print(_RECORDS / (times[2] - times[1] - min(times[1] - times[0], 1.0)))
