"""Refuses a stream that the pipeline's runner would read for ever without a result."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from ..core.errors import InputError

# DirectRunner may pick Prism, but falls back to one of the others without a word.
_IN_PROCESS = {"FnApiRunner", "BundleBasedDirectRunner", "SwitchingDirectRunner"}
# These sources move the watermark themselves, on the runner that Beam picks for them.
_SELF_TIMED = {"TestStream", "ReadFromPubSub"}


def require_streaming_runner(collection: beam.PCollection) -> None:
    runner = type(collection.pipeline.runner).__name__
    if collection.is_bounded or runner not in _IN_PROCESS:
        return
    if runner == "FnApiRunner" or _SELF_TIMED.isdisjoint(_upstream(collection)):
        raise InputError(
            "An in-process runner gives no result until its source ends, and this source is "
            "endless. Name a streaming runner such as PrismRunner, test with TestStream on "
            "BundleBasedDirectRunner, or use `beam-ldp stream`."
        )
    if not collection.pipeline.options.view_as(StandardOptions).streaming:
        raise InputError("Without --streaming, Beam would treat this stream as a batch. Add it.")


def _upstream(collection: beam.PCollection) -> Iterator[str]:
    """The class names of the transforms that feed a collection, and of those that hold them."""
    waiting, seen = [collection.producer], set()
    while waiting:
        step = waiting.pop()
        if step is not None and step not in seen:
            seen.add(step)
            yield type(step.transform).__name__
            waiting += [step.parent, *(source.producer for source in step.inputs)]
