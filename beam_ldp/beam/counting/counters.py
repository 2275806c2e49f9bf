"""Beam's counters. They are exact, so they count only reports that are already randomised."""

from typing import Any

from apache_beam.metrics import Metrics

from ...core.reports import Reports
from ...counting.tally import Tally
from ...counting.tally_format import COUNTERS

_COUNTERS = {name: Metrics.counter("beam_ldp", name) for name in COUNTERS}


def count(part: Any) -> None:
    """Adds a block or a tally. Call it where each report passes once, whatever the windows."""
    if isinstance(part, Reports):
        _COUNTERS["accepted"].inc(len(part))
        _COUNTERS["rejected"].inc(part.rejected)
    elif isinstance(part, Tally):
        for name, counter in _COUNTERS.items():
            counter.inc(part.counts[name])
