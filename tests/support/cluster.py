"""What one test has of the portable cluster: Beam's options, and a folder in the bucket."""

import uuid
from collections import defaultdict
from pathlib import Path

from obstore.store import S3Store

from tests.support.in_process import pipeline


class Cluster:
    def __init__(self, options, log):
        self._options, self._log, self._log_start = options, log, log.stat().st_size
        self.url = f"s3://tests/{uuid.uuid4().hex}"
        # Its endpoint and keys come from the environment. SeaweedFS makes a bucket on first use.
        self._store = S3Store.from_url(self.url, client_options={"allow_http": True})
        self._store.put("created", b"")

    def flags(self, *faults):
        """The end of a command that runs there."""
        return " ".join(["--runner PortableRunner --", *self._with(faults)])

    def pipeline(self, *faults):
        return pipeline(*self._with(faults), runner="PortableRunner")

    def _with(self, faults):
        return [*self._options, *(f"--experiments={fault}" for fault in faults)]

    def upload(self, *names):
        for name in names:
            self._store.put(name, Path(name).read_bytes())

    def names(self, start=""):
        """Every object whose name begins so, hidden ones too."""
        paths = (item["path"] for item in self._store.list().collect())
        return sorted(path for path in paths if path.startswith(start))

    def read(self, name):
        return bytes(self._store.get(name).bytes())

    def download(self, folder):
        for name in self.names(f"{folder}/"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(self.read(name))
        return Path(folder)

    def events(self, kind):
        """What the workers have logged in this test, through runners/portable/faults.py."""
        lines = self._log.read_bytes()[self._log_start :].decode().splitlines()
        return [line.split()[2:] for line in lines if line.startswith(f"event: {kind}")]

    def draws(self):
        """For each name in a journal, what each asker was given."""
        given = defaultdict(list)
        for name, content in self.events("drew"):
            given[name].append(bytes.fromhex(content))
        return dict(given)
