"""The scratch folder of a command that adds central noise: private, and one run's at a time."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from beam_ldp.beam.io.file_systems import is_local
from beam_ldp.core.errors import InputError
from beam_ldp.storage.buckets import BucketPath, in_bucket
from beam_ldp.storage.files import Location, is_inside, located, make_folders

_OWNER_ALONE = 0o700


def scratch_for(output: Location, given: str | None) -> Location:
    """It has a name of our own inside `given`, since all that it holds may be cleared."""
    name = f".{output.name[:50]}.beam-ldp-scratch"
    if given is not None:
        if not (is_local(given) or in_bucket(given)) or is_inside(located(given), output):
            raise InputError(
                f"--scratch {given} will hold private data. Name a folder outside the output, "
                "on a local disk, S3 or GCS."
            )
        return located(given) / name
    if isinstance(output, BucketPath):
        if not output.key:
            raise InputError(
                f"Nothing private may lie under {output}. Name a folder in it as the output, or "
                "another place with --scratch."
            )
        return output.parent / name
    if output.exists() and not os.access(output.parent, os.W_OK):  # Such as a mounted volume.
        place = hashlib.sha256(os.fsencode(output)).hexdigest()[:16]
        return Path(tempfile.gettempdir(), f".{place}{name}")
    return output.parent / name


@contextmanager
def held(scratch: Path) -> Iterator[None]:
    """The system frees the lock of a run that dies, so its holder may clear what it finds."""
    with ExitStack() as stack:
        try:
            for folder in reversed(make_folders(scratch, _OWNER_ALONE)):
                stack.callback(_remove_if_empty, folder)
            _require_own(scratch)
            scratch.chmod(_OWNER_ALONE)
            stack.callback(_remove_if_empty, scratch)
            stack.enter_context(FileLock(scratch / "lock", timeout=0))
        except Timeout:
            raise InputError(
                f"Another run is using {scratch}, so this one spent nothing. Wait for it to end."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {scratch}: {error.strerror}. This run spent nothing. Check the "
                "output's path, or name another place with --scratch."
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file, and does so on release.
                (scratch / "lock").unlink()


def _require_own(scratch: Path) -> None:
    status = scratch.lstat()
    if not stat.S_ISDIR(status.st_mode) or (os.name == "posix" and status.st_uid != os.geteuid()):
        raise InputError(f"{scratch} is not a folder of yours. Name another place with --scratch.")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
