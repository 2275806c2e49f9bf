"""Writes docs/api.md from the exported names' docstrings: `python -m tests.api_reference`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import beam_ldp as ldp
from beam_ldp.analysis.auditing.audit import Audit
from beam_ldp.analysis.comparing.result import Comparison
from beam_ldp.analysis.planning.ranking import Choice
from beam_ldp.analysis.planning.result import Plan
from beam_ldp.blender.result import Blended
from beam_ldp.collection.result import CollectionEstimates
from beam_ldp.collection.spec import Collection
from beam_ldp.federated.result import FederatedEstimates
from beam_ldp.federated.round_sum import RoundSum

PAGE = Path(__file__).parent.parent / "docs/api.md"
INTRODUCTION = """# API reference

Every name in `beam_ldp.__all__`, and the results that they give. Anything else is private, and may
change. `help()` adds each mechanism's privacy argument. `python -m tests.api_reference` makes this
page from the docstrings.
"""
RETURNED = (
    Audit,
    Blended,
    Choice,
    Collection,
    CollectionEstimates,
    Comparison,
    FederatedEstimates,
    Plan,
    RoundSum,
)
# The public methods and properties of each class. Like `__all__`, this is a promise: only add.
MEMBERS = {
    "Aggregator": "create role store receive answer",
    "Audit": "lower_bound passed",
    "Blended": """
        head groups_differ n rejected opt_in_users simulated caveats privacy_statement to_pandas
        plot
    """,
    "Bulletin": "to_bytes from_bytes",
    "Client": "report acknowledge unacknowledged",
    "Collection": "metrics period aggregate save fingerprint sha256 privacy_statement",
    "CollectionEstimates": "to_pandas",
    "Comparison": "value simulated to_pandas plot",
    "Estimates": """
        raw share share_low share_high n rejected late duplicate simulated privacy_statement
        to_pandas plot
    """,
    "EvolvingClient": "enrol observe respond",
    "EvolvingSpec": "first_bulletin advance values privacy_statement",
    "FederatedClient": "report",
    "FederatedEstimates": "n left_out simulated sigma privacy_statement sized raw to_pandas plot",
    "FederatedSpec": """
        load save estimate sha256 fingerprint sigma bytes_per_client privacy_statement
    """,
    "HadamardMechanism": "g",
    "HeadList": "blend",
    "HeadListQuery": "release",
    "HeavyNodes": "load to_pandas plot",
    "Hierarchy": "path label",
    "HierarchyQuery": "release exact",
    "Ledger": "budget spent",
    "Mechanism": "randomise aggregate save fingerprint sha256 privacy_statement",
    "Plan": "spec to_pandas",
    "Rappor": "lifetime_epsilon",
    "RoundSum": "save",
    "Tally": """
        empty n rejected late duplicate add merge copy estimate discover to_bytes from_bytes
        save load
    """,
    "WalshLocalHashing": "g",
}
# A name goes under the first heading whose pattern its module matches.
GROUPS = {
    "Specs, devices and results": r"core|counting|results|client|catalogue",
    "Collections": "collection|metrics_file",
    "Oracles": "oracles",
    "Sketches": "sketches",
    "Heavy hitters": "heavy_hitters",
    "Numbers, sets and tables": "numbers",
    "Evolving data": r"(beam\.counting\.)?evolving",
    "Hierarchies and budgets": r"(beam\.central\.)?hierarchies|storage",
    "Federated sketches": r"(beam\.central\.)?(federated|aggregator)",
    "BLENDER": r"(beam\.central\.)?blender",
    "Beam": r"beam\.",
    "Analysis": "analysis",
}


def page():
    sections = {heading: [] for heading in GROUPS}
    things = [*(getattr(ldp, name) for name in ldp.__all__), *RETURNED]
    for thing in sorted(things, key=lambda thing: thing.__name__.lower()):
        module = thing.__module__.removeprefix("beam_ldp.")
        sections[next(key for key in GROUPS if re.match(GROUPS[key], module))].append(thing)
    parts = [INTRODUCTION]
    parts += [
        f"- [{heading}](#{heading.lower().replace(',', '').replace(' ', '-')})"
        for heading in sections
    ]
    for heading, things in sections.items():
        parts += [f"\n## {heading}", *map(_entry, things)]
    return "\n".join(parts) + "\n"


def _entry(thing):
    paragraphs = _paragraphs(thing)
    is_made = not inspect.isclass(thing) or not (
        inspect.isabstract(thing) or issubclass(thing, Exception) or "Attributes:" in thing.__doc__
    )
    call = f"`{thing.__name__}{_signature(thing)}`\n\n" if is_made else ""
    call = "Returned, and not exported. " if thing in RETURNED else call
    lines = _fields(paragraphs) + (_members(thing) if inspect.isclass(thing) else [])
    listed = "\n\n" + "\n".join(lines) if lines else ""
    return f"\n### {thing.__name__}\n\n{call}{_joined(paragraphs[0])}{listed}"


def _members(kind):
    lines = []
    for name in MEMBERS.get(kind.__name__, "").split():
        member = getattr(kind, name)
        call = "" if isinstance(member, property | cached_property) else _signature(member)
        paragraphs = _paragraphs(member)
        lines.append(f"- `.{name}{call}` {_joined(paragraphs[0])}".strip())
        lines += [f"  {line}" for line in _fields(paragraphs)]
    return lines


def _fields(paragraphs):
    blocks = [text.partition("\n")[2] for text in paragraphs if re.match("Args:|Attributes:", text)]
    found = [field for block in blocks for field in re.split(r"\n(?= {4}\S)", block)]
    return ["- `{}`: {}".format(*_joined(field).split(": ", 1)) for field in found]


def _signature(thing):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(thing).parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def _paragraphs(thing):
    return inspect.cleandoc(thing.__doc__ or "").split("\n\n")


def _joined(text):
    return " ".join(text.split()).replace("**", "^")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
