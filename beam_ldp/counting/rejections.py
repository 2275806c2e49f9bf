"""The limit on how many reports a run may reject."""

from collections import Counter
from collections.abc import Sequence

from ..core.errors import InputError
from .report_files import Rejection


def require_few(rejections: Sequence[Rejection], total: int, max_rejected: float) -> None:
    """Refuses a run that rejected more than the share `max_rejected` of the reports in its files."""
    if not rejections or len(rejections) / total <= max_rejected:
        return
    reasons = Counter(rejection.reason for rejection in rejections).most_common()
    first = min(rejections)
    mend = (
        "--window needs reports with a time, as `randomise --time-column` makes"
        if reasons[0][0] == "no time"
        else "Mend the devices that sent them"
    )
    raise InputError(
        f"{len(rejections):,} of {total:,} reports were rejected, over the limit of "
        f"{100 * max_rejected:g}% "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in reasons)}). "
        f"The first is in {first.source}, record {first.record} of the block at byte "
        f"{first.block_offset:,}. {mend}, or raise --max-rejected."
    )
