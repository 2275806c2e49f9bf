"""What every command that adds central noise shares: a ledger, and a folder written once."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from beam_ldp.beam.central.release import PaidRelease
from beam_ldp.beam.io.file_systems import Draft, is_local, nearest_folder, public_store, remove
from beam_ldp.beam.io.read_table import table_files
from beam_ldp.core.central.budget import Loss
from beam_ldp.core.errors import InputError
from beam_ldp.storage.files import (
    DRAFTS,
    RELEASE_FILE,
    anchored,
    make_folders,
    sync,
    write_atomically,
)
from beam_ldp.storage.journal import CLAIM, Journal
from beam_ldp.storage.ledger import Ledger
from beam_ldp.storage.store import Store
from beam_ldp.tables.files import TableFile

from ...console import say
from .private_folder import held, scratch_for

# A rerun may change these. The tables count by their content, and not by their names.
_FREE_ARGUMENTS = {"output", "scratch", "runner", "shards", "ledger", "budget"}
_TABLES = {"table", "candidates"}
# In the journal: the ledger that may have been charged, which a later run may have to refund.
_PAYER = "ledger"


def open_ledger(path: str | None, budget: str | None, output: str) -> Ledger | None:
    if path is None:
        if budget is not None:
            raise InputError("--budget opens a ledger. Name its file with --ledger.")
        return None
    if Path(path).resolve().is_relative_to(Path(output).resolve()):
        raise InputError(f"The ledger must outlive {output}. Keep it outside that folder.")
    if budget is None:
        if not os.path.exists(path):
            raise InputError(
                f"There is no ledger {path}. Check the path, or open one with --budget."
            )
        return Ledger(path)
    parts = re.split(r"\s*[,;:/\s]\s*", budget.strip())
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        numbers = []
    # A decimal comma, as in 1,5, would give a delta of 1 or more.
    if len(numbers) not in (1, 2) or max(numbers[1:], default=0) >= 1:
        raise InputError(
            f"--budget {budget} is not EPSILON or EPSILON,DELTA. Write it as 2.5,1e-5."
        )
    return Ledger(path, *numbers)


class ReleaseRun(Draft):
    """One run's results, journal and working files, all in a private folder until it publishes."""

    journal: Journal

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments, output = arguments, arguments["output"]
        if not is_local(output):
            raise InputError(
                f"{output} cannot be written only once. Name a folder on a local disk."
            )
        nearest_folder(output)
        self._target = Path(os.path.realpath(output))
        self._private = scratch_for(self._target, arguments["scratch"])
        self._store = Store(str(self._private / "journal"))
        self._loss: Loss | None = None
        self._is_published = False
        super().__init__(output)

    @contextmanager
    def publishing(self) -> Iterator["ReleaseRun"]:
        """Begins or resumes the release, and publishes it if the block succeeds."""
        with held(self._private):
            try:
                self._begin()
                yield self
                self._publish()
                self.journal.close()
                remove(self._store.folder)
                remove(self._parent())
            except InputError as error:
                raise InputError(f"{error} {self._fail()}") from None
            except OSError as error:
                raise InputError(
                    f"Cannot write {self.folder} or its scratch folder: "
                    f"{error.strerror or error}. {self._fail()}"
                ) from None
            except BaseException:
                say(self._fail(), sys.stderr)
                raise

    def pay(self, loss: Loss, purpose: str) -> PaidRelease:
        """Charges the ledger, unless an earlier run of this release did."""
        ledger = open_ledger(self._arguments["ledger"], self._arguments["budget"], self.folder)
        if ledger:
            self._store.keep(_PAYER, partial(os.fsencode, self._ledger_place()))
        self._loss = loss
        return PaidRelease(self.journal, self.journal.charge(ledger, loss, purpose))

    def _parent(self) -> str:
        return str(self._private / "work")

    def _begin(self) -> None:
        remove(self._parent())
        for draft in self._target.glob(DRAFTS):  # Earlier versions kept their scratch there.
            remove(str(draft))
        earlier = Journal.found(self._store)
        if not (earlier and earlier.has_drawn):
            self._give_up()
            if (self._target / RELEASE_FILE).exists():
                raise self._taken()
        facts = self._facts()
        self.journal = Journal.claim(self._store, facts)
        if changed := self.journal.differences(facts):
            raise InputError(
                f"An unfinished release for {self.folder} has been drawn and paid for, and this "
                f"run differs from it in {', '.join(changed)}. To publish it, repeat the run that "
                f"{self._store.path(CLAIM)} describes. To give it up, with no refund, remove "
                f"{self._private}."
            )
        os.makedirs(self.scratch)

    def _facts(self) -> dict[str, Any]:
        facts = {}
        for name, value in self._arguments.items():
            if name in _TABLES:
                facts[f"the content of the {name}"] = [*map(_digest, table_files(value))]
            elif name not in _FREE_ARGUMENTS:
                facts[f"--{name.replace('_', '-')}"] = value
        return facts | {"--ledger": self._ledger_place()}

    def _ledger_place(self) -> str:
        """It is relative, so that a project's folder can be moved between two runs."""
        path = self._arguments["ledger"]
        return os.path.relpath(anchored(path).resolve(), self._private.resolve()) if path else ""

    def _give_up(self) -> None:
        """Refunds and clears the journal, whichever run began it, unless it may hold a draw."""
        if journal := Journal.found(self._store):
            path = (self._private / os.fsdecode(self._store.read(_PAYER) or b"")).resolve()
            if not journal.cancel(Ledger(path) if path.is_file() else None):
                return
        remove(self._store.folder)

    def _fail(self) -> str:
        """Keeps only what a rerun needs, and says what has been spent."""
        with suppress(OSError):
            remove(self._parent())
        with suppress(InputError, OSError):
            self._give_up()
        if self._is_published:
            return f"The release in {self.folder} is whole, and has spent {self._loss}."
        if self._loss is None or not os.path.exists(self._store.path(CLAIM)):
            return "This run spent nothing."
        if not self.journal.has_drawn:
            return f"No noise was kept. Any charge of {self._loss} is refunded by the next run."
        return (
            f"This release has spent {self._loss}. Run the same command again to finish it at no "
            f"further cost, from what is kept in {self._private}."
        )

    def _publish(self) -> None:
        remove(self.scratch)
        if not self._renamed():
            release = Path(self.path, RELEASE_FILE).read_bytes()
            # If the folder has these very bytes, an earlier run stopped halfway through this.
            if public_store(self.folder).keep(RELEASE_FILE, lambda: release) != release:
                raise self._taken()
            Path(self.path, RELEASE_FILE).unlink()  # The published one must not be replaced.
            for name, path in self._cleared_targets().items():
                with write_atomically(path) as file:
                    file.write(Path(self.path, name).read_bytes())
        self._is_published = True

    def _renamed(self) -> bool:
        """A new folder appears whole, unless it is on another disk or a rival's comes first."""
        if self._target.exists():
            return False
        for path in (*Path(self.path).iterdir(), Path(self.path)):
            sync(path)
        make_folders(self._target.parent)
        try:
            os.rename(self.path, self._target)
        except OSError:
            return False
        sync(self._target.parent)
        return True


def _digest(file: TableFile) -> str:
    stream: Any
    with file.opener(file.path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
