"""The `estimate` job: report files and stored tallies become one tally, through Beam."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems

from beam_ldp.analysis.result_files import defuse, write_csv
from beam_ldp.beam import TallyFn, storage
from beam_ldp.beam.read import ReadBlocks
from beam_ldp.core import tally_format
from beam_ldp.core.errors import InputError
from beam_ldp.core.report_files import Rejection
from beam_ldp.core.spec import Mechanism
from beam_ldp.core.tally import Tally

from .console import counted, note
from .runner import running


@dataclass(frozen=True)
class Engine:
    runner: str = "local"
    arguments: Sequence[str] = ()


def parse_share(text: str) -> float:
    """Reads `--max-rejected`: 1% or 0.01."""
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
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
    paths = storage.match_files(inputs)
    with ThreadPoolExecutor(16) as pool:
        stored = dict(zip(paths, pool.map(_is_tally_file, paths), strict=True))
    report_files = [path for path in paths if not stored[path]]
    tally_files = [path for path in paths if stored[path]]
    with running(engine.runner, engine.arguments) as pipeline:
        build(pipeline, spec, report_files, tally_files, draft.scratch)

    fresh = _load(spec, draft.scratch, "fresh") if report_files else Tally.empty(spec)
    earlier = _load(spec, draft.scratch, "stored") if tally_files else Tally.empty(spec)
    if fresh.rejected:
        # Stored tallies met their own run's limit, so only new reports are judged.
        _require_few_rejected(fresh, max_rejected, draft.scratch)
        rows = ((defuse(source), *rest) for source, *rest in sorted(_rejections(draft.scratch)))
        with draft.create("rejected.csv") as file:
            write_csv(file, ("file", *Rejection._fields[1:]), rows)
        note(f"rejected {counted(fresh.rejected, 'report')}; rejected.csv says where and why.")
    return fresh + earlier


def build(
    pipeline: beam.Pipeline,
    spec: Mechanism,
    report_files: Sequence[str],
    tally_files: Sequence[str],
    scratch: str,
) -> None:
    """Writes into `scratch` one tally of the reports, one of the tallies, and the rejections."""
    sources = {}
    if tally_files:
        sources["stored"] = (
            pipeline | beam.Create(tally_files) | "Read tallies" >> beam.Map(_read_tally, spec)
        )
    if report_files:
        sources["fresh"], rejections = pipeline | ReadBlocks(report_files, spec, timestamps=False)
        _ = rejections | "Store rejections" >> beam.Map(_store_rejections, scratch)
    for kind, source in sources.items():
        _ = (
            source
            | f"Tally {kind}" >> beam.CombineGlobally(TallyFn(spec))
            | f"Store {kind}" >> beam.Map(_store, scratch, kind)
        )


def _store_rejections(rejections: Any, scratch: str) -> None:
    """Names the file after its first rejection, so that a retry overwrites it."""
    name = hashlib.sha256(json.dumps(rejections[0]).encode()).hexdigest()
    with storage.create(scratch, f"rejected-{name}") as file:
        file.write(json.dumps(rejections).encode())


def _is_tally_file(path: str) -> bool:
    with storage.open_avro(path) as reader:
        return reader.has_schema(tally_format.SCHEMA)


def _read_tally(path: str, spec: Mechanism) -> Tally:
    with storage.open_avro(path) as reader:
        return Tally._read(spec, reader)


def _store(tally: Any, scratch: str, kind: str) -> None:
    with storage.create(scratch, kind) as file:
        file.write(tally.to_bytes())


def _load(spec: Mechanism, scratch: str, kind: str) -> Tally:
    with storage.open_file(FileSystems.join(scratch, kind)) as file:
        return Tally.from_bytes(spec, file.read())


def _rejections(scratch: str) -> Iterator[Rejection]:
    for path in storage.files_in(scratch, "rejected"):
        with storage.open_file(path) as file:
            yield from (Rejection(*fields) for fields in json.load(file))


def _require_few_rejected(tally: Tally, max_rejected: float, scratch: str) -> None:
    total = tally.n + tally.rejected
    if tally.rejected / total <= max_rejected:
        return
    reasons = Counter(rejection.reason for rejection in _rejections(scratch))
    first = min(_rejections(scratch))
    raise InputError(
        f"{tally.rejected:,} of {total:,} reports were rejected, over the limit of "
        f"{100 * max_rejected:g}% "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in reasons.most_common())}). The "
        f"first is in {first.source}, record {first.record} of the block at byte "
        f"{first.block_offset:,}. Mend the devices that sent them, or raise --max-rejected."
    )
