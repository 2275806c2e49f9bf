"""The `plan` command's arguments."""

from typing import Annotated

from typer import Option

from . import options as opt

_LIMITS = "Limits"
_DATA = "What the data is like"

Users = Annotated[
    str | None, Option("--users", metavar="N", help="The reports in one result, such as 1e6.")
]
DomainSize = Annotated[
    str | None,
    Option("--domain-size", metavar="D", help="The number of values, such as 50,000 or 2^32."),
]
Epsilon = Annotated[
    float | None, Option("--epsilon", help="The privacy loss of one report, from 0.01 to 20.")
]
TargetError = Annotated[
    str | None,
    Option(
        "--target-error",
        metavar="T",
        help="The standard error wanted, as a share (0.1% or 0.001) or in users (500). Leave out "
        "--users or --epsilon to solve for it. A mean's is in the values' own unit.",
    ),
]
Delta = Annotated[
    float | None,
    Option("--delta", help="For the shuffler's guarantee. By default 1e-6, or 0.1/N if less."),
]
Output = Annotated[
    str | None, Option("-o", "--output", metavar="SPEC", help="Write the best as a spec.")
]
Json = Annotated[bool, Option("--json", help="Print only a JSON list, best first.")]
MaxBytes = Annotated[
    str | None,
    Option(
        "--max-bytes",
        metavar="B",
        help="The largest payload. A whole message has 43 bytes more.",
        rich_help_panel=_LIMITS,
    ),
]
MaxUpdates = Annotated[
    str | None,
    Option(
        "--max-updates",
        metavar="U",
        help="The most counters that the server may visit to add a report.",
        rich_help_panel=_LIMITS,
    ),
]
Mechanisms = Annotated[
    list[str] | None,
    Option(
        "--mechanism",
        metavar="NAME",
        help="Rank only this one. May be repeated.",
        rich_help_panel=_LIMITS,
    ),
]
Zipf = Annotated[
    float | None,
    Option(
        "--zipf",
        metavar="S",
        help="How skewed the values are: 1.1 by default, and 0 for an even spread.",
        rich_help_panel=_DATA,
    ),
]
CountColumn = Annotated[
    str | None,
    Option(
        "--count-column",
        help="In place of --zipf, the --domain table's public guess at each value's count.",
        rich_help_panel=_DATA,
    ),
]
ValueBytes = Annotated[
    int | None,
    Option(
        "--value-bytes",
        metavar="L",
        help="A typical value's length, for pem. By default, the domain's own.",
        rich_help_panel=_DATA,
    ),
]


def plan(
    users: Users = None,
    domain_size: DomainSize = None,
    domain: opt.DomainTable = None,
    epsilon: Epsilon = None,
    target_error: TargetError = None,
    delta: Delta = None,
    output: Output = None,
    as_json: Json = False,
    max_bytes: MaxBytes = None,
    max_updates: MaxUpdates = None,
    mechanisms: Mechanisms = None,
    settings: opt.Settings = None,
    zipf: Zipf = None,
    count_column: CountColumn = None,
    value_bytes: ValueBytes = None,
    columns: opt.Columns = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Rank every mechanism by predicted error, before anything is collected."""
    import beam_ldp as ldp

    from ..jobs.inputs import listing
    from ..jobs.inputs.compound import with_columns
    from ..jobs.local.spec import parse_settings
    from ..jobs.overwriting import refuse_overwriting
    from ..jobs.plan import publish, read_values
    from ..typed_numbers import parse_number, parse_target

    if "%" in (target_error or "") and "mean" in map(str.lower, mechanisms or ()):
        raise ldp.InputError("A mean's --target-error is in the values' own unit. Remove the %.")
    if output:
        refuse_overwriting(output, domain)
    first = mechanisms[0].strip().lower() if mechanisms else "auto"
    table = with_columns(listing(domain, None, encoding, count_column), first, columns)
    values, counts = read_values(table, parse_number("--domain-size", domain_size), count_column)
    made = ldp.plan(
        domain=values,
        users=parse_number("--users", users),
        epsilon=epsilon,
        target_error=parse_target(target_error),
        max_bytes=parse_number("--max-bytes", max_bytes),
        max_updates=parse_number("--max-updates", max_updates),
        mechanisms=mechanisms,
        zipf=zipf,
        counts=counts,
        value_bytes=value_bytes,
        delta=delta,
        settings=parse_settings(settings or ()),
    )
    publish(made, output, as_json)
