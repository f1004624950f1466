"""The parser, and options as messages spell them. Each option is named for the keyword it sets."""

import shlex
from argparse import SUPPRESS, Action, ArgumentParser
from functools import cache
from pathlib import Path
from typing import Any

from skmipl import __version__
from skmipl._command import evaluate, extract, fit, predict

COMMANDS: dict[str, tuple[str, Any]] = {
    "extract": ("Cut slides into tiles, and write their features.", extract),
    "fit": ("Learn from features and labels, and write the model and a report.", fit),
    "predict": ("Apply a fitted model to new features.", predict),
    "evaluate": ("Score a fitted model on another labelled cohort.", evaluate),
}
_EXIT_CODES = "The exit code is 0 if all went well, 1 if some slides failed, and 2 for a mistake."


def make_parser() -> ArgumentParser:
    """Return the parser of all commands. What has no default here keeps that of its function."""
    description = "From scanned slides and uncertain labels to a model, a report and predictions."
    parser = ArgumentParser("skmipl", description=description, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"skmipl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (summary, _) in COMMANDS.items():
        about: dict[str, Any] = {"help": summary, "description": summary, "epilog": _EXIT_CODES}
        _add_options(name, commands.add_parser(name, argument_default=SUPPRESS, **about))
    return parser


def _add_options(command: str, parser: ArgumentParser) -> dict[str, Action]:
    actions = {}

    def add(*names: str, **settings: Any) -> None:
        if "dest" in settings and "action" not in settings:
            settings.setdefault("metavar", names[0].rpartition("-")[2].upper())
        action = parser.add_argument(*names, **settings)
        actions[action.dest] = action

    add("--out", type=Path, required=True, help="the folder to write to")
    COMMANDS[command][1].add_options(add)
    add("--jobs", type=int, dest="n_jobs", default=None, help="processes to use, or -1 for all (1)")
    add("--scheduler", metavar="ADDRESS", default=None, help="that of a running Dask cluster")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--quiet", action="store_false", dest="verbose", default=True, help="show no progress")
    return actions


@cache
def _actions_of(command: str) -> dict[str, Action]:
    return _add_options(command, ArgumentParser())


def spell(command: str, keyword: str, value: Any) -> str:
    """Return what to type for a keyword, and for its value unless that is ``...``."""
    action = _actions_of(command).get(keyword)
    if action is None or not action.option_strings:
        return keyword if action else f"{keyword}= in Python"
    if value is ... or action.nargs == 0 or (value is True and action.nargs == "*"):
        return action.option_strings[0]
    words = value if isinstance(value, list | tuple) else ["none" if value is None else value]
    return shlex.join([action.option_strings[0], *map(str, words)])
