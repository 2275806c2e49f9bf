"""An aggregator's home, which is its private folder, and the steps that read the key there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import IntervalWindow

from ...core.arrays import Rows, group_positions
from ...core.errors import InputError, visible
from ...core.limits import MAX_SHARES_PER_ROUND
from ...counting.report_files import Rejection
from ...federated import entries, id_lists, keys, receipts
from ...federated.count_sketch import ExactSum
from ...federated.id_lists import IdList
from ...federated.receipts import Receipt, StoredEntries
from ...federated.share_files import read_shares, require_shares_for
from ...federated.shares import HELPER, LEADER, Opener
from ...federated.spec import FederatedSpec
from ...results.table_files import write_csv_table
from ...storage.files import Location, write_atomically
from ..io.file_systems import files_in, open_avro, remove
from .release import entry_name


@dataclass(frozen=True)
class Home:
    """It holds paths and no secret, so it may be part of a job graph."""

    spec: FederatedSpec
    folder: Location
    role: str
    public_key: str

    @classmethod
    def of(cls, spec: FederatedSpec, folder: Location) -> "Home":
        spec.require_secure()
        public_key = keys.read_public_key(folder / keys.PUBLIC_FILE)
        role = {spec.leader_key: LEADER, spec.helper_key: HELPER}.get(public_key)
        if role is None:
            raise InputError(
                f"Spec {spec.fingerprint} does not name the key in {folder}. Pass the home of its "
                "leader or its helper."
            )
        return cls(spec, folder, role, public_key)

    @property
    def journal(self) -> Location:
        return self.folder / self.spec.storage_name

    def answer_path(self, round: int) -> Location:
        return self.journal / entry_name(IntervalWindow(round, round + 1))

    def checked_sizes(self, paths: Sequence[str]) -> list[int]:
        sizes, shares = [], 0
        for path in paths:
            with open_avro(path) as reader:
                shares += reader.size // require_shares_for(self.spec, self.role, reader)
                sizes.append(reader.size)
        if shares > MAX_SHARES_PER_ROUND:
            raise InputError(
                f"These files hold about {shares:,} shares; the limit for a round is "
                f"{MAX_SHARES_PER_ROUND:,}. Use shorter rounds."
            )
        return sizes

    def open_ranges(self, ranges: Sequence[Any], round: int) -> tuple[ExactSum, str]:
        """The sum of the shares in some byte ranges of files, and the part with their entries."""
        opener, found = self._opener(round), []
        for file, path, start, stop in ranges:
            with open_avro(os.fsdecode(path)) as reader:
                shares = read_shares(self.spec, self.role, reader, start, stop)
                found.append(entries.receive(self.spec, round, shares, opener))
            found[-1]["file"] = file
        part = self.store_part(round, b"".join(some.tobytes() for some in found))
        return ExactSum(self.spec.fingerprint, round, opener.total()), part

    def store_part(self, round: int, content: bytes) -> str:
        return receipts.store_part(self.journal, round, content)

    def keep_receipt(self, summed: Any, files: list[str], id_list: str) -> str:
        table, parts = summed
        ids, rejected = entries.judge(StoredEntries(self.journal, parts))
        left_out = entries.left_out(rejected)
        listed = IdList(self.spec.fingerprint, table.round, self.role, ids, left_out)
        sealed = keys.SUITE.encrypt(
            table.cells.astype("<u4").tobytes(),
            keys.public_key(self.public_key),
            self._context(table.round, Receipt.version),
        )
        name = _receipt_name(table.round, id_lists.digest(listed.ids))
        with write_atomically(self.journal / name) as file:
            file.write(receipts.dump_receipt(files, parts, sealed))
        with write_atomically(id_list) as file:
            file.write(listed.to_json())
        return visible(id_list)

    def receipt_for(self, round: int, ids_digest: str) -> Receipt:
        if not (self.journal / (name := _receipt_name(round, ids_digest))).exists():
            raise InputError(
                f"{self.folder} did not make this {self.role}'s id list of round {round}. "
                "Receive the round's shares here, and pass the list that that writes."
            )
        return Receipt.load(self.journal, name)

    def damaged_receipt(self, round: int) -> InputError:
        return InputError(
            f"The receipt of round {round} in {self.journal} is damaged, or of another spec. "
            "Receive the round's shares again."
        )

    def open_sum(self, part: str, round: int, version: int, shares: int) -> ExactSum:
        if (sealed := self._unless_answered(part, round)) is None:
            return ExactSum.empty(self.spec, round)
        secret = keys.read_secret_key(self.folder)
        plain = keys.unseal(sealed, secret, self._context(round, version))
        if plain is None or len(plain) != 4 * self.spec.cell_count:
            raise self.damaged_receipt(round)
        return ExactSum(self.spec.fingerprint, round, np.frombuffer(plain, "<u4"), shares)

    def add_up(self, part: str, round: int, files: Any, version: int = Receipt.version) -> ExactSum:
        """The sum of some shares that a receipt describes, read again from their files."""
        opener, some = self._opener(round), self._entries(part, round)
        for file, in_file in group_positions(some["file"]):
            with open_avro(files[file]) as reader:
                for block, in_block in group_positions(some["block"][in_file]):
                    wanted = {int(one["record"]): one for one in some[in_file[in_block]]}
                    added = sum(
                        entries.describes(wanted[number], record, opener, version)
                        and opener.add(record)
                        for _, number, record in read_shares(
                            self.spec, self.role, reader, block, block + 1
                        )
                        if number in wanted
                    )
                    if added != len(in_block):
                        raise InputError(
                            f"{files[file]} has changed since it was received. Restore it, or "
                            "receive the round's shares again."
                        )
        return ExactSum(self.spec.fingerprint, round, opener.total(), len(some))

    def take_out(self, part: str, round: int, files: Any) -> ExactSum:
        table = self.add_up(part, round, files)
        return replace(table, cells=-table.cells, clients=-table.clients)

    def rejected_path(self, round: int) -> Location:
        return self.journal / f"rejected-{round}.csv"

    def list_rejected(self, round: int, files: Sequence[str], parts: Sequence[str]) -> None:
        names = pa.array([file.encode(errors="backslashreplace").decode() for file in files])
        tables = [_rejections(self._entries(part, round), names) for part in parts]
        if self.answer_path(round).exists():
            return
        self.rejected_path(round).unlink(missing_ok=True)
        if tables:
            with write_atomically(self.rejected_path(round)) as file:
                write_csv_table(file, pa.concat_tables(tables))

    def forget_receipts(self, round: int) -> None:
        for path in files_in(str(self.journal), f"receipt-{round}-"):
            remove(path)

    def _entries(self, part: str, round: int) -> Rows:
        return receipts.as_entries(self._unless_answered(part, round) or b"")

    def _unless_answered(self, part: str, round: int) -> bytes | None:
        """Another pipeline's answer removes the parts. It is then stored, so nothing is drawn."""
        try:
            return receipts.read_part(self.journal, part)
        except InputError:
            if self.answer_path(round).exists():
                return None
            raise

    def _context(self, round: int, version: int) -> bytes:
        name = self.spec.fingerprint if version == 1 else self.spec.sha256
        return f"beam-ldp receipt {version} {name} {round}".encode()

    def _opener(self, round: int) -> Opener:
        return Opener(self.spec, self.role, round, keys.read_secret_key(self.folder))


def _rejections(rejected: Rows, names: pa.Array) -> pa.Table:
    """Each file's name and each reason is held once, however many rows have it."""
    columns = [
        pa.DictionaryArray.from_arrays(rejected["file"].astype(np.int32), names),
        rejected["block"].astype(np.int64),
        rejected["record"].astype(np.int64) + 1,
        pa.DictionaryArray.from_arrays(rejected["verdict"].astype(np.int8), entries.VERDICTS),
    ]
    return pa.table(columns, names=Rejection._fields)


def _receipt_name(round: int, ids_digest: str) -> str:
    return f"receipt-{round}-{ids_digest}.json"
