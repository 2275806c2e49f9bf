"""The command that runs a collector."""

from typing import Annotated

from typer import Option

from . import options as opt


def serve(
    spec_path: opt.SpecPath,
    to: Annotated[
        str, Option(metavar="PLACE", help="A folder, s3://, gs:// or kafka://HOST:PORT/TOPIC.")
    ],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    keys: Annotated[
        str, Option(metavar="FR,NZ", help="The public keys that devices may report under.")
    ] = "",
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may report. It can be repeated."),
    ] = None,
    bulletins: Annotated[
        str | None,
        Option(metavar="FOLDER", help="For an evolving spec, where TrackStatistic publishes."),
    ] = None,
    role: Annotated[
        str | None, Option(metavar="leader|helper", help="For a federated spec, whose shares.")
    ] = None,
    kafka_config: opt.KafkaConfig = None,
) -> None:
    """Give devices the spec over HTTP, and store the reports that they send."""
    from ..jobs.serve import ServeJob, run_collector

    declared = list(filter(None, map(str.strip, keys.split(","))))
    job = ServeJob(spec_path, to, declared, allow_origin or (), role, bulletins, kafka_config)
    run_collector(job, host, port)
