"""The commands among awkward names, on a full disk, and at the ends of the calendar."""

import errno
import os
import resource
from contextlib import contextmanager
from pathlib import Path

import apache_beam as beam
import pandas as pd
import pytest
from beam_ldp_pipelines.jobs.local import spec as spec_job

import beam_ldp as ldp
from beam_ldp.beam import EstimateFrequencies, WriteEstimates
from tests.support.files import ROOT, read_rows, read_summary
from tests.support.in_process import pipeline

GOLDEN = ROOT / "tests/golden/v1"

# Latin-1, as Python sees it, and then two sequences that a terminal obeys.
AWKWARD = os.fsdecode(b"caf\xe9") + "\x1bc\x9b1m"
SHOWN = r"caf\xe9\x1bc\x9b1m"

CENTRAL = "--epsilon 4 --delta 1e-6"
LEDGER = "--ledger @.ledger --budget 100,1e-3"
EVOLVE = "--column bit --user-column user --time-column time --epsilon 4"
# In an order in which each finds its input. An @ stands for a name, and the output comes last.
COMMANDS = [
    "spec --epsilon 3 --domain @.csv -o @.json",
    "plan --users 1000 --domain-size 8 --epsilon 3 -o @.plan",
    "randomise @.json @.parquet --time-column time -o @/@.avro",
    "estimate @.json @/*.avro --per-key --window 1d -o @-counts",
    "simulate @.jsonl --epsilon 3 -o @-simulated",
    f"evolve @.csv {EVOLVE} --window 1d -o @-evolved",
    "import-rappor @.params --counts @.counts --candidates @.list -o @-rappor",
    f"hhh @.csv --hierarchy columns:value,bit --threshold 60 {CENTRAL} {LEDGER} -o @-nodes",
    f"blend @.csv --query-column value --item-column bit --opt-in 0.5 --head 2 {CENTRAL} -o @-mix",
    f"federate @.csv --round-column time --candidates @.list --width 8 {CENTRAL} -o @-sums",
    "secure-sum keygen @-l",
    "secure-sum keygen @-h",
    f"secure-sum spec --leader @-l/public.key --helper @-h/public.key {CENTRAL} --rows 1 "
    "--width 8 --max-clients 500 --min-batch 10 -o @.fed",
    "secure-sum share @.fed @.csv --round 1 -o @-shares",
    "secure-sum receive @.fed @-l @-shares/leader.avro --round 1 -o @.l",
    "secure-sum receive @.fed @-h @-shares/helper.avro --round 1 -o @.h",
    "secure-sum answer @.fed @-l @.l @.h -o @-l.sum",
    "secure-sum answer @.fed @-h @.l @.h -o @-h.sum",
    "secure-sum answer @.fed @-h @.l @.h -o @-h.again",
    "secure-sum collect @.fed *.sum --candidates @.list -o @-collected",
]


def write_inputs(name):
    days = ["2024-01-01", "2024-01-02"]
    rows = [(f"u{at // 2}", days[at % 2], "aab"[at % 3], at % 2) for at in range(300)]
    table = pd.DataFrame(rows, columns=["user", "time", "value", "bit"])
    Path(f"{name}.csv").write_text(table.to_csv(index=False) + ",2024-01-01,a,1\n")
    Path(f"{name}.parquet").write_bytes(table.to_parquet())
    Path(f"{name}.jsonl").write_text(table.to_json(orient="records", lines=True))
    Path(f"{name}.list").write_text("value\na\nb\n")
    Path(f"{name}.params").write_text("k,h,m,p,q,f\n4,1,2,0.25,0.75,0.5\n")
    Path(f"{name}.counts").write_text("100,60,40,45,50\n100,40,60,45,50\n")


@contextmanager
def files_of_at_most(size):
    """Past the limit a write fails part way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def is_safe(text):
    return all(line.isprintable() for line in text.split("\n"))


def test_the_commands_work_among_awkward_names(cli, monkeypatch):
    Path(AWKWARD).mkdir()
    monkeypatch.chdir(AWKWARD)
    write_inputs(AWKWARD)
    for command in COMMANDS:
        run = cli(command.replace("@", AWKWARD))
        assert is_safe(run.out + run.err), command
    assert {group["key"] for group in read_summary(f"{AWKWARD}-counts")["groups"]} == {
        "caf\\xe9\x1bc\x9b1m"
    }
    assert SHOWN in cli.refuses("estimate", AWKWARD, AWKWARD, "-o out")


def test_a_rejected_report_in_an_awkward_file_is_listed(cli):
    content = bytearray((GOLDEN / "reports.avro").read_bytes())
    content[content.rindex(bytes.fromhex(ldp.load_spec(GOLDEN / "spec.json").fingerprint))] ^= 1
    Path(AWKWARD).write_bytes(content)
    cli("estimate", GOLDEN / "spec.json", AWKWARD, "--max-rejected 5% -o out")
    assert [row["file"] for row in read_rows("out/rejected.csv")] == [SHOWN]


def test_the_librarys_errors_hold_no_escapes():
    with pytest.raises(ldp.InputError) as caught:
        ldp.load_spec(f"{AWKWARD}\n.json")
    assert f"{SHOWN}\\n.json" in str(caught.value)


def test_a_full_disk_gets_one_message_and_leaves_nothing(cli):
    write_inputs("x")
    for command in COMMANDS[:7]:
        with files_of_at_most(0):
            message = cli(command.replace("@", "x"), status=2).err.splitlines()[-1]
        assert os.strerror(errno.EFBIG) in message
        assert not Path(command.split()[-1].replace("@", "x")).exists()
        assert not list(Path().rglob(".*"))
        cli(command.replace("@", "x"))


def test_a_failure_of_the_system_that_nothing_explains_gets_a_message(cli, monkeypatch):
    def fail(spec):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spec_job, "describe", fail)
    assert "No space left" in cli("spec --epsilon 1 --domain-size 2 -o s.json", status=2).err


@pytest.mark.parametrize(
    ("time", "window"),
    [("9999-12-31T23:59:59", "1s"), ("9999-12-31T00:00:00", "1d"), ("1000-01-01T00:00:00", "1d")],
)
def test_the_ends_of_the_calendar_are_drawn(time, window, cli):
    Path("t.csv").write_text(f"user,time,bit\nu,{time},1\nv,{time},0\n")
    cli("spec --epsilon 3 --domain-size 2 --set time_resolution=1 -o s.json")
    cli("randomise s.json t.csv --column bit --time-column time -o r.avro")
    for command in "estimate s.json r.avro", f"evolve t.csv {EVOLVE}":
        cli(command, "--window", window, "-o out")
        assert {row["window_start"] for row in read_rows("out/estimates.csv")} == {f"{time}Z"}


def test_the_year_1_is_refused(cli):
    Path("t.csv").write_text("user,time,bit\nu,0001-01-01,1\n")
    assert "t.csv, row 2" in cli.refuses(f"evolve t.csv {EVOLVE} --window 1d -o out")


def test_a_pipelines_last_window_of_9999_keeps_its_place(tmp_path):
    spec = ldp.DirectEncoding(epsilon=1, domain=2)
    with pipeline() as made:
        _ = (
            made
            | beam.Create([spec.randomise([0])])
            | beam.Map(beam.window.TimestampedValue, 253_402_300_799)
            | beam.WindowInto(beam.window.FixedWindows(86_400))
            | EstimateFrequencies(spec)
            | WriteEstimates(tmp_path / "out")
        )
    assert read_summary(tmp_path / "out")["groups"][0]["window_start"] == "9999-12-31T00:00:00Z"
