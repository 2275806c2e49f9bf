"""What every command that adds central noise shares: a ledger, and a folder written once."""

import hashlib
import os
import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from beam_ldp.beam.central.release import PaidRelease
from beam_ldp.beam.io.file_systems import (
    Draft,
    files_in,
    is_local,
    make_folder,
    nearest_folder,
    public_store,
    read_file,
    remove,
)
from beam_ldp.beam.io.read_table import table_files
from beam_ldp.core.central.budget import Loss
from beam_ldp.core.errors import InputError
from beam_ldp.storage.buckets import BucketPath, in_bucket
from beam_ldp.storage.files import (
    DRAFTS,
    RELEASE_FILE,
    Location,
    exists,
    is_inside,
    located,
    make_folders,
    relative,
    resolved,
    sync,
    write_atomically,
)
from beam_ldp.storage.journal import CLAIM, Journal
from beam_ldp.storage.ledger import Ledger, stored_ledger
from beam_ldp.storage.store import Store
from beam_ldp.tables.files import TableFile

from ...console import note, say
from .private_folder import held, scratch_for

# A rerun may change these. The tables count by their content, and not by their names.
_FREE_ARGUMENTS = {"output", "scratch", "runner", "shards", "ledger", "budget"}
_TABLES = {"table", "candidates"}
# In the journal: the ledger that may have been charged, which a later run may have to refund.
_PAYER = "ledger"
# In a bucket's scratch: the name of the folder of the release that is under way.
_CURRENT = "current"


def open_ledger(path: str | None, budget: str | None, output: str) -> Ledger | None:
    if path is None:
        if budget is not None:
            raise InputError("--budget opens a ledger. Name its file with --ledger.")
        return None
    if is_inside(path, output):
        raise InputError(f"The ledger must outlive {output}. Keep it outside that folder.")
    if budget is None:
        if not stored_ledger(path).exists():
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


def release_run(arguments: Mapping[str, Any]) -> AbstractContextManager["ReleaseRun"]:
    """Begins or resumes a release, and publishes it if the `with` block succeeds."""
    output = arguments["output"]
    if in_bucket(output):
        BucketPath.of(output).require_conditional_create()
    elif is_local(output):
        nearest_folder(output)
    else:
        raise InputError(f"{output} cannot be written only once. Use a local disk, S3 or GCS.")
    private = scratch_for(resolved(output), arguments["scratch"])
    kind = _BucketRun if in_bucket(private) else ReleaseRun
    return kind(arguments, private).publishing()


class ReleaseRun(Draft):
    """One run's results, journal and working files, all in a private folder until it publishes."""

    journal: Journal

    def __init__(self, arguments: Mapping[str, Any], private: Any) -> None:
        self._arguments, self._private = arguments, private
        self._target = resolved(arguments["output"])
        self._store = Store(str(private / "journal"))
        self._loss: Loss | None = None
        self._is_published = False
        super().__init__(arguments["output"])

    @contextmanager
    def publishing(self) -> Iterator["ReleaseRun"]:
        with self._lock():
            try:
                self._begin()
                yield self
                self._publish()
                self.journal.close()
                self._clear()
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

    def _lock(self) -> AbstractContextManager[None]:
        return held(self._private)

    def _clear(self) -> None:
        remove(self._store.folder)

    def _begin(self) -> None:
        remove(self._parent())
        if isinstance(self._target, Path):
            for draft in self._target.glob(DRAFTS):  # Earlier versions kept their scratch there.
                remove(str(draft))
        earlier = Journal.found(self._store)
        if not (earlier and earlier.has_drawn):
            self._give_up()
            self._require_free()
        self._claim(self._facts())

    def _require_free(self) -> None:
        if exists(self._target / RELEASE_FILE):
            raise self._taken()

    def _claim(self, facts: Mapping[str, Any]) -> None:
        self.journal = Journal.claim(self._store, facts)
        if changed := self.journal.differences(facts):
            raise InputError(
                f"An unfinished release for {self.folder} has been drawn and paid for, and this "
                f"run differs from it in {', '.join(changed)}. To publish it, repeat the run that "
                f"{self._store.path(CLAIM)} describes. To give it up, with no refund, remove "
                f"{self._private}."
            )
        make_folder(self.scratch, str(self._private))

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
        return relative(resolved(located(path)), resolved(self._private)) if path else ""

    def _give_up(self) -> None:
        """Refunds and clears the journal, whichever run began it, unless it may hold a draw."""
        if journal := Journal.found(self._store):
            payer = os.fsdecode(self._store.read(_PAYER) or b"")
            path = resolved(payer if in_bucket(payer) else os.path.join(self._private, payer))
            if not journal.cancel(Ledger(path) if payer and stored_ledger(path).exists() else None):
                return
        self._clear()

    def _fail(self) -> str:
        """Keeps only what a rerun needs, and says what has been spent."""
        with suppress(InputError, OSError):
            remove(self._parent())
        with suppress(InputError, OSError):
            self._give_up()
        try:
            return self._spending()
        except InputError:
            return "The scratch folder is out of reach. Run the same command again to settle it."

    def _spending(self) -> str:
        if self._is_published:
            return f"The release in {self.folder} is whole, and has spent {self._loss}."
        if self._loss is None or not exists(self._store.path(CLAIM)):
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
            contents = {os.path.basename(it): read_file(it) for it in files_in(self.path, "")}
            if not self.journal.is_open:  # A rival that ends the release also removes these files.
                raise self._taken()
            release = contents.pop(RELEASE_FILE)
            # If the folder has these very bytes, an earlier run stopped halfway through this.
            if public_store(self.folder).keep(RELEASE_FILE, lambda: release) != release:
                raise self._taken()
            for name, path in self._cleared_targets(contents).items():
                with write_atomically(path) as file:
                    file.write(contents[name])
        self._is_published = True

    def _renamed(self) -> bool:
        """A new folder appears whole, unless it is on another disk or a rival's comes first."""
        if in_bucket(self.path) or not isinstance(self._target, Path) or self._target.exists():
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


class _BucketRun(ReleaseRun):
    """A run whose scratch is in a bucket, where no lock tells a dead run from a live one.

    So a run joins the journal of any run like it, and the journal's rules give the two of them one
    charge and one draw. Each journal has a folder that no later one uses, so that tidying up after
    one release never touches the next. Each run has a working folder of its own inside that.
    """

    def __init__(self, arguments: Mapping[str, Any], private: Location) -> None:
        self._shared, self._name = Store(str(private)), secrets.token_hex(16)
        note(f"Whoever may read {private} can see private data there until this release is whole.")
        self._enter(arguments)

    def _enter(self, arguments: Mapping[str, Any]) -> None:
        self._current = self._shared.keep(_CURRENT, partial(secrets.token_bytes, 16))
        super().__init__(arguments, self._shared.path(self._current.hex()))

    def _parent(self) -> str:
        return str(self._private / f"work-{self._name}")

    def _lock(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _begin(self) -> None:
        facts = self._facts()
        # A claim comes first and goes first, so files without one are those of an ended release.
        is_used, earlier = bool(self._private.sizes()), Journal.found(self._store)
        if not (earlier and earlier.has_drawn):
            if (earlier.is_cancelled or earlier.differences(facts)) if earlier else is_used:
                self._give_up()
                self._enter(self._arguments)
            self._require_free()
        self._claim(facts)

    def _clear(self) -> None:
        self._store.forget(CLAIM)
        remove(str(self._private))
        if self._shared.read(_CURRENT) == self._current:
            self._shared.forget(_CURRENT)


def _digest(file: TableFile) -> str:
    stream: Any
    with file.opener(file.path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
