"""Report format 1: an Avro record of `fixed` fields, so that a whole block is one NumPy array."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Bools, Ints, Rows
from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.payload import opaque
from ..core.reports import Reports
from ..core.roles import Reporting
from ..core.spec import Spec
from ..core.times import ABSENT, EARLIEST, LATEST, floor_to
from ..storage.avro import message_header

SCHEMA_NAME = "beam_ldp.v1.Report"
SIMULATED = 0x01

# Reasons are fixed words: the bytes of a bad report might be a raw value.
REASONS = (
    "wrong length",
    "another Avro schema",
    "another spec",
    "unknown flags",
    "time out of range or not floored",
    "payload out of range",
    "no time",
)
_LENGTH, _SCHEMA, _SPEC, _FLAGS, _TIME, _PAYLOAD, _NO_TIME = range(len(REASONS))
_ACCEPTED = 255
_START = np.dtype([("header", "V10"), ("fingerprint", ">u8")])
HEADER_BYTES, START_BYTES = _START["header"].itemsize, _START.itemsize
BYTES_BEFORE_PAYLOAD = 33


class Decoded(NamedTuple):
    """The accepted reports; and each rejected one's position in the input and index in REASONS."""

    reports: Reports
    positions: Ints
    reasons: Ints


def report_schema(payload_bytes: int) -> dict[str, Any]:
    fields = (
        (
            "fingerprint",
            "Fingerprint",
            8,
            "The fingerprint of the spec, in the order of its hex digits.",
        ),
        ("id", "ReportId", 16, "Random, and kept on a retry. Never a device id."),
        ("time", "Time", 8, "Little-endian signed UTC seconds, floored; -2^63 if absent."),
        ("flags", "Flags", 1, "Bit 0: simulated. The other bits are zero."),
        ("payload", "Payload", payload_bytes, "The randomised value. The spec sets its size."),
    )
    return {
        "type": "record",
        "name": SCHEMA_NAME,
        "fields": [
            {"name": name, "type": {"type": "fixed", "name": kind, "size": size}, "doc": doc}
            for name, kind, size, doc in fields
        ],
    }


def record_dtype(spec: Reporting) -> np.dtype[np.void]:
    return record_around(np.dtype(f"V{spec.payload_dtype.itemsize}"))


def record_around(payload: np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("fingerprint", ">u8"),
            ("id", "V16"),
            ("time", "<i8"),
            ("flags", "u1"),
            ("payload", payload),
        ]
    )


def message_dtype(spec: Reporting) -> np.dtype[np.void]:
    return np.dtype([("header", _START["header"]), ("record", record_dtype(spec))])


def message_lengths(spec: Reporting) -> dict[bytes, int]:
    """The length of each member's messages, by their start: the header and the fingerprint."""
    lengths = {}
    for member in spec.members or [spec]:
        start = header_for(member.payload_dtype.itemsize) + bytes.fromhex(member.fingerprint)
        lengths[start] = message_dtype(member).itemsize
    return lengths


def require_same_spec(spec: Spec, fingerprint: str, what: str) -> None:
    if fingerprint != spec.fingerprint:
        is_named = getattr(spec, "metric", None)
        versions = " Only a collection combines a metric's versions."
        raise InputError(
            f"{what} was made under spec {fingerprint}, but this spec is {spec.fingerprint}. "
            f"Pass the spec that those devices used.{versions if is_named else ''}"
        )


def encode_records(spec: Reporting, reports: Reports, entropy: Entropy) -> Rows:
    """Attaches a fingerprint, a fresh id, the time and the flags to each payload."""
    require_same_spec(spec, reports.fingerprint, "This block of reports")
    if reports.records is not None:
        return np.ascontiguousarray(reports.records)
    records = np.empty(len(reports), record_dtype(spec))
    records["fingerprint"] = int(spec.fingerprint, 16)
    records["id"] = entropy.uniform("V16", len(reports))
    records["time"] = ABSENT if reports.times is None else reports.times
    records["flags"] = SIMULATED if reports.simulated else 0
    records["payload"] = opaque(reports.rows)
    return records


def encode_message(spec: Reporting, report: Reports, entropy: Entropy) -> bytes:
    """One report in Avro's single-object encoding."""
    return header_for(spec.payload_dtype.itemsize) + encode_records(spec, report, entropy).tobytes()


def as_messages(spec: Reporting, records: Rows) -> list[bytes]:
    header = header_for(records.dtype["payload"].itemsize)
    return [header + record for record in opaque(records).tolist()]


def decode_records(spec: Reporting, records: Rows, need_time: bool = False) -> Decoded:
    def decode(member: Reporting, own: Rows) -> Decoded:
        fits = own.dtype["payload"].itemsize == member.payload_dtype.itemsize
        if not fits:
            own = np.zeros(len(own), record_dtype(member))
        verdicts = np.full(len(own), _ACCEPTED if fits else _LENGTH, np.uint8)
        return _sift(member, own, verdicts, need_time)

    if not spec.members:
        return decode(spec, records)
    return _routed(spec, records["fingerprint"], records, decode)


def require_messages(messages: list[bytes]) -> None:
    if not set(map(type, messages)) <= {bytes, bytearray, memoryview}:
        raise InputError("Expected a list of messages, each the bytes that Client.report returns.")


def decode_messages(spec: Reporting, messages: Iterable[bytes]) -> Decoded:
    # A source gives None for a record without a body, which is then of the wrong length.
    messages = [b"" if message is None else message for message in messages]
    require_messages(messages)
    if spec.members:
        starts = np.array(list(map(bytes, messages)), f"S{_START.itemsize}").view(_START)
        whole = np.fromiter(messages, object, len(messages))
        return _routed(spec, starts["fingerprint"], whole, decode_messages)
    header = np.void(header_for(spec.payload_dtype.itemsize))
    layout = message_dtype(spec)
    misfits = np.fromiter(map(len, messages), np.int64, len(messages)) != layout.itemsize
    for position in np.flatnonzero(misfits).tolist():
        messages[position] = bytes(layout.itemsize)
    parsed = np.frombuffer(b"".join(messages), layout)
    verdicts = np.full(len(parsed), _ACCEPTED, np.uint8)
    verdicts[parsed["header"] != header] = _SCHEMA
    verdicts[misfits] = _LENGTH
    return _sift(spec, parsed["record"], verdicts)


@cache
def header_for(payload_bytes: int) -> bytes:
    return message_header(report_schema(payload_bytes))


def _routed(
    spec: Reporting, fingerprints: Ints, sent: Any, decode: Callable[[Reporting, Any], Decoded]
) -> Decoded:
    """Lets each member of a collection decode what bears its fingerprint, and keeps the order."""
    count, simulated = len(sent), False
    rows, times = np.zeros(count, spec.payload_dtype), np.zeros(count, np.int64)
    records, verdicts = np.zeros(count, [("id", "V16")]), np.full(count, _SPEC, np.uint8)
    fingerprints = fingerprints.astype(np.uint64)
    for number, member in enumerate(spec.members):
        places = np.flatnonzero(fingerprints == np.uint64(int(member.fingerprint, 16)))
        if not len(places):
            continue
        reports, rejected, reasons = decode(member, sent.take(places))
        verdicts[places[rejected]] = reasons
        kept, width = np.delete(places, rejected), member.payload_dtype.itemsize
        verdicts[kept], rows["member"][kept] = _ACCEPTED, number
        times[kept] = np.asarray(reports.times)
        rows["payload"][kept, :width] = reports.rows.view(np.uint8).reshape(-1, width)
        records["id"][kept] = reports.records["id"]  # type: ignore[index]
        simulated |= reports.simulated
    whole = Reports(spec.fingerprint, rows, simulated, times=times, records=records)
    rejected = np.flatnonzero(verdicts != _ACCEPTED)
    if len(rejected):
        whole = replace(whole[np.flatnonzero(verdicts == _ACCEPTED)], rejected=len(rejected))
    return Decoded(whole, rejected, verdicts[rejected])


def _sift(spec: Reporting, records: Rows, verdicts: Ints, need_time: bool = False) -> Decoded:
    """Checks every field of every record. A record keeps the first reason that applies."""
    rows = records["payload"].copy().view(spec.payload_dtype)
    times, flags = records["time"].copy(), records["flags"].copy()
    for reason, bad in (
        (_SPEC, records["fingerprint"] != int(spec.fingerprint, 16)),
        (_FLAGS, flags > SIMULATED),
        (_TIME, _bad_times(times, spec.time_resolution)),
        (_PAYLOAD, spec.malformed(rows)),
        (_NO_TIME, times == ABSENT if need_time else np.False_),
    ):
        if bad.any():
            verdicts[bad & (verdicts == _ACCEPTED)] = reason
    reports = Reports(spec.fingerprint, rows, times=times, records=records)
    rejected = np.flatnonzero(verdicts != _ACCEPTED)
    if len(rejected):
        accepted = np.flatnonzero(verdicts == _ACCEPTED)
        reports, flags = reports[accepted], flags[accepted]
    reports = replace(reports, simulated=bool(flags.any()), rejected=len(rejected))
    return Decoded(reports, rejected, verdicts[rejected])


def _bad_times(times: Ints, resolution: int) -> Bools:
    present = times != ABSENT
    if not present.any():
        return present
    outside = (times < floor_to(resolution, EARLIEST)) | (times > LATEST)
    return present & (outside | (floor_to(resolution, times) != times))
