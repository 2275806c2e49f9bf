"""Report files as a collector would write them, with an ordinary Avro library."""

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
