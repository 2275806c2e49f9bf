"""BLENDER's accuracy: a table against the targets, coverage, and the paper's two plots."""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from beam_ldp.analysis.metrics import ndcg_of_ndcgs
from beam_ldp.core.arrays import Floats

from .blend_logs import Log, clients_alone, counted, opt_in_alone, run, synthetic
from .table import Table, verdict

Logs = Callable[[int], Log]

_RUNS, _PLOTTED_RUNS = 20, 5
_METHODS = ("Improved", "Paper's", "Opt-in alone", "Clients alone")
_HEADS = (10, 50, 100, 500)
_SHARES, _EPSILONS = (0.01, 0.02, 0.05, 0.1, 0.2), (1, 2, 3, 4, 6, 8)

_synthetic = cache(synthetic)


def measure(
    logs: Logs, runs: int, head: int, epsilon: float, delta: float, opt_in: float = 0.05
) -> tuple[Floats, list[bool], int]:
    """Each method's mean strict score, which intervals held, and the number of false alarms."""
    scores, held, alarms = [], [], 0
    for seed in range(runs):
        log = logs(seed)
        play = partial(run, log, opt_in, seed, head=head, epsilon=epsilon, delta=delta)
        result, truth = play()
        heads = (
            result.head,
            play(method="paper")[0].head,
            opt_in_alone(result),
            clients_alone(result),
        )
        scores.append([ndcg_of_ndcgs(ranked, log.truth, head) for ranked in heads])
        held += ((result.low <= truth) & (truth <= result.high)).tolist()
        alarms += result.groups_differ
    return np.mean(scores, axis=0), held, alarms


def print_table(clicks: Path | None) -> None:
    rows: list[tuple[str, Logs, int, int, float, float]] = [
        ("Synthetic", _synthetic, 10, epsilon, 1e-5, 0.99) for epsilon in (1, 2, 3, 4)
    ]
    rows.append(("Synthetic", _synthetic, 100, 4, 1e-5, 0.975))
    if clicks:
        log = counted(clicks)
        rows += [
            ("Wikipedia", lambda _: log, head, 4, 1e-7, target)
            for head, target in ((10, 0.96), (50, 0.94))
        ]
    table = Table("Log", "Head", "Epsilon", *_METHODS, "Target", "Coverage (intervals)")
    all_held: list[bool] = []
    all_alarms = 0
    for name, logs, head, epsilon, delta, target in rows:
        scores, held, alarms = measure(logs, _RUNS, head, epsilon, delta)
        all_held, all_alarms = all_held + held, all_alarms + alarms
        table.row(
            *(name, str(head), str(epsilon), *(f"{score:.3f}" for score in scores)),
            verdict(f"{target}", scores[0] >= target),
            f"{np.mean(held):.1%} ({len(held):,})",
        )
    coverage = np.mean(all_held)
    print("\n-", verdict(f"Coverage is {coverage:.1%}, against 94-96%", 0.94 <= coverage <= 0.96))
    print(f"- The groups were said to differ in {all_alarms} of {_RUNS * len(rows)} runs.")


def draw(path: Path, name: str, values: Sequence[float], label: str, ticks: str) -> None:
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    styles = ("#1f3b57", "o-"), ("#c2410c", "s-"), ("#4f9bd9", ".--"), ("#8a949e", ".:")
    axes = figure.subplots(1, len(_HEADS), sharey=True)
    for head, ax in zip(_HEADS, axes, strict=True):
        settings = [{"epsilon": 4, "delta": 1e-5, name: value} for value in values]
        scores = np.array([measure(_synthetic, _PLOTTED_RUNS, head, **s)[0] for s in settings])
        print(f"Head {head}, by {name}:", scores.round(3).tolist(), flush=True)
        for method, column, (colour, style) in zip(_METHODS, scores.T, styles, strict=True):
            ax.plot(values, column, style, color=colour, label=method, markersize=5)
        ax.set(title=f"Head size {head}", xscale="log")
        ax.set_xticks(values, [format(value, ticks) for value in values])
        ax.minorticks_off()
        ax.grid(axis="y", color="#e1e6eb")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Strict NDCG of NDCGs")
    figure.supxlabel(label, fontsize="medium")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=Path, help="wikipedia_hr_clicks.csv.gz")
    parser.add_argument("--pictures", type=Path, help="draw the plots in this folder")
    arguments = parser.parse_args()
    print_table(arguments.clicks)
    if folder := arguments.pictures:
        draw(folder / "blend-by-opt-in.png", "opt_in", _SHARES, "Opt-in share, at epsilon 4", ".0%")
        draw(folder / "blend-by-epsilon.png", "epsilon", _EPSILONS, "Epsilon, with 5% opt-in", "g")


if __name__ == "__main__":
    main()
