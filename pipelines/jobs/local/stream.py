"""The `stream` job: picks the way to run that suits the engine."""

import time
from contextlib import closing
from dataclasses import replace

from confluent_kafka import TopicPartition

from beam_ldp.beam.io.file_systems import absolute
from beam_ldp.core.errors import InputError

from ... import garbage
from ...console import note
from ...engines import flink
from ...engines.runner import Engine, running
from ...engines.streaming import beam_pipeline, kafka, local
from ...engines.streaming.job import StreamJob, Topic

# With one of these, the engine restores a stream's state from a job that ran before.
_RESUMING = {"-s", "--fromSavepoint", "--update", "--savepoint_path", "--create_from_snapshot"}


def run_stream(job: StreamJob, engine: Engine) -> None:
    garbage.resume(garbage.PYTHON_DEFAULT)  # A closed window's tallies must not linger.
    job.windows.require_fit(job.spec)
    topic = job.source if isinstance(job.source, Topic) else None
    if engine.is_in_process and engine.arguments:
        raise InputError("A local stream takes no options after `--`. Remove them.")
    if not topic and (engine.is_in_process or engine.is_pyflink or job.until_end):
        raise InputError(
            "Pub/Sub is endless and has no offsets to resume from. Read it with --runner "
            "DataflowRunner and without --until-end, or read from Kafka."
        )
    if topic and not job.until_end:
        _await_first_message(topic)
    if topic and engine.is_in_process:
        local.run(job, topic)
        return
    # A subscription keeps its own place, so a new job goes on where the last one ended.
    if topic and _RESUMING.isdisjoint(word.partition("=")[0] for word in engine.arguments):
        local.require_no_windows_in(job.folder)
    job = _with_absolute_paths(job)
    partitions = kafka.partitions(topic) if topic else []
    if engine.is_pyflink:
        flink.run_stream(engine.arguments, job, partitions)
    else:
        with running(engine, streaming=True) as pipeline:
            beam_pipeline.build(pipeline, job, partitions)


def _with_absolute_paths(job: StreamJob) -> StreamJob:
    """Workers have working folders of their own."""
    source = job.source
    if isinstance(source, Topic) and source.settings_file:
        source = replace(source, settings_file=absolute(source.settings_file))
    return replace(job, source=source, folder=absolute(job.folder))


def _await_first_message(topic: Topic) -> None:
    """An empty topic has no clock yet. To take the wall clock would make all of a replay late."""
    with closing(kafka.consumer(topic)) as client:
        places = [TopicPartition(topic.name, it) for it in kafka.partitions(topic, client)]

        def is_empty() -> bool:
            with kafka.explained(topic):
                return not any(client.get_watermark_offsets(it, kafka.TIMEOUT)[1] for it in places)

        if is_empty():
            note(f"waiting for the first message in {topic.name}.")
        while is_empty():
            time.sleep(0.2)
