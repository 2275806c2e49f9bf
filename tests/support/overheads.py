"""Spares the suite work that libraries repeat for each of its many small pipelines and commands."""

import functools
import gc

import typer.main
from apache_beam.transforms import core


def remember_pure_lookups():
    """Beam reads every method's signature at every step, and Typer rebuilds every command."""
    look_up, known = core.get_function_args_defaults, {}

    def remembered(function):
        if not hasattr(function, "__func__"):
            return look_up(function)
        if function.__func__ not in known:
            known[function.__func__] = look_up(function)
        return tuple(list(part) for part in known[function.__func__])

    core.get_function_args_defaults = remembered
    typer.main.get_command = functools.cache(typer.main.get_command)


def collect_less_garbage():
    """What the imports made lives to the end, so there is no use in scanning it again."""
    gc.freeze()
    gc.set_threshold(20_000)
