import pickle
import sys
import uuid
from types import SimpleNamespace

import apache_beam as beam
import pytest
from beam_ldp_pipelines.cli import main

from tests.support import bucket_server, overheads
from tests.support.files import ROOT


def _refuse_the_network(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise RuntimeError(f"A test tried to reach {host}.")


sys.addaudithook(_refuse_the_network)
overheads.remember_pure_lookups()
overheads.parse_options_once()
overheads.remember_stateless_steps()
overheads.skip_waiting_for_the_disk()


def pytest_collection_finish():
    overheads.collect_less_garbage()


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return folder


@pytest.fixture
def bucket(monkeypatch):
    """An empty store on loopback, which serves every `s3://` and `gs://` address."""
    with bucket_server.serving(monkeypatch) as server:
        yield server


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Text arguments are split at spaces; paths are not."""
    monkeypatch.chdir(tmp_path)

    def run(*parts, status=0):
        words = [part.split() if isinstance(part, str) else [str(part)] for part in parts]
        with pytest.raises(SystemExit) as stop:
            main([word for group in words for word in group])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    def refuses(*parts):
        """The one message of a run that must fail and leave no trace."""
        before = sorted(tmp_path.rglob("*"))
        err = run(*parts, status=2).err
        assert sorted(tmp_path.rglob("*")) == before
        assert "Traceback" not in err
        (message,) = [line for line in err.splitlines() if not line.startswith("Note:")]
        return message

    run.refuses = refuses
    return run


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
