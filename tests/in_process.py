"""Running a pipeline in process, and looking at what it gave."""

import pickle
import uuid
from contextlib import contextmanager

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions


@contextmanager
def pipeline(*flags, runner="FnApiRunner"):
    with beam.Pipeline(runner, PipelineOptions(list(flags))) as made:
        yield made


@pytest.fixture
def collect(tmp_path):
    """Gives a function that will return a PCollection's (element, window) pairs after the run."""

    def attach(collection):
        folder = tmp_path / uuid.uuid4().hex
        folder.mkdir()

        def keep(element, window=beam.DoFn.WindowParam):
            (folder / uuid.uuid4().hex).write_bytes(pickle.dumps((element, window)))

        _ = collection | folder.name >> beam.Map(keep)
        return lambda: [pickle.loads(path.read_bytes()) for path in folder.iterdir()]

    return attach
