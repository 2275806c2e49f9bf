"""Reads the `audit` command's client and values, and writes its JSON."""

import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from beam_ldp import InputError
from beam_ldp.analysis.auditing.audit import Audit

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def import_client(name: str) -> Callable[[Any], bytes]:
    """As `python -m` would, this looks in the current folder first."""
    module, _, function = name.partition(":")
    if not function or module.endswith(".py"):
        raise InputError(
            f"--client takes MODULE:FUNCTION, not {name!r}. "
            "For report in mine.py, write mine:report."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # Left alone, it would exit as a failed audit does.
        raise InputError(
            f"Cannot load {name}: {type(error).__name__}: {error}. Check the name, and that the "
            "module imports from this folder."
        ) from None


def parse_values(text: str) -> list[Any]:
    """Between commas, plain whole numbers become integers and the rest stays text."""
    if not text.lstrip().startswith("["):
        parts = [part.strip() for part in text.split(",")]
        return [int(part) if _INTEGER.fullmatch(part) else part for part in parts]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError('--values is not valid JSON. Write it as ["a", "b"] or as a,b.') from None


def to_json(result: Audit) -> str:
    document = {"lower_bound": result.lower_bound, "passed": result.passed} | asdict(result)
    document["evidence"] = [evidence._asdict() for evidence in result.evidence]
    document["rejected"] = dict(result.rejected)
    return json.dumps(document | {"verdict": " ".join(str(result).split())}, indent=2)
