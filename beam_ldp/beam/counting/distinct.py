"""Bringing the copies of each report together, so that it is counted once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.userstate import BagStateSpec
from apache_beam.utils.timestamp import MIN_TIMESTAMP
from apache_beam.utils.windowed_value import WindowedValue

from ...core.reports import Reports, joined
from ...core.roles import Summable
from ...counting.duplicates import DistinctTally, ids_and_payloads, ids_from_bytes, shards
from ...counting.tally import Tally
from ..coders import Under
from ..hints import typed
from .shard_plan import ShardPlan
from .tally_fn import TallyFn

_PIECE_BYTES = 2**18
_STATE_KEYS = beam.coders.FastPrimitivesCoder().as_deterministic_coder("Add distinct")


class TallyParts(beam.PTransform):
    """Sums (key, reports or tally) pairs. With `deduplicate`, a key may get several tallies."""

    def __init__(
        self,
        spec: Summable,
        deduplicate: bool,
        across_panes: bool = True,
        plan: ShardPlan | None = None,
    ) -> None:
        super().__init__()
        self._spec, self._deduplicate, self._across_panes = spec, deduplicate, across_panes
        self._plan = plan or ShardPlan()

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        if not self._deduplicate:
            return parts | "Add" >> beam.CombinePerKey(TallyFn(self._spec))
        tallies = self._of_batch(parts) if parts.is_bounded else self._of_stream(parts)
        return typed(tallies, Under((Tally,), self._spec), per_key=True)

    def _of_batch(self, parts: beam.PCollection) -> beam.PCollection:
        spec, names = self._spec, [str(lane) for lane in range(self._plan.lanes)]
        shard = _GatherAndShard(spec, self._plan, parts.windowing.is_default())
        lanes = parts | "Shard by id" >> beam.ParDo(shard).with_outputs(*names)
        tallies = [
            typed(lanes[name], Under((Reports, Tally), spec), per_key=True)
            | f"Group {name}" >> beam.GroupByKey()
            | f"Add distinct {name}" >> beam.Map(_add_distinct, spec)
            for name in names
        ]
        if len(tallies) == 1:
            return tallies[0]
        return [typed(it, Under((Tally,), spec), per_key=True) for it in tallies] | beam.Flatten()

    def _of_stream(self, parts: beam.PCollection) -> beam.PCollection:
        pieces = parts | "Shard by id" >> beam.FlatMap(_shard, self._spec)
        groups = typed(pieces, Under((Reports, Tally), self._spec), True) | beam.GroupByKey()
        windowing = parts.windowing
        fires_once = (
            windowing.triggerfn == trigger.DefaultTrigger()
            and not windowing.allowed_lateness.micros
        )
        if fires_once or not self._across_panes:
            return groups | "Add distinct" >> beam.Map(_add_distinct, self._spec)
        named = groups | "Name state" >> beam.Map(_with_state_key)
        named = typed(named, beam.typehints.Tuple[bytes, Under((tuple,), self._spec)])
        return named | "Add distinct" >> beam.ParDo(_AddDistinctPanes(self._spec))


class _GatherAndShard(beam.DoFn):
    """Joins the blocks of a key and window before it splits them, so that pieces stay large."""

    def __init__(self, spec: Summable, plan: ShardPlan, ignores_time: bool) -> None:
        self._spec, self._plan, self._ignores_time = spec, plan, ignores_time
        # Splitting is quickest while the joined blocks fit in the processor's cache.
        self._most_bytes = _PIECE_BYTES * min(max(plan.most_shards, 8), 256)

    def start_bundle(self) -> None:
        self._blocks: defaultdict[Any, list[Reports]] = defaultdict(list)
        self._size = 0

    def process(
        self,
        pair: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterator[Any]:
        key, part = pair
        place = key, MIN_TIMESTAMP if self._ignores_time else timestamp, window
        if isinstance(part, Tally):
            yield from self._pieces(part, *place)
            return
        reports = ids_and_payloads(self._spec, part)
        self._blocks[place].append(reports)
        self._size += reports.nbytes
        if self._size >= self._most_bytes:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        for place, blocks in self._blocks.items():
            yield from self._pieces(joined(blocks), *place)
        self.start_bundle()

    def _pieces(self, part: Any, key: Any, timestamp: Any, window: Any) -> Iterator[Any]:
        for shard, piece in shards(self._spec, part, self._plan.shards(key)):
            element = WindowedValue(((key, shard), piece), timestamp, [window])
            yield beam.pvalue.TaggedOutput(str(self._plan.lane(shard, window)), element)


def _shard(pair: Any, spec: Summable) -> Iterator[Any]:
    key, part = pair
    for shard, piece in shards(spec, part):
        yield (key, shard), piece


def _add_distinct(group: Any, spec: Summable) -> Any:
    (key, _), parts = group
    return key, DistinctTally(spec).finish(parts)


def _with_state_key(group: Any) -> Any:
    """State needs a key whose coder Beam knows to be deterministic."""
    key, parts = group
    return _STATE_KEYS.encode(key), (key, list(parts))


class _AddDistinctPanes(beam.DoFn):
    """Remembers the ids of a window's earlier panes until Beam lets the window go."""

    _SEEN = beam.DoFn.StateParam(BagStateSpec("seen", beam.coders.BytesCoder()))

    def __init__(self, spec: Summable) -> None:
        self._spec = spec

    def process(self, group: Any, seen: Any = _SEEN) -> Iterator[Any]:
        _, ((key, _), parts) = group
        distinct = DistinctTally(self._spec, ids_from_bytes(seen.read()))
        for part in parts:
            seen.add(distinct.add(part).tobytes())
        yield key, distinct.tally
