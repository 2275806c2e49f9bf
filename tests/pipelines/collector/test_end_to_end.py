"""Messages that stand end to end, in Kafka's blocks and in a hand-made collector's file."""

import io
import time
from pathlib import Path

import pytest
from beam_ldp_pipelines.collector import kafka_sink
from confluent_kafka import Producer

from beam_ldp.counting.end_to_end import MessageFile, decode_values
from beam_ldp.counting.report_files import read_reports
from tests.support import collection
from tests.support.collector import messages_of, serving
from tests.support.files import ROOT, read_rows, read_summary
from tests.support.specs import make
from tests.support.streams import counts, records, send

SPEC = make("de", 20, ["a", "b"], time_resolution=1)
OTHER = make("de", 1, ["a", "b"])


def test_a_stream_reads_the_collectors_blocks_beside_single_messages(cli, monkeypatch):
    monkeypatch.setattr(kafka_sink, "BLOCK_BYTES", 200)
    SPEC.save("spec.json")
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics("reports", timeout=30).brokers.values()
    topic, sent = f"kafka://{broker.host}:{broker.port}/reports", messages_of(SPEC, ["a"] * 14)
    with serving("spec.json", topic, keys=["FR"]) as collector:
        assert collector.post(b"".join(sent[:9]), "?key=FR")[0] == 200
    now, bad = time.time(), sent[11][:-1] + b"\xff"
    values = sent[9], sent[10] + bad + sent[0], sent[12] + sent[13][:-1]
    send(topic, *((now, value, "NZ", 0) for value in values))
    time.sleep(2)  # For the last window to close.
    cli(f"stream spec.json {topic} --window 1s --per-key --until-end -o out")
    assert sum(it.get("rejected", 0) for it in counts("out").values()) == 2
    tallies = records(*Path("out").glob("*/tally.avro"))
    accepted = [it["key"] for it in tallies for _ in range(it["counters"]["accepted"])]
    assert sorted(accepted) == ["FR"] * 9 + ["NZ"] * 3


@pytest.fixture
def mixed(tmp_path):
    """A collection whose messages differ in length, and 200 of them."""
    wide = '[metrics.page]\nmechanism = "oue"\ndomain = 400\n'
    spec = collection.make(tmp_path, collection.BUDGET + collection.BROWSER + wide)
    return spec, collection.messages(spec, {"browser": ["Chrome"] * 200, "page": [7] * 200}, 1)


def test_a_collections_blocks_each_hold_one_metric(mixed):
    spec, sent = mixed
    values = [sent[0] + sent[1], sent[-1], sent[-2] + b"\0" + sent[-3][1:] + sent[-4], sent[2]]
    found = [(len(it.reports), owners.tolist()) for it, owners in decode_values(spec, values)]
    assert found == [(2, [1, 3]), (2, [0, 0]), (2, [2, 2, 2])]


@pytest.mark.parametrize("step", [7, 100, 10**6])
def test_any_split_of_a_file_gives_each_message_once_and_names_the_damage(step, mixed):
    spec, sent = mixed
    sent = [*sent[:3], *sent[-3:]] * 2
    damage = {0: sent[0][:12], 2: sent[-1][:50], 7: messages_of(OTHER, ["a"])[0]}
    content, places = b"", []
    for number, message in enumerate([*sent, sent[0][:30]]):
        places += [len(content)] * (number in damage or number == len(sent))
        content += damage.get(number, b"") + message
    reader = MessageFile(io.BytesIO(content), "saved", spec)
    starts = range(0, len(content), step)
    parts = [part for start in starts for part in read_reports(spec, reader, start, start + step)]
    ids = [id for reports, _ in parts for id in reports.records["id"].tolist()]
    assert sorted(ids) == sorted(message[18:34] for message in sent)
    assert sorted(it.block_offset for _, rejections in parts for it in rejections) == places


def test_estimate_takes_a_file_of_messages(cli):
    SPEC.save("spec.json")
    OTHER.save("other.json")
    content = b"".join(messages_of(SPEC, ["a"] * 30 + ["b"] * 10))
    Path("saved.bin").write_bytes(content)
    cli("estimate spec.json saved.bin -o out")
    assert [round(float(row["estimate"])) for row in read_rows("out/estimates.csv")][:2] == [30, 10]
    assert SPEC.fingerprint in cli.refuses("estimate other.json saved.bin -o other")
    Path("saved.bin").write_bytes(content[:-1])
    assert "--max-rejected" in cli.refuses("estimate spec.json saved.bin -o torn")
    cli("estimate spec.json saved.bin --max-rejected 0.1 -o torn")
    assert (read_summary("torn")["reports"], read_summary("torn")["rejected"]) == (39, 1)


def test_the_golden_messages_are_read(cli):
    golden = ROOT / "tests/golden/v1"
    cli("estimate", golden / "spec.json", golden / "messages.bin", "--deduplicate -o out")
    assert read_summary("out")["reports"] == 3
