"""Report files as a collector would write them, with an ordinary Avro library."""

import io
import json

import fastavro

from tests.support.files import ROOT


def as_record(message):
    edges = {
        "fingerprint": (10, 18),
        "id": (18, 34),
        "time": (34, 42),
        "flags": (42, 43),
        "payload": (43, None),
    }
    return {name: message[start:stop] for name, (start, stop) in edges.items()}


def write_with_fastavro(path, spec, messages, **options):
    schema = json.loads((ROOT / "avro_schemas/report.avsc").read_text())
    schema["fields"][-1]["type"]["size"] = spec.payload_dtype.itemsize
    with open(path, "wb") as file:
        fastavro.writer(file, schema, map(as_record, messages), **options)


_HEADER = {"type": "record", "name": "Header", "fields": [{"name": "id", "type": "bytes"}]}
_EXTRAS = {
    "offset": ("long", -(2**62)),
    "topic": (["null", "string"], "r\xe9ports"),
    "weight": ("double", 0.5),
    "headers": ({"type": "array", "items": _HEADER}, [{"id": b"inner"}] * 3),
    "last": (["null", "Header"], {"id": b""}),
    "tags": ({"type": "map", "values": ["boolean", "float"]}, {"a": True, "b": 1.5}),
    "kind": ({"type": "enum", "name": "Kind", "symbols": ["A", "B"]}, "B"),
}


def as_another_tool_writes(content, changes=None, **options):
    """With another name and order, nullable bytes and more fields. `changes` are by record."""
    records = list(fastavro.reader(io.BytesIO(content)))
    fields = [{"name": name, "type": ["null", "bytes"]} for name in reversed(records[0])]
    fields[2:2] = [{"name": name, "type": kind} for name, (kind, _) in _EXTRAS.items()]
    schema = {"type": "record", "name": "io.connect.ConnectDefault", "fields": fields}
    extras = {name: value for name, (_, value) in _EXTRAS.items()}
    rows = (row | extras | (changes or {}).get(number, {}) for number, row in enumerate(records))
    file = io.BytesIO()
    fastavro.writer(file, schema, rows, sync_marker=bytes(range(16)), **options)
    return file.getvalue()
