"""From the options to bags, labels and votes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from skmipl._core.votes import ROLES
from skmipl._utils.files import MAX_BYTES, naming
from skmipl._utils.messages import import_extra, name_items
from skmipl.crowd import read_votes
from skmipl.datasets import load_bag_folder, load_bag_table
from skmipl.datasets._tables.columns import USUAL, Columns
from skmipl.datasets._tables.sheet import Sheet
from skmipl.uncertainty._inputs import check_audit_size


def load_bags(arguments: Namespace, labels: Any, **options: Any) -> Bunch:
    """Open a folder or a table."""
    if not arguments.data.exists():
        raise FileNotFoundError(f"There is no folder or table {str(arguments.data)!r}.")
    options = {
        "bag_id": arguments.id_column,
        "group": _column(arguments.group_column),
        "encoding": arguments.encoding,
        "on_error": "drop" if arguments.drop_faulty else "raise",
    } | options
    if arguments.data.is_dir():
        return load_bag_folder(arguments.data, labels, key=arguments.key, **options)
    if options.pop("clinical", None) or options.pop("by_group", None):
        raise ValueError("Slides can be joined by patient only in a folder of features.")
    return load_bag_table(arguments.data, labels=labels, **options)


def load_training_data(arguments: Namespace) -> Bunch:
    """Return the bags with their ``y``, and its ``kind``."""
    labels = arguments.labels
    if labels is None and arguments.data.is_dir():
        labels = arguments.data / "labels.csv"
    elif labels is not None and not labels.exists() and (arguments.data / labels).exists():
        labels = arguments.data / labels
    if labels is not None and not labels.is_file():
        raise FileNotFoundError(
            f"There is no table of labels {str(labels)!r}. Name one with --labels."
        )
    labels = labels and labels.absolute()
    options = {"features": arguments.features, "site": _column(arguments.site_column)}
    options |= {
        "clinical": arguments.clinical and arguments.clinical.absolute(),
        "by_group": arguments.by_patient,
    }
    options = {name: value for name, value in options.items() if value}
    if labels and (sheet := _sheet_of_votes(labels, arguments)):
        return _with_votes(arguments, labels, sheet, options)
    if arguments.votes:
        raise ValueError("--votes needs the table of votes, as --labels.")
    bags = load_bags(
        arguments,
        labels,
        label=arguments.label_column,
        classes=arguments.classes,
        separator=arguments.separator,
        multi_label=arguments.multi_label,
        **options,
    )
    y, kind = (
        (bags.target, "multi-label") if arguments.multi_label else (bags.candidates, "candidates")
    )
    return Bunch(**bags, y=y, kind=kind)


def _column(name: str) -> str | None:
    return None if name.lower() == "none" else name


def _sheet_of_votes(path: Path, arguments: Namespace) -> Sheet | None:
    """Recognise a long table by its columns. A wide one must be declared."""
    with naming(path):
        hints = [*USUAL["bag_id"], *USUAL["label"], "task", *ROLES["worker"], arguments.id_column]
        sheet = Sheet(path, [], hints, True, MAX_BYTES, arguments.encoding)
        return sheet if arguments.votes or sheet.find("auto", ROLES["worker"]) is not None else None


def _with_votes(arguments: Namespace, path: Path, sheet: Sheet, options: dict[str, Any]) -> Bunch:
    if arguments.multi_label or arguments.clinical or arguments.by_patient:
        raise ValueError("Votes cannot be combined with --multi-label, --clinical or --by-patient.")
    with naming(path):
        if (task := sheet.find(arguments.id_column, ("task", *USUAL["bag_id"]))) is None:
            raise ValueError(f"it has no column of ids, so pass bag_id=. {sheet.describe()}")
        group, site = _column(arguments.group_column), options.get("site")
        columns = Columns(task, None, group, None, None, None, "raise", MAX_BYTES, site=site)
        frame = sheet.read([task, *range(len(sheet.names))])
        tasks = columns.read(sheet, frame)[0]
        aside = {columns.locate(sheet)[2], *columns.site_columns(sheet)} - {None}
    about = {"id": tasks.ids, "patient": tasks.groups, "site": tasks.sites}
    table = import_extra("pandas", "io").DataFrame(
        {k: v for k, v in about.items() if v is not None}
    )
    named = {"bag_id": "auto"} if arguments.data.is_dir() else {}
    bags = load_bags(
        arguments, table, label=None, group="auto", **options | named | {"site": "auto"}
    )
    kept = [c for c in frame if c not in aside and sheet.names[c]]
    cells = frame.loc[frame[task].isin(bags.ids), kept].astype(object)
    votes = read_votes(
        cells.set_axis([sheet.names[c] for c in kept], axis=1).reset_index(drop=True),
        tasks=bags.ids,
        task=kept.index(task),
        label=arguments.label_column,
        classes=arguments.classes,
        separator=arguments.separator,
    )
    return Bunch(**bags, y=votes, kind="votes")


def load_audit(path: Path, bags: Bunch, classes: Any, encoding: str | None) -> dict[int, Any]:
    """Return true labels by row number."""
    columns = Columns("auto", "auto", None, classes, ";", encoding, "raise", MAX_BYTES)
    audit = columns.read_label_table(path, "auto").bunch(slice(None))
    rows = {name: row for row, name in enumerate(bags.ids.tolist())}
    if unknown := [name for name in audit.ids.tolist() if name not in rows]:
        raise ValueError(f"{path} has the {name_items('id', unknown)}, but the labels do not.")
    if audit.target is None:
        raise ValueError(f"{path} must give one true label for each bag.")
    check_audit_size(len(audit.ids), 0.9)
    return dict(zip(map(rows.__getitem__, audit.ids.tolist()), audit.target, strict=True))
