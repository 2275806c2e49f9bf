"""Fills an output folder, and words what the terminal shows."""

from beam_ldp.analysis.result_files import Section, write_results
from beam_ldp.beam.combine import estimate
from beam_ldp.beam.storage import Draft
from beam_ldp.core.tally import Tally

from .console import progress
from .html_report import render
from .simulate import scores, true_counts
from .tables import Population

_CONFIDENCE = 0.95


def publish_estimates(draft: Draft, tally: Tally, rule: str | None) -> str:
    with progress("Estimating"):
        result = estimate(tally, _CONFIDENCE, rule)
        _write(draft, Section(result))
    return result._table(10)


def publish_simulation(
    draft: Draft, tally: Tally, population: Population, rule: str | None, top: int
) -> str:
    with progress("Estimating"):
        result = estimate(tally, _CONFIDENCE, rule)
        truth = true_counts(tally.spec, population)
        scored = scores(result, truth, top)
        _write(draft, Section(result, truth=truth), **scored)
    # Not spec.json, which in this folder could be the spec of a real collection.
    with draft.create("simulated-spec.json") as file:
        file.write(tally.spec._to_json())
    return (
        f"{result._table(top, truth=truth)}\n"
        f"Root mean squared error {scored['mse'] ** 0.5:,.1f} users (predicted, before any "
        f"post-processing: {scored['predicted_mse'] ** 0.5:,.1f}). {scored['coverage']:.1%} of "
        "intervals hold the truth."
    )


def _write(draft: Draft, section: Section, **more: object) -> None:
    summary = write_results(draft.create, [section], **more)
    with draft.create("report.html") as file:
        file.write(render(section, summary).encode())
