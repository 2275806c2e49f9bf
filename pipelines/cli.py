"""The beam-ldp command: its subcommands, and how it ends."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from . import garbage
from .commands import local, streams
from .commands.audit import audit
from .commands.blend import blend
from .commands.compare import compare
from .commands.evolve import evolve
from .commands.federate import federate
from .commands.hhh import hhh
from .commands.plan import plan
from .commands.secure_sum import secure_sum
from .commands.serve import serve
from .console import note, say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # Rich's tracebacks can show variables, and so private values.
    context_settings={"help_option_names": ["-h", "--help"]},
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Before collecting": [local.demo, plan, local.simulate, audit],
    "Trusting nobody": [
        *(local.spec, local.randomise, serve, local.estimate, local.discover, compare),
        *(streams.stream, streams.replay, evolve, local.import_rappor),
    ],
    "With some trust": [hhh, blend, federate],
}
_BEAM_COMMANDS = {
    *("demo", "estimate", "discover", "stream", "evolve", "hhh", "blend", "federate"),
    *("secure-sum receive", "secure-sum answer"),
}
_OUT_OF_MEMORY = (
    "The job ran out of memory. Give it less input, fewer keys, windows or values, or more memory."
)


class _Command(TyperCommand):
    """A command's inputs must exist, and whichever is a glob skips its output folder."""

    def invoke(self, context: Any) -> Any:
        from .commands.paths import require_inputs

        require_inputs(context)
        if output := context.params.get("output"):
            from beam_ldp.storage.globs import skipping

            # A command may match one glob several times, and its note is wanted once.
            context.with_resource(skipping(output, cache(note)))
        return super().invoke(context)


def _show_version(wanted: bool) -> None:
    if wanted:
        from beam_ldp import __version__

        print(f"beam-ldp {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Count things without seeing who did what: local differential privacy on Apache Beam."""


for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(secure_sum, name="secure-sum", rich_help_panel="With some trust")
app.command("randomize", hidden=True)(local.randomise)
for _registered in app.registered_commands + secure_sum.registered_commands:
    _registered.cls = _Command


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 1 on a failed audit, and 2 with one message on bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for_beam: list[str] = []
    if "--" in arguments:
        split = arguments.index("--")
        is_for_storage = "".join(arguments[split + 1 :]).startswith(("--s3_", "--aws_"))
        if is_for_storage or {arguments[0], " ".join(arguments[:2])} & _BEAM_COMMANDS:
            arguments, for_beam = arguments[:split], arguments[split + 1 :]
    try:
        with ExitStack() as stack:
            if for_beam:
                from .engines.runner import storage_from

                stack.enter_context(storage_from(for_beam))
            app(arguments, prog_name="beam-ldp", obj=for_beam)
    except ValueError as error:
        from beam_ldp import InputError

        if not isinstance(error, InputError):
            raise
        say(f"Error: {error}", sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}. Check the disk and the paths.", sys.stderr)
        sys.exit(2)
    except MemoryError:
        say(f"Error: {_OUT_OF_MEMORY}", sys.stderr)
        sys.exit(2)


def console_main() -> None:
    """The installed command: `main`, and what only a process of its own may change."""
    # Unwind on SIGTERM too, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Importing Beam without its GCP extra logs a warning about BigQuery, which is never used.
    logging.getLogger().addFilter(lambda record: "apitools" not in record.getMessage())
    garbage.put_off()
    # Without this, each of OpenBLAS's idle threads spins for a while when it is loaded.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
