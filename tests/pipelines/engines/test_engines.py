"""A real Flink cluster and a real Kafka broker. `make test-flink` installs them and runs this."""

import shutil
import uuid
from pathlib import Path

import pytest
from beam_ldp_pipelines.engines import row_limit

import beam_ldp as ldp
from runners import servers
from tests.support.files import ROOT, read_rows, read_summary
from tests.support.streams import assert_stream_equals_batch, counts, started, wait_for

pytestmark = pytest.mark.engines

WEEKS = "--window 7d --every 1d"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with servers.kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def topic(broker):
    return f"kafka://{broker}/{uuid.uuid4().hex}"


@pytest.fixture
def flink(tmp_path_factory, monkeypatch):
    """A new cluster for each test, since some kill half of it."""
    with servers.flink(tmp_path_factory.mktemp("flink")) as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        yield cluster


@pytest.fixture
def monthly(cli):
    """Gives a function that makes spec.json and flights.avro from the bundled table."""
    rows = read_rows(ROOT / "pipelines/assets/quickstart_flights.csv")
    lines = (f"{row['dest']},{row['count']},2013-{row['month']:0>2}-01\n" for row in rows)
    Path("t.csv").write_text("value,count,time\n" + "".join(lines))

    def make(spec="--domain t.csv", times="--time-column time"):
        cli("spec --epsilon 4 -o spec.json", spec)
        cli("randomise spec.json t.csv --count-column count -o flights.avro", times)

    return make


@pytest.fixture
def flights(cli, data, topic):
    """A year of flights, in flights.avro and in the topic."""
    table = data / "nyc_flights_2013.csv.gz"
    cli("spec --epsilon 3 --column dest -o spec.json --domain", table)
    cli("randomise spec.json", table, "--column dest --time-column time -o flights.avro")
    cli(f"replay spec.json flights.avro --to {topic}")
    return topic


def assert_same_files(one, other):
    for name in ("tally.avro", "estimates.csv"):
        assert Path(one, name).read_bytes() == Path(other, name).read_bytes()
    assert read_summary(one)["reports"] == 336_776


def job(flink, part=""):
    jobs = flink.get("jobs")["jobs"]
    return flink.get(f"jobs/{jobs[0]['id']}/{part}".rstrip("/")) if jobs else {}


@pytest.mark.parametrize("options", [WEEKS, pytest.param("--window 1h", marks=pytest.mark.long)])
def test_flights_through_kafka_equal_the_batch(options, cli, flights):
    cli(f"stream spec.json {flights} --until-end -o stream", options)
    cli("estimate spec.json flights.avro -o batch", options)
    assert_stream_equals_batch("stream", "batch")


def test_batch_jobs_on_flink_equal_local_ones_though_a_task_manager_dies(cli, monthly, flink):
    monthly()
    with started("estimate spec.json flights.avro --window 30d --runner flink -o there") as process:

        def has_read():
            steps = job(flink).get("vertices", [])
            return any("Read" in step["name"] and step["status"] == "FINISHED" for step in steps)

        wait_for(has_read, process)
        servers.kill(flink.task_managers[0])
        assert process.wait(300) == 0
    assert job(flink, "exceptions")["exceptionHistory"]["entries"], "The kill came too late."
    cli("estimate spec.json flights.avro --window 30d -o here")
    assert_same_files("here", "there")

    monthly("--mechanism pem --set max_length=3")
    cli("discover spec.json flights.avro --runner flink -o found-there")
    cli("discover spec.json flights.avro -o found-here")
    assert_same_files("found-here", "found-there")
    assert "ORD" in [row["value"] for row in read_rows("found-there/estimates.csv")]


def test_a_stream_on_flink_counts_each_report_once_though_a_task_manager_dies(
    cli, monthly, flink, topic
):
    monthly("--domain t.csv --set time_resolution=1", times="")
    replay = f"replay spec.json flights.avro --to {topic}"
    cli(replay)

    def total():
        return sum(window.get("reports", 0) for window in counts("stream").values())

    def checkpoints(kind):
        return job(flink, "checkpoints")["counts"][kind]

    # With lateness, every checkpoint of the second replay holds windows that are still open.
    command = f"stream spec.json {topic} --window 2s --lateness 4s --runner flink -o stream"
    with started(command) as process:
        wait_for(lambda: total() == 336_776, process)
        with started(f"{replay} --rate 15000") as devices:
            wait_for(lambda: total() > 336_776, process)
            before = checkpoints("completed")
            wait_for(lambda: checkpoints("completed") > before, process)
            servers.kill(flink.task_managers[0])
            assert devices.wait(120) == 0
        wait_for(lambda: checkpoints("restored") and total() >= 2 * 336_776, process)
    assert job(flink)["state"] in ("CANCELLING", "CANCELED")
    cli("estimate spec.json stream/*/tally.avro -o streamed")
    cli("estimate spec.json flights.avro -o batch")
    spec = ldp.load_spec("spec.json")
    once = ldp.Tally.load(spec, "batch/tally.avro")
    assert ldp.Tally.load(spec, "streamed/tally.avro") == once + once


@pytest.mark.long
def test_flights_on_flink_are_deduplicated_in_batch_and_on_a_stream(cli, flights, flink):
    shutil.copy("flights.avro", "copy.avro")
    cli(f"estimate spec.json *.avro {WEEKS} --deduplicate --runner flink -o there")
    cli(f"estimate spec.json *.avro {WEEKS} --deduplicate -o here")
    assert_same_files("here", "there")
    assert read_summary("there")["duplicate"] == 336_776
    cli(f"stream spec.json {flights} {WEEKS} --deduplicate --until-end --runner flink -o stream")
    cli(f"estimate spec.json flights.avro {WEEKS} -o batch")
    assert_stream_equals_batch("stream", "batch")


@pytest.mark.long
def test_flink_stops_at_the_limit_on_rows_while_it_reads(cli, monthly, flink, monkeypatch):
    monthly()
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", 200)
    command = "estimate spec.json flights.avro --window 1d"
    assert "with --top" in cli.refuses(command, "--runner flink -o there")
    assert job(flink)["state"] == "FAILED"
    cli(command, "--top 3 --runner flink -o there")
    cli(command, "--top 3 -o here")
    assert_same_files("here", "there")


@pytest.mark.long
def test_failures_on_flink_get_one_line(cli, monthly, flink):
    monthly()
    command = "estimate spec.json flights.avro --runner flink -o out"
    assert "No Flink cluster" in cli.refuses(command, f"-- -m 127.0.0.1:{servers.free_port()}")
    Path("flights.avro").write_bytes(Path("flights.avro").read_bytes()[:-100])
    assert "flights.avro is truncated" in cli.refuses(command)
