"""The batch job: report files and stored tallies become a tally for each key and epoch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import apache_beam as beam

from beam_ldp.beam import TallyFn
from beam_ldp.beam.counting.windows import GatherUnsorted, TallyParts
from beam_ldp.beam.io import file_systems as storage
from beam_ldp.beam.io.read_reports import ReadBlocks
from beam_ldp.core.errors import InputError, counted
from beam_ldp.counting import tally_format
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.report_files import Rejection
from beam_ldp.counting.tally import Tally
from beam_ldp.counting.windows import bounds
from beam_ldp.results.table_files import write_csv

from ...console import note
from ...engines import flink
from ...engines.grouping import Grouping, tally_by_place
from ...engines.runner import Engine, running
from ...engines.scratch import load_rejections, load_tallies, store_rejections, store_tally
from ...typed_numbers import as_share
from .file_keys import folder_name, report_keys


def parse_share(text: str) -> float:
    """Reads `--max-rejected`: 1% or 0.01."""
    share = as_share(text)
    if not 0 <= share <= 1:
        raise InputError(f"--max-rejected {text} is not a share. Write it as 5% or 0.05.")
    return share


def tally_inputs(
    spec: Mechanism,
    inputs: Sequence[str],
    draft: storage.Draft,
    engine: Engine,
    max_rejected: float,
) -> Tally:
    """The sum of every input. Writes rejected.csv into the draft if any report is rejected."""
    tallies = tally_places(spec, inputs, draft, engine, max_rejected, Grouping())
    return sum(tallies.values(), Tally.empty(spec))


def tally_places(
    spec: Mechanism,
    inputs: Sequence[str],
    draft: storage.Draft,
    engine: Engine,
    max_rejected: float,
    grouping: Grouping,
) -> dict[KeyEpoch, Tally]:
    """Like `tally_inputs`, but for each key and epoch that the grouping tells apart."""
    paths = storage.match_files(inputs)
    with ThreadPoolExecutor(16) as pool:
        is_stored = dict(zip(paths, pool.map(_is_tally_file, paths), strict=True))
    report_files = defaultdict(list)
    untallied = [path for path in paths if not is_stored[path]]
    for key, path in zip(report_keys(untallied, grouping.per_key), untallied, strict=True):
        report_files[key].append(path)
    # Read first, so that a bad one is found before a long job and not after it.
    stored = chain.from_iterable(
        _read_stored(spec, path, grouping) for path in paths if is_stored[path]
    )
    earlier = tally_by_place(spec, stored)

    if engine.is_pyflink:
        flink.run_batch(engine.arguments, spec, report_files, grouping, draft.scratch)
    else:
        with running(engine) as pipeline:
            build(pipeline, spec, report_files, grouping, draft.scratch)
    fresh = tally_by_place(spec, load_tallies(draft.scratch, spec))
    # Stored tallies met their own run's limit, so only new reports are judged.
    _list_rejections(list(fresh.values()), max_rejected, draft)
    return tally_by_place(spec, chain(fresh.items(), earlier.items())) if earlier else fresh


def build(
    pipeline: beam.Pipeline,
    spec: Mechanism,
    report_files: Mapping[Any, Sequence[str]],
    grouping: Grouping,
    scratch: str,
) -> None:
    """Tallies each key's files, and writes the tallies and the rejections into `scratch`."""
    if not report_files:
        return
    need_time = grouping.windows is not None
    blocks, rejections = pipeline | ReadBlocks(report_files, spec, False, need_time=need_time)
    _ = rejections | "Store rejections" >> beam.Map(store_rejections, scratch)
    if grouping.windows:
        gather = GatherUnsorted(spec, grouping.windows, grouping.deduplicate)
        blocks |= "Gather" >> beam.ParDo(gather)
    # Epochs are keys and not Beam windows here: nothing in a batch waits for a watermark.
    tallies = (
        blocks
        | "Split by epoch" >> beam.FlatMap(_split, spec, grouping)
        | "Tally" >> TallyParts(spec, grouping.deduplicate)
    )
    if grouping.deduplicate:
        tallies |= "Merge shards" >> beam.CombinePerKey(TallyFn(spec))
    _ = tallies | "Store" >> beam.Map(_store, scratch)


def _split(block: Any, spec: Mechanism, grouping: Grouping) -> Iterator[Any]:
    for place, part in grouping.split(spec, *block):
        yield tuple(place), part


def _store(pair: Any, scratch: str) -> None:
    place, tally = pair
    store_tally(scratch, KeyEpoch(*place), tally)


def _is_tally_file(path: str) -> bool:
    with storage.open_avro(path) as reader:
        return tally_format.version_of(reader) is not None


def _read_stored(
    spec: Mechanism, path: str, grouping: Grouping
) -> Iterator[tuple[KeyEpoch, Tally]]:
    windows = grouping.windows
    with storage.open_avro(path) as reader:
        for stored in tally_format.read_disjoint(spec, reader):
            if not any(stored.counts.values()):
                continue
            key = folder_name(path) if stored.key is None else stored.key
            epoch = None
            if windows and stored.window:
                epoch = windows.epoch_of(int(stored.window[0].timestamp()))
                if stored.window[1] > bounds(epoch, windows.epoch_seconds)[1]:
                    raise InputError(
                        f"{path} holds a tally that {windows} would cut in two. Use multiples of "
                        "the stored windows, or pass the reports."
                    )
            elif windows and stored.counts["accepted"]:
                raise InputError(
                    f"{path} was stored without windows, so its reports' times are gone. Pass "
                    "the reports, or drop --window."
                )
            yield (
                KeyEpoch(key if grouping.per_key else None, epoch),
                Tally.from_stored(spec, stored),
            )


def _list_rejections(tallies: Sequence[Tally], max_rejected: float, draft: storage.Draft) -> None:
    rejected = sum(tally.rejected for tally in tallies)
    if not rejected:
        return
    total = sum(tally.counts.total() for tally in tallies)
    if rejected / total > max_rejected:
        reasons = Counter(rejection.reason for rejection in load_rejections(draft.scratch))
        first = min(load_rejections(draft.scratch))
        mend = (
            "--window needs reports with a time, as `randomise --time-column` makes"
            if reasons.most_common(1)[0][0] == "no time"
            else "Mend the devices that sent them"
        )
        raise InputError(
            f"{rejected:,} of {total:,} reports were rejected, over the limit of "
            f"{100 * max_rejected:g}% "
            f"({', '.join(f'{reason}: {count:,}' for reason, count in reasons.most_common())}). "
            f"The first is in {first.source}, record {first.record} of the block at byte "
            f"{first.block_offset:,}. {mend}, or raise --max-rejected."
        )
    rows = sorted(load_rejections(draft.scratch))
    with draft.create("rejected.csv") as file:
        write_csv(file, ("file", *Rejection._fields[1:]), rows)
    note(f"rejected {counted(rejected, 'report')}; rejected.csv says where and why.")
