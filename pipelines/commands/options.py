"""The command line's arguments and options, each defined once."""

from typing import Annotated

from typer import Argument, Option

_TABLES = "Reading tables"
_GROUPS = "Windows and keys"
_BUDGET = "Privacy budget"

SpecPath = Annotated[str, Argument(metavar="SPEC", help="A file that `beam-ldp spec` wrote.")]
TablePath = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="CSV or TSV (also gzipped), JSON Lines, Parquet or Avro; a path or a glob.",
    ),
]
Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...",
        help="Report files, or tallies that earlier runs stored; paths or globs.",
    ),
]

OutputFolder = Annotated[
    str, Option("-o", "--output", metavar="DIR", help="The folder for the results.")
]
OutputFile = Annotated[str, Option("-o", "--output", metavar="FILE", help="The file to write.")]

MechanismName = Annotated[
    str,
    Option(
        "--mechanism",
        metavar="NAME",
        help="For listed values: auto, de, sue, oue, blh, olh, flh, hm, hr, wlh or ss. For any "
        "string: count-min, count-sketch, bloom, rappor, apple-cms or apple-hcms. To discover "
        "strings: pem, sfp or treehist. For a number: mean or distribution. "
        "For several items: set. For several attributes: crosstab.",
    ),
]
Epsilon = Annotated[
    float, Option("--epsilon", help="The privacy loss of one report, from 0.01 to 20.")
]
SpecEpsilon = Annotated[
    float | None, Option("--epsilon", help="The privacy loss of one report, from 0.01 to 20.")
]
MetricsFile = Annotated[
    str | None,
    Option("--from", metavar="TOML", help="Make a collection from this file of named metrics."),
]
Previous = Annotated[
    str | None,
    Option(
        "--previous", metavar="SPEC", help="With --from: the collection that devices have used."
    ),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A parameter of the mechanism. May be repeated."),
]
DecodingSettings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A decoding parameter, such as estimator or alphabet. May be repeated.",
    ),
]
Quantiles = Annotated[
    str | None,
    Option("--quantiles", metavar="Q,Q", help="Those to give of a distribution, such as 0.5,0.95."),
]
Candidates = Annotated[
    str | None,
    Option(
        "--candidates",
        metavar="TABLE",
        help="The values to count, under a spec that lists none: this table's distinct values.",
    ),
]
DomainTable = Annotated[
    str | None,
    Option(
        "--domain", metavar="TABLE", help="A table whose distinct values are the public domain."
    ),
]
DomainSize = Annotated[
    int | None, Option("--domain-size", metavar="D", help="Count the integers below D.")
]

Column = Annotated[
    str | None,
    Option(
        "--column",
        help="The values' column. By default `value`, or the only one.",
        rich_help_panel=_TABLES,
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        help="The values' column. By default `value`, or the only one. For a crosstab, repeat it.",
        rich_help_panel=_TABLES,
    ),
]
SetUserColumn = Annotated[
    str | None,
    Option("--user-column", help="For a set: whose row each one is.", rich_help_panel=_TABLES),
]
CountColumn = Annotated[
    str | None,
    Option("--count-column", help="A row stands for this many users.", rich_help_panel=_TABLES),
]
TimeColumn = Annotated[
    str | None,
    Option(
        "--time-column",
        help="Each row's event time; UTC unless it has a zone.",
        rich_help_panel=_TABLES,
    ),
]
TimeFormat = Annotated[
    str | None,
    Option(
        "--time-format",
        help="A strptime layout, or `unix`, for times that are ambiguous.",
        rich_help_panel=_TABLES,
    ),
]
Encoding = Annotated[
    str, Option("--encoding", help="The encoding of a text table.", rich_help_panel=_TABLES)
]
Unattended = Annotated[
    bool,
    Option(
        "--unattended",
        help="For jobs whose logs others see: no row causes a message or a failure.",
        rich_help_panel=_TABLES,
    ),
]

Seed = Annotated[
    int | None,
    Option("--seed", metavar="N", help="Make the run repeatable, and mark it a simulation."),
]
HashSeed = Annotated[
    int | None, Option("--seed", metavar="N", help="Make a mechanism's public hashes repeatable.")
]
Users = Annotated[
    int | None, Option("--users", metavar="N", help="Draw a sample of N users, with replacement.")
]
Top = Annotated[
    int,
    Option("--top", min=1, max=10**6, metavar="K", help="How many top values to show and score."),
]
MostKept = Annotated[
    int | None, Option("--top", metavar="K", help="Keep only each result's K largest counts.")
]
MostFound = Annotated[int, Option("--top", metavar="K", help="The most strings to report.")]
Postprocess = Annotated[
    str | None,
    Option(
        "--postprocess",
        metavar="NAME",
        help="non-negative, base-cut, norm, norm-mul, norm-sub, norm-cut, power-law or "
        "empirical-bayes.",
    ),
]
RapporParams = Annotated[
    str, Argument(metavar="PARAMS", help="RAPPOR's params file, with the columns k,h,m,p,q,f.")
]
RapporCounts = Annotated[
    str | None, Option("--counts", metavar="CSV", help="Bit sums by cohort; a path or a glob.")
]
RapporReports = Annotated[
    str | None,
    Option("--reports", metavar="CSV", help="Reports with cohort and irr; a path or a glob."),
]
RapporMap = Annotated[
    str | None, Option("--map", metavar="CSV", help="The candidates, with the bits that each sets.")
]
MaxRejected = Annotated[
    str,
    Option(
        "--max-rejected",
        metavar="SHARE",
        help="Fail if more reports than this are malformed: 1% or 0.01.",
    ),
]
Runner = Annotated[
    str,
    Option(
        "--runner",
        metavar="NAME",
        help="`local` runs in this process, offline. Or `flink`, or a Beam runner.",
    ),
]

BeamRunner = Annotated[
    str,
    Option(
        "--runner", metavar="NAME", help="`local` runs in this process, offline. Or a Beam runner."
    ),
]

_WINDOW = Option(
    "--window",
    metavar="LENGTH",
    help="A result for each window of event time: 90s, 10m, 1h or 7d.",
    rich_help_panel=_GROUPS,
)
Window = Annotated[str | None, _WINDOW]
RequiredWindow = Annotated[str, _WINDOW]
Every = Annotated[
    str | None,
    Option(
        "--every",
        metavar="PERIOD",
        help="How often a window starts. By default they do not overlap.",
        rich_help_panel=_GROUPS,
    ),
]
Align = Annotated[
    str | None,
    Option(
        "--align",
        metavar="TIME",
        help="When any one window starts, such as 2024-01-01T00:00+09:00. By default, weeks start "
        "on Thursday and days at midnight UTC.",
        rich_help_panel=_GROUPS,
    ),
]
Since = Annotated[
    str | None,
    Option(
        "--from",
        metavar="TIME",
        help="Leave out, and count, the reports dated before this.",
        rich_help_panel=_GROUPS,
    ),
]
Until = Annotated[
    str | None,
    Option(
        "--to",
        metavar="TIME",
        help="Leave out, and count, the reports dated at this time or later.",
        rich_help_panel=_GROUPS,
    ),
]
Lateness = Annotated[
    str,
    Option(
        "--lateness",
        metavar="LENGTH",
        help="How long a window waits for reports after its end.",
        rich_help_panel=_GROUPS,
    ),
]
PerKey = Annotated[
    bool,
    Option(
        "--per-key",
        help="Keep keys apart. A file's key is its folder's name, and a message's its Kafka key.",
        rich_help_panel=_GROUPS,
    ),
]
Deduplicate = Annotated[
    bool,
    Option(
        "--deduplicate", help="Count a report that came twice only once.", rich_help_panel=_GROUPS
    ),
]

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="kafka://HOST:PORT/TOPIC, or pubsub://projects/PROJECT/subscriptions/NAME.",
    ),
]
UntilEnd = Annotated[bool, Option("--until-end", help="Stop once the topic has been read.")]
SkipDeleted = Annotated[
    bool,
    Option(
        "--skip-deleted",
        help="Go on past messages that Kafka deleted unread, and count them as rejected.",
    ),
]
KafkaConfig = Annotated[
    str | None,
    Option("--kafka-config", metavar="FILE", help="NAME=VALUE settings for Kafka's client."),
]
ReportFiles = Annotated[
    list[str], Argument(metavar="INPUT...", help="Report files; paths or globs.")
]
Destination = Annotated[str, Option("--to", metavar="ADDRESS", help="kafka://HOST:PORT/TOPIC.")]
Rate = Annotated[
    int | None, Option("--rate", min=1, metavar="N", help="Send at most N reports a second.")
]

ReleaseEpsilon = Annotated[
    float, Option("--epsilon", help="The release's privacy loss, from 0.01 to 20.")
]
Delta = Annotated[float, Option("--delta", help="Well under one over the records, such as 1e-6.")]
Scratch = Annotated[
    str | None,
    Option(
        "--scratch",
        metavar="DIR",
        help="Where a private folder keeps the run's work until it is published. By default, "
        "beside the output.",
        rich_help_panel=_BUDGET,
    ),
]
LedgerPath = Annotated[
    str | None,
    Option("--ledger", metavar="PATH", help="The ledger to charge.", rich_help_panel=_BUDGET),
]
Budget = Annotated[
    str | None,
    Option(
        "--budget",
        metavar="EPSILON[,DELTA]",
        help="Opens a new ledger with this total. DELTA is 1e-4 by default.",
        rich_help_panel=_BUDGET,
    ),
]
