"""The `serve` job: a spec and a destination become a running collector."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from starlette.types import ASGIApp

from beam_ldp.catalogue import load_spec
from beam_ldp.core.errors import InputError
from beam_ldp.evolving.spec import EvolvingSpec
from beam_ldp.storage.buckets import in_bucket
from beam_ldp.storage.documents import read_bytes

from ..collector import server
from ..collector.commits import Committer, Sink
from ..collector.folder_sink import FILE_BYTES, FolderSink
from ..collector.intake import Intake
from ..collector.routes import application
from ..console import say


@dataclass(frozen=True)
class ServeJob:
    spec_path: str
    destination: str
    keys: Sequence[str] = ()
    origins: Sequence[str] = ()
    role: str | None = None
    bulletins: str | None = None
    kafka_config: str | None = None


def run_collector(job: ServeJob, host: str, port: int) -> None:
    with server.listen(host, port) as listener:
        line = f"Listening on {server.address(listener)} and storing in {job.destination}."
        server.run(build(job), listener, lambda: say(line))
    say("Stopped. Every report that was acknowledged is stored.")


def build(job: ServeJob) -> ASGIApp:
    spec, content = load_spec(job.spec_path), read_bytes(job.spec_path)
    intake, origins = Intake(spec, job.role), list(map(_origin, job.origins))
    documents: dict[str, Callable[[], bytes]] = {"/spec": lambda: content}
    if isinstance(spec, EvolvingSpec) != bool(job.bulletins):
        raise InputError("Give --bulletins FOLDER with an evolving spec, and with no other.")
    if job.bulletins and isinstance(spec, EvolvingSpec):
        documents["/bulletin"] = _bulletins(spec, job.bulletins)
    sink = _sink(job, intake)
    sink.check()
    return application(intake, Committer(intake, sink), documents, job.keys, origins)


def _sink(job: ServeJob, intake: Intake) -> Sink:
    if in_bucket(job.destination) or "://" not in job.destination:
        if job.kafka_config:
            raise InputError("--kafka-config is for a kafka:// destination. Remove it.")
        # An aggregator's receipt records each share's place, so those files must not change.
        return FolderSink(job.destination, 0 if intake.takes_shares else FILE_BYTES)
    if not job.destination.startswith("kafka://"):
        raise InputError("--to takes a folder, s3://, gs:// or kafka://HOST:PORT/TOPIC.")
    if intake.takes_shares or job.bulletins:
        raise InputError("This spec's reports are read from files. Give --to a folder or a bucket.")
    # These import Beam, which is slow to start.
    from ..collector.kafka_sink import KafkaSink
    from ..engines.streaming.job import Topic, parse_source

    topic = parse_source(job.destination, job.kafka_config)
    assert isinstance(topic, Topic)
    return KafkaSink(topic, intake.spec.time_resolution)


def _origin(text: str) -> str:
    """As a browser spells it: in lower case, and with neither a path nor a default port."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s,]+", origin):
        raise InputError(
            f"--allow-origin {text} is not an origin. Write it like https://app.example.com, "
            "with no path, and repeat the flag for each."
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def _bulletins(spec: EvolvingSpec, folder: str) -> Callable[[], bytes]:
    """Gives the latest bulletin, for which it looks at most once a second."""
    from beam_ldp.beam.counting.evolving import latest_bulletin

    @lru_cache(maxsize=1)
    def latest(second: int) -> bytes:
        return latest_bulletin(spec, folder).to_bytes()

    latest(-1)  # A folder of another spec's bulletins is refused at the start.
    return lambda: latest(int(time.monotonic()))
