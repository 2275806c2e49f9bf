"""Runs a parser within a limit on its memory."""

import tracemalloc

from beam_ldp.core.limits import MAX_BLOCK_BYTES
from tests.fuzzing import fuzz_forms as forms
from tests.fuzzing.parsers import attempt


def bounded_attempt(seed, content):
    """`attempt`, in 8 MiB and 100 bytes for each of the input's, and one block if compressed."""
    codecs = (codec.encode() for codec in forms.CODECS if codec != "null")
    allowed = 2**23 + 100 * len(content) + MAX_BLOCK_BYTES * any(it in content for it in codecs)
    for _ in range(2):  # The first try may import a module, or compile a kernel.
        tracemalloc.start()
        try:
            refusal = attempt(seed, content)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        if peak <= allowed:
            return refusal
    raise MemoryError(f"{len(content):,} bytes took {peak:,}.")
