"""How reports are grouped before they are estimated, in a batch or on a stream."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from beam_ldp.core.errors import InputError
from beam_ldp.core.reports import Reports
from beam_ldp.counting.epochs import Addend, KeyEpoch, split_stored
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally
from beam_ldp.counting.windows import Windows

# What a command makes of a tally. Workers may call it, so it must pickle.
Readout = Callable[[Tally], Estimates]


@dataclass(frozen=True)
class Grouping:
    windows: Windows | None = None
    per_key: bool = False
    deduplicate: bool = False

    def split(
        self, spec: Mechanism, key: str | None, reports: Reports
    ) -> Iterator[tuple[KeyEpoch, Addend]]:
        """Sorts a block from a file into its places."""
        if self.windows is None:
            yield KeyEpoch(key, None), reports
        else:
            for epoch, part in split_stored(spec, self.windows, reports):
                yield KeyEpoch(key, epoch), part


def parse_windows(spec: Mechanism, window: str | None, every: str | None) -> Windows | None:
    if window is None:
        if every is not None:
            raise InputError("--every says how often a window starts. Give its length in --window.")
        return None
    windows = Windows(window, every=every)
    windows.require_fit(spec)
    return windows


def tally_by_place(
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
