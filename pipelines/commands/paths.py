"""Finds a mistyped path before a job's imports, which take seconds."""

import glob
import os
from typing import Any

from beam_ldp.storage.files import match_local, open_to_read

# A parameter's placeholder in --help says what kind of path it takes.
_NAMES = {"SPEC", "TOML", "PARAMS", "FILE", "LIST LIST", "HOME", "DIR_A", "[DIR_B]"}
_GLOBS = {"TABLE", "CSV", "INPUT...", "ANSWER..."}
_MAY_BE_NEW = {"output", "bulletin", "new_home"}


def require_inputs(context: Any) -> None:
    """Refuses local paths that name nothing. All else is left to the job's own readers."""
    for parameter in context.command.params:
        if parameter.metavar not in _NAMES | _GLOBS or parameter.name in _MAY_BE_NEW:
            continue
        given = context.params[parameter.name] or ()
        for path in [given] if isinstance(given, str) else given:
            if "://" in path or os.path.lexists(expanded := os.path.expanduser(path)):
                continue
            if parameter.metavar in _NAMES:
                open_to_read(path).close()
            elif not any(glob.iglob(expanded, recursive=True)):
                match_local(path)
