import runpy

import numba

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
