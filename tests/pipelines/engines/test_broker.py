"""What only a real Kafka broker can show: transactions, topics' ids and retention."""

import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from beam_ldp_pipelines.engines.streaming.job import StreamJob, parse_source
from beam_ldp_pipelines.engines.streaming.partition import Cursor, PartitionReader
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import beam_ldp as ldp
from runners import servers
from tests.support.specs import make
from tests.support.streams import counts, send

pytestmark = pytest.mark.engines

SPEC = make("de", 20, ["a", "b"], time_resolution=1)


class OnePartition:
    """A new topic."""

    def __init__(self, broker):
        self.name, self.settings = uuid.uuid4().hex, {"bootstrap.servers": broker}
        self.address, self.admin = f"kafka://{broker}/{self.name}", AdminClient(self.settings)
        self.create()

    def create(self, **config):
        self.admin.create_topics([NewTopic(self.name, 1, config=config)])[self.name].result()

    def make_again(self, **config):
        self.admin.delete_topics([self.name])[self.name].result()
        self.create(**config)

    def send(self, count):
        send(self.address, *[(time.time(), ldp.Client(SPEC).report("a")) for _ in range(count)])

    def reader(self):
        job = StreamJob(SPEC, parse_source(self.address, None), ldp.Windows("1s"), None, "s")
        return closing(PartitionReader(job))


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with servers.kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def topic(broker, cli):
    SPEC.save("spec.json")
    return OnePartition(broker)


def read_to_end(reader, cursor):
    """The cursor there, and the tally of what came before."""
    tally, deadline = ldp.Tally.empty(SPEC), time.monotonic() + 60
    while time.monotonic() < deadline:
        cursor, parts, at_end = reader.read(cursor)
        tally = sum((part for _, part in parts), tally)
        if at_end:
            return cursor, tally
    raise TimeoutError


@pytest.mark.parametrize(("ending", "reports"), [("commit", 1), ("abort", 0)])
def test_an_open_transaction_holds_the_clock(ending, reports, topic):
    producer = Producer(topic.settings | {"transactional.id": topic.name})
    producer.init_transactions()
    topic.send(1)
    with topic.reader() as reader:
        cursor, _ = read_to_end(reader, Cursor(0))
        sent = time.time()
        producer.begin_transaction()
        producer.produce(topic.name, ldp.Client(SPEC).report("a", at=sent))
        producer.flush()
        time.sleep(3)
        cursor, _, at_end = reader.read(cursor)
        assert (at_end, cursor.clock <= sent) == (False, True)
        getattr(producer, f"{ending}_transaction")()
        cursor, tally = read_to_end(reader, cursor)
        assert (tally.n, tally.late) == (reports, 0)
        assert cursor.clock > sent


def test_a_topic_that_was_made_again_is_refused_by_its_id(cli, topic):
    command = f"stream spec.json {topic.address} --window 1h --until-end --skip-deleted -o s"
    topic.send(2)
    cli(command)
    with topic.reader() as running:
        cursor, _ = read_to_end(running, Cursor(0))
        topic.make_again()
        topic.send(5)
        with pytest.raises(ldp.InputError, match="made again"):
            read_to_end(running, cursor)
    assert "deleted and made again" in cli.refuses(command)


@pytest.mark.parametrize("options", ["", "--per-key --deduplicate"])
def test_a_stream_goes_on_past_retention_when_asked_and_counts_the_loss(options, cli, topic):
    command = f"stream spec.json {topic.address} --window 1s --lateness 5s --until-end -o s"
    topic.send(2)
    cli(command, options)
    topic.send(7)
    for deletion in topic.admin.delete_records([TopicPartition(topic.name, 0, 6)]).values():
        deletion.result()
    assert "add --skip-deleted" in cli(command, options, status=2).err
    time.sleep(8)
    assert "up to 4 messages" in cli(command, options, "--skip-deleted").err
    cli(command, options)
    windows = counts("s").values()
    assert [sum(it.get(name, 0) for it in windows) for name in ("reports", "rejected")] == [5, 4]


def test_a_replay_names_a_message_that_is_too_large_for_the_topic(cli, topic):
    topic.make_again(**{"max.message.bytes": "100"})
    Path("t.csv").write_text("value\na\n")
    cli("randomise spec.json t.csv -o r.avro")
    assert "max.message.bytes" in cli.refuses(f"replay spec.json r.avro --to {topic.address}")
