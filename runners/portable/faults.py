"""What a job can ask to go wrong in its workers, as `--experiments=NAME`.

Prism never retries a bundle, so the worker itself does what a cluster would do to it.
"""

import os
import signal
from collections.abc import Callable, Collection, Iterator
from typing import Any

from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_fn_api_pb2, beam_runner_api_pb2
from apache_beam.runners.worker.bundle_processor import BundleProcessor
from apache_beam.runners.worker.data_plane import ClosableOutputStream, GrpcClientDataChannel

REPLAY = "replay_bundles"
DIE_BEFORE_DRAW = "die_before_draw"
DIE_AFTER_DRAW = "die_after_draw"


def inject(experiments: Collection[str]) -> None:
    if REPLAY in experiments:
        _replay_bundles()
    _watch_draws(experiments)


def _replay_bundles() -> None:
    """Runs each bundle twice. The first run has all its side effects, but its output is lost.

    A bundle with state or timers runs once, since only the runner could roll those back.
    """
    process = BundleProcessor.process_bundle
    read, write = GrpcClientDataChannel.input_elements, GrpcClientDataChannel.output_stream
    first_runs: set[str] = set()
    inputs: dict[str, list[Any]] = {}

    def process_twice(processor: Any, bundle: str, *rest: Any) -> Any:
        if not any(map(_keeps_state, processor.process_bundle_descriptor.transforms.values())):
            first_runs.add(bundle)
            process(processor, bundle, *rest)
            processor.reset()
            first_runs.remove(bundle)
            _log("replayed")
        return process(processor, bundle, *rest)

    def read_again(channel: Any, bundle: str, *rest: Any) -> Iterator[Any]:
        if bundle in first_runs:
            inputs[bundle] = list(read(channel, bundle, *rest))
            return iter(inputs[bundle])
        return iter(inputs.pop(bundle)) if bundle in inputs else read(channel, bundle, *rest)

    def write_or_lose(channel: Any, bundle: str, step: str) -> Any:
        return ClosableOutputStream() if bundle in first_runs else write(channel, bundle, step)

    BundleProcessor.process_bundle = process_twice
    # The runner would give a part that it split off to another bundle, and both would count it.
    BundleProcessor.try_split = lambda *_: beam_fn_api_pb2.ProcessBundleSplitResponse()
    GrpcClientDataChannel.input_elements = read_again
    GrpcClientDataChannel.output_stream = write_or_lose


def _keeps_state(step: Any) -> bool:
    if step.spec.urn != common_urns.primitives.PAR_DO.urn:
        return False
    payload = beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload)
    return bool(payload.state_specs or payload.timer_family_specs)


def _watch_draws(experiments: Collection[str]) -> None:
    """Logs each draw that a step is given, so that a test can count the draws."""
    from beam_ldp.storage.journal import Journal  # The pool itself must not import beam-ldp.

    draw = Journal.draw

    def watched(journal: Journal, name: str, make: Callable[[], bytes]) -> bytes:
        if DIE_BEFORE_DRAW in experiments:
            _die()
        content = draw(journal, name, make)
        _log(f"drew {journal.store.folder}/{name} {content.hex()}")
        if DIE_AFTER_DRAW in experiments:
            _die()
        return content

    Journal.draw = watched  # type: ignore[method-assign,assignment]


def _die() -> None:
    _log("died")
    os.kill(os.getpid(), signal.SIGKILL)


def _log(event: str) -> None:
    os.write(1, f"event: {event}\n".encode())
