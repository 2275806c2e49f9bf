"""The release step: the one place in a pipeline where central noise is drawn."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    IntervalWindow,
    SlidingWindows,
    TimestampCombiner,
)

from ...core.central.budget import Loss
from ...core.entropy import optional_seed
from ...core.errors import InputError
from ...storage.buckets import in_bucket
from ...storage.files import Location, PathLike, relative
from ...storage.journal import CLAIM, Journal
from ...storage.ledger import Ledger, charge, new_token, require_ledger
from ...storage.store import Store
from ..elements import upstream
from ..io.endless import require_streaming_runner
from ..io.file_systems import absolute, is_local
from ..transform import RAW_VALUES, Transform


class Storable(Protocol):
    def to_json(self) -> bytes: ...

    def __len__(self) -> int: ...


def releases_per_record(collection: beam.PCollection) -> int:
    """In how many windows a record is. Refuses any that could fire twice or follow the data."""
    require_streaming_runner(collection)
    windowing = collection.windowing
    windowfn = windowing.windowfn
    if type(windowfn) not in (GlobalWindows, FixedWindows, SlidingWindows):
        raise InputError(
            f"{type(windowfn).__name__} could depend on the records. Use fixed or sliding windows."
        )
    if windowing.triggerfn not in (trigger.DefaultTrigger(), trigger.AfterWatermark()):
        raise InputError("This trigger could release a window twice. Use the default trigger.")
    if windowing.allowed_lateness != 0:
        raise InputError("Late records would release a window again. Set allowed_lateness to 0.")
    if windowing.timestamp_combiner != TimestampCombiner.OUTPUT_AT_EOW:
        raise InputError("This timestamp_combiner would show a record's time. Use the default one.")
    if isinstance(windowfn, GlobalWindows) and not collection.is_bounded:
        raise InputError("A stream needs fixed or sliding windows. Apply WindowInto first.")
    _require_no_earlier_copies(collection)
    if isinstance(windowfn, SlidingWindows):
        return math.ceil(windowfn.size.micros / windowfn.period.micros)
    return 1


def _require_no_earlier_copies(collection: beam.PCollection) -> None:
    """Sliding windows copy a record. Copies outlive a new WindowInto, and a Flatten hides them."""
    last = collection.windowing.windowfn
    for step in upstream(collection):
        for source in step.inputs:
            windowfn = source.windowing.windowfn if isinstance(source, beam.PCollection) else None
            is_replaced = isinstance(step.transform, beam.WindowInto) or windowfn != last
            if isinstance(windowfn, SlidingWindows) and is_replaced:
                raise InputError(
                    "Earlier sliding windows have copied these records, which would be "
                    "released more often than is charged. Apply windows once, last."
                )


@dataclass(frozen=True)
class PaidRelease:
    """Has a pipeline publish one draw for each window, under a charge that has been made.

    A retry or a replayed bundle draws again. So each draw is offered to a journal that keeps only
    a window's first, and what goes downstream is read back from there.

    Attributes:
        accounting: the privacy statement's sentences on what was spent.
        prefix: begins the draws' names, where one charge pays for several pipelines.
    """

    journal: Journal
    accounting: str
    prefix: str = ""

    def publish(
        self,
        summaries: beam.PCollection,
        draw: Callable[[Any, str, str], Storable],
        load: Callable[[Location], Storable],
    ) -> beam.PCollection:
        """`draw` takes a window's summary, the window's name and `accounting`."""
        return summaries | "Release" >> beam.FlatMap(_publish_once, self, draw, load)

    def holds(self, window: Any = None) -> bool:
        return self.journal.holds(self.entry(window).name)

    def entry(self, window: Any = None) -> Location:
        return self.journal.store.path(self.prefix + entry_name(window))


class Release(PaidRelease):
    """Refuses, or charges a ledger for one pipeline, before the pipeline reads anything.

    A used journal is refused, unless it was begun with the same `facts`, which must name the input
    and all that shapes the draws. With `resume`, any earlier pipeline may have begun the journal,
    and the purpose is paid for once.
    """

    def __init__(
        self,
        records: beam.PCollection,
        loss: Loss,
        purpose: str,
        journal: PathLike,
        ledger: Ledger | None,
        resume: bool = False,
        facts: Mapping[str, Any] | None = None,
    ) -> None:
        overlap = releases_per_record(records)
        if not (is_local(os.fspath(journal)) or in_bucket(journal)):
            raise InputError(
                f"{journal} cannot promise to keep only a first draw. Put the journal on a local "
                "disk, S3, GCS, or an NFS share that every worker mounts."
            )
        store, loss = Store(absolute(os.fspath(journal))), loss.times(overlap)
        if resume:
            store.keep(CLAIM, bytes)
            claimed, accounting = Journal(store, ""), charge(ledger, loss, purpose)
        else:
            windows = {
                name: getattr(records.windowing.windowfn, name).micros
                for name in ("size", "period", "offset")
                if hasattr(records.windowing.windowfn, name)
            }
            facts = {**(facts or {"input_id": new_token()}), "windows": windows}
            claimed = _claim(store, facts, ledger)
            try:
                accounting = claimed.charge(ledger, loss, purpose)
            except InputError:
                claimed.cancel(ledger)
                raise
        if overlap > 1:
            accounting = (
                f"That is for each window. A record is in {overlap} of them, so it loses "
                f"{loss} in all. {accounting}"
            )
        super().__init__(claimed, accounting)


class ReleaseTransform(Transform):
    """A transform that answers a query with central noise, and charges for it as it is built."""

    def __init__(
        self,
        query: Any,
        journal: PathLike,
        ledger: Ledger | None,
        seed: int | None,
        input_id: str | None,
    ) -> None:
        super().__init__(RAW_VALUES)
        self._query, self._journal, self._ledger = query, journal, ledger
        self._seed = optional_seed(seed)
        self._facts = rerun_facts(input_id, query, self._seed)
        self._paid: PaidRelease | None = None

    def paid_by(self, release: PaidRelease) -> Self:
        """For a command, which charges the ledger itself so that it can refund a failed run."""
        self._paid = release
        return self

    def _release(self, records: beam.PCollection) -> PaidRelease:
        loss, purpose = self._query.privacy_loss, self._query.purpose
        return self._paid or Release(
            records, loss, purpose, self._journal, self._ledger, facts=self._facts
        )


def rerun_facts(input_id: str | None, query: Any, seed: int | None) -> dict[str, Any] | None:
    """What a transform's rerun must repeat, if its caller has named the input."""
    if input_id is None:
        return None
    if not isinstance(input_id, str) or not input_id:
        raise InputError("input_id must be text that names the input, such as its SHA-256.")
    # Defaults are left out, so that a journal still resumes once a parameter has been added.
    given = {f.name: value for f in fields(query) if (value := getattr(query, f.name)) != f.default}
    return {"input_id": input_id, "seed": seed, **json.loads(json.dumps(given, default=repr))}


def _claim(store: Store, facts: Mapping[str, Any], ledger: Ledger | None) -> Journal:
    if ledger is not None:
        facts = {**facts, "ledger": relative(require_ledger(ledger).path, store.folder)}
    journal = Journal.claim(store, facts)
    if changed := journal.differences(facts):
        raise InputError(
            f"{store.folder} is the journal of another release, which differs in "
            f"{', '.join(changed)}. Name a new folder, or resume that release with its input_id."
        )
    if journal.is_cancelled:  # An earlier run stopped in the middle of its refund.
        journal.cancel(ledger)
        return _claim(store, facts, ledger)
    return journal


def entry_name(window: Any) -> str:
    windowed = isinstance(window, IntervalWindow)
    return f"{window.start.micros}_{window.end.micros}.json" if windowed else "all.json"


def _publish_once(
    summary: Any, release: PaidRelease, draw: Any, load: Any, window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    path, name = release.entry(window), entry_name(window).removesuffix(".json")
    release.journal.draw(path.name, lambda: draw(summary, name, release.accounting).to_json())
    result = load(path)
    # A window without records gives nothing, so one with nothing to show must give nothing too.
    if len(result) or not isinstance(window, IntervalWindow):
        yield result
