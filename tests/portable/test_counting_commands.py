"""Commands that count devices' reports give the local runner's files, to the byte."""

import os
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from runners.portable.faults import REPLAY
from tests.support.files import ROOT, read_rows, read_summary

pytestmark = pytest.mark.portable

FLIGHTS = 336_776


@pytest.fixture
def flights(cli, cluster):
    """Gives a function that makes spec.json and flights.avro, here and in the bucket."""
    rows = read_rows(ROOT / "pipelines/assets/quickstart_flights.csv")
    lines = (f"{row['dest']},{row['count']},2013-{row['month']:0>2}-01\n" for row in rows)
    Path("t.csv").write_text("value,count,time\n" + "".join(lines))

    def make(spec="--domain t.csv"):
        cli("spec --epsilon 4 -o spec.json", spec)
        cli("randomise spec.json t.csv --count-column count --time-column time -o flights.avro")
        cluster.upload("spec.json", "flights.avro")

    return make


def assert_same_files(there, here):
    assert sorted(os.listdir(there)) == sorted(os.listdir(here))
    for name in ("tally.avro", "estimates.csv", "summary.json"):
        assert Path(there, name).read_bytes() == Path(here, name).read_bytes(), name


def test_workers_are_other_processes_and_cannot_see_the_drivers_files(cluster, tmp_path):
    (tmp_path / "file").touch()
    driver = os.getpid()
    with cluster.pipeline() as p:
        paths = p | beam.Create([str(tmp_path / "file")])
        seen = paths | beam.Map(lambda path: (os.path.exists(path), os.getpid() == driver))
        assert_that(seen, equal_to([(False, False)]))


@pytest.mark.parametrize(
    "options",
    [
        "--window 60d --every 30d",
        pytest.param("--per-key --deduplicate --postprocess norm-sub", marks=pytest.mark.long),
    ],
)
def test_estimate(options, cli, cluster, flights):
    flights()
    url = cluster.url
    cli(f"estimate spec.json {url}/*.avro -o {url}/out", options, cluster.flags(REPLAY))
    Path(folder := url.rpartition("/")[2]).mkdir()  # A file's key is the name of its folder.
    os.rename("flights.avro", f"{folder}/flights.avro")
    cli(f"estimate spec.json {folder}/flights.avro -o here", options)
    assert_same_files(cluster.download("out"), "here")
    assert read_summary("out")["reports"] == FLIGHTS
    assert cluster.events("replayed")


@pytest.mark.long
def test_discover(cli, cluster, flights):
    flights("--mechanism pem --set max_length=3")
    url = cluster.url
    cli(f"discover spec.json {url}/flights.avro -o {url}/out", cluster.flags(REPLAY))
    cli("discover spec.json flights.avro -o here")
    assert_same_files(cluster.download("out"), "here")
    assert "ORD" in [row["value"] for row in read_rows("out/estimates.csv")]


@pytest.mark.long
def test_a_collection(cli, cluster):
    metrics = '[metrics.browser]\ndomain = ["a", "b"]\n[metrics.delay]\nmechanism = "mean"\n'
    Path("metrics.toml").write_text(f'epsilon = 4\nperiod = "1d"\n{metrics}low = 0\nhigh = 9\n')
    Path("t.csv").write_text("browser,delay,count\na,2,3000\nb,7,1500\n")
    cli("spec --from metrics.toml -o spec.json")
    cli("randomise spec.json t.csv --count-column count -o sent")
    cluster.upload("spec.json", *map(str, Path("sent").glob("*.avro")))
    url = cluster.url
    cli(f"estimate {url}/spec.json {url}/sent/*.avro -o {url}/out", cluster.flags(REPLAY))
    cli("estimate spec.json sent/*.avro -o here")
    tables = [path.relative_to("here") for path in Path("here").rglob("estimates.csv")]
    assert tables
    for table in tables:
        assert cluster.read(f"out/{table}") == Path("here", table).read_bytes()


@pytest.mark.long
def test_evolve(cli, cluster):
    rows = (f"u{user},2024-01-0{day},{day - 1}\n" for user in range(300) for day in (1, 2))
    Path("t.csv").write_text("who,day,value\n" + "".join(rows))
    cluster.upload("t.csv")
    options = "--user-column who --time-column day --window 1d --epsilon 6 --seed 1"
    cli(f"evolve {cluster.url}/t.csv {options} -o {cluster.url}/out", cluster.flags(REPLAY))
    cli(f"evolve t.csv {options} -o here")
    assert read_rows(cluster.download("out") / "estimates.csv") == read_rows("here/estimates.csv")
    assert len(read_rows("here/estimates.csv")) == 2


@pytest.mark.long
def test_a_workers_refusal_is_one_message_and_leaves_no_output(cli, cluster, flights):
    flights()
    Path("flights.avro").write_bytes(Path("flights.avro").read_bytes()[:-100])
    cluster.upload("flights.avro")
    command = f"estimate spec.json {cluster.url}/flights.avro -o {cluster.url}/out"
    assert "flights.avro is truncated" in cli.refuses(command, cluster.flags())
    assert cluster.names("out") == []


@pytest.mark.long
def test_an_output_that_workers_cannot_see_is_refused(cli, cluster, flights):
    flights()
    command = f"estimate spec.json {cluster.url}/flights.avro -o out"
    assert "cannot see" in cli.refuses(command, cluster.flags())
