"""The release step: the one place in a pipeline where central noise is drawn."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    IntervalWindow,
    SlidingWindows,
    TimestampCombiner,
)

from ..core.budget import Loss
from ..core.errors import InputError
from ..core.files import PathLike, create_once
from ..core.ledger import Ledger, charge
from .elements import upstream
from .endless import require_streaming_runner
from .storage import is_local

_CLAIM = "claimed"


class Storable(Protocol):
    def _to_json(self) -> bytes: ...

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


class Release:
    """Charges a ledger for one pipeline, and has it publish one draw for each window.

    A retry or a replayed bundle draws again. So each draw is offered to a journal that keeps only
    a window's first, and what goes downstream is read back from there.

    Attributes:
        accounting: the privacy statement's sentences on what was spent.
    """

    def __init__(
        self,
        records: beam.PCollection,
        loss: Loss,
        purpose: str,
        journal: PathLike,
        ledger: Ledger | None,
        resume: bool = False,
    ) -> None:
        """Refuses, or charges, before the pipeline reads anything.

        With `resume`, an earlier pipeline may have begun the journal, and paid for all of it.
        """
        overlap = releases_per_record(records)
        if not is_local(os.fspath(journal)):
            raise InputError(
                f"{journal} cannot promise to keep only a first draw. Put the journal on a local "
                "disk, or on an NFS share that every worker mounts."
            )
        self._journal = Path(os.path.abspath(journal))
        self._ledger = ledger
        self._charge, self.accounting = charge(ledger, loss.times(overlap), purpose, resume)
        try:
            if not create_once(self._journal / _CLAIM, b"") and not resume:
                raise InputError(f"{journal} is the journal of another release. Name a new folder.")
        except InputError:
            self.cancel()
            raise
        if overlap > 1:
            self.accounting = (
                f"That is for each window. A record is in {overlap} of them, so it loses "
                f"{loss.times(overlap)} in all. {self.accounting}"
            )

    def cancel(self) -> None:
        """Refunds the charge. Only for a release of which no draw can ever be seen."""
        if self._ledger:
            self._ledger._refund(self._charge)

    def publish(
        self,
        summaries: beam.PCollection,
        draw: Callable[[Any, str, str], Storable],
        load: Callable[[Path], Storable],
    ) -> beam.PCollection:
        """`draw` takes a window's summary, the window's name and `accounting`."""
        return summaries | "Release" >> beam.FlatMap(
            _publish_once, self._journal, draw, load, self.accounting
        )


def journal_entry(journal: Path, window: Any) -> Path:
    windowed = isinstance(window, IntervalWindow)
    return journal / (f"{window.start.micros}_{window.end.micros}.json" if windowed else "all.json")


def _publish_once(
    summary: Any,
    journal: Path,
    draw: Any,
    load: Any,
    accounting: str,
    window: Any = beam.DoFn.WindowParam,
) -> Iterator[Any]:
    if not (journal / _CLAIM).exists():
        raise InputError(
            f"A worker cannot see the journal {journal}. Put it where every worker can."
        )
    path = journal_entry(journal, window)
    if not path.exists():
        create_once(path, draw(summary, path.stem, accounting)._to_json())
    result = load(path)
    # A window without records gives nothing, so one with nothing to show must give nothing too.
    if len(result) or not isinstance(window, IntervalWindow):
        yield result
