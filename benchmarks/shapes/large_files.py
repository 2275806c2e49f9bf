"""One large file of reports: against a plain Beam count, and against itself as it grows."""

import fastavro

import beam_ldp as ldp

from ..processes import Usage
from ..workload import DOMAIN_SIZES, EPSILON, zipf_values
from .bench import MILLION, Bench, least, write_reports

_PLAIN_SCHEMA = {"type": "record", "name": "Plain", "fields": [{"name": "value", "type": "int"}]}


def _plain_seconds(bench: Bench, domain: int, millions: int) -> float:
    """Scaled up along the line through 1M and 5M records, so its start-up counts only once."""
    seconds = []
    for count in MILLION, 5 * MILLION:
        with open("plain.avro", "wb") as file:
            records = ({"value": value} for value in zipf_values(domain, count).tolist())
            fastavro.writer(file, _PLAIN_SCHEMA, records)
        seconds.append(bench.reference("count", "plain.avro", count).cpu_seconds)
    return seconds[0] + (seconds[1] - seconds[0]) / 4 * (millions - 1)


def _estimate(bench: Bench, domain: int, millions: int) -> Usage:
    spec = ldp.choose(epsilon=EPSILON, domain=domain)
    spec.save("spec.json")
    write_reports(spec, "reports.avro", millions * MILLION, zipf_values(domain, MILLION))
    return least(lambda: bench.estimate("spec.json reports.avro", millions * MILLION))


def measure(bench: Bench) -> None:
    for domain in DOMAIN_SIZES:
        ours, plain = _estimate(bench, domain, 50), _plain_seconds(bench, domain, 50)
        bench.row(f"50M reports of {domain:,} values", ours.cpu_seconds, "A plain count", plain)
    small, large = (_estimate(bench, DOMAIN_SIZES[0], millions) for millions in (10, 100))
    bench.row("100M reports", large.cpu_seconds, "10M reports", small.cpu_seconds)
    bench.row("100M reports, peak memory", large.megabytes, "10M reports", small.megabytes, "MB")
