"""Summing epochs into windows, and asking the same question of each window."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.times import EARLIEST
from ..results.result import Section
from .epochs import Addend, KeyEpoch, epochs_by_window, sum_by_key
from .estimates import Estimates
from .mechanism import Mechanism
from .tally import Tally
from .tally_format import Stored
from .windows import Windows, bounds

# What a job makes of a tally. Workers may call it, so it must pickle.
Readout = Callable[[Tally], Estimates]
Tallies = Mapping[KeyEpoch, Tally]


@dataclass(frozen=True)
class WindowSum:
    """A window's tally, and its epochs that no earlier window holds.

    Windows may overlap, but their new epochs never do, so those are what an output folder stores.
    """

    tally: Tally
    new_epochs: list[Stored] | None
    # Where there are no epochs, the numbers of those reports that no earlier window holds.
    new_counts: dict[str, int] | None = None

    def read_out(self, readout: Readout) -> Estimates:
        return replace(readout(self.tally), new_epochs=self.new_epochs, new_counts=self.new_counts)


def is_new(windows: Windows, start: int, epoch: int) -> bool:
    """Whether the window that begins at `start` is the first to hold an epoch."""
    return epoch >= start + windows.size - windows.every


def stored_epoch(windows: Windows, epoch: int, tally: Tally) -> Stored:
    has_time = epoch + windows.epoch_seconds > EARLIEST
    return tally.to_stored(None, bounds(epoch, windows.epoch_seconds) if has_time else None)


def tally_by_epoch(
    spec: Mechanism, parts: Iterable[tuple[KeyEpoch, Addend]]
) -> dict[KeyEpoch, Tally]:
    tallies: dict[KeyEpoch, Tally] = {}
    for place, part in parts:
        if place not in tallies:
            tallies[place] = Tally.empty(spec)
        if isinstance(part, Tally):
            tallies[place].merge(part)
        else:
            tallies[place].add(part)
    return tallies


def sum_window(
    spec: Mechanism, windows: Windows, start: int, tallies: Tallies, places: list[KeyEpoch]
) -> list[tuple[str | None, WindowSum]]:
    """One window's sum for each key, without Beam. `places` are the epochs in the window."""
    sums = {key: (tally, list[Stored]()) for key, tally in sum_by_key(spec, tallies, places)}
    for place in places:
        if place.epoch is not None and is_new(windows, start, place.epoch):
            sums[place.key][1].append(stored_epoch(windows, place.epoch, tallies[place]))
    return [(key, WindowSum(*both)) for key, both in sums.items()]


def all_sections(
    spec: Mechanism, tallies: Tallies, windows: Windows | None, readout: Readout
) -> list[Section]:
    """A result for each key and window, without Beam. Those that have no window come first."""
    timeless = sum_by_key(spec, tallies, [place for place in tallies if place.epoch is None])
    sections = [Section(readout(tally), key) for key, tally in timeless]
    if windows:
        sections += [
            Section(without_cells(total.read_out(readout)), key, bounds(start, windows.size))
            for start, places in epochs_by_window(windows, tallies).items()
            for key, total in sum_window(spec, windows, start, tallies, places)
        ]
    return sections


def without_cells(result: Estimates) -> Estimates:
    """A window's cells may be megabytes, and a writer needs only those of its new epochs."""
    tally = Tally.empty(result.tally.spec)
    tally.counts, tally.simulated = result.tally.counts, result.simulated
    if metrics := getattr(result, "metrics", None):
        parts: Any = {"metrics": {name: without_cells(own) for name, own in metrics.items()}}
        return replace(result, tally=tally, **parts)
    return replace(result, tally=tally)
