"""Commands and transforms whose every file is in a bucket."""

import json
import os
import re
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from beam_ldp_pipelines.jobs.central import blend_output, federated_output, hhh

import beam_ldp as ldp
from beam_ldp.storage.store import Store
from tests.support.bucket_server import KEY, SECRET

COMMON = (
    "s3://b/t.csv --count-column count --epsilon 4 --delta 1e-6 --ledger s3://b/books --budget 9 "
    "-o s3://b/run[1]"
)
HHH = f"hhh {COMMON} --hierarchy path:2 --threshold 100"
ROUNDS = f"federate {COMMON} --round-column week --candidates s3://b/list.csv --width 8"
INPUTS = {
    "b/t.csv": b"week,value,count\n1,/a,700\n1,/b,500\n2,/a,600\n2,/secret,1\n",
    "b/list.csv": b"value\n/a\n/b\n",
}


@pytest.fixture
def run(cli, bucket, monkeypatch):
    bucket.objects.update(INPUTS)
    for module in (hhh, blend_output, federated_output):  # Pictures would take most of the time.
        monkeypatch.setattr(module, "render", lambda *_, **__: "")
    yield cli
    assert not os.path.exists("s3:")


def spent():
    return ldp.Ledger("s3://b/books").spent[0]


def draws(objects):
    return {content for name, content in objects.items() if name.endswith("/all.json")}


def assert_published_once(bucket):
    assert spent() == 4
    assert {"release.json", "estimates.csv", "summary.json"} <= set(bucket.names("b/run[1]/"))
    assert not [name for name in bucket.objects if "/." in name]


@pytest.mark.parametrize(
    "command",
    [
        HHH.replace("s3://", "gs://"),
        f"blend {COMMON} --query-column value --item-column week --head 2 --opt-in 0.5 --seed 1",
        ROUNDS,
        f"{ROUNDS} --secure --last 1 --users 150 --min-batch 10",
    ],
    ids=["hhh", "blend", "federate", "secure"],
)
def test_a_central_command_needs_no_disk(command, run, bucket):
    written = []
    bucket.before = lambda method, name: written.append(name) if method == "PUT" else None
    assert "Whoever may read" in run(command).err
    assert "already holds a release" in run.refuses(command)
    assert_published_once(bucket)
    under = {name.removeprefix("b/run[1]/") for name in written if name.startswith("b/run[1]/")}
    assert {name for name in under if not name.endswith(".partial")} == {*bucket.names("b/run[1]/")}
    assert not any(Path().iterdir())


def test_a_kill_costs_one_charge_and_one_draw(run, bucket):
    states = {}

    def keep(method, name):
        lasting = [
            it
            for it in bucket.objects.copy()
            if not re.search(r"partial|work-|estimates|html|current|ledger", it)
        ]
        states[frozenset(lasting)] = bucket.objects.copy()

    bucket.before = keep
    run(HHH)
    bucket.before = lambda *_: None
    assert len(states) > 8
    for state in list(states.values())[::3]:
        bucket.objects = dict(state)
        is_open = any(name.endswith("/claimed") for name in state)
        run(HHH, status=2 if "b/run[1]/summary.json" in state and not is_open else 0)
        assert_published_once(bucket)
        assert draws(state) <= {bucket.objects["b/run[1]/release.json"]}


@pytest.mark.parametrize(("rival", "moment"), [(HHH, "all.json"), (f"{HHH}1", "paid")])
def test_a_run_that_is_overtaken_adds_no_charge_and_no_draw(
    rival, moment, run, bucket, monkeypatch
):
    create, published = Store.create, []

    def overtaken(store, name, content):
        if name.endswith(moment):
            monkeypatch.setattr(Store, "create", create)
            run(rival)
            published.append(bucket.objects["b/run[1]/release.json"])
        return create(store, name, content)

    monkeypatch.setattr(Store, "create", overtaken)
    run(HHH, status=2)
    assert_published_once(bucket)
    assert published == [bucket.objects["b/run[1]/release.json"]]


def test_disks_and_buckets_mix(run, bucket):
    run(HHH.replace("s3://b/run[1]", "out").replace("s3://b/books", "books"), "--scratch s3://b/s")
    assert sorted(os.listdir()) == ["books", "out"]
    run(HHH, "--scratch private")
    assert_published_once(bucket)


def test_unsafe_places_are_refused_before_any_charge(run, bucket):
    assert "outside the output" in run.refuses(HHH, "--scratch s3://b/run[1]/inside")
    assert "must outlive" in run.refuses(HHH.replace("books", "run[1]/books"))
    assert "Nothing private" in run.refuses(HHH.replace("/run[1]", ""))
    bucket.honours_conditions = False
    assert "only once" in run.refuses(HHH.replace("s3://", "gs://"))
    assert bucket.objects == INPUTS


def test_options_apply_from_the_start_and_an_outputs_name_is_not_a_glob(run, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{bucket.url}/elsewhere")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    options = f"-- --s3_endpoint_url={bucket.url} --s3_access_key_id={KEY}"
    options += f" --s3_secret_access_key={SECRET}"
    run("spec --domain s3://b/list.csv --epsilon 1 -o s3://b/spec.json", options)
    run("randomise s3://b/spec.json s3://b/list.csv -o s3://b/in/r.avro", options)
    run("estimate s3://b/spec.json s3://b/in/* -o s3://b/run[1]", options)
    assert json.loads(bucket.objects["b/run[1]/summary.json"])["reports"] == 2
    assert not [name for name in bucket.objects if "/." in name]
    assert os.environ["AWS_ACCESS_KEY_ID"] == "other"


def test_a_misspelt_key_option_is_not_echoed(run, caplog):
    message = run.refuses(HHH, f"-- --s3_secret_key={SECRET} --s3_token {SECRET}")
    assert "no option --s3_secret_key" in message
    assert SECRET not in message + caplog.text


def test_aggregators_keep_all_their_files_in_a_bucket(run, bucket):
    spec, roles = "s3://b/spec.json", ("leader", "helper")
    for role in roles:
        run(f"secure-sum keygen s3://b/{role}")
    keys = " ".join(f"--{role} s3://b/{role}/public.key" for role in roles)
    sizes = "--width 8 --max-clients 100 --min-batch 2"
    run(f"secure-sum spec {keys} --epsilon 4 --delta 1e-6 {sizes} -o {spec}")
    run(f"secure-sum share {spec} s3://b/t.csv --column value --round 1 -o s3://b/shares")
    for role in roles:
        shares = f"s3://b/shares/{role}.avro --round 1"
        run(f"secure-sum receive {spec} s3://b/{role} {shares} -o s3://b/{role}.ids")
    lists = "s3://b/leader.ids s3://b/helper.ids"
    for role in roles:
        run(f"secure-sum answer {spec} s3://b/{role} {lists} -o s3://b/{role}.sum")
    run(f"secure-sum answer {spec} s3://b/leader {lists} -o s3://b/again")
    assert bucket.objects["b/again"] == bucket.objects["b/leader.sum"]
    assert not [name for name in bucket.objects if "receipt" in name]
    run(f"secure-sum collect {spec} s3://b/*.sum --candidates s3://b/list.csv -o s3://b/out")
    assert "never replaced" in run.refuses("secure-sum keygen s3://b/leader")


@pytest.mark.parametrize("folder", ["s3://b/out[1]", "out[1]"])
def test_a_replayed_bundle_of_reports_leaves_no_orphan(folder, run, bucket):
    spec = ldp.DirectEncoding(epsilon=1, domain=["a", "b"])
    with beam.Pipeline("FnApiRunner", PipelineOptions(["--direct_runner_bundle_repeat=1"])) as p:
        _ = p | beam.Create([["a"] * 1000]) | ldp.Randomise(spec) | ldp.WriteReports(folder, spec)
    assert (bucket.names("b/out[1]/") or os.listdir(folder)) == ["reports-00000.avro"]
    spec.save("spec.json")
    run(f"estimate spec.json {folder.replace('[1]', '?1?')}/* -o counts")
    assert json.loads(Path("counts/summary.json").read_bytes())["reports"] == 1000
