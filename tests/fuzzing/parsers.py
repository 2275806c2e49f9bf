"""Every parser that we wrote, for the property tests and the fuzzer. A new one joins TARGETS.

A parser may succeed or raise InputError, and so may the use of what it gave. Nothing else may
come out, not even a warning.
"""

import io
import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from beam_ldp_pipelines.engines.streaming.job import StreamJob, Topic
from beam_ldp_pipelines.engines.streaming.open_windows import OpenWindows
from beam_ldp_pipelines.engines.streaming.partition import Cursor, Reading

import beam_ldp as ldp
from beam_ldp.beam.central.aggregator_home import Home
from beam_ldp.core.central.budget import Loss
from beam_ldp.counting import tally_format, wire
from beam_ldp.counting.end_to_end import MessageFile, decode_values
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.report_files import read_reports, require_reports_of
from beam_ldp.evolving.parameters import METHODS
from beam_ldp.federated import entries, id_lists, keys, receipts, share_files
from beam_ldp.federated.round_sum import load_sum, load_sums
from beam_ldp.results.grouped_release import load_windows
from beam_ldp.storage.avro import BlockReader
from beam_ldp.storage.ledger_log import parse_entry
from beam_ldp.tables.reading import MODES
from tests.fuzzing import fuzz_forms as forms
from tests.support.collection import BROWSER, BUDGET, LATENCY
from tests.support.federation import copy_golden
from tests.support.files import ROOT
from tests.support.report_files import as_another_tool_writes
from tests.support.specs import ORACLES, PROTOCOLS, WRAPPERS, make, wrap
from tests.tables.saving import rows_of, saved

GOLDEN = ROOT / "tests/golden/v1"

# A few bytes may rightly describe a tally of 256 MiB. Such a spec is loaded, but not counted with.
_SMALL = 2**14
_DAY = 1_700_006_400


class Seed(NamedTuple):
    """A valid input, and a function that parses and uses the file at a path."""

    content: bytes
    use: Callable


class Target(NamedTuple):
    form: forms.Form
    seeds: Callable


def attempt(seed, content):
    """The InputError that these bytes get in the seed's place, or None if they can be used."""
    with TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        path, refusal = Path(folder, "input"), None
        path.write_bytes(content)
        try:
            seed.use(path)
        except ldp.InputError as error:
            refusal = error
            str(error).encode()
    if caught:
        raise caught[0].message
    return refusal


def golden(name):
    (path,) = GOLDEN.glob(name)
    return path.read_bytes()


@cache
def golden_spec(name="spec.json"):
    return ldp.load_spec(GOLDEN / name)


@cache
def counting_specs():
    sizes = {name: 256 if name in PROTOCOLS else 16 for name in WRAPPERS}
    more = dict.fromkeys(PROTOCOLS, {"max_length": 4, "beam": 5, "alphabet": "0-9"})  # noqa: RUF024
    return [
        *(make(name, domain=5) for name in ORACLES),
        *(wrap(name, rows=2, columns=sizes[name], **more.get(name, {})) for name in WRAPPERS),
        ldp.Mean(epsilon=3, low=-1, high=2.5, optional=True),
        ldp.Distribution(epsilon=1, low=0, high=9, bins=20),
        *map(golden_spec, ("spec.json", "head-list-improved.json", "head-list-paper.json")),
    ]


@cache
def evolving_specs():
    return [ldp.EvolvingSpec(epsilon=4, epochs=4, method=it, domain=3) for it in METHODS[1:]]


def values_for(spec, count):
    if isinstance(spec, ldp.HeadList):
        return [("maps", "osm.org")] * count
    return [0, 1, 1, 1] * (count // 4) + [1] * (count % 4)


def tally_of(spec, count=200):
    return spec.aggregate(spec.randomise(values_for(spec, count), seed=1))


def message_of(spec, seed=1):
    with TemporaryDirectory() as folder:
        state = Path(folder, "state") if isinstance(spec, ldp.Rappor) else None
        return ldp.Client(spec, state).report(*values_for(spec, 1), at=_DAY, seed=seed)


def use_tally(tally):
    spec = tally.spec
    assert ldp.Tally.from_bytes(spec, tally.to_bytes()) == tally
    is_listed = any(hasattr(spec, name) for name in ("domain", "blend", "low"))
    candidates = None if is_listed else ["0", "1", "x"]
    repr(tally.estimate(candidates=candidates))
    if spec.finds_strings:
        repr(tally.discover(2))
    if isinstance(spec, ldp.HeadList):
        repr(result := spec.blend(tally))
        result.privacy_statement.encode()


def _use_spec(path):
    spec = ldp.load_spec(path)
    f"{spec!r} {hash(spec)} {spec.privacy_statement}".encode()
    spec.save(path)
    assert ldp.load_spec(path) == spec
    if max(spec.cell_count, spec.payload_dtype.itemsize) > _SMALL:
        return
    if isinstance(spec, ldp.EvolvingSpec):
        spec.advance(spec.first_bulletin(), []).to_bytes()
    else:
        use_tally(tally_of(spec, 12))


def _specs():
    every = [*counting_specs(), *evolving_specs(), golden_spec("evolving-spec.json")]
    return [Seed(spec.to_json(), _use_spec) for spec in every]


def _messages():
    def use(spec, path):
        tally = spec.aggregate([path.read_bytes()])
        assert tally.n + tally.rejected == 1
        use_tally(tally)

    return [Seed(message_of(spec), partial(use, spec)) for spec in counting_specs()]


def _in_every_codec(content, use):
    tree = forms.CONTAINER.open(content)
    return [Seed(forms.CONTAINER.seal(tree | {"codec": codec}), use) for codec in forms.CODECS]


def _report_files():
    def use(path):
        with path.open("rb") as file:
            spec, reader = golden_spec(), BlockReader(file, "reports")
            require_reports_of(spec, reader)
            tally, middle = ldp.Tally.empty(spec), reader.size // 2
            for start, stop in (0, middle), (middle, None):
                for reports, _ in read_reports(spec, reader, start, stop):
                    tally.add(reports)
        use_tally(tally)

    rewritten = as_another_tool_writes(golden("reports.avro"))
    return [*_in_every_codec(golden("reports.avro"), use), Seed(rewritten, use)]


def _messages_end_to_end():
    def use(path):
        spec, content = golden_spec(), path.read_bytes()
        for decoded, _ in decode_values(spec, [content]):
            spec.aggregate(decoded.reports)
        reader = MessageFile(io.BytesIO(content), "messages", spec)
        require_reports_of(spec, reader)
        for reports, _ in read_reports(spec, reader):
            use_tally(spec.aggregate(reports))

    return [Seed(golden("messages.bin"), use)]


def _tallies():
    def use(spec, path):
        use_tally(ldp.Tally.from_bytes(spec, path.read_bytes()))

    sparse = tally_of(make("de", domain=100), 4)
    tallies = [*map(tally_of, counting_specs()), sparse]
    return [Seed(tally.to_bytes(), partial(use, tally.spec)) for tally in tallies]


def _tally_files():
    def use(path):
        use_tally(ldp.Tally.load(golden_spec(), path))

    tally, windowed = tally_of(golden_spec()), io.BytesIO()
    days = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    tally_format.write_file(windowed, [tally.to_stored("fr", days[i : i + 2]) for i in (0, 1)])
    return [Seed(windowed.getvalue(), use), *_in_every_codec(golden("../v2/tally.avro"), use)]


def _rappor_state():
    def use(path):
        spec = golden_spec("rappor-spec.json")
        assert spec.aggregate([ldp.Client(spec, path).report("cat")]).n == 1

    return [Seed(golden("rappor-state.json"), use)]


@cache
def _collection(spec):
    """A device's state and the bulletin after two epochs, and the answers to that bulletin."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(12)]
        clients = [ldp.EvolvingClient.enrol(spec, it, seed=int(it.name)) for it in paths]
        bulletin, sent = spec.first_bulletin(), []
        clients[0].observe(3, [1, 2])
        for epoch in 1, 2, 3:
            bulletin = spec.advance(bulletin, sent) if epoch > 1 else bulletin
            state = paths[0].read_bytes()
            sent = list(filter(None, (client.respond(bulletin) for client in clients)))
    return state, bulletin, sent


def _evolving_states():
    def use(spec, path):
        client, bulletin = ldp.EvolvingClient(spec, path), _collection(spec)[1]
        client.respond(replace(bulletin, epoch=2))
        client.observe(3, [0])
        client.respond(replace(bulletin, since=2))
        client.respond(replace(bulletin, epoch=4, since=2))

    return [Seed(_collection(spec)[0], partial(use, spec)) for spec in evolving_specs()]


def _collections():
    def use(path):
        collection = ldp.load_spec(path)
        if collection.cell_count < _SMALL:
            message = ldp.Client(collection, path.with_name("state")).report({}, at=_DAY)
            repr(collection.aggregate([message]).estimate())

    return [Seed(golden("collection.json"), use)]


def _collection_state():
    def use(path):
        device = ldp.Client(golden_spec("collection.json"), path)
        device.report({}, at=_DAY)
        for message in device.unacknowledged():
            device.acknowledge(message)

    return [Seed(golden("collection-state.sqlite"), use)]


def _metrics_file():
    text = BUDGET + BROWSER + LATENCY
    return [Seed(text.encode(), lambda path: ldp.load_metrics(path).to_json())]


def _bulletins():
    def use(spec, path):
        bulletin, (state, _, sent) = ldp.Bulletin.from_bytes(path.read_bytes()), _collection(spec)
        assert ldp.Bulletin.from_bytes(bulletin.to_bytes()) == bulletin
        path.write_bytes(state)
        ldp.EvolvingClient(spec, path).respond(bulletin)
        spec.advance(bulletin, sent).to_bytes()

    return [Seed(_collection(it)[1].to_bytes(), partial(use, it)) for it in evolving_specs()]


def _evolving_messages():
    def use(spec, path):
        counts = spec.advance(_collection(spec)[1], [path.read_bytes()]).counts
        assert sum(counts.values()) == 1

    return [Seed(_collection(spec)[2][0], partial(use, spec)) for spec in evolving_specs()]


def _stream_state():
    def use(path):
        spec, folder = golden_spec(), str(path.with_name("windows"))
        job = StreamJob(
            spec, Topic("", "reports"), ldp.Windows("1d"), ldp.Tally.estimate, folder, True, True
        )
        state = OpenWindows.from_bytes(job, path.read_bytes(), "state")
        reports = wire.decode_messages(spec, [golden("state-message.bin")]).reports
        state.add(Reading(Cursor(0, 3, _DAY + 86400), [(KeyEpoch("fr", _DAY), reports)], True))
        list(state.publish_closed())
        state.to_bytes()

    return [Seed(golden("state.avro"), use)]


def _ledger():
    def use(path):
        ledger = ldp.Ledger(path)
        repr(ledger)
        assert min(*ledger.spent, *ledger.budget) >= 0
        ledger.charge(Loss.checked(0.1, 1e-9), "a test")

    return [Seed(golden("ledger.sqlite"), use)]


def _ledger_entries():
    def use(number, path):
        parse_entry(path.read_bytes(), number, path.name)

    return [Seed(golden(f"../v2/ledger/{n:08}.json"), partial(use, n)) for n in range(3)]


def _grouped_release():
    def use(path):
        for nodes in load_windows(path.read_bytes(), "It", ldp.HeavyNodes.from_json).values():
            repr(nodes)

    return [Seed(golden("grouped-release.json"), use)]


def _heavy_nodes():
    def use(path):
        nodes = ldp.HeavyNodes.load(path)
        f"{nodes!r} {nodes.privacy_statement}".encode()
        nodes.to_pandas()
        nodes.to_json()
        for top in 1, 40:
            assert len(nodes.outline(top)) == min(top, len(nodes))

    return [Seed(golden(name), use) for name in ("release.json", "../v2/release.json")]


@cache
def _federation():
    """The golden deployment, and the leader's home in it. Its folder lasts as long as we do."""
    keeper = TemporaryDirectory()
    copy_golden(folder := Path(keeper.name))
    spec = ldp.FederatedSpec.load(folder / "spec.json")
    return spec, Home.of(spec, folder / "leader"), keeper


def _federated(*names):
    """Makes a target's seeds from golden files, and a use that is given the spec and the home."""

    def with_use(use):
        def seeds():
            spec, home, _ = _federation()
            return [Seed(golden(f"federated/{name}"), partial(use, spec, home)) for name in names]

        return seeds

    return with_use


@_federated("spec.json")
def _federated_spec(_, home, path):
    spec = ldp.FederatedSpec.load(path)
    f"{spec!r} {hash(spec)} {spec.privacy_statement} {spec.sigma} {spec.bytes_per_client}".encode()
    if spec.cell_count <= _SMALL:
        ldp.FederatedClient(spec, path.with_name("device")).report("a", round=1)


@_federated("device/*")
def _federated_state(spec, home, path):
    path.rename(path.with_name(f"{spec.fingerprint}-0.json"))
    ldp.FederatedClient(spec, path.parent).report("a", round=1)


@_federated("helper.ids")
def _id_list(spec, home, path):
    id_lists.agree(id_lists.read_lists(spec, [GOLDEN / "federated/leader.ids", path]))


@_federated("leader/*/receipt-*")
def _receipt(spec, home, path):
    """The files that it names are not opened: edits would make those any path at all."""
    receipt = receipts.Receipt.load(path.parent, path.name)
    ids, _ = entries.judge(receipt.pieces)
    _, rejected = entries.judge(receipt.pieces, ids[1:])
    entries.left_out(rejected)
    beside = replace(home, folder=path.parent)
    beside.list_rejected(1, receipt.files, [beside.store_part(1, rejected.tobytes())])
    home.open_sum(home.store_part(1, receipt.sealed_sum), 1, receipt.version, len(ids))


@_federated("helper.sum")
def _round_sums(spec, home, path):
    other = replace(load_sum(GOLDEN / "federated/helper.sum"), source="leader")
    repr(load_sums(path))
    result = spec.estimate([other, path], ["a", "b"])
    f"{result!r} {result.privacy_statement}".encode()


def _round_sums_of_both_versions():
    (old,) = _round_sums()
    new = replace(load_sum(GOLDEN / "federated/helper.sum"), sigma=15.7)
    return [old, Seed(new.to_json(), old.use)]


def _share_files():
    spec, home, _ = _federation()

    def use(path):
        with path.open("rb") as file:
            reader = BlockReader(file, "shares")
            share_files.require_shares_for(spec, home.role, reader)
            shares = share_files.read_shares(spec, home.role, reader)
            found = entries.receive(spec, 1, shares, home._opener(1))
        ids, rejected = entries.judge([found])
        id_lists.IdList(spec.fingerprint, 1, home.role, ids, entries.left_out(rejected)).to_json()

    return _in_every_codec(golden("federated/leader.avro"), use)


def _keys():
    home = _federation()[1].folder

    def use(name, path):
        shutil.copy(home / keys.PUBLIC_FILE, path.parent)
        shutil.copy(home / keys.SECRET_FILE, path.parent)
        path.replace(path.with_name(name))
        keys.read_secret_key(path.parent)

    names = keys.PUBLIC_FILE, keys.SECRET_FILE
    return [Seed((home / name).read_bytes(), partial(use, name)) for name in names]


def _tables(*kinds):
    """Unattended, no damage under the header of a file of lines may be refused."""

    def use(kind, mode, header, path):
        path, notes = path.rename(path.with_suffix(f".{kind}")), []
        try:
            rows_of(path, "value", "count", "time", mode=mode, notes=notes)
        except ldp.InputError:
            is_lines = kind in ("csv", "tsv", "jsonl") and path.read_bytes().startswith(header)
            assert not (is_lines and mode == "unattended")
            raise
        assert not (notes and mode == "unattended")

    times = ["2024-03-05T22:00:00Z", "Mar 5 2024 22:00 GMT+0900", "1709676000"]
    columns = {"value": ["a", 'b, "c"', "\xe9"], "count": [1, 20, 0], "time": times}
    with TemporaryDirectory() as folder:
        contents = {kind: saved(Path(folder), kind, **columns).read_bytes() for kind in kinds}
    return [
        Seed(content, partial(use, kind, mode, b"" if kind == "jsonl" else content[:17]))
        for kind, content in contents.items()
        for mode in MODES
    ]


TARGETS = {
    name: Target(form, cache(seeds))
    for name, form, seeds in [
        ("spec", forms.SPEC, _specs),
        ("message", forms.PLAIN, _messages),
        ("report-file", forms.CONTAINER, _report_files),
        ("messages-end-to-end", forms.PLAIN, _messages_end_to_end),
        ("tally", forms.TALLY, _tallies),
        ("tally-file", forms.TALLY_FILE, _tally_files),
        ("rappor-state", forms.RAPPOR_STATE, _rappor_state),
        ("evolving-state", forms.EVOLVING_STATE, _evolving_states),
        ("evolving-message", forms.PLAIN, _evolving_messages),
        ("collection", forms.SPEC, _collections),
        ("collection-state", forms.EVOLVING_STATE, _collection_state),
        ("metrics-file", forms.PLAIN, _metrics_file),
        ("bulletin", forms.JSON, _bulletins),
        ("stream-state", forms.STREAM_STATE, _stream_state),
        ("ledger", forms.SQLITE, _ledger),
        ("ledger-entry", forms.JSON, _ledger_entries),
        ("heavy-nodes", forms.JSON, _heavy_nodes),
        ("grouped-release", forms.JSON, _grouped_release),
        ("federated-spec", forms.FEDERATED, _federated_spec),
        ("federated-state", forms.FEDERATED, _federated_state),
        ("id-list", forms.FEDERATED, _id_list),
        ("receipt", forms.FEDERATED, _receipt),
        ("round-sums", forms.FEDERATED, _round_sums_of_both_versions),
        ("share-file", forms.CONTAINER, _share_files),
        ("key", forms.PLAIN, _keys),
        ("text-table", forms.PLAIN, partial(_tables, "csv", "tsv")),
        ("json-table", forms.PLAIN, partial(_tables, "jsonl", "json")),
        ("parquet-table", forms.PLAIN, partial(_tables, "parquet")),
        ("avro-table", forms.CONTAINER, partial(_tables, "avro")),
    ]
}
