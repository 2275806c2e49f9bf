"""BLENDER's two pipelines: one publishes a head list, and one blends the clients' reports."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, cast

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from ...blender.head_list import HeadList
from ...blender.listing import is_table
from ...blender.query import HeadListQuery
from ...blender.records import as_block, summed
from ...blender.result import Blended
from ...catalogue import load_spec
from ...core.errors import InputError
from ...core.reports import Reports
from ...core.values import is_many
from ...counting.estimates import require_confidence
from ...counting.window_sums import WindowSum
from ...storage.files import PathLike
from ...storage.ledger import Ledger
from ..batch import GatherInLists
from ..coders import Under
from ..counting.combine import TallyReports
from ..elements import loaded
from ..hints import typed
from ..row_input import as_record
from ..transform import ADDENDS, Transform
from .release import ReleaseTransform


class PublishHeadList(ReleaseTransform):
    """Gives one `HeadList`, from the opt-in users' records. They must be bounded and unwindowed.

    An element is a (query, item) pair or a list of them; a pandas or Arrow table; or a dict with
    "query", "item" and perhaps "count" and "user", each one or an array. Without "user", each
    record is one user's only one. The workers see them raw, and are trusted; the one that releases
    holds every distinct record in memory. Building the pipeline charges the ledger, once.

    Args:
        query: what to release.
        journal: a new folder, on a disk or in a bucket, that every worker sees. It keeps the one
            draw across retries, as `all.json`, which `load_spec` reads.
        ledger: the budget to charge.
        seed: makes the run repeatable and marks it a simulation.
        input_id: names the input, as its SHA-256 would. A pipeline that is built again with the
            same arguments then resumes the journal, with no second charge or draw.
    """

    def __init__(
        self,
        query: HeadListQuery,
        journal: PathLike,
        *,
        ledger: Ledger | None = None,
        seed: int | None = None,
        input_id: str | None = None,
    ) -> None:
        if not isinstance(query, HeadListQuery):
            raise InputError(f"Expected a HeadListQuery, not a {type(query).__name__}.")
        super().__init__(query, journal, ledger, seed, input_id)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        if not (elements.is_bounded and isinstance(elements.windowing.windowfn, GlobalWindows)):
            raise InputError(
                "A head list takes one record from each user, so its input must be bounded and "
                "without windows. Run one pipeline for each period."
            )
        release, load = self._release(elements), cast(Any, load_spec)
        blocks = (
            elements
            | GatherInLists(False, partial(as_record, ["query", "item"]))
            | "Read" >> beam.FlatMap(_as_blocks)
        )
        gathered = blocks | "Gather" >> beam.combiners.ToList()
        published = release.publish(gathered, partial(_draw, self._query, self._seed), load)
        return typed(published, HeadList)


class Blend(Transform):
    """Gives one `Blended` for each pane of each window, from clients' reports or tallies.

    Spends no privacy. Without windows, empty input gives the opt-in users' estimates alone. A
    report that was made for another head list is rejected and counted.

    Args:
        head_list: the list that the clients reported against.
        confidence: the level of the intervals.
        deduplicate: whether a report that is delivered twice, with one id, counts only once.
    """

    def __init__(
        self, head_list: HeadList | PathLike, *, confidence: float = 0.95, deduplicate: bool = False
    ) -> None:
        super().__init__(ADDENDS)
        head_list = loaded(head_list)
        if not isinstance(head_list, HeadList):
            raise InputError(
                f"Expected a HeadList, not a {type(head_list).__name__}. Read one with load_spec."
            )
        _ = head_list.opt_in_group  # Refuses a list without counts now, and not in a worker.
        self._head_list, self._confidence = head_list, require_confidence(confidence)
        self._tally = TallyReports(head_list, per_key=False, deduplicate=deduplicate)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        own = reports | "Reject strays" >> beam.Map(_own, self._head_list)
        blend = beam.Map(_blend, self._head_list, self._confidence)
        return typed(own | self._tally | "Blend" >> blend, Under((Blended,), self._head_list))


def _draw(
    query: HeadListQuery, seed: int | None, blocks: list[Any], window: str, accounting: str
) -> HeadList:
    return query.draw(blocks, seed, accounting)


def _as_blocks(batch: Any) -> Iterator[Any]:
    singles = []
    for element in batch[1]:
        if isinstance(element, Mapping) and any(map(is_many, element.values())):
            size = max(len(cells) for cells in element.values() if is_many(cells))
            element = {k: v if is_many(v) else [v] * size for k, v in element.items()}
        elif not (is_many(element) or is_table(element)):
            singles.append(element)
            continue
        if len(block := as_block(element)):
            yield summed([block])
    if singles:
        yield summed([as_block(singles)])


def _own(reports: Any, head_list: HeadList) -> Any:
    if isinstance(reports, Reports) and reports.fingerprint != head_list.fingerprint:
        nothing = np.empty(0, head_list.payload_dtype)
        return Reports(head_list.fingerprint, nothing, rejected=len(reports) + reports.rejected)
    return reports


def _blend(total: Any, head_list: HeadList, confidence: float) -> Any:
    return head_list.blend(total.tally if isinstance(total, WindowSum) else total, confidence)
