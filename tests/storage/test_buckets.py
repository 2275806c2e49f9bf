"""Stores and ledgers on S3 and GCS, against a store in memory."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

import beam_ldp as ldp
from beam_ldp.beam.io.file_systems import match_files
from beam_ldp.core.central.budget import Loss
from beam_ldp.storage.files import open_to_read, write_atomically
from beam_ldp.storage.journal import Journal
from beam_ldp.storage.store import Store
from tests.support.bucket_server import KEY, SECRET, TOKEN
from tests.support.files import ROOT

BOTH = pytest.mark.parametrize("root", ["s3://b", "gs://b"])
GOLDEN = ROOT / "tests/golden/v2/ledger"
ONE = Loss.checked(1, 1e-6)


@BOTH
def test_only_the_first_create_counts(root, bucket):
    store = Store(f"{root}/odd [1] %2D")
    assert store.read("a") is None
    assert [store.create("a", b"first"), store.create("a", b"second")] == [True, False]
    assert bucket.objects == {"b/odd [1] %2D/a": b"first"}
    assert SECRET.encode() not in pickle.dumps(store)


@BOTH
def test_a_store_that_ignores_the_condition_is_refused(root, bucket):
    bucket.honours_conditions = False
    with pytest.raises(ldp.InputError, match="cannot create an object only once"):
        ldp.Ledger(f"{root}/ledger", 1)
    assert not bucket.objects


@BOTH
def test_of_runs_that_race_for_the_last_of_a_budget_one_wins(root, bucket):
    ledger, all_have_read = ldp.Ledger(f"{root}/ledger", 1.5), threading.Barrier(4, timeout=30)

    def hold_back(method, name):
        if method == "PUT":
            all_have_read.wait()

    def charge(number):
        try:
            return ledger.charge(ONE, f"run {number}")
        except ldp.InputError as error:
            return str(error)

    bucket.before = hold_back
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(charge, range(4)))
    assert sum("cannot pay" in answer for answer in answers) == 3
    assert ledger.spent == ONE


def test_a_charge_whose_answer_is_lost_is_made_once(bucket):
    ledger = ldp.Ledger("s3://b/ledger", 5)

    class Forgetful(dict):
        def __setitem__(self, name, content):
            super().__setitem__(name, content)
            raise ConnectionResetError

    bucket.objects, bucket.handle_error = Forgetful(bucket.objects), lambda *_: None
    ledger.charge(ONE, "a test")
    assert ledger.spent == ONE


def test_the_golden_ledger_opens_and_none_of_it_may_go_missing(bucket):
    entries = {f"b/ledger/{path.name}": path.read_bytes() for path in sorted(GOLDEN.iterdir())}
    bucket.objects = dict(entries)
    ledger = ldp.Ledger("s3://b/ledger")
    assert ledger.budget == (2, Fraction(1, 10**5))
    assert ledger.spent == (Fraction(1, 10), Fraction(1, 10**6))
    for name in list(entries)[:-1]:
        others = {other: content for other, content in entries.items() if other != name}
        for damage in ({}, {name: b""}, {name: entries["b/ledger/00000003.json"]}):
            bucket.objects = others | damage
            with pytest.raises(ldp.InputError, match=f"{name}.*Restore it"):
                ldp.Ledger("s3://b/ledger", 2).charge(ONE, "a test")


def test_a_ledgers_file_in_a_bucket_is_not_taken_for_a_new_ledger(bucket):
    bucket.objects["b/ledger"] = (ROOT / "tests/golden/v1/ledger.sqlite").read_bytes()
    with pytest.raises(ldp.InputError, match="is a file"):
        ldp.Ledger("s3://b/ledger", 2)


def test_a_release_that_a_rival_has_published_is_not_refunded(bucket):
    ledger, journal = ldp.Ledger("s3://b/ledger", 2), Journal.claim(Store("s3://b/journal"), {})
    journal.charge(ledger, ONE, "a test")
    journal.draw("all.json", lambda: b"noise")
    journal.close()
    assert not journal.cancel(ledger)
    assert ledger.spent == ONE


def test_an_object_appears_whole_or_not_at_all(bucket):
    with pytest.raises(KeyError), write_atomically("s3://b/half") as file:
        file.write(b"half")
        raise KeyError
    with write_atomically("s3://b/whole") as file:
        file.write(b"0123456789")
    assert bucket.names() == ["b/whole"]
    with open_to_read("s3://b/whole") as file:
        assert (file.seek(-3, os.SEEK_END), file.read(), file.read(1)) == (7, b"789", b"")


def test_a_name_comes_before_a_glob_and_a_wildcard_skips_hidden_files(bucket):
    bucket.objects = dict.fromkeys(["b/a[1]", "b/a1", "b/.draft", "b/d/x", "b/d/.e/y"], b"-")
    assert match_files(["s3://b/a[1]"]) == ["s3://b/a[1]"]
    assert match_files(["s3://b/a[12]"]) == ["s3://b/a1"]
    assert match_files(["s3://b/**"]) == ["s3://b/a1", "s3://b/a[1]", "s3://b/d/x"]


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_beams_options_come_before_the_variables(variable, bucket, monkeypatch):
    monkeypatch.setenv(variable, f"{bucket.url}/elsewhere")
    bucket.key = "other"
    flags = f"--s3_endpoint_url={bucket.url} --s3_access_key_id=other --s3_secret_access_key=x"
    FileSystems.set_options(PipelineOptions(flags.split()))
    Store("s3://b").create("a", b"")
    assert bucket.names() == ["b/a"]


def test_no_error_quotes_a_key(bucket, monkeypatch):
    def refusal(path):
        with pytest.raises(ldp.InputError) as caught:
            Store(path).read("a")
        assert not any(secret in str(caught.value) for secret in (KEY, SECRET, TOKEN))
        return str(caught.value)

    bucket.key = "other"
    assert "403 Refused" in refusal("s3://b")
    assert "with no key" in refusal(f"s3://{KEY}:{SECRET}@b")
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.url.replace("//", f"//{KEY}:{SECRET}@"))
    assert "not an address" in refusal("s3://b")
