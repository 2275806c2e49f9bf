"""The commands that read and write streams of reports."""

from typer import Context

from ..console import say
from . import options as opt


def stream(
    context: Context,
    spec_path: opt.SpecPath,
    source: opt.Source,
    output: opt.OutputFolder,
    window: opt.RequiredWindow,
    every: opt.Every = None,
    align: opt.Align = None,
    lateness: opt.Lateness = "0s",
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    until_end: opt.UntilEnd = False,
    skip_deleted: opt.SkipDeleted = False,
    kafka_config: opt.KafkaConfig = None,
    candidates: opt.Candidates = None,
    top: opt.MostFound = 10,
    postprocess: opt.Postprocess = None,
    quantiles: opt.Quantiles = None,
    settings: opt.DecodingSettings = None,
    runner: opt.Runner = "local",
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Read reports from Kafka or Pub/Sub, and write each window's result as it closes."""
    from beam_ldp import Windows
    from beam_ldp.analysis.question import Question

    from ..engines.runner import Engine
    from ..engines.streaming.job import StreamJob, parse_source
    from ..jobs.inputs import listing
    from ..jobs.local.spec import load_with_settings, read_candidates, with_quantiles
    from ..jobs.local.stream import run_stream

    loaded = load_with_settings(spec_path, with_quantiles(settings, quantiles))
    listed = read_candidates(listing(candidates, column, encoding))
    job = StreamJob(
        loaded,
        parse_source(source, kafka_config),
        Windows(window, every=every, lateness=lateness, align=align or 0),
        Question.suiting(loaded, listed, postprocess, top),
        output,
        per_key,
        deduplicate or bool(loaded.members),
        until_end,
        skip_deleted,
    )
    run_stream(job, Engine(runner, context.obj))


def replay(
    spec_path: opt.SpecPath,
    inputs: opt.ReportFiles,
    to: opt.Destination,
    rate: opt.Rate = None,
    per_key: opt.PerKey = False,
    kafka_config: opt.KafkaConfig = None,
) -> None:
    """Play devices: send each report of some files to Kafka, in order of time."""
    from beam_ldp.catalogue import load_spec_as
    from beam_ldp.core.errors import counted
    from beam_ldp.counting.mechanism import LocalSpec

    from ..engines.streaming.job import parse_source
    from ..jobs.local.replay import send_reports

    sent = send_reports(
        load_spec_as(LocalSpec, spec_path), inputs, parse_source(to, kafka_config), per_key, rate
    )
    say(f"Sent {counted(sent, 'report')} to {to}.")
