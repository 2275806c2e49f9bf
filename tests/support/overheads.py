"""Spares the suite work that libraries repeat for each of its many small pipelines and commands."""

import argparse
import functools
import gc
import os

import typer.main
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.transforms import core, userstate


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


def parse_options_once():
    """Beam builds a parser for each view of a pipeline's options, and takes one per type check."""
    view_as, parsed = PipelineOptions.view_as, {}

    def remembered(options, kind):
        # A view adds the options that are missing, so one that would add none needs no parser.
        if kind not in parsed or not vars(parsed[kind]).keys() <= options._all_options.keys():
            view = view_as(options, kind)
            parsed[kind] = view._visible_options
            return view
        view = object.__new__(kind)
        vars(view).update(vars(options), _visible_options=parsed[kind])
        return view

    PipelineOptions.view_as = remembered
    # A parser looks for translations, and asks for the terminal's width at every argument.
    argparse._ = functools.cache(argparse._)
    _BeamArgumentParser._get_formatter = lambda it: argparse.HelpFormatter(it.prog, width=80)


def remember_stateless_steps():
    """Beam searches every method of a DoFn for state and timers, several times at every step."""
    search, stateless = userstate.get_dofn_specs, set()

    def remembered(step):
        # One class wraps all plain functions, so what `process` asks for is part of the key.
        _, defaults = core.get_function_arguments(step, "process")
        key = type(step), *(it.param_id for it in defaults if isinstance(it, core._DoFnParam))
        if key in stateless:
            return set(), set()
        found = search(step)
        if not any(found):
            stateless.add(key)
        return found

    userstate.get_dofn_specs = remembered


def skip_waiting_for_the_disk():
    """No test cuts the power. Those that check what is synced, and when, watch this same call."""
    os.fsync = os.fstat


def collect_less_garbage():
    """What the imports made lives to the end, so there is no use in scanning it again."""
    gc.freeze()
    gc.set_threshold(20_000)
