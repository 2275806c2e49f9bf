"""A release that stops at any write is finished by a rerun, for one charge and one draw."""

import errno
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.transforms.window import FixedWindows
from beam_ldp_pipelines.cli import main
from beam_ldp_pipelines.jobs.central import blend_output, federated_output, hhh
from beam_ldp_pipelines.jobs.central.private_folder import held

import beam_ldp as ldp
from beam_ldp.core.central.budget import Loss
from beam_ldp.storage.files import write_atomically
from beam_ldp.storage.journal import Journal
from beam_ldp.storage.store import Store
from tests.support.files import ROOT
from tests.support.hierarchies import EVENTS, by_start, query, stamped
from tests.support.in_process import pipeline

COMMON = "t.csv --count-column count --epsilon 4 --delta 1e-6 --ledger books --budget 9 -o out"
ROUNDS = f"federate {COMMON} --round-column week --candidates list.csv"
COMMANDS = {
    "hhh": f"hhh {COMMON} --hierarchy path:2 --threshold 100",
    "blend": f"blend {COMMON} --query-column value --item-column week --head 2 --opt-in 0.5",
    "pilot": f"{ROUNDS} --target-error 10% --users 900",
    "secure": f"{ROUNDS} --secure --width 8 --last 1 --users 150 --min-batch 10",
}
HHH = COMMANDS["hhh"]
SCRATCH = Path(".out.beam-ldp-scratch")
PUBLIC = re.compile(
    r"estimates\.(csv|avro|parquet)|(release|summary|head-list|federated-spec)\.json"
    r"|report\.html|tally\.avro"
)
CLEARED = re.compile("work|partial|lock|receipt|(leader|helper)/.*/(claimed|drawn)")
WRITES = {"os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "sqlite3.connect"}
WATCHERS = []


def _tell_watcher(event, arguments):
    if WATCHERS and (event in WRITES or (event == "open" and arguments[2] & os.O_ACCMODE)):
        watcher = WATCHERS.pop()  # Its own writes do not count.
        try:
            watcher(event, arguments)
        finally:
            WATCHERS.append(watcher)


sys.addaudithook(_tell_watcher)


@contextmanager
def before_each_write(watcher):
    WATCHERS.append(watcher)
    try:
        yield
    finally:
        WATCHERS.clear()


@pytest.fixture
def run(cli, monkeypatch):
    Path("t.csv").write_text("week,value,count\n1,/a,700\n1,/b,500\n2,/a,600\n2,/secret,1\n")
    Path("list.csv").write_text("value\n/a\n/b\n")
    # The pictures would take most of the time.
    monkeypatch.setattr(hhh, "render", lambda *_, **__: "")
    monkeypatch.setattr(blend_output, "render", lambda *_, **__: "")
    monkeypatch.setattr(federated_output, "render", lambda *_, **__: "")
    return cli


def disk():
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def restore(state):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path, content in sorted(state.items()):
        path.mkdir() if content is None else path.write_bytes(content)


def states_of(command, run):
    """What a kill before each write would leave. Of those that differ in drafts, the last."""
    states = {}

    def keep(*_):
        state = disk()
        if SCRATCH in state:
            assert stat.S_IMODE(SCRATCH.stat().st_mode) == 0o700
        for path, content in state.items():
            if path.parent.parts[:1] == ("out",):
                assert PUBLIC.fullmatch(path.name) or path.suffix == ".partial"
                assert content is not None
                assert b"secret" not in content
        files = {item for item in state.items() if item[1] is not None}
        states[frozenset(item for item in files if not CLEARED.search(str(item[0])))] = state

    with before_each_write(keep):
        run(command)
    return list(states.values())


def draws_in(state):
    names = re.compile(r"(all|main-.*|pilot-.*)\.json|clients")
    return {path: content for path, content in state.items() if names.fullmatch(path.name)}


def results():
    return [
        Path("out", name).read_bytes() for name in ("release.json", "estimates.csv", "summary.json")
    ]


def spent():
    return ldp.Ledger("books").spent[0] if Path("books").exists() else 0


def stop_at(name, run, command=HHH):
    """Presses Ctrl-C just before a file of that name appears."""

    def interrupt(event, arguments):
        if event in ("os.link", "os.rename") and Path(arguments[1]).name == name:
            raise KeyboardInterrupt

    with before_each_write(interrupt):
        return run(command, status=130).err


@pytest.mark.parametrize(
    ("name", "exists"),
    [("hhh", True), ("blend", True), ("pilot", False), ("secure", False)],
)
def test_a_kill_at_any_write_costs_one_charge_and_one_draw(name, exists, run, monkeypatch):
    if exists:
        Path("out").mkdir()
    states = states_of(COMMANDS[name], run)
    first, all_draws = results(), max(map(draws_in, states), key=len)
    assert len(states) > 10
    assert all_draws

    closed, close = [], Journal.close
    monkeypatch.setattr(Journal, "close", lambda it: (closed.append(draws_in(disk())), close(it)))
    for state in states:
        restore(state)
        is_over = Path("out/summary.json") in state and SCRATCH / "journal/claimed" not in state
        run(COMMANDS[name], status=2 if is_over else 0)
        assert spent() == 4
        assert not SCRATCH.exists()
        assert all(PUBLIC.fullmatch(path.name) for path in Path("out").iterdir())
        if is_over or draws_in(state) == all_draws:
            assert results() == first
        else:
            assert draws_in(state).items() <= closed[-1].items()


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_any_write_says_what_is_spent(error, run, capsys):
    Path("out").mkdir()
    start, said = disk(), set()
    for nth in count():
        restore(start)
        writes = count()

        def fail(event, _, nth=nth, writes=writes):
            # A full disk stays full, and Ctrl-C comes once.
            if event in ("os.link", "os.rename", "sqlite3.connect"):
                number = next(writes)
                if number == nth or (number > nth and isinstance(error, OSError)):
                    raise error

        with before_each_write(fail), pytest.raises(SystemExit) as stop:
            main(HHH.split())
        if not stop.value.code:
            break
        (words,) = re.findall(
            "spent nothing|has spent epsilon 4|refunded by the next run",
            capsys.readouterr().err,
        )
        said.add(words)
        assert "refunded" in words or spent() == (4 if "has spent" in words else 0)
        if SCRATCH.exists():
            run(HHH)
            assert spent() == 4
    assert {"spent nothing", "has spent epsilon 4"} <= said


def test_a_real_kill_just_after_the_release_is_linked(run):
    script = """if True:
        import os, signal, sys
        from beam_ldp_pipelines.cli import main
        link = os.link
        def link_and_die(source, target):
            link(source, target)
            if str(target).endswith("release.json"):
                os.kill(os.getpid(), signal.SIGKILL)
        os.link = link_and_die
        main(sys.argv[1:])"""
    Path("out").mkdir()
    killed = subprocess.run([sys.executable, "-c", script, *HHH.split()], check=False)
    assert killed.returncode == -signal.SIGKILL
    drawn = Path("out/release.json").read_bytes()
    run(HHH)
    assert (results()[0], spent()) == (drawn, 4)
    assert len({path.stat().st_mode for path in Path("out").iterdir()}) == 1


@pytest.mark.parametrize(
    ("name", "entry"), [("blend", "clients"), ("pilot", "main-0_1000000.json")]
)
def test_a_rerun_repeats_the_secret_choices(name, entry, run):
    """Unseeded: three fresh splits or samples would have one size with a chance under 1e-3."""
    stop_at(entry, run, COMMANDS[name])
    state, sizes = disk(), set()
    for _ in range(3):
        restore(state)
        run(COMMANDS[name])
        sizes.add(json.loads(results()[2])["reports"])
    assert len(sizes) == 1


def test_a_paid_draw_waits_for_its_own_arguments_and_input(run):
    assert "has spent epsilon 4" in stop_at("out", run)
    claim = json.loads((SCRATCH / "journal/claimed").read_bytes())
    table = Path("t.csv").read_text()
    assert "differs from it in --threshold." in run.refuses(HHH, "--threshold 101")
    assert "differs from it in --ledger." in run.refuses(HHH, "--ledger other")
    Path("t.csv").write_text(table.replace("700", "701"))
    assert "the content of the table" in run.refuses(HHH)
    Path("t.csv").write_text(table)
    run(HHH, "--shards 3")
    (digest,) = claim["facts"]["the content of the table"]
    written = b"".join(filter(None, disk().values()))
    assert claim["token"].encode() in written
    assert not any(text.encode() in written for text in (digest, claim["secret"]))
    assert spent() == 4


def test_a_removed_draw_buys_no_other(run):
    stop_at("out", run)
    (SCRATCH / "journal/all.json").unlink()
    assert "has been removed" in run.refuses(HHH)
    shutil.rmtree(SCRATCH)
    run(HHH)
    assert spent() == 8


def test_a_dead_run_without_a_draw_is_refunded_whatever_follows(run):
    states = states_of(HHH, run)
    restore(next(state for state in states if any(path.suffix == ".paid" for path in state)))
    assert spent() == 4
    run(HHH, "--epsilon 3 --ledger other")
    assert (spent(), ldp.Ledger("other").spent[0]) == (0, 3)


def test_a_mistyped_ledger_blocks_nothing(run):
    assert "not a ledger" in run.refuses(HHH, "--ledger list.csv")


def test_of_two_runs_at_once_one_is_refused(run):
    with held(SCRATCH.absolute()):
        assert "Another run" in run.refuses(HHH)
    assert spent() == 0


@pytest.mark.parametrize("exists", [False, True])
def test_a_rivals_release_is_never_replaced(exists, run):
    if exists:
        Path("out").mkdir()

    def rival(event, arguments):
        if event == "os.link" and Path(arguments[1]).name == "all.json":
            Path("out").mkdir(exist_ok=True)
            Path("out/release.json").write_text("first")

    with before_each_write(rival):
        assert "never replaced" in run(HHH, status=2).err
    assert [path.read_text() for path in Path("out").iterdir()] == ["first"]
    run(HHH, "-o elsewhere/out --scratch .")
    assert spent() == 4


def test_scratch_goes_where_it_is_told_and_old_drafts_go(run):
    old = Path("out", f".{'a' * 32}.partial", "scratch")
    old.mkdir(parents=True)
    Path("mine/work").mkdir(parents=True)
    assert "outside the output" in run.refuses(HHH, "--scratch out/inside")
    assert f"mine/{SCRATCH}" in stop_at("summary.json", run, f"{HHH} --scratch mine")
    assert not old.parent.exists()
    run(HHH, "--scratch mine")
    assert (os.listdir("mine"), spent()) == (["work"], 4)


@pytest.mark.parametrize("refund_first", [False, True])
def test_a_refund_and_a_draw_exclude_each_other(refund_first, tmp_path):
    ledger, journal = ldp.Ledger(tmp_path / "books", 1), Journal.claim(Store(str(tmp_path)), {})
    journal.charge(ledger, Loss.checked(1, 1e-6), "a test")

    def draw():
        if refund_first:
            assert journal.cancel(ledger)
        return b"noise"

    with suppress(ldp.InputError):
        journal.draw("one", draw)
    if not refund_first:
        assert not journal.cancel(ledger)
    assert (journal.store.read("one"), ledger.spent[0]) == (
        (None, 0) if refund_first else (b"noise", 1)
    )


def test_a_pipeline_resumes_under_its_inputs_name(collect, tmp_path):
    ledger = ldp.Ledger(tmp_path / "books", 5)

    def release(events, asked=None, size=10, **named):
        with pipeline() as p:
            rows = p | beam.Create(events) | beam.MapTuple(stamped)
            heavy = ldp.HierarchicalHeavyHitters(
                asked or query(), tmp_path / "journal", ledger=ledger, **named
            )
            return collect(rows | beam.WindowInto(FixedWindows(size)) | heavy)

    ((first, _),) = release(EVENTS[:2], input_id="monday")()  # It stopped after one window.
    both = release(EVENTS, input_id="monday")
    assert by_start(both) == {0: {"/a/x": 8000}, 30: {"/b": 6000}}
    assert first.to_json() in [result.to_json() for result, _ in both()]
    for words, other in [
        ("differs in input_id", {}),
        ("differs in input_id", {"input_id": "tuesday"}),
        ("differs in windows", {"input_id": "monday", "size": 20}),
        ("differs in epsilon", {"input_id": "monday", "asked": query(epsilon=2)}),
        ("sample each user", {"input_id": "monday", "asked": query(max_contributions=1)}),
    ]:
        with pytest.raises(ldp.InputError, match=words):
            release(EVENTS, **other)
    assert ledger.spent[0] == 1


def test_a_version_2_journal_resumes(collect, tmp_path):
    folder = shutil.copytree(ROOT / "tests/golden/v2/journal", tmp_path / "journal")
    with pipeline() as p:
        heavy = ldp.HierarchicalHeavyHitters(query(), folder, input_id="golden")
        results = collect(p | beam.Create([]) | heavy)
    assert list(results()[0][0].value) == ["/a"]
    (folder / "claimed").write_text('{"version": 3}')
    with pytest.raises(ldp.InputError, match="Upgrade beam-ldp"):
        _ = beam.Pipeline("FnApiRunner") | beam.Create([]) | heavy


def test_a_file_is_on_disk_before_its_name_and_its_name_before_we_go_on(tmp_path, monkeypatch):
    path, synced = tmp_path / "file", []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append(("folder" if stat.S_ISDIR(status.st_mode) else status.st_size, path.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    with write_atomically(path) as file:
        file.write(b"abc")
    assert synced == [(3, False), ("folder", True)]
