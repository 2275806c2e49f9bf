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


@pytest.mark.parametrize("kind", [ldp.WalshLocalHashing, ldp.HadamardMechanism])
def test_small_blocks_skip_the_compiled_loop_and_give_the_same_tally(kind):
    spec = kind(epsilon=3, domain=1024)
    reports = spec.randomise(np.arange(3000) % 1024)
    whole, parts = ldp.Tally(spec), ldp.Tally(spec)
    whole.add(reports)
    parts.add(reports[:1500])
    parts.add(reports[1500:])
    assert parts == whole
