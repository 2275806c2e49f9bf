import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import beam_ldp as ldp
from beam_ldp.core.central.budget import Loss
from tests.support.files import ROOT


def spend(ledger, epsilon, delta=1e-6):
    ledger.charge(Loss.checked(epsilon, delta), "test")


@pytest.mark.parametrize("charges", [[0.1, 0.9], [0.1] * 10, [0.7, 0.2, 0.1]])
def test_a_budget_can_be_spent_exactly_and_no_further(charges, tmp_path):
    ldp.Ledger(tmp_path / "ledger", 1)
    for epsilon in charges:
        spend(ldp.Ledger(tmp_path / "ledger"), epsilon)
    ledger = ldp.Ledger(tmp_path / "ledger", 1)
    with pytest.raises(ldp.InputError, match=r"epsilon 0 and delta .* are left"):
        spend(ledger, 0.01)
    assert ledger.spent == (1, Fraction(len(charges), 10**6))


def test_delta_runs_out_too(tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 10, 1e-6)
    spend(ledger, 1)
    with pytest.raises(ldp.InputError, match="cannot pay"):
        spend(ledger, 1)


def test_racing_runs_never_overspend(tmp_path):
    def attempt(_):
        try:
            spend(ldp.Ledger(tmp_path / "ledger", 1), 0.1)
        except ldp.InputError as error:
            return "cannot pay" in str(error)
        return "paid"

    with ThreadPoolExecutor(8) as pool:
        assert sorted(map(str, pool.map(attempt, range(30)))) == ["True"] * 20 + ["paid"] * 10


def test_a_crash_keeps_finished_charges_and_no_half_of_one(tmp_path):
    script = """if True:
        import os, beam_ldp as ldp
        from beam_ldp.core.central.budget import Loss
        ledger = ldp.Ledger("ledger", 1)
        ledger.charge(Loss.checked(0.25, 1e-6), "finished")
        with ledger._stored._transaction() as database:
            database.execute("PRAGMA cache_size = 1")  # So that the change reaches the file.
            database.executemany("INSERT INTO charges VALUES ('', '', '1', '0')", [()] * 50_000)
            os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert ldp.Ledger(tmp_path / "ledger").spent == (Fraction(1, 4), Fraction(1, 10**6))


def test_a_ledger_is_never_reset(tmp_path):
    path = tmp_path / "ledger"
    with pytest.raises(ldp.InputError, match="give its budget"):
        ldp.Ledger(path)
    ldp.Ledger(path, 1)
    with pytest.raises(ldp.InputError, match="cannot change"):
        ldp.Ledger(path, 2)
    with sqlite3.connect(path) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ldp.InputError, match="Upgrade"):
        ldp.Ledger(path, 1)
    path.write_text("value,count\n" * 20)
    with pytest.raises(ldp.InputError, match="not a ledger"):
        ldp.Ledger(path, 1)
    assert path.read_text() == "value,count\n" * 20


@pytest.mark.parametrize("budget", [None, 1])
def test_a_ledger_cut_to_nothing_is_refused(budget, tmp_path):
    path = tmp_path / "ledger"
    ledger = ldp.Ledger(path, 1)
    path.write_bytes(b"")
    for use in (lambda: ldp.Ledger(path, budget)), (lambda: spend(ledger, 1)):
        with pytest.raises(ldp.InputError, match="Restore it"):
            use()
    assert path.read_bytes() == b""


def test_version_1_files_open(tmp_path):
    ledger = ldp.Ledger(shutil.copy(ROOT / "tests/golden/v1/ledger.sqlite", tmp_path))
    assert (ledger.budget, ledger.spent) == (
        (2, Fraction(1, 10**4)),
        (Fraction(7, 10), Fraction(1, 10**6)),
    )
    result = ldp.HeavyNodes.load(ROOT / "tests/golden/v1/release.json")
    assert (list(result.value), list(result.parent), result.epsilon) == (
        ["/a/b", "/"],
        [1, -1],
        0.7,
    )
