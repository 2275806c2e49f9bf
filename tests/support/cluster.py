"""What one test has of the portable cluster: Beam's options, and a folder in the bucket."""

from collections import defaultdict
from pathlib import Path

from tests.support.in_process import pipeline

BUCKET = "tests"


class Cluster:
    def __init__(self, options, client, log, prefix):
        self._options, self._client, self._log, self._prefix = options, client, log, prefix
        self._log_start = log.stat().st_size
        self.url = f"s3://{BUCKET}/{prefix}"

    def flags(self, *faults):
        """The end of a command that runs there."""
        return " ".join(["--runner PortableRunner --", *self._with(faults)])

    def pipeline(self, *faults):
        return pipeline(*self._with(faults), runner="PortableRunner")

    def _with(self, faults):
        return [*self._options, *(f"--experiments={fault}" for fault in faults)]

    def upload(self, *names):
        for name in names:
            key, content = f"{self._prefix}/{name}", Path(name).read_bytes()
            self._client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def names(self, folder=""):
        """Every object whose name begins so, hidden ones too."""
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{self._prefix}/{folder}"
        )
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        return sorted(key.partition("/")[2] for key in keys)

    def read(self, name):
        return self._client.get_object(Bucket=BUCKET, Key=f"{self._prefix}/{name}")["Body"].read()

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
