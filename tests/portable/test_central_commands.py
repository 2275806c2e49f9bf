"""A command that adds noise publishes one draw for one charge, whatever happens to its workers.

The runs are unseeded, so a second draw would differ from the first.
"""

import io
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import pytest
from beam_ldp_pipelines.cli import main

import beam_ldp as ldp
from beam_ldp.federated.round_sum import load_sums
from runners.portable.faults import DIE_AFTER_DRAW, DIE_BEFORE_DRAW, REPLAY
from tests.support.files import read_rows

pytestmark = pytest.mark.portable
long = pytest.mark.long

WEEKS = """week,day,value,count
1,2024-01-01,/a,700
1,2024-01-01,/b,500
2,2024-01-08,/a,600
2,2024-01-08,/c,1
"""
TABLE = "{url}/t.csv --count-column count --epsilon 4 --delta 1e-6"
ROUNDS = f"federate {TABLE} --round-column week --candidates {{url}}/list.csv --width 8"
COMMANDS = {
    "hhh": f"hhh {TABLE} --hierarchy path:2 --threshold 100",
    "windows": f"hhh {TABLE} --hierarchy path:2 --threshold 100 --window 1d --time-column day",
    "blend": f"blend {TABLE} --query-column value --item-column week --head 2 --opt-in 0.5",
    "federate": ROUNDS,
    "secure": f"{ROUNDS} --secure --last 1 --users 150 --min-batch 10",
    "answer": "secure-sum answer spec.json {url}/leader {url}/leader.ids {url}/helper.ids",
}
NAMES = ["hhh", *(pytest.param(name, marks=long) for name in list(COMMANDS)[1:])]


@pytest.fixture
def command(name, cli, cluster):
    """Gives a function that spells the command. Its budget pays for one release only."""
    Path("t.csv").write_text(WEEKS)
    Path("list.csv").write_text("value\n/a\n/b\n")
    cluster.upload("t.csv", "list.csv")
    url = cluster.url
    if name == "answer":
        receive_a_round(cli, url, "--runner local")

    def spelt(*faults, output="out"):
        paying = f"--ledger {url}/books --budget 5 -o {url}/{output}"
        return f"{COMMANDS[name].format(url=url)} {paying} {cluster.flags(*faults)}"

    return spelt


def receive_a_round(cli, url, runner, spec="spec.json"):
    for role in "leader", "helper":
        cli(f"secure-sum keygen {url}/{role}")
    keys = f"--leader {url}/leader/public.key --helper {url}/helper/public.key"
    cli(f"secure-sum spec {keys} --epsilon 4 --delta 1e-6 --width 8 -o {spec}")
    Path("few.csv").write_text("value,count\n/a,200\n/b,100\n")
    cli(f"secure-sum share {spec} few.csv --count-column count --round 1 -o {url}/shares")
    for role in "leader", "helper":
        shares = f"{url}/{role} {url}/shares/{role}.avro"
        cli(f"secure-sum receive {spec} {shares} --round 1 -o {url}/{role}.ids", runner)


def drawn(cluster):
    return {draw for draws in cluster.draws().values() for draw in draws}


def spent(cluster):
    return ldp.Ledger(f"{cluster.url}/books").spent[0]


def cells_by_round(*files):
    """The sums in these files, with the two aggregators' shares of a round added up."""
    cells = defaultdict(int)
    for content in files:
        Path("sums.json").write_bytes(content)
        for noisy in load_sums("sums.json"):
            cells[noisy.round] += noisy.cells
    return {round: total.tolist() for round, total in cells.items()}


def assert_publishes(name, cluster, output, draws):
    """The output holds these draws, and no other."""
    assert draws
    if name == "answer":
        assert {cluster.read(output)} == draws
    elif name in ("hhh", "windows"):
        assert {cluster.read(f"{output}/release.json")} == draws
    elif name == "blend":
        folder = cluster.download(output)
        head_list = ldp.load_spec(folder / "head-list.json")
        tally = ldp.Tally.load(head_list, folder / "tally.avro")
        assert {head_list.to_json(), tally.to_bytes()} == draws
    else:
        assert cells_by_round(cluster.read(f"{output}/release.json")) == cells_by_round(*draws)


def assert_one_draw_for_one_charge(name, cluster, output="out", unseen=frozenset()):
    assert all(len(set(draws)) == 1 for draws in cluster.draws().values())
    assert_publishes(name, cluster, output, drawn(cluster) - unseen)
    assert spent(cluster) == 4


@pytest.mark.parametrize("name", NAMES)
def test_replayed_bundles_share_a_draw(name, command, cli, cluster):
    cli(command(REPLAY))
    assert all(len(draws) > 1 for draws in cluster.draws().values())
    assert_one_draw_for_one_charge(name, cluster)


@pytest.mark.parametrize("name", NAMES)
def test_a_rerun_publishes_the_draw_of_a_worker_that_was_killed(name, command, cli, cluster):
    assert "failed on the runner" in cli(command(DIE_AFTER_DRAW), status=2).err
    assert cluster.events("died")
    assert cluster.names("out") == []
    # Where one run plays both aggregators, half a round is never shown, and is thrown away.
    unseen = drawn(cluster) if name == "secure" else frozenset()
    cli(command())
    assert_one_draw_for_one_charge(name, cluster, unseen=unseen)


@long
@pytest.mark.parametrize("name", ["hhh", "blend", "federate", "secure"])
def test_a_worker_that_is_killed_before_it_draws_costs_nothing(name, command, cli, cluster):
    assert "spent nothing" in cli(command(DIE_BEFORE_DRAW), status=2).err
    assert cluster.events("died")
    assert spent(cluster) == 0
    cli(command())
    assert_one_draw_for_one_charge(name, cluster)


def race(command, starting_line):
    """Runs in a process of its own, and waits for its rival just before it pays."""
    charge = ldp.Ledger.charge

    def charge_together(*arguments, **options):
        ldp.Ledger.charge = charge
        starting_line.wait(120)
        return charge(*arguments, **options)

    ldp.Ledger.charge = charge_together
    with redirect_stderr(io.StringIO()) as said, pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code, said.getvalue()


def run_both(*commands):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        return list(pool.map(race, commands, [manager.Barrier(2)] * 2))


@pytest.mark.parametrize("name", NAMES)
def test_of_two_runs_that_race_for_the_last_of_a_budget_one_is_refused(name, command, cli, cluster):
    rival = command(output="rival")
    if name == "answer":  # One charge covers all of a spec's rounds, so the rival has another spec.
        receive_a_round(cli, f"{cluster.url}/other", "--runner local", "other.json")
        rival = rival.replace("spec.json", "other.json")
        for party in "leader", "helper":
            rival = rival.replace(f"/{party}", f"/other/{party}")
    ends = zip(run_both(command(), rival), ("out", "rival"), strict=True)
    ((won, _), winner), ((lost, message), loser) = sorted(ends)
    assert (won, lost) == (0, 2)
    assert "cannot pay" in message
    assert cluster.names(loser) == []
    assert_one_draw_for_one_charge(name, cluster, winner)


@long
@pytest.mark.parametrize("name", ["hhh", "blend", "federate"])
def test_a_seeded_run_equals_the_local_runners(name, command, cli, cluster):
    cli(command(REPLAY).replace(" -o ", " --seed 1 -o "))
    cli(COMMANDS[name].format(url="."), "--seed 1 --ledger books --budget 5 -o here")
    assert read_rows(cluster.download("out") / "estimates.csv") == read_rows("here/estimates.csv")
    assert read_rows("here/estimates.csv")


@long
def test_a_round_of_the_secure_sum_goes_through_the_bucket(cli, cluster):
    url, runner = cluster.url, cluster.flags(REPLAY)
    receive_a_round(cli, url, runner)
    for role in "leader", "helper":
        lists = f"{url}/leader.ids {url}/helper.ids"
        said = cli(f"secure-sum answer spec.json {url}/{role} {lists} -o {url}/{role}.sum", runner)
        assert "over 300 clients" in said.out
    cli(f"secure-sum collect spec.json {url}/*.sum --candidates few.csv -o {url}/out")
    assert {cluster.read(f"{role}.sum") for role in ("leader", "helper")} == drawn(cluster)
    rows = read_rows(cluster.download("out") / "estimates.csv")
    assert sorted(row["value"] for row in rows) == ["/a", "/b"]
