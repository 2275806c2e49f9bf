"""A job server, workers that cannot see the tests' folders, and S3. See docs/clusters.md."""

import os
import signal
from contextlib import ExitStack

import pytest

from runners.portable import servers
from runners.servers import free_port
from tests.support.cluster import Cluster


@pytest.fixture(scope="session")
def running_servers(tmp_path_factory):
    """Gives Beam's options and the workers' log."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The servers must be stopped.
    logs, hidden = tmp_path_factory.mktemp("servers"), tmp_path_factory.getbasetemp()
    with ExitStack() as running:
        if not (job_server := os.environ.get("JOB_ENDPOINT")):
            servers.raise_loopback()
            job_server = running.enter_context(servers.prism(logs))
        patch, port = running.enter_context(pytest.MonkeyPatch.context()), free_port()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (settings := servers.s3_environment(port)).items():
            patch.setenv(name, value)
        pool = running.enter_context(servers.workers(logs / "workers.txt", hidden))
        running.enter_context(servers.seaweed(logs, port))
        options = [
            f"--job_endpoint={job_server}",
            "--environment_type=EXTERNAL",
            f"--environment_config={pool}",
            "--sdk_location=container",
            f"--s3_endpoint_url={settings['AWS_ENDPOINT_URL']}",
            f"--s3_access_key_id={settings['AWS_ACCESS_KEY_ID']}",
            f"--s3_secret_access_key={settings['AWS_SECRET_ACCESS_KEY']}",
        ]
        yield options, logs / "workers.txt"


@pytest.fixture
def cluster(running_servers, cli):
    return Cluster(*running_servers)
