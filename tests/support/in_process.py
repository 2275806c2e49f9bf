"""Running a pipeline in process."""

from contextlib import contextmanager

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import beam_ldp as ldp


@contextmanager
def pipeline(*flags, runner="FnApiRunner"):
    with beam.Pipeline(runner, PipelineOptions(list(flags))) as made:
        yield made


def only(collected):
    ((element, _),) = collected()
    return element


def public_transforms():
    classes = [it for name in ldp.__all__ if isinstance(it := getattr(ldp, name), type)]
    return {kind for kind in classes if issubclass(kind, beam.PTransform)}
