"""The skmipl command. Nothing heavy is imported until the arguments have been read."""

import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from skmipl._command.arguments import make_parser

# The library's messages name its keywords, which are options here.
_OPTIONS = {
    "on_error='drop'": "--drop-faulty",
    "multi_label=True": "--multi-label",
    "by_group=True": "--by-patient",
    "overwrite=True": "--overwrite",
    "bag_id=": "--id-column",
    "worker=": "--annotator-column",
    "label=": "--label-column",
    "labels=": "--labels",
    "features=": "--features",
    "classes=": "--classes",
    "separator=": "--separator",
    "encoding=": "--encoding",
    "key=": "--key",
    "slides=": "--slides",
    "slide_mpp=": "--slide-mpp",
    "mpp=": "--mpp",
    "group=None": "--group-column none",
    "raise max_pixels": "raise --max-pixels",
    "convert y with CandidateBinarizer(separator=...)": "name their --separator",
    ", or None to open the files without labels": "",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    arguments = make_parser().parse_args(argv)
    options = {name: value for name, value in vars(arguments).items() if name != "command"}
    arguments.warnings, arguments.quiet = [], not arguments.verbose

    def show(message: Warning | str, *details: object) -> None:
        if (text := _in_options(message)) not in arguments.warnings:
            arguments.warnings.append(text)
            print(f"skmipl: warning: {text}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("always", UserWarning)
        try:
            if arguments.command == "extract":
                return import_module("skmipl._command.extract").run(**options)
            return import_module(f"skmipl._command.{arguments.command}").run(arguments)
        except (ValueError, OSError, ImportError) as error:
            print(f"skmipl: error: {_in_options(error)}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("skmipl: interrupted.", file=sys.stderr)
            return 130


def _in_options(message: object) -> str:
    keywords = "|".join(map(re.escape, _OPTIONS))
    return re.sub(rf"({keywords})(?=[ .,;:)]|$)", lambda found: _OPTIONS[found[1]], str(message))
