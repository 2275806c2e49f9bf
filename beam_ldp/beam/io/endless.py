"""Refuses a stream that the pipeline's runner would read for ever without a result."""

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from ...core.errors import InputError
from ..elements import upstream

# DirectRunner may pick Prism, but falls back to one of the others without a word.
_IN_PROCESS = {"FnApiRunner", "BundleBasedDirectRunner", "SwitchingDirectRunner"}
# These sources move the watermark themselves, on the runner that Beam picks for them.
_SELF_TIMED = {"TestStream", "ReadFromPubSub"}


def require_streaming_runner(collection: beam.PCollection) -> None:
    runner = type(collection.pipeline.runner).__name__
    if collection.is_bounded or runner not in _IN_PROCESS:
        return
    if runner == "FnApiRunner" or _SELF_TIMED.isdisjoint(_source_names(collection)):
        raise InputError(
            "An in-process runner gives no result until its source ends, and this source is "
            "endless. Name a streaming runner such as PrismRunner, test with TestStream on "
            "BundleBasedDirectRunner, or use `beam-ldp stream`."
        )
    if not collection.pipeline.options.view_as(StandardOptions).streaming:
        raise InputError("Without --streaming, Beam would treat this stream as a batch. Add it.")


def _source_names(collection: beam.PCollection) -> set[str]:
    return {type(step.transform).__name__ for step in upstream(collection, with_holders=True)}
