"""The one CombineFn, which knows no mechanism."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from ...core.errors import InputError
from ...core.roles import Summable
from ...counting.tally import Tally
from ...storage.files import PathLike
from ..coders import Under
from ..elements import require_spec


class TallyFn(beam.CombineFn):
    """Sums blocks of reports, or tallies, of any spec. Draws nothing, so retries are safe."""

    def __init__(self, spec: Summable | PathLike) -> None:
        self._spec = require_spec(spec)
        self.with_output_types(Under((Tally,), self._spec))

    def create_accumulator(self) -> Tally:
        return Tally.empty(self._spec)

    def add_input(self, tally: Tally, element: Any) -> Tally:
        if isinstance(element, Tally):
            tally.merge(element)
        elif isinstance(element, tuple):
            raise InputError(
                "Got (key, reports) pairs. Pass per_key=True to estimate for each key."
            )
        else:
            tally.add(element)
        return tally

    def merge_accumulators(self, tallies: Iterable[Tally]) -> Tally:
        total = self.create_accumulator()
        for tally in tallies:  # One at a time: each may be megabytes.
            total.merge(tally)
        return total

    def extract_output(self, tally: Tally) -> Tally:
        return tally.copy()  # A later pane may add to the original.

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return _TallyCoder(self._spec)


class _TallyCoder(beam.coders.Coder):
    """Ships the stored format, which is sparse or narrow, and leaves the spec out."""

    def __init__(self, spec: Summable) -> None:
        self._spec = spec

    def encode(self, tally: Tally) -> bytes:
        return tally.to_bytes()

    def decode(self, message: bytes) -> Tally:
        return Tally.from_bytes(self._spec, message)

    def to_type_hint(self) -> type:
        return Tally
