"""One of the secure sum's two aggregators, as two pipelines of its own."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam

from ...core.arrays import Rows, among, slices
from ...core.entropy import optional_seed
from ...core.errors import InputError
from ...counting import wire
from ...federated import entries
from ...federated.client import require_spec
from ...federated.count_sketch import require_round
from ...federated.id_lists import IdList, agree, digest, read_lists, require_batch
from ...federated.keys import create_keys
from ...federated.receipts import Receipt
from ...federated.round_sum import RoundSum, load_sum
from ...federated.share_files import write_messages
from ...federated.shares import record_bytes
from ...federated.spec import FederatedSpec
from ...storage.files import PathLike, located, write_atomically
from ...storage.ledger import Ledger
from ..elements import loaded
from ..io.file_systems import absolute, match_files
from ..io.read_reports import SPLIT_BYTES, split_file
from .aggregator_home import Home
from .federated import TableFn, in_rounds, publish
from .release import Release

_REOPENED_AT_ONCE = 2**12
# About the most that one task of `receive` opens.
_TASK_BYTES, _TASK_SHARES, _TASK_FILES = 8 * SPLIT_BYTES, 2**14, 2**6

_Task = Callable[[], Any]


class Aggregator:
    """Sums one share of every client's table, and adds its own noise. Two parties each run one.

    In each round both `receive` their shares, swap id lists, and `answer`. A job graph holds the
    home's path and never the key: each worker reads that itself.

    Args:
        spec: the published spec, which must name this aggregator's public key.
        home: its private folder, which `Aggregator.create` made, on a disk or in a bucket that
            every worker sees. It holds the secret key and every answer. Never restore an old copy
            of it, which would answer a round again.
    """

    def __init__(self, spec: FederatedSpec | PathLike, home: PathLike) -> None:
        self.home = Home.of(require_spec(loaded(spec)), located(home))

    @staticmethod
    def create(home: PathLike) -> str:
        """Makes a new home with a key pair, and gives the public key for the spec."""
        return create_keys(located(home))

    @property
    def role(self) -> str:
        """`leader` or `helper`."""
        return self.home.role

    def store(self, messages: Iterable[bytes], path: PathLike) -> int:
        """Writes devices' messages as a file for `receive`. Gives how many had another shape."""
        with write_atomically(path) as file:
            return write_messages(file, self.home.spec, self.role, messages)

    def receive(
        self, files: PathLike | Iterable[PathLike], *, round: int, id_list: PathLike
    ) -> beam.PTransform:
        """Opens and sums a round's shares, and writes the ids that it can use, for both parties.

        It spends no privacy, and may be run again with more files. Keep them until the answer.
        """
        patterns = [files] if isinstance(files, str | os.PathLike) else files
        paths = list(map(absolute, match_files(patterns)))
        return _Receive(self.home, paths, require_round(round), str(located(id_list)))

    def answer(
        self, id_lists: Iterable[PathLike], *, ledger: Ledger | None = None, seed: int | None = None
    ) -> beam.PTransform:
        """Gives this party's noisy sum of the reports that are in both id lists.

        Building the pipeline fixes the shares that it sums, whatever is received later. A round is
        answered once: any later request gets the stored answer. A ledger is charged once for all
        of a spec's rounds. `seed` is only for simulated shares.
        """
        lists = read_lists(self.home.spec, id_lists)
        return _Answer(self.home, lists, ledger, optional_seed(seed))


class _Receive(beam.PTransform):
    def __init__(self, home: Home, paths: list[str], round: int, id_list: str) -> None:
        super().__init__(f"Receive round {round} as {home.role}")
        self._home, self._paths, self._round, self._id_list = home, paths, round, id_list

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        home, round = self._home, self._round
        names = map(os.fsencode, self._paths)  # Beam cannot encode text that is not UTF-8.
        files = zip(enumerate(names), home.checked_sizes(self._paths), strict=True)
        task_bytes = min(_TASK_BYTES, _TASK_SHARES * record_bytes(home.spec, home.role))
        both = beam.combiners.TupleCombineFn(TableFn(), beam.combiners.ToListCombineFn())
        return (
            begin
            | "Ranges of files" >> beam.Create(_ranges_by_task(files, task_bytes))
            | "Open" >> beam.Map(home.open_ranges, round)
            | "Sum" >> beam.CombineGlobally(both).without_defaults()
            | "List" >> beam.Map(home.keep_receipt, self._paths, self._id_list)
        )


def _ranges_by_task(files: Iterable[Any], task_bytes: int) -> list[list[Any]]:
    """Splits large files and gathers small ones, since each task stores one part of the receipt."""
    tasks: list[list[Any]] = []
    room = 0
    for file in files:
        for piece in split_file(file, task_bytes):
            if room <= 0 or len(tasks[-1]) == _TASK_FILES:
                tasks.append([])
                room = task_bytes
            tasks[-1].append(tuple(piece))
            room -= piece.stop - piece.start
    return tasks


class _Answer(beam.PTransform):
    def __init__(
        self, home: Home, lists: dict[str, IdList], ledger: Ledger | None, seed: int | None
    ) -> None:
        self._round = lists[home.role].round
        super().__init__(f"Answer round {self._round} as {home.role}")
        self._home, self._ledger, self._seed = home, ledger, seed
        self._own_digest, self._batch = digest(lists[home.role].ids), agree(lists)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        home, spec, round = self._home, self._home.spec, self._round
        if home.answer_path(round).exists():
            stored = begin | beam.Create([partial(load_sum, home.answer_path(round))])
            return stored | "Load" >> beam.Map(lambda load: _after_answering(load(), home))
        require_batch(spec, len(self._batch), f"Round {round}")
        spec.require_room(len(self._batch), f"Round {round}")
        receipt = home.receipt_for(round, self._own_digest)
        accepted, rejected = entries.judge(receipt.pieces, self._batch)
        if len(accepted) != len(self._batch) or (rejected["file"] >= len(receipt.files)).any():
            raise home.damaged_receipt(round)
        simulated = sum(map(_simulated, receipt.pieces)) - _simulated(rejected)
        if self._seed is not None and simulated < len(accepted):
            raise InputError(
                f"Round {round} has real shares, and noise from a seed would not protect them. "
                "Remove the seed."
            )
        tasks = begin | "Tasks" >> beam.Create(_tasks(home, round, receipt, accepted, rejected))
        tables = in_rounds(tasks | "Run" >> beam.FlatMap(_run))
        release = Release(
            tables,
            spec.privacy_loss,
            f"secure sum of spec {spec.storage_name}",
            home.journal,
            self._ledger,
            resume=True,
        )
        facts: dict[str, Any] = {
            "source": home.role,
            "simulated": simulated > 0,
            "left_out": entries.left_out(rejected),
            "batch": digest(self._batch),
            "accounting": f"The {home.role} says: {release.accounting}" if self._ledger else "",
        }
        answers = publish(release, tables, spec, self._seed, **facts)
        return answers | "Tidy" >> beam.Map(_after_answering, home)


def _simulated(some: Rows) -> int:
    return int((some["flags"] & wire.SIMULATED != 0).sum())


def _tasks(
    home: Home, round: int, receipt: Receipt, accepted: Any, rejected: Rows
) -> list[list[_Task]]:
    """Lists of tasks for workers, whose tables add up to those of the accepted ids.

    All come from one reading of the receipt, which a later `receive` may replace. So no worker
    reads the receipt, but only parts that the job graph names by their content.
    """

    def stored(some: Rows, size: int) -> list[str]:
        return [home.store_part(round, some[part].tobytes()) for part in slices(len(some), size)]

    def in_pieces(step: Any, some: Rows) -> list[list[_Task]]:
        parts = stored(some, _REOPENED_AT_ONCE)
        return [[partial(step, part, round, receipt.files)] for part in parts]

    surplus = entries.surplus(rejected)
    # This gives no table. As an input of the sum, it runs before the draw.
    listing = partial(home.list_rejected, round, receipt.files, stored(rejected, _TASK_SHARES))
    if receipt.version == 1 and len(surplus):
        # It has no digests to show that what is taken out is what was put in.
        (whole,) = receipt.pieces
        wanted = whole[(whole["verdict"] == entries.ACCEPTED) & among(whole["id"], accepted)]
        return [[listing], *in_pieces(partial(home.add_up, version=1), wanted)]
    shares = len(accepted) + len(surplus)
    sealed = home.store_part(round, receipt.sealed_sum)
    summed = partial(home.open_sum, sealed, round, receipt.version, shares)
    return [[listing, summed], *in_pieces(home.take_out, surplus)]


def _run(tasks: list[_Task]) -> Iterator[Any]:
    return (table for task in tasks if (table := task()) is not None)


def _after_answering(answer: RoundSum, home: Home) -> RoundSum:
    home.forget_receipts(answer.round)
    return answer
