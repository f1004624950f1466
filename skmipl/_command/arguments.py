"""The options of each command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from skmipl import __version__
from skmipl._command import extract

_EXIT_CODES = "The exit code is 0 if all went well, 1 if some slides failed, and 2 for a mistake."


def make_parser() -> ArgumentParser:
    """Return the parser of all commands."""
    description = "From scanned slides and uncertain labels to a model, a report and predictions."
    parser = ArgumentParser("skmipl", description=description, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"skmipl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (summary, add_options) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EXIT_CODES)
        command.add_argument("--out", type=Path, required=True, help="the folder to write to")
        add_options(command.add_argument)
        command.add_argument("--overwrite", action="store_true", help="replace earlier results")
        command.add_argument("--jobs", type=int, dest="n_jobs", help="processes to use (1)")
        command.add_argument("--quiet", action="store_false", dest="verbose", help="hide progress")
    return parser


def _bags(add: Any) -> None:
    add("data", type=Path, help="a folder of features, or a table with a row for each instance")
    add(
        "--id-column",
        default="auto",
        help="by default slide_id, slide, bag_id, bag, id or filename",
    )
    add("--group-column", default="auto", help="by default case_id, patient, patient_id or case")
    add("--key", default="features", help="the array to read from each file (features)")
    add("--encoding", help="that of the tables, if it is not UTF-8, UTF-16 or Windows-1252")
    add("--drop-faulty", action="store_true", help="leave out bags with a faulty file or label")


def _fit(add: Any) -> None:
    _bags(add)
    add("--labels", type=Path, help="a table with a row for each bag, or for each vote")
    add("--label-column", default="auto", help="by default label, labels, candidates or class")
    add("--site-column", default="auto", help="by default site, hospital or a name like those")
    add("--separator", default=";", help="what stands between the labels in a cell (;)")
    add("--classes", nargs="+", help="the classes, if the labels leave doubt")
    add("--features", nargs="+", help="the columns of features, if a table has others too")
    add("--multi-label", action="store_true", help="all labels of a bag are true, not just one")
    add("--votes", nargs="*", metavar="COLUMN", help="these columns, or all, are each an annotator")
    add("--annotator-column", default="auto", help="by default annotator or worker")
    add("--clinical", type=Path, help="a table with the label of each patient in --labels")
    add("--by-patient", action="store_true", help="make one bag of all slides of a patient")
    add("--split-by", choices=["patient", "site"], default="patient", help="what to hold out whole")
    add("--audit", type=Path, help="a table with the true labels of some bags drawn at random")
    add("--estimator", help="by default AutoMIPLClassifier, or MIMLClassifier for --multi-label")
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="one of its parameters")
    add("--seed", type=int, default=0, help="makes the fit repeatable (0)")


def _predict(add: Any) -> None:
    add("run", type=Path, help="the folder that skmipl fit wrote")
    _bags(add)
    add("--patients", type=Path, help="a table of slides and patients, to predict for each patient")
    add("--heatmaps", action="store_true", help="draw the evidence over each slide")
    add("--geojson", action="store_true", help="write the evidence of each tile for QuPath")
    add("--cmap", help="the colours of the heatmaps, by their name in matplotlib (viridis)")
    add("--alpha", type=float, default=0.7, help="the opacity of the strongest evidence (0.7)")
    add("--slides", type=Path, help="the folder of the scans, if they have moved")


_COMMANDS = {
    "extract": ("Cut slides into tiles, and write their features.", extract.add_options),
    "fit": ("Learn from features and labels, and write the model and a report.", _fit),
    "predict": ("Apply a fitted model to new features.", _predict),
}
