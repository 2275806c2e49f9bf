"""`stream` and `replay` on the local runner, against the Kafka client's own mock broker."""

import io
import shutil
import signal
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from beam_ldp_pipelines.engines import flink
from beam_ldp_pipelines.engines.streaming import kafka, local, partition
from beam_ldp_pipelines.engines.streaming.job import StreamJob, Topic
from beam_ldp_pipelines.engines.streaming.open_windows import OpenWindows
from confluent_kafka import Producer

import beam_ldp as ldp
from beam_ldp.analysis.postprocessing import RULES
from beam_ldp.counting.wire import decode_messages
from runners.servers import free_port
from tests.support.files import ROOT, read_rows
from tests.support.specs import make
from tests.support.streams import (
    assert_stream_equals_batch,
    counts,
    records,
    send,
    started,
    wait_for,
    window_folders,
)

SPEC = make("de", 20, ["a", "b"], time_resolution=1)  # At this epsilon, counts come out exact.
DAY = 1_700_006_400  # 2023-11-15T00:00:00Z


def report(value="a", at=None):
    return ldp.Client(SPEC).report(value, at=None if at is None else DAY + at)


def hour(number):
    return f"20231115T{number:02}0000Z"


@pytest.fixture
def topic(cli):
    """The address of an empty topic with four partitions. Also writes spec.json."""
    SPEC.save("spec.json")
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics("reports", timeout=30).brokers.values()
    yield f"kafka://{broker.host}:{broker.port}/reports"
    del owner


@pytest.fixture
def replayed(cli, topic):
    """Three days of reports from two countries, in files and in the topic."""
    for country, step in (("fr", 97), ("de", 131)):
        rows = (f"{'ab'[at % 3 == 0]},{DAY + at}\n" for at in range(0, 3 * 86400, step))
        Path("t.csv").write_text("value,time\n" + "".join(rows))
        cli(f"randomise spec.json t.csv --time-column time -o in/{country}/day.avro")
    cli(f"replay spec.json in/*/day.avro --to {topic} --per-key")
    return topic


@pytest.mark.parametrize(
    "options",
    ["--window 6h", "--window 1d --every 9h --per-key", "--window 1d --deduplicate --per-key"],
)
def test_a_replay_gives_each_window_the_batchs_result(options, cli, replayed):
    cli(f"stream spec.json {replayed} --until-end -o stream", options)
    cli("estimate spec.json in/*/day.avro -o batch", options)
    assert_stream_equals_batch("stream", "batch")
    cli("estimate spec.json stream/*/tally.avro -o again", options)
    assert read_rows("again/estimates.csv") == read_rows("batch/estimates.csv")


def test_a_replay_prefers_a_files_own_key_and_folders_need_not_be_utf_8(cli, topic):
    golden, folder = ROOT / "tests/golden", Path("caf\udce9")
    folder.mkdir()
    for name in "v1/reports.avro", "v2/reports-FR-00000.avro":
        shutil.copy(golden / name, folder)
    spec = golden / "v1/spec.json"
    cli("replay", spec, f"{folder}/*.avro --to {topic} --per-key")
    cli("stream", spec, f"{topic} --window 1d --per-key --until-end -o {folder}/out")
    (state,) = records(folder / "out/state.avro")
    closed = records(*folder.glob("out/*/tally.avro"))
    assert {tally["key"] for tally in state["epochs"] + closed} == {"FR", r"caf\xe9"}


def test_a_stream_resumes_exactly_after_kills(cli, replayed):
    command = f"stream spec.json {replayed} --window 1h --every 10m --until-end -o stream"
    for progress in (1, 150):
        with started(command) as process:
            wait_for(lambda: len(window_folders("stream")) >= progress, process)  # noqa: B023
            process.kill()
    cli(command)
    cli("estimate spec.json in/*/day.avro --window 1h --every 10m -o batch")
    assert_stream_equals_batch("stream", "batch")
    assert not list(Path("stream").glob(".*"))


@pytest.mark.parametrize("fatal", range(1, 7))
def test_a_crash_at_any_store_loses_and_repeats_nothing(fatal, cli, replayed, monkeypatch):
    store, calls = local._store, iter(range(1, 10**6))

    def store_or_crash(state, path):
        if next(calls) == fatal:
            raise ldp.InputError("The power failed.")
        store(state, path)

    monkeypatch.setattr(partition, "_MOST_MESSAGES", 300)
    monkeypatch.setattr(local, "_store", store_or_crash)
    command = f"stream spec.json {replayed} --window 12h --deduplicate --until-end -o stream"
    cli(command, status=2)
    cli(command)
    cli("estimate spec.json in/*/day.avro --window 12h -o batch")
    assert_stream_equals_batch("stream", "batch")


def test_poison_lateness_and_bad_clocks_are_counted_and_close_nothing(cli, topic):
    retried = report(at=10)
    send(
        topic,
        (DAY + 20, retried),
        (DAY + 21, b"my raw secret"),
        (DAY + 22, None),
        (DAY + 23, ldp.Client(make("olh")).report(1)),
        (DAY + 24, report(at=10**9)),  # A device whose clock is decades ahead.
        (time.time() + 10**6, report("b", at=25)),  # And a collector's.
        (DAY + 30, retried),
        (DAY + 3659, report("b", at=3599)),
        (DAY + 3660, report(at=3599)),
        (DAY + 7300, report()),
    )
    run = cli(f"stream spec.json {topic} --window 1h --lateness 1m --deduplicate --until-end -o s")
    assert counts("s") == {
        hour(0): {"reports": 3, "rejected": 4, "duplicate": 1},
        hour(1): {"late": 1},
        hour(2): {"reports": 1},
    }
    top = read_rows(f"s/{hour(0)}/estimates.csv")[0]
    assert (top["value"], round(float(top["estimate"]))) == ("b", 2)
    assert "from offset 1 (wrong length: 3)" in run.err
    written = [path.read_bytes() for path in Path("s").rglob("*") if path.is_file()]
    assert b"secret" not in b"".join(written) + (run.out + run.err).encode()


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        *(("--domain-size 4", f"--postprocess {rule}") for rule in RULES),
        *((f"--mechanism {name}", "") for name in ("pem", "sfp", "treehist")),
        *((f"--mechanism {name}", "--candidates t.csv") for name in ("rappor", "count-min")),
    ],
)
def test_a_window_of_nothing_but_poison_is_published(spec, options, cli, topic):
    Path("t.csv").write_text("value\na\nb\n")
    cli("spec --epsilon 3 -o other.json", spec)
    send(topic, (DAY, b"poison"))
    cli(f"stream other.json {topic} --window 1h --until-end -o s", options)
    assert counts("s") == {hour(0): {"rejected": 1}}


def test_a_window_waits_for_the_slowest_partition(cli, topic, monkeypatch):
    monkeypatch.setattr(partition, "_MOST_MESSAGES", 2)
    send(topic, *[(DAY + at, report(at=at), b"\xff=key", 0) for at in range(7)])
    send(topic, (DAY + 9000, report(at=9000), None, 1))
    cli(f"stream spec.json {topic} --window 1h --per-key --until-end -o s")
    assert counts("s") == {hour(0): {"reports": 7}, hour(2): {"reports": 1}}
    assert read_rows(f"s/{hour(0)}/estimates.csv")[0]["key"] == r"\xff=key"


def test_an_open_window_is_kept_for_the_next_run_and_a_closed_one_never_changes(cli, topic):
    command = f"stream spec.json {topic} --window 1h --lateness 1h --until-end -o s"
    send(topic, (DAY, report(at=0)), (time.time(), report()))
    cli(command)
    send(topic, (DAY + 1, report(at=1)), (time.time(), report()))
    assert cli(command).out == ""
    assert counts("s") == {hour(0): {"reports": 1}}
    job = StreamJob(SPEC, Topic("", "reports"), ldp.Windows("1h", lateness="1h"), None, "s")
    state = OpenWindows.from_bytes(job, Path("s/state.avro").read_bytes(), "state")
    assert sum((it.tally.counts for it in state._epochs.values()), Counter()) == {
        "accepted": 2,
        "late": 1,
    }


def test_a_live_window_closes_when_the_topic_goes_quiet(cli, topic):
    with started(f"stream spec.json {topic} --window 1s -o s") as process:
        send(topic, *[(time.time(), report(), None, number) for number in range(4)])
        wait_for(lambda: sum(it["reports"] for it in counts("s").values()) == 4, process)
        assert "Another stream" in cli(f"stream spec.json {topic} --window 1s -o s", status=2).err
    assert process.returncode == 128 + signal.SIGTERM


def test_a_stored_state_of_version_1_is_resumed(tmp_path):
    """It holds two reports in an open window. One of them now comes again."""
    golden = ROOT / "tests/golden/v1"
    spec = ldp.load_spec(golden / "spec.json")
    job = StreamJob(
        spec, Topic("", "reports"), ldp.Windows("1d"), ldp.Tally.estimate, str(tmp_path), True, True
    )
    state = OpenWindows.from_bytes(job, (golden / "state.avro").read_bytes(), "state")
    assert state.cursors == {0: (0, 2, DAY + 5, 0)}
    again = (golden / "state-message.bin").read_bytes()
    reports = decode_messages(spec, [again]).reports
    parts = [(("fr", DAY), reports)]
    state.add(SimpleNamespace(cursor=partition.Cursor(0, 3, DAY + 86400), parts=parts))
    assert len(list(state.publish_closed())) == 1
    assert counts(tmp_path) == {hour(0): {"reports": 2, "duplicate": 1}}
    assert len(state) == 0


def test_a_folder_is_resumed_only_with_its_state_and_settings(cli, topic):
    send(topic, (DAY, report(at=0)))
    command = f"stream spec.json {topic} --until-end -o s --window"
    cli(command, "1h")
    assert "--window was 3600s, not 7200s" in cli.refuses(command, "2h")
    state = Path("s/state.avro").read_bytes()
    for damaged in (state[:-20], state.replace(b"\x0ereports", b"\x0ereportz")):
        Path("s/state.avro").write_bytes(damaged)
        assert "is damaged" in cli.refuses(command, "1h")
    Path("s/state.avro").unlink()
    assert "would write over them" in cli.refuses(command, "1h")


def test_a_topic_that_was_made_anew_is_noticed(cli, topic):
    job = StreamJob(SPEC, Topic("", "reports"), ldp.Windows("1h"), None, "s")
    state = OpenWindows(job)
    state.cursors[0] = partition.Cursor(0, 500, DAY)
    Path("s").mkdir()
    Path("s/state.avro").write_bytes(state.to_bytes())
    assert "had reached 500" in cli.refuses(
        f"stream spec.json {topic} --window 1h --until-end -o s"
    )


def test_a_replay_waits_on_a_full_queue_and_names_a_message_that_is_too_large(cli, topic):
    Path("t.csv").write_text("value\n" + "1\n" * 20)
    cli("spec --mechanism oue --domain-size 20000 --epsilon 1 -o wide.json")
    cli("randomise wide.json t.csv -o wide.avro")
    command = f"replay wide.json wide.avro --to {topic} --kafka-config kafka.txt"
    for setting in "message.max.bytes=1000", "queue.buffering.max.kbytes=1":
        Path("kafka.txt").write_text(setting)
        said = cli.refuses(command)
        assert "too large" in said
        assert setting.partition("=")[0] in said
    Path("kafka.txt").write_text("queue.buffering.max.messages=3")
    cli(command)
    cli(f"stream wide.json {topic} --window 3650d --until-end -o s")
    (epoch,) = records("s/state.avro")[0]["epochs"]
    assert ldp.Tally.from_bytes(ldp.load_spec("wide.json"), epoch["tally"]).n == 20


def test_settings_in_a_bucket_are_read_there_by_the_driver_and_by_workers(cli, topic, monkeypatch):
    opened = []

    def open_file(path):
        opened.append(path)
        return io.BytesIO(b"client.id=mine")

    monkeypatch.setattr(kafka, "open_file", open_file)
    monkeypatch.setattr(
        flink, "run_stream", lambda _, job, partitions: partition.PartitionReader(job).close()
    )
    options = "--window 1h --until-end --runner flink --kafka-config bucket://b/kafka.txt"
    cli(f"stream spec.json {topic} {options} -o s")
    assert set(opened) == {"bucket://b/kafka.txt"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("user:secret@host/topic --window 1h", "kafka://HOST:PORT/TOPIC"),
        ("pubsub://projects/p/subscriptions/s --window 1h", "Pub/Sub is endless"),
        ("{topic} --window 1h --lateness soon", "written as 90s"),
        ("{topic} --window 1h --kafka-config bad.txt", "bad.txt, line 2"),
        ("{topic} --window 1h --kafka-config unknown.txt", "refuses a setting"),
        ("{topic} --window 1h --until-end --runner PrismRunner", "--prism_location"),
        ("{topic} --window 1h --until-end --runner FlinkRunner", "--flink_job_server_jar"),
        ("{topic} --window 1h --until-end --runner DaskRunner", "ignores windows"),
        ("kafka://127.0.0.1:{port}/t --window 1h", "No answer from Kafka at 127.0.0.1"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, cli, topic, monkeypatch):
    Path("bad.txt").write_text("# Mine\nsecret\n")
    Path("unknown.txt").write_text("sasl.pasword=secret\n")
    if "port" in arguments:
        monkeypatch.setattr("beam_ldp_pipelines.engines.streaming.kafka.TIMEOUT", 0.5)
    said = cli.refuses("stream spec.json", arguments.format(topic=topic, port=free_port()), "-o s")
    assert message in said
    assert "secret" not in said


def test_a_missing_java_or_flink_gets_one_line(cli, replayed, monkeypatch, tmp_path):
    command = "estimate spec.json in/fr/day.avro --runner flink -o out"
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("FLINK_HOME", str(tmp_path))
    assert "needs Java" in cli.refuses(command)
    Path("bin").mkdir()
    shutil.copy(shutil.which("true"), "bin/java")
    assert "Set FLINK_HOME" in cli.refuses(command)
