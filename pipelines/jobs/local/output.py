"""Fills an output folder, and words what the terminal shows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from beam_ldp.analysis.question import Question
from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.errors import counted
from beam_ldp.core.roles import require_role
from beam_ldp.counting.cautions import partial_windows, warnings_of
from beam_ldp.counting.estimates import Estimates, counted_once, described
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.period import Coverage
from beam_ldp.counting.tally import Tally
from beam_ldp.counting.windows import Windows
from beam_ldp.numbers.measures import Measures
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.results.text import aligned

from ...report.groups import overview
from ...report.page import render
from ..inputs import Population
from ..inputs.compound import SetPopulation
from .simulate import scores, true_counts, true_figures


def publish_groups(
    spec: Mechanism,
    question: Question,
    windows: Windows | None,
    draft: Draft,
    found: list[Section],
    coverage: Coverage,
) -> str:
    """A result for each key and window, or a plain one if there are none."""
    sections = [it for it in found if (it.window if windows else it.labels)]
    outside = {"outside": coverage.outside}
    if not sections:
        if len(found) == 1 and not windows:
            return publish_result(draft, found[0].result, question.top or 10, **outside)
        total = sum((it.result.tally for it in found), Tally(spec))
        return publish_result(draft, question(total), **outside)
    # Reports that were rejected for having no time are in no group, but are counted and stored.
    counts = counted_once(found) | {"simulated": any(it.result.simulated for it in found)}
    warnings = [*partial_windows(sections, coverage), *warnings_of(sections)]
    summary = write_folder(
        draft.create,
        sections,
        summary=counts | outside | {"warnings": warnings},
        files=type(found[0].result).joint_files(found),
        page=partial(render, windows=windows),
    )
    lines = []
    for name, own in sections[0].result.subfolders(sections[-10:]).items():
        cut = dict.fromkeys(line for it in own if it.result.kept for line in it.result.caveats)
        lines += [name, *aligned({}, overview(own)), *cut, ""]
    lines = lines or aligned({}, overview(sections[-10:]))
    some = "the last 10 of " if len(sections) > 10 else ""
    facts = f"{some}{counted(len(sections), 'group')}, {described(summary)}"
    simulation = ", simulation" if summary["simulated"] else ""
    lines.append(f"({facts}, epsilon {spec.epsilon:g}, 95% intervals{simulation})")
    caveats = dict.fromkeys(caveat for it in sections[-10:] for caveat in it.result.caveats)
    return "\n".join([*lines, *caveats, *_warnings(summary)])


def publish_result(draft: Draft, result: Estimates, printed: int = 10, **facts: Any) -> str:
    summary = write_folder(draft.create, [Section(result)], summary=facts, page=render)
    table = result.format_table(printed if result.is_ranked else None)
    return "\n".join([table, *_warnings(summary)])


def _warnings(summary: dict[str, Any]) -> Iterator[str]:
    if outside := summary.get("outside"):
        yield f"Left out {counted(outside, 'report')} dated outside --from and --to."
    yield from (f"Warning: {warning}" for warning in summary["warnings"])


def publish_simulation(draft: Draft, result: Estimates, population: Population, top: int) -> str:
    # Not spec.json, which in this folder could be the spec of a real collection.
    with draft.create("simulated-spec.json") as file:
        file.write(result.tally.spec.to_json())
    if isinstance(result, Measures):
        return _publish_measures(draft, result, population)
    if isinstance(population, SetPopulation):
        return _publish_sets(draft, result, population, top)
    counts = true_counts(require_role(result.tally.spec, Mechanism), population)
    truth = np.array([counts[value] for value in result.value.tolist()], np.int64)
    scored = scores(result, truth, [value for value, _ in counts.most_common(top)], top)
    summary = write_folder(
        draft.create, [Section(result, truth=truth)], summary=scored, page=render
    )
    verdict = _search_verdict(scored) if result.searched else _count_verdict(scored)
    return "\n".join([result.format_table(top, truth=truth), verdict, *_warnings(summary)])


def _publish_measures(draft: Draft, result: Measures, population: Population) -> str:
    truth, unclipped = true_figures(result, population)
    scored = {"coverage": float(np.mean((result.low <= truth) & (truth <= result.high)))}
    write_folder(draft.create, [Section(result, truth=truth)], summary=scored, page=render)
    return (
        f"{result.format_table(truth=truth, unclipped=unclipped)}\n"
        "The truth is that of the clipped values, and unclipped is that of the table's own."
    )


def _publish_sets(draft: Draft, result: Estimates, population: SetPopulation, top: int) -> str:
    spec: Any = result.tally.spec
    kept, uncut = spec.holders(spec.to_items(population.sets), population.counts)
    truth = kept.round().astype(np.int64)
    largest = np.argsort(-uncut, kind="stable")[: min(top, np.count_nonzero(uncut))]
    scored = scores(result, truth, result.value[largest].tolist(), top)
    write_folder(draft.create, [Section(result, truth=truth)], summary=scored, page=render)
    return (
        f"{result.format_table(top, truth=truth, uncut=uncut)}\n{_count_verdict(scored)}\n"
        f"The truth is what the cap leaves on average. It drops "
        f"{(uncut.sum() - kept.sum()) / max(uncut.sum(), 1):.1%} of the items."
    )


def _count_verdict(scored: dict[str, Any]) -> str:
    return (
        f"Root mean squared error {scored['mse'] ** 0.5:,.1f} users (predicted, before any "
        f"post-processing: {scored['predicted_mse'] ** 0.5:,.1f}). {scored['coverage']:.1%} of "
        "intervals hold the truth."
    )


def _search_verdict(scored: dict[str, Any]) -> str:
    return (
        f"Against the true top {scored['top']}: precision {scored['precision']:.2f}, recall "
        f"{scored['recall']:.2f}, F1 {scored['f1']:.2f}. Strings that nobody holds: "
        f"{scored['held_by_nobody']}."
    )
