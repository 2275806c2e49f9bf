"""Coverage-guided fuzzing of every parser: python -m tests.fuzz [TARGET...] [--seconds N]

An input's first byte picks a seed. If its second is even, the rest is the file itself. If odd, the
rest is up to four edits of the seed, which is then sealed again with a true checksum.
"""

import argparse
import importlib.util
import multiprocessing
import pkgutil
import random
import resource
import struct
import sys
from pathlib import Path

_EDIT = struct.Struct("<BHB8s")
_MOST_EDITS = 4
# Without a sanitizer, libFuzzer's -malloc_limit_mb cannot see memory that is never touched.
_ADDRESS_SPACE = 4 * 2**30
_LIMITS = ["-timeout=5", "-rss_limit_mb=1024", "-max_len=16384"]


def as_case(target, data):
    """The seed and the content that an input stands for. The content may be None."""
    from tests.fuzzing import fuzz_forms as forms

    seeds, data = target.seeds(), data.ljust(2, b"\0")
    seed = seeds[data[0] % len(seeds)]
    if data[1] % 2 == 0:
        return seed, data[2:]
    edits, count = [], min((len(data) - 2) // _EDIT.size, _MOST_EDITS)
    for action, place, choice, free in _EDIT.iter_unpack(data[2 : 2 + count * _EDIT.size]):
        integers = [int.from_bytes(free[:size], "little", signed=True) for size in (1, 2, 4, 8)]
        short = free.rstrip(b"\0")
        values = [*forms.AWKWARD, *integers * 8, *struct.unpack("<d", free), short]
        values += [short.decode(errors="surrogateescape"), integers[1] / 1000]
        edits.append(
            (forms.ACTIONS[action % len(forms.ACTIONS)], place, values[choice % len(values)])
        )
    return seed, forms.edited(target.form, seed.content, edits)


def _instrument():
    import atheris

    # numba compiles bytecode, so it must see that of the kernels unchanged.
    kernels = [f"beam_ldp.{it}.kernels" for it in ("oracles", "heavy_hitters", "hierarchies")]
    with atheris.instrument_imports(include=["beam_ldp", "beam_ldp_pipelines"], exclude=kernels):
        package = importlib.import_module("beam_ldp")
        for module in pkgutil.walk_packages(package.__path__, "beam_ldp."):
            importlib.import_module(module.name)
        importlib.import_module("beam_ldp_pipelines.engines.streaming.open_windows")


def _mutate(data, size, seed):
    """Half the time a new edit, after some of those that reached new code."""
    import atheris

    dice = random.Random(seed)
    if len(data) < 2 or dice.random() < 0.5:
        return atheris.Mutate(data, size)
    kept = data[1] % 2 * min(dice.randrange(_MOST_EDITS), (len(data) - 2) // _EDIT.size)
    return bytes([data[0], 1]) + data[2 : 2 + kept * _EDIT.size] + dice.randbytes(_EDIT.size)


def _fuzz(target, corpus, seconds):
    import atheris

    from tests.fuzzing.parsers import attempt

    def one_input(data):
        seed, content = as_case(target, data)
        if content is not None:
            attempt(seed, content)

    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    # A finding joins the corpus, so the next run starts by trying it again.
    flags = [f"-artifact_prefix={corpus}/", f"-max_total_time={seconds}", "-print_final_stats=1"]
    arguments = [sys.argv[0], str(corpus), "-verbosity=0", *flags, *_LIMITS]
    atheris.Setup(arguments, one_input, custom_mutator=_mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__.split(":")[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all of them")
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--corpus", type=Path, default="out/fuzz", help="keeps inputs and findings")
    options = parser.parse_args()
    if not importlib.util.find_spec("atheris"):
        parser.error("the fuzzer needs atheris. Run: pip install -e '.[dev,fuzz]'")
    _instrument()
    from tests.fuzzing.parsers import TARGETS, attempt

    if options.seconds < 1 or not set(options.targets) <= set(TARGETS):
        parser.error(f"give at least 1 second, and targets among: {', '.join(TARGETS)}")
    failed = []
    for name in options.targets or TARGETS:
        print(f"Fuzzing {name}", file=sys.stderr, flush=True)
        (corpus := options.corpus / name).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(TARGETS[name].seeds()):
            attempt(seed, seed.content)  # Compiles the kernels before any clock runs.
            (corpus / f"seed-{number}").write_bytes(bytes([number, 0]) + seed.content)
        # libFuzzer ends its process, so each target has one of its own.
        child = multiprocessing.get_context("fork").Process(
            target=_fuzz, args=(TARGETS[name], corpus, options.seconds)
        )
        child.start()
        child.join()
        failed += [name] * bool(child.exitcode)
    print(f"Faults in: {', '.join(failed)}. See {options.corpus}." if failed else "No faults.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
