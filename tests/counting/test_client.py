"""Devices' messages, and what the server does with bad ones."""

import random
import struct
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import beam_ldp as ldp
from beam_ldp.counting import wire
from tests.support.reference import Reference
from tests.support.specs import ORACLES, make

TIME, FLAGS, PAYLOAD = slice(34, 42), 42, 43


def test_a_device_imports_nothing_heavy(tmp_path):
    for name in ORACLES:
        make(name, domain=["a", "b"]).save(tmp_path / f"{name}.json")
    script = """
import glob, sys, beam_ldp as ldp
print(len([ldp.Client(ldp.load_spec(path)).report("a", at=0) for path in glob.glob("*.json")]))
print(*{"apache_beam", "numba", "scipy", "pandas", "pyarrow", "matplotlib"} & set(sys.modules))
"""
    out = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert out.stdout.split() == [str(len(ORACLES))]


@pytest.mark.parametrize("name", ORACLES)
def test_every_value_gives_the_same_kind_of_message(name):
    spec = make(name, domain=["a", "listed-secret"])
    messages = [
        ldp.Client(spec).report(value)
        for value in ("", "a", "secret" * 2000, "listed-secret", None, 7)
    ]
    assert (
        len(
            {
                (type(message), len(message), message[:18], message[34:PAYLOAD])
                for message in messages
            }
        )
        == 1
    )
    assert len({message[18:34] for message in messages}) == len(messages)
    assert not any(b"secret" in message for message in messages)
    tally = spec.aggregate(messages)
    assert (tally.n, tally.rejected, tally.simulated) == (6, 0, False)


@pytest.mark.parametrize(
    "at",
    [
        datetime(2024, 5, 1, 9, 59, 59, 999),
        datetime(2024, 5, 1, 11, 30, tzinfo=timezone(timedelta(hours=2))),
        "2024-05-01T09:15:00Z",
        np.datetime64("2024-05-01T09:15:00.123456789"),
        pd.Timestamp("2024-05-01 09:15"),
        1714554000 + 3599.9,
    ],
)
def test_time_is_floored_to_the_hour(at):
    message = ldp.Client(make("de")).report(1, at=at)
    assert struct.unpack("<q", message[TIME]) == (datetime(2024, 5, 1, 9, tzinfo=UTC).timestamp(),)


def test_time_may_be_absent_early_or_at_another_resolution():
    client = ldp.Client(make("de", time_resolution=60))
    times = [
        struct.unpack("<q", client.report(1, at=at)[TIME])[0]
        for at in (None, 119, -1, date(1970, 1, 2))
    ]
    assert times == [-(2**63), 60, -60, 86400]


@pytest.mark.parametrize("at", ["soon", 1.7e12, float("nan"), pd.NaT, [1]])
def test_bad_times_are_refused(at):
    with pytest.raises(ldp.InputError, match="A time must be"):
        ldp.Client(make("de")).report(1, at=at)


def test_a_seeded_message_is_marked():
    spec = make("de")
    assert spec.aggregate([ldp.Client(spec).report(1, seed=4)]).simulated


def assert_rejected(spec, good, bad, reason):
    """The bad messages are counted, and no cell moves."""
    tally = spec.aggregate([good, *bad, good])
    assert (tally.n, tally.rejected) == (2, len(bad))
    assert np.array_equal(
        tally.estimate().estimate, spec.aggregate([good, good]).estimate().estimate
    )
    assert {wire.REASONS[code] for code in wire.decode_messages(spec, bad).reasons} == {reason}


def patched(message, offset, replacement):
    return message[:offset] + replacement + message[offset + len(replacement) :]


@pytest.mark.parametrize("name", ORACLES)
def test_a_bad_envelope_is_rejected(name):
    spec = make(name)
    good = ldp.Client(spec).report(5, at=7200)
    assert_rejected(
        spec,
        good,
        [*(good[:cut] for cut in range(len(good))), good + b"\0", good * 2],
        "wrong length",
    )
    assert_rejected(
        spec,
        good,
        [patched(good, i, bytes([good[i] ^ 1])) for i in range(10)],
        "another Avro schema",
    )
    assert_rejected(spec, good, [patched(good, 10, bytes(8))], "another spec")
    assert_rejected(
        spec,
        good,
        [patched(good, FLAGS, bytes([1 << bit])) for bit in range(1, 8)],
        "unknown flags",
    )
    times = [
        patched(good, TIME.start, struct.pack("<q", time))
        for time in (7201, 3600 * 10**9, 1 - 2**63)
    ]
    assert_rejected(spec, good, times, "time out of range or not floored")


@pytest.mark.parametrize("name", ORACLES)
def test_each_field_just_out_of_range_is_rejected(name):
    spec = make(name, 1)
    reference = Reference.of(spec)
    output = reference.draw(5, random.Random(1))
    if reference.unary:  # 37 bits leave three of padding.
        outputs = [(*output[:-1], output[-1] | 1 << bit) for bit in (5, 6, 7)]
    else:
        outputs = [
            (*output[:i], bound, *output[i + 1 :]) for i, bound in enumerate(reference.bounds)
        ]
    if name == "ss":
        outputs += [output[::-1], (output[0], *output[:-1])]
    assert_rejected(
        spec,
        reference.message(output),
        list(map(reference.message, outputs)),
        "payload out of range",
    )


def test_raw_values_are_not_messages():
    with pytest.raises(ldp.InputError, match="Expected a list of messages") as caught:
        make("de").aggregate(["secret"])
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("name", [name for name in ORACLES if name != "flh"])
def test_a_client_written_from_the_manual_is_understood(name):
    spec, rng, n = make(name, 2, 6), random.Random(1), 2000
    reference = Reference.of(spec)
    template = reference.message(reference.outputs()[0])[:PAYLOAD]
    result = spec.aggregate(
        [template + reference.layout.pack(*reference.draw(4, rng)) for _ in range(n)]
    ).estimate()
    # Six standard errors: a right client fails with chance about 1e-8.
    assert (np.abs(result.estimate - n * (np.arange(6) == 4)) < 6 * result.std_error).all()
