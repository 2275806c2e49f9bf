"""Turns tallies of epochs into the sections and files of a result, by key and window."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from beam_ldp.core.errors import counted
from beam_ldp.counting.epochs import KeyEpoch, epochs_by_window, sum_by_key
from beam_ldp.counting.estimates import Estimates, report_counts, tally_file
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally
from beam_ldp.counting.tally_format import Window
from beam_ldp.counting.windows import Windows, bounds
from beam_ldp.results.folder import Create, write_folder
from beam_ldp.results.result import Section

from ...engines.grouping import Readout

Tallies = Mapping[KeyEpoch, Tally]


def all_sections(
    spec: Mechanism, tallies: Tallies, windows: Windows | None, readout: Readout
) -> list[Section]:
    if windows is None:
        return window_sections(spec, tallies, tallies, None, readout)
    return [
        section
        for start, places in epochs_by_window(windows, tallies).items()
        for section in window_sections(spec, tallies, places, bounds(start, windows.size), readout)
    ]


def window_sections(
    spec: Mechanism,
    tallies: Tallies,
    places: Iterable[KeyEpoch],
    window: Window | None,
    readout: Readout,
) -> list[Section]:
    """One for each key. They keep only their tallies' counts, as the cells may be megabytes."""
    return [
        Section(replace(readout(tally), tally=totals(spec, [tally])), key, window)
        for key, tally in sum_by_key(spec, tallies, places)
    ]


def totals(spec: Mechanism, tallies: Iterable[Tally]) -> Tally:
    """The sum of the tallies' counts, with no cells."""
    total = Tally.empty(spec)
    for tally in tallies:
        total.counts.update(tally.counts)
        total.simulated |= tally.simulated
    return total


def described(total: Tally) -> str:
    others = [f"{n:,} {name}" for name, n in total.counts.items() if n and name != "accepted"]
    return ", ".join([counted(total.n, "report"), *others])


def write_sections(
    create: Create,
    sections: Sequence[Section],
    total: Tally,
    stored: Tallies,
    windows: Windows | None,
) -> dict[str, Any]:
    """Writes a result whose tally.avro holds epochs, which never overlap, and gives its summary."""
    places = sorted(stored, key=lambda place: (place.epoch or 0, place.key or ""))
    records = [
        stored[place].to_stored(
            place.key,
            bounds(place.epoch, windows.epoch_seconds)
            if windows and place.epoch is not None
            else None,
        )
        for place in places
    ]
    files = tally_file(records or [Tally.empty(total.spec).to_stored()])
    return write_folder(
        create, sections, summary=report_counts([total]), files=files, kind=Estimates
    )
