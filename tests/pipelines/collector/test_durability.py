"""Every acknowledged report is counted, whatever happens to the collector or its broker."""

import random
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import beam_ldp as ldp
from runners import servers
from tests.support.collector import Connection, Devices, serving_process
from tests.support.files import read_summary
from tests.support.specs import make
from tests.support.streams import records, wait_for

SPEC = make("de", 20, ["a", "b"], time_resolution=1)


def kill_under_load(devices, arguments, times, meanwhile=lambda: None):
    pauses = random.Random(1)
    for _ in range(times):
        with serving_process(arguments) as collector:
            devices.start(collector.port)
            devices.await_more(500)
            meanwhile()
            time.sleep(pauses.uniform(0, 0.3))
            devices.port = 0  # The port is about to be free for any other program.


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.web)])
def test_kills_lose_no_acknowledged_report(kills, cli):
    SPEC.save("spec.json")
    devices = Devices(SPEC)

    def estimate():
        known = len(devices.acknowledged)
        cli("estimate spec.json in --deduplicate -o out")
        assert read_summary("out")["reports"] >= known

    kill_under_load(devices, "spec.json --to in", kills, estimate)
    estimate()
    with serving_process("spec.json --to in") as collector:
        devices.start(collector.port)
        devices.stop()
        collector.terminate()
        assert collector.wait() == 0
    estimate()
    assert read_summary("out")["reports"] == len(devices.acknowledged)
    stored = {record["id"] for record in records(*Path("in").iterdir())}
    assert stored == {message[18:34] for message in devices.acknowledged}
    assert devices.statuses == {200}


@pytest.mark.engines
@pytest.mark.long
def test_kills_and_a_stopped_broker_lose_no_acknowledged_report(cli, tmp_path):
    SPEC.save("spec.json")
    devices, port = Devices(SPEC), servers.free_port()
    topic = f"kafka://127.0.0.1:{port}/reports"
    with ExitStack() as stack:
        with servers.kafka(tmp_path / "kafka", port):
            kill_under_load(devices, f"spec.json --to {topic}", 20)
            collector = stack.enter_context(serving_process(f"spec.json --to {topic}"))
            devices.start(collector.port)
            devices.await_more(2000)
        wait_for(lambda: 503 in devices.statuses, collector)
        known = len(devices.acknowledged)
        assert Connection(collector.port).ask("GET", "/health").status == 503
        assert len(devices.acknowledged) == known
        with servers.kafka(tmp_path / "kafka", port):
            devices.await_more(2000)
            devices.stop()
            # The window stays open, so its tally is in the stream's state.
            cli(
                f"stream spec.json {topic} --window 1d --lateness 1d --deduplicate --until-end -o s"
            )
    (state,) = records("s/state.avro")
    tallies = [ldp.Tally.from_bytes(SPEC, epoch["tally"]) for epoch in state["epochs"]]
    assert sum(tally.n for tally in tallies) == len(devices.acknowledged)
