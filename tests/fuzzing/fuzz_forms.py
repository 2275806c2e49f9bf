"""Stored files as trees that can be edited, and sealed again with a true checksum.

Flipped bytes seldom get past a checksum, so they leave the code behind it untried.
"""

import copy
import hashlib
import io
import json
import math
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from functools import reduce
from operator import getitem
from typing import NamedTuple

import cramjam
import fastavro
import numpy as np
from beam_ldp_pipelines.engines.streaming import open_windows

from beam_ldp.counting import tally_format

# JSON's own writer cannot nest as deep as a file can, so these stand in until a tree is text.
_NESTED = {f"(nested {depth})": "[" * depth + "]" * depth for depth in (40, 800, 5000)}
AWKWARD = [
    *(None, True, False, 0, 1, -1, 2, 3, 255, 2**16, 2**24, 2**31, 2**53, 2**63 - 1, -(2**63)),
    *(2**64, 10**400, 0.5, 1.0, -0.5, 5e-324, 1e300, -1e300, math.inf, math.nan),
    *("", "x", "1", "-1", "1/0", "1e400", "AAAA", "\ud800", "\0", "auto", "a" * 5000, *_NESTED),
    *([], [0], [[]], [None], ["a", "b"], [0.5, 0.5], [[1, 2], [3]], {}, {"a": 1}, {"name": []}),
    *(b"", b"\xff", b"\xff" * 16),
]
ACTIONS = ("set", "remove", "repeat", "fill", "add")


class Form(NamedTuple):
    open: Callable
    seal: Callable


def edited(form, content, edits):
    """After some (action, place, value), or None if the format cannot hold the result."""
    root = [form.open(content)]
    for action, place, value in edits:
        kinds = places(root)
        turn, kind = divmod(place, len(kinds))
        *path, key = kinds[kind][turn % len(kinds[kind])]
        _edit(reduce(getitem, path, root), key, action, copy.deepcopy(value), turn)
        root = root[:1] or [None]
    with suppress(Exception):
        return form.seal(root[0])
    return None


def places(root):
    """The path of every value. A list's items are one kind, so long lists crowd nothing out."""
    kinds, waiting = defaultdict(list), [((0,), root[0])]
    for path, value in waiting:
        kinds[tuple(key for key in path if isinstance(key, str)), len(path)].append(path)
        if isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*path, key), part) for key, part in parts]
    return list(kinds.values())


def _edit(parent, key, action, value, turn):
    old = parent[key]
    if action == "remove":
        del parent[key]
    elif action == "repeat" and isinstance(old, list | str | bytes):
        parent[key] = old + copy.deepcopy(old)
    elif action == "fill" and isinstance(old, list):
        parent[key] = [copy.deepcopy(value) for _ in old]
    elif action == "fill" and isinstance(old, str | bytes) and type(value) is type(old):
        start = turn % (len(old) + 1)
        parent[key] = old[:start] + value + old[start + len(value) :]
    elif action == "add" and isinstance(old, dict):
        old["extra"] = value
    elif action == "add" and isinstance(old, list):
        old.append(value)
    else:
        parent[key] = value


def as_json(tree, **options):
    text = json.dumps(tree, **options)
    for mark, nested in _NESTED.items():
        text = text.replace(f'"{mark}"', nested)
    return text.encode(errors="surrogatepass")


def _digest(tree):
    canonical = as_json(tree, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical).hexdigest()[:16]


def _json(*seals):
    def seal(tree):
        for mend in seals:
            with suppress(TypeError, LookupError, AttributeError):
                mend(tree)
        return as_json(tree)

    return Form(json.loads, seal)


def _fingerprint(tree):
    identity = {"mechanism": tree.get("mechanism", "federated"), "version": tree.get("version", 1)}
    tree["fingerprint"] = _digest(identity | {"parameters": tree["parameters"]})


def _checksum(tree):
    del tree["checksum"]
    tree["checksum"] = _digest(tree)


def _rappor_checksum(tree):
    del tree["checksum"]
    tree["checksum"] = hashlib.sha256(as_json(tree)).hexdigest()[:16]


PLAIN = Form(bytes, lambda content: b"" + content)
JSON = _json()
SPEC = _json(_fingerprint)
RAPPOR_STATE = _json(_rappor_checksum)
FEDERATED = _json(_fingerprint, _checksum)


def _open_database(content):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        tree = {
            name: {"sql": sql, "rows": [*map(list, database.execute(f"SELECT * FROM {name}"))]}
            for name, sql in database.execute("SELECT name, sql FROM sqlite_master").fetchall()
        }
        marks = "application_id", "user_version"
        return tree | {
            "marks": {it: database.execute(f"PRAGMA {it}").fetchone()[0] for it in marks}
        }


def _seal_database(tree):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        for name, value in tree.pop("marks").items():
            database.execute(f"PRAGMA {name} = {int(value)}")
        for name, table in tree.items():
            database.execute(table["sql"])
            for row in table["rows"]:
                database.execute(f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row)
        return database.serialize()


def _seal_evolving_state(tree):
    text = as_json(tree)
    rows = [[text.decode(), hashlib.sha256(text).hexdigest()]]
    sql = "CREATE TABLE state (document TEXT, checksum TEXT)"
    return _seal_database({"state": {"sql": sql, "rows": rows}, "marks": {}})


SQLITE = Form(_open_database, _seal_database)
EVOLVING_STATE = Form(
    lambda content: json.loads(_open_database(content)["state"]["rows"][0][0]), _seal_evolving_state
)

CODECS = {
    "null": bytes,
    "deflate": cramjam.deflate.compress,
    "snappy": lambda data: bytes(cramjam.snappy.compress_raw(data)) + zlib.crc32(data).to_bytes(4),
    "zstandard": cramjam.zstd.compress,
    "bzip2": lambda data: cramjam.bzip2.compress(data, 1),
    "xz": lambda data: cramjam.xz.compress(data, 0),
}


def as_avro(schema, value):
    data = io.BytesIO()
    fastavro.schemaless_writer(data, schema, value)
    return data.getvalue()


def container(schema, codec, blocks):
    """An Avro file of some (count, data), whether or not they agree with each other."""
    metadata, sync = {"avro.schema": as_json(schema), "avro.codec": codec.encode()}, b"s" * 16
    parts = [b"Obj\x01" + as_avro({"type": "map", "values": "bytes"}, metadata)]
    for count, data in blocks:
        parts.append(
            as_avro("long", count) + as_avro("bytes", bytes(CODECS.get(codec, bytes)(data)))
        )
    return sync.join([*parts, b""])


def _open_container(content):
    reader = fastavro.block_reader(io.BytesIO(content))
    blocks = [{"count": block.num_records, "data": block.bytes_.getvalue()} for block in reader]
    schema = json.loads(reader.metadata["avro.schema"])
    return {"schema": schema, "codec": reader.codec, "blocks": blocks}


def _seal_container(tree):
    blocks = [(block["count"], b"" + block["data"]) for block in tree["blocks"]]
    return container(tree["schema"], tree["codec"], blocks)


def _records(schema, open_record, seal_record):
    """A container whose records are edited field by field."""

    def open_file(content):
        tree = _open_container(content)
        del tree["blocks"]
        records = fastavro.reader(io.BytesIO(content))
        return tree | {"records": list(map(open_record, records))}

    def seal_file(tree):
        blocks = [(1, as_avro(schema, seal_record(record))) for record in tree["records"]]
        return container(tree["schema"], tree["codec"], blocks)

    return Form(open_file, seal_file)


def _open_tally(record):
    return record | {
        "indices": np.frombuffer(record["indices"], "<u4").tolist(),
        "values": np.frombuffer(record["values"], f"<i{record['width']}").tolist(),
        "width": 8,
    }


def _seal_tally(record):
    for name, kind in ("indices", "<u4"), ("values", "<i8"):
        if isinstance(record[name], list):
            record[name] = np.array(record[name], kind).tobytes()
    return record | {"checksum": tally_format._checksum(record)}


CONTAINER = Form(_open_container, _seal_container)
TALLY = Form(
    lambda content: _open_tally(
        fastavro.schemaless_reader(io.BytesIO(content[10:]), tally_format._PARSED)
    ),
    lambda tree: tally_format._HEADER + as_avro(tally_format._PARSED, _seal_tally(tree)),
)
TALLY_FILE = _records(tally_format._PARSED, _open_tally, _seal_tally)
STREAM_STATE = _records(
    open_windows._PARSED, dict, lambda record: record | {"checksum": open_windows._checksum(record)}
)
