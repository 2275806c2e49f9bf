"""Fills an output folder, and words what the terminal shows."""

from typing import Any

import numpy as np

from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.errors import counted
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.results.text import aligned

from ..console import progress
from ..engines.grouping import Grouping
from ..report.groups import overview
from ..report.page import render
from .inputs import Population
from .local.question import Question
from .local.sections import Tallies, all_sections, described, totals, write_sections
from .local.simulate import scores, true_counts


def publish_estimates(draft: Draft, tally: Tally, question: Question) -> str:
    with progress("Estimating"):
        return publish_result(draft, question(tally), question.top or 10)


def publish_groups(
    draft: Draft, spec: Mechanism, tallies: Tallies, grouping: Grouping, question: Question
) -> str:
    """A result for each key and window, or a plain one if there are none."""
    windows = grouping.windows
    if all(place.epoch is None if windows else place.key is None for place in tallies):
        return publish_estimates(draft, sum(tallies.values(), Tally.empty(spec)), question)
    with progress("Estimating"):
        sections = all_sections(spec, tallies, windows, question)
        total = totals(spec, tallies.values())
        summary = write_sections(draft.create, sections, total, tallies, windows)
        with draft.create("report.html") as file:
            file.write(render(sections, summary, windows).encode())
    lines = aligned({}, overview(sections[-10:]))
    some = "the last 10 of " if len(sections) > 10 else ""
    facts = f"{some}{counted(len(sections), 'group')}, {described(total)}"
    simulation = ", simulation" if total.simulated else ""
    return "\n".join([*lines, f"({facts}, epsilon {spec.epsilon:g}, 95% intervals{simulation})"])


def publish_result(draft: Draft, result: Estimates, printed: int = 10) -> str:
    write_folder(draft.create, [Section(result)], page=render)
    return result.format_table(printed)


def publish_simulation(
    draft: Draft, tally: Tally, population: Population, question: Question, top: int
) -> str:
    with progress("Estimating"):
        result = question(tally)
        counts = true_counts(tally.spec, population)
        truth = np.array([counts[value] for value in result.value.tolist()], np.int64)
        scored = scores(result, truth, [value for value, _ in counts.most_common(top)], top)
        write_folder(draft.create, [Section(result, truth=truth)], summary=scored, page=render)
    # Not spec.json, which in this folder could be the spec of a real collection.
    with draft.create("simulated-spec.json") as file:
        file.write(tally.spec.to_json())
    verdict = _search_verdict(scored) if question.top else _count_verdict(scored)
    return f"{result.format_table(top, truth=truth)}\n{verdict}"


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
