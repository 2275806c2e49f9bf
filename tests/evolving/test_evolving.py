"""The closed loop: its accuracy and statuses, in one process and through Beam."""

import time
import tracemalloc
from collections import deque
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.window import TimestampedValue
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire
from beam_ldp.evolving import coordinator
from beam_ldp.evolving.devices import Thresh
from beam_ldp.evolving.parameters import METHODS
from beam_ldp.evolving.samples import differ
from beam_ldp.evolving.simulation import closed_loop, final_readings
from tests.support.in_process import pipeline

RISK = 1e-6
OBSERVATIONS = 3600


def spec_of(epochs, method="thresh", **more):
    return ldp.EvolvingSpec(
        **{"epsilon": 1, "observations": OBSERVATIONS} | more, epochs=epochs, method=method
    )


def loop(spec, truth, users=30_000, seed=1):
    """`truth` has each epoch's chance of a 1, for everyone or for each user."""
    generator = np.random.default_rng(seed)

    def shares_in(epoch):
        chance = truth[epoch - 1]
        ones = chance + generator.standard_normal(users) * np.sqrt(
            chance * (1 - chance) / OBSERVATIONS
        )
        return np.column_stack([1 - ones, ones])

    return closed_loop(spec, shares_in, Entropy(seed))


def readings_of(*arguments, **options):
    return final_readings(bulletin for _, bulletin in loop(*arguments, **options))


def held(readings, truth, item=1):
    return sum(r.low[item] <= p <= r.high[item] for r, p in zip(readings, truth, strict=True))


def epochs_with(status, readings):
    return [reading.epoch for reading in readings if reading.status == status]


def test_thresh_updates_where_the_share_jumps_and_only_there():
    truth = np.repeat([0.35, 0.65, 0.35, 0.65], [20, 1, 42, 1])
    bulletins = [bulletin for _, bulletin in loop(spec_of(64), truth)]
    readings = final_readings(bulletins)
    assert epochs_with("updated", readings) == [1, 21, 22, 64]
    assert len(epochs_with("steady", readings)) == 60
    assert all(
        abs(r.estimate[1] - p) < 5 * r.std_error[1] < 0.13
        for r, p in zip(readings, truth, strict=True)
    )
    # Until the new estimate has come, the old one is not shown.
    assert [(r.epoch, r.status, r.since) for r in bulletins[20].readings] == [(21, "pending", 21)]
    assert [(r.epoch, r.status) for r in bulletins[21].readings] == [
        (21, "updated"),
        (22, "pending"),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_more_jumps_than_planned_are_flagged(seed):
    truth = np.repeat([0.35, 0.65] * 6 + [0.35], 4)
    readings = readings_of(spec_of(52, changes=4), truth, seed=seed)
    flagged = [reading for reading in readings if reading.status == "exhausted"]
    assert flagged == readings[-len(flagged) :]
    assert flagged[0].epoch <= 25
    assert held(flagged, truth[-len(flagged) :]) >= binom.ppf(RISK, len(flagged), 0.95)


def drained(seed=1):
    """Each voter spends its yes on a blip of its own, too few at once to hear. Then all jump."""
    blips = np.random.default_rng(seed).integers(1, 60, 30_000)
    truth = [np.where(blips == t, 0.6, 0.35) for t in range(60)] + [0.65] * 68
    return readings_of(spec_of(128), truth, seed=seed)


def test_the_audit_notices_a_jump_that_drained_voters_cannot():
    readings = drained()
    assert 61 <= epochs_with("updated", readings)[-1] <= 80
    assert held(readings[80:], [0.65] * 48) == 48


def test_without_the_audit_the_value_stays_wrong(monkeypatch):
    monkeypatch.setattr(coordinator._Thresh, "_fails_audit", lambda *_: False)
    assert held(drained()[61:70], [0.65] * 9) == 0


def test_a_large_subpopulation_is_heard_and_a_small_one_is_allowed_for():
    users = np.arange(100_000)
    truth = [np.where(users < size, 0.95, 0.05) for size in [0] * 5 + [3000] * 5 + [30_000] * 6]
    readings = readings_of(
        spec_of(16, subpopulations=True, observations=10**4 // 3), truth, len(users)
    )
    assert 11 in epochs_with("updated", readings)
    assert held(readings[1:10], [share.mean() for share in truth[1:10]]) >= 8
    plain = readings_of(spec_of(16, observations=10**4 // 3), truth, len(users))
    assert 0.04 < readings[2].drift - plain[2].drift < 0.12


@pytest.mark.parametrize("values", [5, 16])
def test_histograms(values):
    before, after = (
        np.full(values, 1 / values),
        np.full(values, 0.7 / values) + 0.3 * np.eye(values)[2],
    )
    truth, generator = [before] * 8 + [after] * 8, np.random.default_rng(1)
    spec = spec_of(16, domain=values, changes=1, observations=1000)
    rounds = closed_loop(
        spec, lambda t: generator.multinomial(1000, truth[t - 1], 20_000) / 1000, Entropy(1)
    )
    readings = final_readings(bulletin for _, bulletin in rounds)
    assert (spec.oracle, epochs_with("updated", readings)) == (
        "de" if values == 5 else "oue",
        [1, 9],
    )
    assert all(
        (abs(r.estimate - p) < 5 * np.array(r.std_error)).all()
        for r, p in zip(readings, truth, strict=True)
    )


@pytest.mark.parametrize("method", METHODS[1:])
def test_intervals_are_honest(method):
    """Runs are independent, so the binomial law holds for each run's last epoch."""
    spec, truth = spec_of(3, method, epsilon=3, changes=0), [0.2, 0.2, 0.7]
    last = [readings_of(spec, truth, 3000, seed)[-1] for seed in range(100)]
    assert held(last, [0.7] * 100) >= binom.ppf(RISK, 100, 0.95)
    assert held(last, [0.5] * 100) < 10  # They are narrow enough to mean something.


def test_pooling_cuts_the_error_and_follows_a_jump():
    truth = np.repeat([0.3, 0.7], 64)
    split, pooled = (
        readings_of(spec_of(128, method), truth, 20_000) for method in ("split", "pooled")
    )
    errors = [
        np.sqrt(np.mean([(r.estimate[1] - p) ** 2 for r, p in zip(own, truth, strict=True)]))
        for own in (split, pooled)
    ]
    assert errors[1] < 0.7 * errors[0]
    assert 60 <= pooled[-1].since <= 70
    assert held(pooled, truth) >= held(split, truth)


@pytest.mark.parametrize(
    ("users", "epochs", "observations", "method"),
    [
        (100_000, 1024, 3600, "thresh"),
        (100_000, 16, 3600, "split"),
        (100_000, 1024, 1, "pooled"),
        (300, 128, 3600, "pooled"),
    ],
)
def test_auto_says_why(users, epochs, observations, method, tmp_path):
    ldp.EvolvingSpec(epsilon=1, users=users, epochs=epochs, observations=observations).save(
        tmp_path / "spec"
    )
    spec = ldp.load_spec(tmp_path / "spec")
    assert spec.method == method
    assert f"{method} was chosen" in spec.reason.lower()


def test_memory_does_not_grow_with_the_horizon():
    def peak(epochs):
        tracemalloc.start()
        deque(loop(spec_of(epochs), [0.5] * epochs, 20_000), maxlen=0)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(4)
    assert peak(256) < 1.2 * peak(16)


def test_voters_too_few_to_raise_an_alarm_do_not_make_a_value_steady():
    truth = np.repeat([0.2, 0.8], 32)
    readings = readings_of(spec_of(64), truth, 300)
    assert not epochs_with("steady", readings)
    assert held(readings, truth) >= binom.ppf(RISK, 64, 0.95)


def false_alarms():
    """Runs without a change that open a slot. Votes and audit may each fail 5 times in 100."""
    runs = (readings_of(spec_of(128, epsilon=6), [0.35] * 128, 4000, seed) for seed in range(25))
    return sum(len(epochs_with("updated", readings)) > 1 for readings in runs)


def test_a_few_auditors_who_agree_raise_no_alarm(monkeypatch):
    assert false_alarms() <= binom.isf(RISK, 25, 0.1)
    monkeypatch.setattr(coordinator, "differ", lambda *given: 2 * differ(*given))
    assert false_alarms() > binom.isf(RISK, 25, 0.1)


def test_lost_estimates_cost_one_slot():
    spec, entropy, shares = spec_of(5), Entropy(1), np.full((20_000, 2), 0.5)
    devices, bulletin, statuses = (
        Thresh.enrolled(spec, len(shares), entropy),
        spec.first_bulletin(),
        {},
    )
    for epoch in range(1, 6):
        reports = ldp.Reports(spec.fingerprint, devices.respond(bulletin, shares, entropy))
        bulletin = coordinator.advance(
            spec, bulletin, spec.aggregate(reports[: 0 if epoch == 1 else None])
        )
        statuses |= {reading.epoch: reading.status for reading in bulletin.readings}
    assert list(statuses.values()) == ["pending", "updated", "steady", "steady", "steady"]


SPEC = spec_of(8, epsilon=4, changes=1, epoch_seconds=100, start=1030)


@pytest.fixture(scope="module")
def rounds():
    """Each round's messages, from the direct loop."""
    played = loop(SPEC, np.repeat([0.3, 0.8], 4), 600)
    return [
        [
            wire.encode_message(SPEC, reports[i : i + 1], Entropy(epoch, str(i)))
            for i in range(len(reports))
        ]
        for epoch, (reports, _) in enumerate(played)
    ]


def direct(rounds):
    bulletins = [SPEC.first_bulletin()]
    for messages in rounds:
        bulletins.append(SPEC.advance(bulletins[-1], messages))
    return bulletins[1:]


def at(epoch, messages):
    return [TimestampedValue(message, 1030 + 100 * epoch + 50) for message in messages]


def stored(folder):
    return [ldp.Bulletin.from_bytes(path.read_bytes()) for path in sorted(Path(folder).iterdir())]


def test_repeated_late_and_malformed_messages_change_only_the_counts(rounds):
    clean = direct(rounds)
    messy = SPEC.advance(
        clean[0], [*rounds[1][::-1], *rounds[1][:7], *rounds[0][:3], *rounds[2][:2], b"junk"]
    )
    assert messy.readings == clean[1].readings
    assert messy.counts == {"accepted": len(rounds[1]), "rejected": 1, "late": 5, "duplicate": 7}


def test_missing_messages_are_never_taken_for_no_change(rounds):
    statuses = [
        [(reading.epoch, reading.status) for reading in bulletin.readings]
        for bulletin in direct([rounds[0], [], rounds[2][:9], rounds[3], rounds[4], []])
    ]
    assert statuses == [
        [(1, "updated")],
        [(2, "unknown")],
        [(3, "unknown")],
        [(4, "steady")],
        [(5, "pending")],
        [(6, "pending")],
    ]
    (empty,) = direct([rounds[0], []])[1].readings
    assert (empty.low, empty.high) == ((0, 0), (1, 1))
    with pytest.raises(ldp.InputError, match="epochs are over"):
        direct([*rounds, []])


def test_a_stream_gives_the_direct_loops_bulletins(rounds, collect, tmp_path):
    stream, expected = Stream().advance_watermark_to(1100), []
    for epoch, messages in enumerate(rounds, 1):
        messages = [] if epoch == 3 else [*messages, *messages[:2], b"junk"]  # An empty round.
        late = rounds[0][:3] * (epoch == 4)
        expected.append(messages + late)
        # One comes in a later round, and two are stamped in their own but come after it closed.
        for part in at(epoch, messages[1::2]), at(epoch, messages[::2] + late[:1]), at(1, late[1:]):
            stream = stream.add_elements(part) if part else stream
        stream = stream.advance_watermark_to(1030 + 100 * (epoch + 1) + 1)
    with pipeline("--streaming", runner="BundleBasedDirectRunner") as p:
        reports = p | stream.advance_watermark_to_infinity() | ldp.DecodeReports(SPEC)
        emitted = collect(reports | ldp.TrackStatistic(SPEC, tmp_path / "bulletins"))
    assert stored(tmp_path / "bulletins") == direct(expected)
    assert sorted((bulletin for bulletin, _ in emitted()), key=lambda b: b.epoch) == direct(
        expected
    )
    assert direct(expected)[3].counts["late"] == 3


@pytest.mark.parametrize("stamped", [True, False])
def test_a_pipeline_resumes_from_its_stored_bulletins(stamped, rounds, tmp_path):
    for through in 2, 5, 5, 9:  # Each run reads every message again, last rounds first.
        parts = [at(epoch, own) if stamped else own for epoch, own in enumerate(rounds, 1)][::-1]
        with pipeline() as p:
            messages = p | beam.Create(range(9)) | beam.FlatMap(parts.__getitem__)
            _ = (
                messages
                | ldp.DecodeReports(SPEC)
                | ldp.TrackStatistic(SPEC, tmp_path, through=through)
            )
        assert stored(tmp_path) == direct(rounds)[:through]
    with pytest.raises(ldp.InputError, match="made under spec"), pipeline() as p:
        _ = p | beam.Create([]) | ldp.TrackStatistic(spec_of(8, start=5), tmp_path)


def test_a_round_that_is_still_open_is_not_closed(tmp_path):
    spec = spec_of(8, "split", start="2020-01-01", epoch_seconds=86_400)
    future = spec_of(8, "split", start=time.time() - 7150, epoch_seconds=3600)
    for name, own in ("past", spec), ("future", future):
        with pipeline() as p:
            _ = (
                p
                | beam.Create([])
                | ldp.DecodeReports(own)
                | ldp.TrackStatistic(own, tmp_path / name, through=2)
            )
    assert [path.name for path in tmp_path.iterdir()] == ["past"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ldp.EvolvingSpec(epsilon=1, epochs=9), "auto needs"),
        (lambda: spec_of(9, domain=257), "may list 255"),
        (lambda: spec_of(9, report_epsilon=0.5), "only for rappor"),
        (lambda: spec_of(9, "rappor", report_epsilon=2), "report_epsilon must be"),
        (lambda: spec_of(9, "loloha", buckets=3), "power of two"),
        (lambda: ldp.TrackStatistic(spec_of(9), "folder"), "no start"),
        (lambda: ldp.Client(SPEC), "EvolvingClient"),
        (lambda: SPEC.randomise([1]), "round by round"),
        (lambda: ldp.Bulletin.from_bytes(b"{}"), "not a bulletin"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ldp.InputError, match=message):
        attempt()
