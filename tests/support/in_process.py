"""Running a pipeline in process."""

from contextlib import contextmanager

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions


@contextmanager
def pipeline(*flags, runner="FnApiRunner"):
    with beam.Pipeline(runner, PipelineOptions(list(flags))) as made:
        yield made


def only(collected):
    ((element, _),) = collected()
    return element
