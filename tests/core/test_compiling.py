import runpy

import numba
import numpy as np
import pytest

import beam_ldp as ldp

LOOP = """
from beam_ldp.core.compiling import compiled

@compiled
def double(number):
    return 2 * number
"""


def installed(folder, monkeypatch):
    """Gives a function that loads the loop anew, as another run would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(folder / "home"))
    (folder / "loop.py").write_text(LOOP)
    return lambda: runpy.run_path(str(folder / "loop.py"), run_name=__name__)["double"]


def test_a_second_run_does_not_compile(tmp_path, monkeypatch):
    load = installed(tmp_path, monkeypatch)
    first, second = load(), load()
    assert first(2) == second(2) == 4
    assert first.stats.cache_misses
    assert not second.stats.cache_misses


def test_an_install_with_nowhere_to_write_still_works(tmp_path, monkeypatch):
    load = installed(tmp_path, monkeypatch)
    for name in ("__pycache__", "home"):  # A file in a folder's place stops even root.
        (tmp_path / name).touch()
    double = load()
    assert double(2) == 4
    assert double.stats.cache_path is None


@pytest.mark.parametrize(
    "spec",
    [
        ldp.WalshLocalHashing(epsilon=3, domain=1024),
        ldp.WalshLocalHashing(epsilon=3, domain=70_000, t=9),
        ldp.HadamardMechanism(epsilon=3, domain=1024),
        ldp.CountMin(epsilon=3, rows=512, columns=2048, hash_seed=1),
    ],
    ids=repr,
)
def test_numpy_and_the_compiled_loop_add_the_same_terms(spec):
    rows = spec.randomise(np.arange(12_000) % 1024, seed=1).rows
    whole, parts = np.zeros((2, spec.cell_count), np.int64)
    spec.add_payloads(whole, rows)
    for part in np.split(rows, 200):
        spec.add_payloads(parts, part)
    assert whole.any()
    assert np.array_equal(parts, whole)


def test_more_terms_in_one_cell_than_32_bits_can_count():
    spec = ldp.WalshLocalHashing(epsilon=3, domain=4, t=16)
    cells = np.zeros(spec.cell_count, np.int64)
    spec.add_payloads(cells, np.zeros(2**15 + 1, spec.payload_dtype))
    assert cells.tolist() == [(2**15 + 1) * (2**16 - 1), 0, 0, 0]


def test_blocks_that_wait_for_a_large_table_are_all_counted():
    spec = ldp.DirectEncoding(epsilon=3, domain=20_000)
    reports, tally = spec.randomise(np.arange(51_000) % 20_000, seed=1), ldp.Tally(spec)
    for start in range(0, len(reports), 3000):
        tally.add(reports[start : start + 3000])
    expected = np.bincount(reports.rows.view("<u2"), minlength=spec.cell_count)
    assert np.array_equal(tally.dense_cells(), expected)
