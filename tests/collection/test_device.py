"""What a device sends under a collection, and that it never overspends."""

import json
import math
import os
import shutil
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.spec import digest_of
from tests.support.collection import BROWSER, BUDGET, DAY, LATENCY, make
from tests.support.files import ROOT

GOLDEN = ROOT / "tests/golden/v1"
VALUES = {"browser": "Firefox", "latency": 212}


class Raises:
    def __str__(self):
        raise RuntimeError


def time_of(message):
    return int.from_bytes(message[34:42], "little", signed=True)


def test_the_metric_is_drawn_by_weight_from_all_of_them(tmp_path):
    draws, risk = 100_000, 1e-9
    drawn = Counter(make(tmp_path).draw_members(draws, Entropy(1)).tolist())
    assert abs(drawn[1] / draws - 0.75) < math.sqrt(math.log(2 / risk) / (2 * draws))


def test_a_missing_or_invalid_value_is_sent_exactly_as_no_value(tmp_path):
    collection = make(tmp_path, BUDGET + BROWSER + "weight = 3\n" + LATENCY)
    invalid = [None, "text", {"unknown": 1}, {"browser": ["list"], "latency": "fast"}]
    invalid += [dict.fromkeys(VALUES, value) for value in (math.nan, Raises(), "", set())]
    metrics = set()
    for seed in range(4):
        sent = [
            ldp.Client(collection, tmp_path / f"{seed}-{number}").report(values, at=0, seed=seed)
            for number, values in enumerate([VALUES, {}, *invalid])
        ]
        assert len(set(sent[1:])) == 1
        assert (sent[0][:43], len(sent[0])) == (sent[1][:43], len(sent[1]))
        metrics.add(sent[0][10:18].hex())
    assert metrics == {spec.fingerprint for spec in collection.metrics.values()}


def test_a_report_has_its_periods_start_and_is_repeated_until_acknowledged(tmp_path):
    device = ldp.Client(make(tmp_path), tmp_path / "state")
    first = device.report(VALUES, at=5 * DAY + 4321)
    assert time_of(first) == 5 * DAY
    assert ldp.Client(device.spec, device.state).report({}, at=6 * DAY - 1) == first
    second = device.report(VALUES, at=6 * DAY)
    assert device.unacknowledged() == [first, second]
    device.acknowledge(second)
    assert device.report(VALUES, at=6 * DAY + 1) is None
    assert device.unacknowledged() == [first]
    tally = device.spec.aggregate([first, second, first, first])
    assert (tally.n, tally.duplicate) == (2, 2)


def test_a_clock_that_goes_back_spends_no_period_twice(tmp_path):
    device = ldp.Client(make(tmp_path), tmp_path / "state")
    days = []
    for day in 3, 5, 3, 4, 5, 4, 2, 3:
        if message := device.report(VALUES, at=day * DAY + 7):
            device.acknowledge(message)
            days.append(time_of(message) // DAY)
    assert days == [3, 5, 4, 2]


def test_the_lifetime_bounds_a_fast_clock_exactly(tmp_path):
    text = 'epsilon = 0.1\nperiod = "1d"\nlifetime_epsilon = 0.3\n' + BROWSER
    device = ldp.Client(make(tmp_path, text), tmp_path / "state")
    assert [bool(device.report({}, at=day * DAY)) for day in range(5)] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("key", "budget"),
    [
        ("epsilon", 'epsilon = 5\nperiod = "1d"\nlifetime_epsilon = 8\n'),
        ("period", 'epsilon = 4\nperiod = "1h"\nlifetime_epsilon = 8\n'),
        ("lifetime_epsilon", BUDGET + "lifetime_epsilon = 9\n"),
        ("lifetime_epsilon", BUDGET),
    ],
)
def test_a_new_version_loosens_nothing(tmp_path, key, budget):
    first = make(tmp_path, BUDGET + "lifetime_epsilon = 8\n" + BROWSER)
    ldp.Client(first, tmp_path / "state")
    with pytest.raises(ldp.InputError, match=f": {key} was"):
        ldp.Client(make(tmp_path, budget + BROWSER), tmp_path / "state")
    with pytest.raises(ldp.InputError, match=f": {key} was"):
        make(tmp_path, budget + BROWSER, previous=first)


def test_a_new_version_renews_nothing_and_what_it_tightens_stays_so(tmp_path):
    state, life = tmp_path / "state", "lifetime_epsilon = 8\n"
    old = ldp.Client(make(tmp_path, BUDGET + life + BROWSER), state)
    old.acknowledge(old.report(VALUES, at=8 * DAY))
    assert ldp.Client(make(tmp_path, BUDGET + life + LATENCY), state).report({}, at=8 * DAY) is None
    weekly = ldp.Client(make(tmp_path, 'epsilon = 4\nperiod = "7d"\n' + life + LATENCY), state)
    assert [bool(weekly.report({}, at=day * DAY)) for day in (13, 14, 21)] == [0, 1, 0]
    with pytest.raises(ldp.InputError, match="period was 7d"):
        old.report(VALUES, at=30 * DAY)


@pytest.mark.parametrize("change", [{"epsilon": 9}, {"time_resolution": 1}, {"optional": False}])
def test_a_file_whose_metric_breaks_the_collections_promise_is_refused(tmp_path, change):
    document = json.loads(make(tmp_path).to_json())
    document["parameters"]["specs"][0]["parameters"] |= change
    covered = {key: document[key] for key in ("mechanism", "version", "parameters")}
    document["fingerprint"] = digest_of(covered)[:16]
    (tmp_path / "forged.json").write_text(json.dumps(document))
    with pytest.raises(ldp.InputError, match=f"metrics.browser.*{next(iter(change))}"):
        ldp.load_spec(tmp_path / "forged.json")


def test_rival_clients_get_one_message(tmp_path):
    collection = make(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(lambda _: ldp.Client(collection, tmp_path / "s").report({}, at=0), range(4))
    assert len(set(sent)) == 1


def die_at_step(step):
    """Kills this process at its nth SQL statement, flush to disk or new link."""
    steps, connect = count(), sqlite3.connect

    def tick(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(tick)
        return database

    def after_tick(call, *arguments):
        tick()
        return call(*arguments)

    sqlite3.connect = traced
    os.fsync, os.link = partial(after_tick, os.fsync), partial(after_tick, os.link)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_device_killed_at_any_step_spends_once_and_resends_the_same_bytes(tmp_path):
    collection = make(tmp_path, BUDGET + "lifetime_epsilon = 8\n" + BROWSER)
    outcomes = set()
    for step in count():
        state, wire = tmp_path / f"state-{step}", tmp_path / f"sent-{step}"
        if not (child := os.fork()):
            try:
                die_at_step(step)
                device = ldp.Client(collection, state)
                wire.write_bytes(message := device.report(VALUES, at=0))
                device.acknowledge(message)
            finally:
                os._exit(0)
        if not os.waitpid(child, 0)[1]:
            break
        device = ldp.Client(collection, state)
        again = device.report(VALUES, at=1)
        assert again == wire.read_bytes() if wire.exists() else again
        assert [bool(device.report({}, at=day * DAY)) for day in (1, 2)] == [True, False]
        outcomes.add(wire.exists())
    assert outcomes == {False, True}


def test_a_device_needs_a_sound_state(tmp_path):
    with pytest.raises(ldp.InputError, match="Pass its name as state"):
        ldp.Client(make(tmp_path))
    (tmp_path / "state").write_bytes(b"")
    with pytest.raises(ldp.InputError, match=r"damaged.*must stop"):
        ldp.Client(make(tmp_path), tmp_path / "state")


def test_the_statement_says_what_is_not_private(tmp_path):
    statement = make(tmp_path).privacy_statement
    assert all(word in statement for word in ("key", "address", "User-Agent", "without limit"))


def test_the_golden_collection_and_state_open(tmp_path):
    collection = ldp.load_spec(GOLDEN / "collection.json")
    assert collection.fingerprint == "dd6e35f9cd680be5"
    assert collection.to_json() == (GOLDEN / "collection.json").read_bytes()
    device = ldp.Client(collection, shutil.copy(GOLDEN / "collection-state.sqlite", tmp_path))
    assert device.report({}, at="2024-01-02") is None
    assert device.report({}, at="2024-01-05").hex().endswith("804697650000000001000007")
    assert [bool(device.report({}, at=f"2024-02-0{day}")) for day in (1, 2)] == [True, False]
