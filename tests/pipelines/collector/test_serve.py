"""The collector's routes, and what it stores."""

import errno
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from beam_ldp_pipelines.collector import commits, folder_sink, routes

import beam_ldp as ldp
from tests.support import collection
from tests.support.collector import messages_of, serving
from tests.support.files import read_rows, read_summary
from tests.support.specs import make
from tests.support.streams import records

SPEC = make("de", 20, ["a", "b"])


@pytest.fixture(autouse=True)
def spec_file(cli):
    SPEC.save("spec.json")


def ids_in(folder):
    return [record["id"] for record in records(*Path(folder).glob("*.avro"))]


def ids_of(messages):
    return [message[18:34] for message in messages]


def test_a_malformed_report_is_counted_and_loses_no_other(cli):
    good, bad, foreign, last = messages_of(SPEC, ["a"] * 4)
    body = good + bad[:-1] + b"\xff" + b"\0" + foreign[1:] + last
    with serving("spec.json", "in") as collector:
        assert collector.get("/spec") == Path("spec.json").read_bytes()
        assert "no reports-*.avro" in cli.refuses("estimate spec.json in -o out")
        assert collector.post(body) == (200, {"accepted": 2, "rejected": 2})
        assert collector.counters() == {"accepted": 2, "rejected": 2}
        cli("estimate spec.json in in/*.avro -o out")
    assert read_summary("out")["reports"] == 2
    assert sorted(ids_in("in")) == sorted(ids_of([good, last]))


def test_a_bad_body_is_refused_and_counted_and_stores_nothing(monkeypatch):
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.2)
    (message,), (other,) = messages_of(SPEC, ["a"]), messages_of(make("de", 1, ["a", "b"]), ["a"])
    with serving("spec.json", "in", keys=["FR"]) as collector:
        bodies = b"", message[:9], message[:-1], message + b"\n", other
        assert [collector.post(body)[0] for body in bodies] == [400, 400, 400, 400, 422]
        for query in "?key=device-17", "?key=FR&key=FR", "?key=%ff":
            assert collector.post(message, query)[0] == 400
        for length, status in (2**20 + 1, 413), (len(message) + 1, 408):
            headers = {"Content-Length": length}
            assert collector.ask("POST", "/reports", message, headers).status == status
        assert collector.post(iter([bytes(2**20), b"\0"]))[0] == 413
        assert collector.ask("GET", "/reports").status == 405
        expected = {"wrong_length": 4, "unknown_spec": 1, "unknown_key": 3}
        assert collector.counters() == expected | {"too_large": 2, "too_slow": 1}
    assert list(Path("in").iterdir()) == []


def test_a_file_keeps_neither_the_order_nor_the_time_of_arrival(capsys):
    sent = messages_of(SPEC, ["a"] * 1000)
    with serving("spec.json", "in") as collector:
        for first in range(0, 1000, 250):
            body = b"".join(sent[first : first + 250])
            collector.ask("POST", "/reports", body, {"User-Agent": "Telltale"})
    (path,) = Path("in").iterdir()
    assert path.stat().st_mtime % 86_400 == 0
    assert b"Telltale" not in path.read_bytes()
    assert capsys.readouterr() == ("", "")
    order = list(map(ids_of(sent).index, ids_in("in")))
    # This is over six standard deviations. Shuffling each commit apart would give 0.94.
    assert abs(np.corrcoef(order, range(1000))[0, 1]) < 0.2


def test_a_full_file_is_followed_by_another():
    sent = messages_of(SPEC, ["a"] * (folder_sink.FILE_BYTES // 40))
    with serving("spec.json", "in") as collector:
        collector.post(b"".join(sent[1:]))
        collector.post(sent[0])
    assert len(list(Path("in").iterdir())) == 2
    assert sorted(ids_in("in")) == sorted(ids_of(sent))


def test_every_version_of_a_metric_is_counted_under_its_declared_key(cli, tmp_path):
    old = collection.make(tmp_path, collection.BUDGET + collection.BROWSER)
    text = collection.BUDGET + collection.BROWSER.replace('"]', '", "Safari"]') + collection.LATENCY
    new = collection.make(tmp_path, text, old)
    new.save("new.json")
    with serving("new.json", "in", keys=["FR", "a/b c"]) as collector:
        for number, (spec, query) in enumerate(
            [(old, "?key=FR"), (new, "?key=a%2Fb+c"), (new, "")]
        ):
            message = ldp.Client(spec, f"{number}.state").report({"browser": "Chrome"})
            assert collector.post(message * 2, query) == (200, {"accepted": 2, "rejected": 0})
    cli("estimate new.json in --per-key -o out")
    assert (read_summary("out")["reports"], read_summary("out")["duplicate"]) == (3, 3)
    assert {row["key"] for row in read_rows("out/browser/estimates.csv")} == {"FR", "a/b c", ""}


def test_only_named_origins_may_read_the_answers():
    with serving("spec.json", "in", origins=["HTTPS://App.example:443/"]) as collector:
        for origin, allowed in ("https://app.example",) * 2, ("https://other.example", None):
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            asking["Access-Control-Request-Headers"] = "content-type"
            first = collector.ask("OPTIONS", "/reports", headers=asking)
            assert first.status == (200 if allowed else 400)
            answer = collector.ask("POST", "/reports", b"", {"Origin": origin})
            assert answer.getheader("Access-Control-Allow-Origin") == allowed


def test_a_full_disk_gives_503_until_there_is_room(monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    first, second = messages_of(SPEC, ["a", "b"])
    with serving("spec.json", "in") as collector:
        collector.post(first)
        with monkeypatch.context() as patch:
            patch.setattr(folder_sink, "sync", full)
            assert collector.post(second)[0] == collector.ask("GET", "/health").status == 503
            assert ids_in("in") == ids_of([first])
        assert collector.ask("GET", "/health").status == collector.post(second)[0] == 200
        with monkeypatch.context() as patch:
            patch.setattr(commits, "_MOST_WAITING_BYTES", -1)
            assert collector.post(second)[0] == 503
        assert collector.counters() == {"accepted": 2, "unavailable": 2}
    assert sorted(ids_in("in")) == sorted(ids_of([first, second]))


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_bucket_is_a_folder(scheme, cli, bucket, monkeypatch):
    monkeypatch.setattr(folder_sink, "BUCKET_GATHERING_SECONDS", 0)
    sent = messages_of(SPEC, ["a"] * 3)
    with serving("spec.json", f"{scheme}://b/in") as collector:
        assert [collector.post(message)[0] for message in sent[:2]] == [200, 200]
        assert len(bucket.names()) == 1
        bucket.before = lambda method, name: 403
        assert collector.post(sent[2])[0] == 503
        bucket.before = lambda method, name: None
        assert collector.post(sent[2])[0] == 200
    cli(f"estimate spec.json {scheme}://b/in -o out")
    assert read_summary("out")["reports"] == 3


def test_the_answer_waits_for_the_disk(monkeypatch):
    events = []
    with serving("spec.json", "in") as collector:
        monkeypatch.setattr("os.fsync", lambda _: (time.sleep(0.05), events.append("synced")))
        events.append(collector.post(*messages_of(SPEC, ["a"]))[0])
    assert events == ["synced", "synced", 200]  # The file, and then its name.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--to spec.json", "is a file"),
        ("--to ftp://host/in", "--to takes a folder"),
        ("--to in --role leader", "Remove --role"),
        ("--to in --bulletins b", "evolving spec"),
        ("--to in --kafka-config c", "Remove it"),
        ("--to in --allow-origin app.example/page", "not an origin"),
    ],
)
def test_a_wrong_command_is_refused(options, words, cli):
    Path("c").touch()
    assert words in cli.refuses("serve spec.json --port 0", options)


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli.refuses(f"serve spec.json --to in --port {port}")
