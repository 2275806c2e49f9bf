"""One of the secure sum's two aggregators, as two pipelines of its own."""

import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np

from ...core.arrays import Rows
from ...core.entropy import optional_seed
from ...core.errors import InputError
from ...counting import wire
from ...federated import receipts
from ...federated.client import require_spec
from ...federated.count_sketch import require_round
from ...federated.keys import create_keys
from ...federated.round_sum import RoundSum, load_sum
from ...federated.share_files import write_messages
from ...federated.spec import FederatedSpec
from ...storage.files import PathLike, anchored, write_atomically
from ...storage.ledger import Ledger
from ..io.file_systems import absolute, match_files
from ..io.read_reports import SPLIT_BYTES, split_file
from .aggregator_home import Home
from .federated import TableFn, in_rounds, publish
from .release import Release

_REOPENED_AT_ONCE = 2**12


class Aggregator:
    """Sums one share of every client's table, and adds its own noise. Two parties each run one.

    In each round both `receive` their shares, swap id lists, and `answer`. A job graph holds the
    home's path and never the key: each worker reads that itself.

    Args:
        spec: the published spec, which must name this aggregator's public key.
        home: the folder that `Aggregator.create` made, on a local disk or NFS that every worker
            sees. It holds the secret key and every answer. Never restore an old copy of it, which
            would answer a round again.
    """

    def __init__(self, spec: FederatedSpec, home: PathLike) -> None:
        self._home = Home.of(require_spec(spec), anchored(home))

    @staticmethod
    def create(home: PathLike) -> str:
        """Makes a new home with a key pair, and gives the public key for the spec."""
        return create_keys(anchored(home))

    @property
    def role(self) -> str:
        """`leader` or `helper`."""
        return self._home.role

    def store(self, messages: Iterable[bytes], path: PathLike) -> int:
        """Writes devices' messages as a file for `receive`. Gives how many had another shape."""
        with write_atomically(path) as file:
            return write_messages(file, self._home.spec, self.role, messages)

    def receive(
        self, files: PathLike | Iterable[PathLike], *, round: int, id_list: PathLike
    ) -> beam.PTransform:
        """Opens and sums a round's shares, and writes the ids that it can use, for both parties.

        It spends no privacy, and may be run again with more files. Keep them until the answer.
        """
        patterns = [files] if isinstance(files, str | os.PathLike) else files
        paths = list(map(absolute, match_files(patterns)))
        return _Receive(self._home, paths, require_round(round), str(anchored(id_list)))

    def answer(
        self, id_lists: Iterable[PathLike], *, ledger: Ledger | None = None, seed: int | None = None
    ) -> beam.PTransform:
        """Gives this party's noisy sum of the reports that are in both id lists.

        Building the pipeline fixes the shares that it sums, whatever is received later. A round is
        answered once: any later request gets the stored answer. A ledger is charged once for all
        of a spec's rounds. `seed` is only for simulated shares.
        """
        lists = receipts.read_lists(self._home.spec, id_lists)
        return _Answer(self._home, lists, ledger, optional_seed(seed))


class _Receive(beam.PTransform):
    def __init__(self, home: Home, paths: list[str], round: int, id_list: str) -> None:
        super().__init__(f"Receive round {round} as {home.role}")
        self._home, self._paths, self._round, self._id_list = home, paths, round, id_list

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        home, round = self._home, self._round
        names = map(os.fsencode, self._paths)  # Beam cannot encode text that is not UTF-8.
        files = list(zip(enumerate(names), home.checked_sizes(self._paths), strict=True))
        both = beam.combiners.TupleCombineFn(TableFn(), beam.combiners.ToListCombineFn())
        return (
            begin
            | "Files" >> beam.Create(files, reshuffle=False)
            | "Split" >> beam.FlatMap(split_file, 8 * SPLIT_BYTES)
            | "Spread" >> beam.Reshuffle()
            | "Open" >> beam.Map(home.open_range, round)
            | "Sum" >> beam.CombineGlobally(both).without_defaults()
            | "List" >> beam.Map(home.keep_receipt, self._paths, self._id_list)
        )


class _Answer(beam.PTransform):
    def __init__(
        self, home: Home, lists: dict[str, receipts.IdList], ledger: Ledger | None, seed: int | None
    ) -> None:
        self._round = lists[home.role].round
        super().__init__(f"Answer round {self._round} as {home.role}")
        self._home, self._lists, self._ledger, self._seed = home, lists, ledger, seed

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        home, spec, round = self._home, self._home.spec, self._round
        if home.answer_path(round).exists():
            stored = begin | "Stored" >> beam.Create([os.fsencode(home.answer_path(round))])
            answer = stored | "Load" >> beam.Map(lambda path: load_sum(os.fsdecode(path)))
            return answer | "Tidy" >> beam.Map(_after_answering, home)
        batch = receipts.agree(spec, self._lists)
        receipt = home.receipt_for(self._lists[home.role])
        entries = receipt.judged(batch)
        simulated = entries["flags"][entries["verdict"] == receipts.ACCEPTED] & wire.SIMULATED
        if self._seed is not None and not simulated.all():
            raise InputError(
                f"Round {round} has real shares, and noise from a seed would not protect them. "
                "Remove the seed."
            )
        tables = in_rounds(self._tables(begin, receipt, entries) | beam.Flatten())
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
            "simulated": bool(simulated.any()),
            "left_out": receipts.left_out(entries),
            "batch": receipts.digest(batch),
            "accounting": f"The {home.role} says: {release.accounting}" if self._ledger else "",
        }
        answers = publish(release, tables, spec, self._seed, **facts)
        return answers | "Tidy" >> beam.Map(_after_answering, home)

    def _tables(
        self, begin: beam.pvalue.PBegin, receipt: receipts.Receipt, entries: Rows
    ) -> list[beam.PCollection]:
        """Tables whose sum is that of the accepted entries.

        All come from one reading of the receipt, which a later `receive` may replace. So the job
        graph carries the sealed sum itself, and no worker reads the receipt.
        """
        home, round = self._home, self._round
        accepted, surplus = entries["verdict"] == receipts.ACCEPTED, receipts.surplus(entries)
        # This gives no table. As an input of the sum, it runs before the draw.
        listing = (
            begin
            | "Rejected" >> beam.Create([entries[~accepted]])
            | beam.FlatMap(_list_rejected, home, round, receipt.files)
        )
        if receipt.version == 1 and len(surplus):
            # It has no digests to show that what is taken out is what was put in.
            batch = begin | "Batch" >> _in_parts(entries[accepted])
            return [listing, batch | beam.Map(home.add_up, round, receipt.files)]
        summed = (
            begin
            | "Sealed sum" >> beam.Create([receipt.sealed_sum])
            | beam.Map(home.open_sum, round, receipt.version, int(accepted.sum()) + len(surplus))
        )
        extra = begin | "Not in the batch" >> _in_parts(surplus)
        return [listing, summed, extra | beam.Map(home.take_out, round, receipt.files)]


def _list_rejected(entries: Any, home: Home, round: int, files: Any) -> None:
    if not home.answer_path(round).exists():
        home.list_rejected(round, files, entries)


def _in_parts(entries: Rows) -> beam.PTransform:
    return beam.Create(np.split(entries, range(_REOPENED_AT_ONCE, len(entries), _REOPENED_AT_ONCE)))


def _after_answering(answer: RoundSum, home: Home) -> RoundSum:
    home.forget_receipts(answer.round)
    return answer
