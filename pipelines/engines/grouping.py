"""How reports are grouped before they are estimated, in a batch or on a stream."""

from dataclasses import dataclass

from beam_ldp.core.errors import InputError
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.windows import Windows


@dataclass(frozen=True)
class Grouping:
    windows: Windows | None = None
    per_key: bool = False
    deduplicate: bool = False


def parse_windows(
    spec: Mechanism, window: str | None, every: str | None, align: str | None
) -> Windows | None:
    if window is None:
        if every is not None:
            raise InputError("--every says how often a window starts. Give its length in --window.")
        if align is not None:
            raise InputError("--align says when a window starts. Give its length in --window.")
        return None
    windows = Windows(window, every=every, align=align or 0)
    windows.require_fit(spec)
    return windows
