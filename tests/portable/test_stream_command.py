"""Beam's streaming pipeline, from a real Kafka broker into the bucket."""

import uuid
from pathlib import Path

import pytest

from runners import servers
from tests.support.streams import assert_stream_equals_batch

pytestmark = [pytest.mark.portable, pytest.mark.long]


@pytest.fixture(scope="module")
def broker(running_servers, tmp_path_factory):
    if not (servers.INSTALLED / "kafka/installed").exists():
        pytest.skip("needs Java, and the Kafka that `make -C runners install` fetches")
    with servers.kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.mark.parametrize("options", ["--lateness 90m", "--deduplicate"])
def test_a_stream_equals_the_batch(options, cli, cluster, broker):
    rows = (f"{value},500,2024-01-{day:02}\n" for day in range(1, 7) for value in "abc")
    Path("t.csv").write_text("value,count,time\n" + "".join(rows))
    topic, windows = f"kafka://{broker}/{uuid.uuid4().hex}", "--window 2d --every 1d"
    cli("spec --epsilon 3 --domain t.csv -o spec.json")
    cli("randomise spec.json t.csv --count-column count --time-column time -o days.avro")
    cli(f"replay spec.json days.avro --to {topic}")
    stream = f"stream spec.json {topic} {windows} --until-end -o {cluster.url}/stream"
    cli(stream, options, cluster.flags())
    cli(f"estimate spec.json days.avro {windows} -o batch")
    assert_stream_equals_batch(cluster.download("stream"), "batch")
