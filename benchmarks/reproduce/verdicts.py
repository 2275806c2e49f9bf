"""Turns measurements into verdicts. A comparison counts only if it stands clear of the noise."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from beam_ldp.core.arrays import Floats

from ..table import Table
from .runs import Sweep

CONFIDENCE = 0.99
# What the conclusions' words are taken to mean, as limits on a ratio to the rival.
BEATS, TIES, NEARLY, FAR_FASTER = 1.0, 1.1, 1.25, 0.1


class Outcome(Enum):
    HOLDS = "Holds"
    FAILS = "Fails"
    UNCLEAR = "No difference that we can detect"


class Check(NamedTuple):
    """A rule, with the outcome and the measured figure at each point where it was tried."""

    rule: str
    findings: list[tuple[Outcome, str]]


class Conclusion(NamedTuple):
    claim: str
    checks: list[Check]

    @property
    def verdict(self) -> str:
        held = [outcome is Outcome.HOLDS for check in self.checks for outcome, _ in check.findings]
        return "seen" if all(held) else "partly seen" if any(held) else "not seen"

    def show(self) -> None:
        print(f"**{self.claim}: {self.verdict}.**\n")
        table = Table("Rule", *(outcome.value for outcome in Outcome))
        for rule, findings in self.checks:
            cells = ([text for found, text in findings if found is outcome] for outcome in Outcome)
            table.row(rule, *map("<br>".join, cells))
        print()


def compare(ours: Floats, theirs: Floats, limit: float) -> tuple[Outcome, str]:
    """Is the ratio of the means under the limit? Runs are paired by seed, and may share noise."""
    if not theirs.any():
        return Outcome.FAILS if ours.any() else Outcome.UNCLEAR, "against 0"
    ratio, runs = ours.mean() / theirs.mean(), len(ours)
    # The delta method's standard error, and Student's t.
    error = np.std(ours - ratio * theirs, ddof=1) / np.sqrt(runs) / theirs.mean()
    margin = stdtrit(runs - 1, (1 + CONFIDENCE) / 2) * error
    places = 2 if margin >= 0.02 else 3 if margin >= 0.002 else 4
    figure = f"{ratio:.{places}f} ± {margin:.{places}f}"
    if abs(ratio - limit) <= margin:
        return Outcome.UNCLEAR, figure
    return Outcome.HOLDS if ratio < limit else Outcome.FAILS, figure


def under(
    limit: float, sweep: Sweep, metric: str, ours: str, rivals: Sequence[str] | None = None
) -> Check:
    """At each point, sets a series against the lowest of its rivals: by default, all the others."""
    rivals = rivals or [series for series in sweep.scores if series != ours]
    findings = []
    for row, point in enumerate(sweep.points):
        runs = {series: sweep.scores[series][metric][row] for series in (ours, *rivals)}
        _, best = min((runs[rival].mean(), rival) for rival in rivals)
        outcome, figure = compare(runs[ours], runs[best], limit)
        whose = f" ({best})" * (len(rivals) > 1)
        findings.append((outcome, f"{sweep.axis} {point:,}: {figure}{whose}"))
    against = rivals[0] if len(rivals) == 1 else "the best rival"
    return Check(f"{metric}, {ours} ÷ {against}, under {limit:g} ({sweep.title})", findings)
