"""Sketches and PEM on lists of strings: against pure-LDP, and decoding against adding."""

import argparse
import json
import subprocess
from typing import Any

import beam_ldp as ldp

from . import workload as work
from .table import Table, rate, verdict

_RIVALS = {
    ldp.AppleCMS: "CMS",
    ldp.AppleHCMS: "HCMS",
    ldp.CountMin: "HCMS",
    ldp.CountSketch: "HCMS",
}
_ADDED, _ADDED_FOR_REAL = 100_000_000, 10_000_000


def _peer(python: str, *arguments: str) -> Any:
    command = [python, "-m", "benchmarks.string_peers", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _sketch_rates(kind: Any, values: list[str], names: list[str]) -> dict[str, float]:
    spec = kind(epsilon=work.EPSILON, rows=work.SKETCH_ROWS, columns=work.SKETCH_COLUMNS)
    reports = spec.randomise(values)
    seconds = {
        "randomise": work.cpu_seconds(lambda: spec.randomise(values)),
        "serve": work.cpu_seconds(lambda: spec.aggregate(reports).estimate(candidates=names)),
    }
    return {name: len(values) / taken for name, taken in seconds.items()}


def _compare_sketches(python: str) -> None:
    print(f"\nSketches of {work.SKETCH_ROWS} x {work.SKETCH_COLUMNS:,}. Reports per CPU second.\n")
    table = Table("Strings", "Sketch", "Work", "beam-ldp", "pure-LDP", "Ratio", "Target")
    for size in work.DOMAIN_SIZES:
        values, names = work.zipf_strings(size, work.COLLECTION)
        peers = {rival: _peer(python, rival, str(size)) for rival in ("CMS", "HCMS")}
        for kind, rival in _RIVALS.items():
            ours = _sketch_rates(kind, values, names)
            for job, title in (("randomise", "randomise"), ("serve", "add and estimate")):
                theirs = peers[rival][job]
                ratio = ours[job] / theirs
                rates = rate(ours[job]), f"{rate(theirs)} {rival}", f"{ratio:,.0f}x"
                table.row(f"{size:,}", kind.name, title, *rates, verdict("20x", ratio >= 20))


def _end_to_end(spec: ldp.Mechanism, values: list[str]) -> tuple[float, list[str]]:
    def run() -> ldp.Estimates:
        return spec.aggregate(spec.randomise(values)).discover()

    return work.cpu_seconds(run), run().value.tolist()


def _compare_pem(python: str, values: list[str], names: list[str]) -> None:
    print(f"\nPEM on six letters, from {len(values):,} strings to the top 10.\n")
    theirs = _peer(python, "pem")
    table = Table("Method", "CPU seconds", "pure-LDP", "Ratio", "Target", "F1")
    as_theirs = {"search": "top-t", "start": 4, "step": 2, "weights": (1, 0, 1)}
    as_theirs |= {"sketch": "apple-hcms", "rows": work.PEM_ROWS, "columns": work.SKETCH_COLUMNS}
    methods: dict[str, Any] = {"the defaults": {}, "pure-LDP's parameters": as_theirs}
    for method, parameters in methods.items():
        spec = ldp.PrefixExtending(
            epsilon=work.EPSILON, max_length=6, alphabet=work.LETTERS, **parameters
        )
        seconds, found = _end_to_end(spec, values)
        times = f"{seconds:.2f}", f"{theirs:.0f}", f"{theirs / seconds:.0f}x"
        score = ldp.f1(found, names[:10])
        table.row(method, *times, verdict("20x", theirs >= 20 * seconds), f"{score:.2f}")


def _decoding_and_adding(
    spec: ldp.Mechanism, values: list[str], names: list[str]
) -> tuple[float, float]:
    reports = spec.randomise(values)
    tally, repeats = spec.aggregate(reports), _ADDED_FOR_REAL // len(values)
    decode = tally.discover if spec.finds_strings else lambda: tally.estimate(candidates=names)
    decoding = work.cpu_seconds(decode, 2)
    adding = work.cpu_seconds(lambda: tally.add(reports), repeats)
    return decoding, adding * _ADDED / len(values)


def _compare_decoding(values: list[str], names: list[str]) -> None:
    print(f"\nDefault sizes. CPU seconds to decode {len(names):,} candidates, or to search.\n")
    table = Table("Mechanism", "Decoding", "Adding 100M reports", "Ratio", "Target")
    kinds: list[Any] = [*_RIVALS, ldp.BloomFilter, ldp.Rappor]
    kinds += [ldp.PrefixExtending, ldp.SequenceFragmentPuzzle, ldp.TreeHistogram]
    for kind in kinds:
        decoding, adding = _decoding_and_adding(kind(epsilon=work.EPSILON), values, names)
        figures = f"{decoding:.1f}", f"{adding:.1f}", f"{decoding / adding:.2f}"
        table.row(kind.name, *figures, verdict("at most 1", decoding <= adding))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", help="the Python that has benchmarks/peers.txt")
    python = parser.parse_args().peers_python
    _compare_sketches(python)
    values, names = work.zipf_strings(work.PEM_STRINGS, work.PEM_USERS)
    _compare_pem(python, values, names)
    _compare_decoding(values, names)


if __name__ == "__main__":
    main()
