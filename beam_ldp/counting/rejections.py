"""The limit on how many reports a run may reject, and the list of those that it did."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..core.errors import InputError
from ..results.folder import Create
from ..results.table_files import write_csv
from .report_files import Rejection

REJECTIONS_FILE = "rejected.csv"


def require_few(rejections: Sequence[Rejection], total: int, max_rejected: float) -> None:
    """Refuses a run that rejected more than the share `max_rejected` of its reports."""
    if not rejections or len(rejections) / total <= max_rejected:
        return
    reasons = Counter(rejection.reason for rejection in rejections).most_common()
    first = min(rejections)
    mend = (
        "--window needs reports with a time, and so do --from and --to. Use those that "
        "`randomise --time-column` makes"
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


def write_rejections(create: Create, rejections: Iterable[Rejection]) -> None:
    if rows := sorted(rejections):
        with create(REJECTIONS_FILE) as file:
            write_csv(file, ("file", *Rejection._fields[1:]), rows)
