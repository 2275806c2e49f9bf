"""What every command that adds central noise shares: a ledger, and a folder written once."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from beam_ldp.beam.release import Release, journal_entry
from beam_ldp.beam.storage import Draft, is_local, remove
from beam_ldp.core.budget import Loss
from beam_ldp.core.errors import InputError
from beam_ldp.core.files import RELEASE_FILE, PathLike
from beam_ldp.core.ledger import Ledger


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


class Journal:
    """A command's journal, in its scratch folder. Bad input in the `with` block costs no budget."""

    def __init__(self, scratch: str, ledger: Ledger | None) -> None:
        self._folder, self._ledger = os.path.join(scratch, "journal"), ledger
        self._release: Release | None = None
        self.draw = journal_entry(Path(self._folder), None)

    def release(self, records: Any, loss: Loss, purpose: str) -> Release:
        self._release = Release(records, loss, purpose, self._folder, self._ledger)
        return self._release

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InputError):
            remove(self._folder)  # Any draw is now gone unseen.
            if self._release:
                self._release.cancel()


class ReleaseDraft(Draft):
    """A `Draft` that never replaces a release, even if two runs race for the folder."""

    def __init__(self, folder: PathLike) -> None:
        if not is_local(os.fspath(folder)):
            raise InputError(
                f"{folder} cannot be written only once. Name a folder on a local disk."
            )
        super().__init__(folder)

    def _publish(self) -> None:
        target = Path(os.path.realpath(self.folder))
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # A rival's folder appeared.
                return os.rename(self.path, target)
        try:
            os.link(os.path.join(self.path, RELEASE_FILE), target / RELEASE_FILE)
        except FileExistsError:
            raise self._taken() from None
        self._created.remove(RELEASE_FILE)
        return super()._publish()
