"""Into how many shards de-duplication splits each key's reports, going by the size of the files."""

import math
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np

from ...counting.duplicates import FIXED_SHARDS, ID_BYTES
from ...counting.mechanism import Mechanism
from ...counting.report_files import read_reports
from ...counting.windows import Windows
from ...counting.wire import record_dtype
from ..io.file_systems import open_reports
from ..io.input_files import InputFile

# The ids and payloads that one shard should hold.
SHARD_BYTES = 2**26

_MOST_LANES, _MOST_SAMPLES = 8, 64


@dataclass(frozen=True)
class ShardPlan:
    """Any plan gives the same counts. A good one keeps both the groups and their number small.

    Attributes:
        by_key: the numbers of each key's shards.
        lanes: among how many `GroupByKey` steps the shards are dealt. The in-process runner holds
            five copies of what a step groups, but runs only one step at a time.
    """

    by_key: Mapping[Any, range] = field(default_factory=dict)
    lanes: int = 1

    def shards(self, key: Any) -> range:
        return self.by_key.get(key, FIXED_SHARDS)

    @property
    def most_shards(self) -> int:
        return max(map(len, self.by_key.values()), default=len(FIXED_SHARDS))

    def lane(self, shard: int, window: Any) -> int:
        """Only files get several lanes, and their windows are epochs, which never merge."""
        if not isinstance(window, beam.window.IntervalWindow):
            return shard % self.lanes
        return (shard + zlib.crc32(b"%d" % window.end.micros)) % self.lanes


def plan_shards(spec: Mechanism, files: list[InputFile], windows: Windows | None) -> ShardPlan:
    by_key: defaultdict[Any, list[InputFile]] = defaultdict(list)
    for file in files:
        by_key[file.key] += [] if file.holds_tallies else [file]
    shipped = (ID_BYTES + spec.payload_dtype.itemsize) / _stored_bytes(spec)
    numbers, total = {}, 0.0
    for key, own in by_key.items():
        needed = busiest = sum(file.size for file in own) * shipped / SHARD_BYTES
        # Each epoch is grouped apart, so the busiest one sets the number.
        if windows and needed > 1:
            busiest *= _share_of_busiest_epoch(spec, own, windows, needed)
        numbers[key] = range(int(total), int(total) + max(math.ceil(busiest), 1))
        total += needed
    return ShardPlan(numbers, min(max(math.ceil(total), 1), _MOST_LANES))


def _stored_bytes(spec: Mechanism) -> int:
    """The least that a report takes in an uncompressed file."""
    return min(record_dtype(member).itemsize for member in spec.members or [spec])


def _share_of_busiest_epoch(
    spec: Mechanism, files: list[InputFile], windows: Windows, shards: float
) -> float:
    """Estimates it from blocks at even distances, about one for each shard."""
    count = min(math.ceil(shards), _MOST_SAMPLES)
    edges = np.cumsum([0, *(file.size for file in files)]).tolist()
    shares: defaultdict[int, float] = defaultdict(float)
    sampled = 0
    for offset in range(0, edges[-1], math.ceil(edges[-1] / count)):
        number = bisect_right(edges, offset) - 1
        start = offset - edges[number]
        with open_reports(files[number].path, spec) as reader:
            reports, _ = next(read_reports(spec, reader, start, need_time=True), (None, None))
        if reports and reports.times is not None:
            sampled += 1
            epochs, sizes = np.unique(windows.epoch_of(reports.times), return_counts=True)
            for epoch, size in zip(epochs.tolist(), sizes.tolist(), strict=True):
                shares[epoch] += size / len(reports)
    return max(shares.values()) / sampled if sampled else 1
