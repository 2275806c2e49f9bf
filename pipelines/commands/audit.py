"""The `audit` command's arguments."""

from typing import Annotated

from typer import Argument, Exit, Option

from . import options as opt

OptionalSpec = Annotated[
    str | None,
    Argument(metavar="SPEC", help="A file that `beam-ldp spec` wrote. Optional with --client."),
]
Claim = Annotated[
    float | None,
    Option("--claim", metavar="E", help="The epsilon to test. By default the spec's own."),
]
ClientName = Annotated[
    str | None,
    Option(
        "--client",
        metavar="MODULE:FUNCTION",
        help="Import and test your own function from a value to bytes.",
    ),
]
Values = Annotated[
    str | None,
    Option(
        "--values",
        metavar="A,B",
        help="Made-up values to compare, with commas between or as a JSON list. For a head list: "
        '[ ["maps", "osm.org"], ["news", "bbc.com"] ].',
    ),
]
Trials = Annotated[
    str | None,
    Option(
        "--trials",
        metavar="N",
        help="Messages to count for each value. By default, what some seconds allow.",
    ),
]
Confidence = Annotated[
    float, Option("--confidence", help="The least chance that an honest client passes.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def audit(
    spec: OptionalSpec = None,
    claim: Claim = None,
    client: ClientName = None,
    values: Values = None,
    trials: Trials = None,
    confidence: Confidence = 0.999999,
    seed: opt.Seed = None,
    as_json: AsJson = False,
) -> None:
    """Bound a client's epsilon from below, by its bytes. Exits with 1 if that is over the claim."""
    import sys
    from contextlib import redirect_stdout

    import beam_ldp as ldp
    from beam_ldp.catalogue import load_spec_as
    from beam_ldp.counting.mechanism import LocalSpec

    from ..console import progress
    from ..jobs.audit import import_client, parse_values, to_json
    from ..typed_numbers import parse_number

    if spec is None and client is None:
        raise ldp.InputError("There is nothing to audit. Give a SPEC, a --client, or both.")
    # What a team's client prints must not mix with the result.
    with redirect_stdout(sys.stderr), progress("Auditing"):
        result = ldp.audit(
            None if spec is None else load_spec_as(LocalSpec, spec),
            client=None if client is None else import_client(client),
            claim=claim,
            values=None if values is None else parse_values(values),
            trials=parse_number("--trials", trials),
            confidence=confidence,
            seed=seed,
        )
    print(to_json(result) if as_json else result)
    raise Exit(0 if result.passed else 1)
