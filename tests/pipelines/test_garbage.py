import subprocess
import sys

PROGRAM = """
import gc
from beam_ldp_pipelines import garbage

usual = gc.get_threshold()
garbage.resume(garbage.BUSY)
assert gc.get_threshold() == usual, "It changed a caller's process."
garbage.put_off()
searches = gc.get_stats()
kept = [[] for _ in range(200_000)]
assert gc.get_stats() == searches
garbage.resume(garbage.PYTHON_DEFAULT)
assert gc.get_threshold() == usual and gc.get_freeze_count() > len(kept)
"""


def test_searches_are_put_off_only_while_our_own_process_starts():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
