"""The options by which fit, predict and evaluate read their bags and labels."""

from argparse import Action
from pathlib import Path
from typing import Any


def name_or_none(text: str) -> str | None:
    """Read a name, or "none"."""
    return None if text.lower() == "none" else text


def yes_or_no(text: str) -> bool:
    """Read "yes" or "no", also as a message may spell them."""
    return bool(["no", "yes", "false", "true"].index(text.lower()) % 2)


class _Columns(Action):
    """Collects names, however often the option is given. A single one is no list."""

    def __call__(self, parser: Any, options: Any, values: Any, flag: Any = None) -> None:
        before = getattr(options, self.dest, [])
        names = [*([before] if isinstance(before, str) else before), *values]
        setattr(options, self.dest, names[0] if len(names) == 1 else names)


def add_bag_options(add: Any) -> None:
    """Declare how the bags are read."""
    add("data", type=Path, help="a folder of features, or a table with a row for each instance")
    add("--id-column", dest="bag_id", help="by default slide_id, slide, id or a name like those")
    add(
        "--group-column",
        dest="group",
        type=name_or_none,
        help="that of the patients, or none; by default case_id, patient or a name like those",
    )
    add("--key", help="the array to read from each file; by default that of the fit, or features")
    add("--suffix", help="the files to read if a bag has several, such as .h5")
    add("--features", nargs="+", help="the columns of features, if a table has others too")
    add("--sheet", help="the sheet to read from a workbook")
    add("--header", type=yes_or_no, metavar="yes|no", help="whether tables have a row of names")
    add("--decimal", choices=[".", ","], help="the decimal mark of tables of features")
    add("--encoding", help="that of the tables, if it is not UTF-8, UTF-16 or Windows-1252")
    add("--max-bytes", type=float, help="refuse a file that unpacks to more (4.3e9)")
    add("--device", help="cpu or cuda; by default a GPU if there is one")
    add("--slides", type=Path, help="the folder of the scans, if they have moved")
    add(
        "--drop-faulty",
        dest="on_error",
        action="store_const",
        const="drop",
        help="leave out bags with a faulty file or label, and exit with 0",
    )


def add_label_options(add: Any) -> None:
    """Declare how the labels are read."""
    add("--labels", type=Path, help="a table with a row for each bag, or for each vote")
    add(
        "--label-column",
        dest="label",
        nargs="+",
        action=_Columns,
        metavar="COLUMN",
        help="one or several; by default label, labels, candidates or class",
    )
    add(
        "--site-column",
        dest="site",
        type=name_or_none,
        help="that of the sites, or none; by default site, hospital or a name like those",
    )
    add("--codes", type=Path, help="a table that says which classes each text stands for")
    add("--corrections", nargs="+", type=Path, help="tables of labels that an expert has verified")
    add("--separator", help="what stands between the labels in a cell (;)")
    add("--classes", nargs="+", help="the classes, if the labels leave doubt")
    add("--votes", nargs="*", metavar="COLUMN", help="these columns, or all, are each an annotator")
    add("--annotator-column", dest="annotator", help="by default annotator or worker")
    add("--clinical", type=Path, help="a table with the label of each patient in --labels")
    add("--by-patient", dest="by_group", action="store_true", help="one bag for each patient")
    add("--audit", type=Path, help="a table with the true labels of some bags drawn at random")
    add("--title", help="the name of the cohort in the report; by default that of its table")


def with_votes(options: dict[str, Any]) -> dict[str, Any]:
    """Read a bare --votes as all columns."""
    return options | ({"votes": True} if options.get("votes") == [] else {})
