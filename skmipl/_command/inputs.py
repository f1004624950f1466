"""From the options to bags, labels and votes."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.votes import ROLES
from skmipl._utils.files import MAX_BYTES, naming
from skmipl._utils.messages import name_items, warn
from skmipl.bags import Bags
from skmipl.bags._array_files import FORMATS
from skmipl.crowd import read_votes
from skmipl.datasets import load_bag_folder, load_bag_table
from skmipl.datasets._tables.columns import RULES, USUAL, Columns
from skmipl.datasets._tables.sheet import Sheet
from skmipl.slides._slide import is_slide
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
        if _holds_only_slides(arguments.data):
            raise ValueError(f"{arguments.data} holds slides. Run skmipl extract on it first.")
        return load_bag_folder(arguments.data, labels, key=arguments.key, **options)
    if options.pop("clinical", None) or options.pop("by_group", None):
        raise ValueError("Slides can be joined by patient only in a folder of features.")
    return load_bag_table(arguments.data, labels=labels, **options)


def _holds_only_slides(folder: Path) -> bool:
    files = list(folder.iterdir())
    are_most = 2 * sum(map(is_slide, files)) > len(files)  # a table of a bag may have its picture
    return are_most and not any(p.suffix in FORMATS or p.is_dir() for p in files)


def load_training_data(arguments: Namespace) -> Bunch:
    """Return the bags with their ``y``, and its ``kind``."""
    RULES["encoding"].check("--encoding", arguments.encoding, "skmipl fit")
    bags = _load_labelled(arguments)
    if arguments.data.is_dir():
        _warn_of_unlabelled(arguments.data, bags)
    else:
        _warn_of_constant_features(bags.data)
    return bags


def _warn_of_unlabelled(folder: Path, bags: Bunch) -> None:
    if bags.data.is_lazy:
        used = set(map(Path, bags.data._files().paths))
        alike = (first := min(used)).parent.glob(f"[!.]*{first.suffix}")
        others = {path.stem for path in set(alike) - used}
        if unlabelled := sorted(others - set(bags.dropped)):
            warn(f"The labels have no row for the {name_items('file', unlabelled)} of {folder}.")


def _warn_of_constant_features(bags: Bags) -> None:
    """Look for a column of earlier labels, which would give the answer away."""
    if bags.feature_names is not None and bags.sizes.min() > 1:
        is_constant = np.all([(bag == bag[0]).all(axis=0) for bag in bags], axis=0)
        if len(names := bags.feature_names[is_constant]):
            warn(
                f"Each bag has one value in the {name_items('feature', names)}. "
                "If that is a label or an id, list the real features with --features."
            )


def _load_labelled(arguments: Namespace) -> Bunch:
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
    if arguments.votes is not None:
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
    """Recognise a long table by its annotators and repeated ids. A wide one must be declared."""
    with naming(path):
        hints = [*USUAL["bag_id"], *USUAL["label"], "task", *ROLES["worker"], arguments.id_column]
        sheet = Sheet(path, [], hints, True, MAX_BYTES, arguments.encoding)
        if {"review_rank", "given"} <= set(sheet.names):
            warn(
                "These labels were settled by an earlier fit. Those that nobody has checked agree "
                "with the model, so its accuracy will look too high."
            )
        if arguments.votes is not None or arguments.annotator_column != "auto":
            return sheet
        if sheet.find("auto", ROLES["worker"]) is None:
            return None
        task = _id_column(sheet, arguments)
        return sheet if sheet.read([task])[task].duplicated().any() else None


def _id_column(sheet: Sheet, arguments: Namespace) -> int:
    if (task := sheet.find(arguments.id_column, ("task", *USUAL["bag_id"]))) is None:
        raise ValueError(f"it has no column of ids, so pass bag_id=. {sheet.describe()}")
    return task


def _with_votes(arguments: Namespace, path: Path, sheet: Sheet, options: dict[str, Any]) -> Bunch:
    if arguments.multi_label or arguments.clinical or arguments.by_patient:
        raise ValueError("Votes cannot be combined with --multi-label, --clinical or --by-patient.")
    with naming(path):
        task = _id_column(sheet, arguments)
        group, site = _column(arguments.group_column), options.get("site")
        columns = Columns(task, None, group, None, None, None, "raise", MAX_BYTES, site=site)
        frame = sheet.read([task, *range(len(sheet.names))])
        tasks = columns.read(sheet, frame)[0]
        aside = {task, columns.locate(sheet)[2], *columns.site_columns(sheet)}
        others = [c for c in frame if c not in aside and sheet.names[c]]
        kept = [task, *(map(sheet.find, arguments.votes) if arguments.votes else others)]
        if arguments.votes == [] and sheet.find("auto", ROLES["worker"]) is None:
            _refuse_other_columns({sheet.names[c]: frame[c] for c in others}, arguments.separator)
    about = {"id": tasks.ids, "patient": tasks.groups, "site": tasks.sites}
    import pandas

    table = pandas.DataFrame({k: v for k, v in about.items() if v is not None})
    named = {"bag_id": "auto"} if arguments.data.is_dir() else {}
    bags = load_bags(
        arguments, table, label=None, group="auto", **options | named | {"site": "auto"}
    )
    cells = frame.loc[frame[task].isin(bags.ids), kept].astype(object)
    votes = read_votes(
        cells.set_axis([sheet.names[c] for c in cells], axis=1).reset_index(drop=True),
        tasks=bags.ids,
        task=0,
        worker=arguments.annotator_column,
        label=arguments.label_column,
        classes=arguments.classes,
        separator=arguments.separator,
    )
    return Bunch(**bags, y=votes, kind="votes")


def _refuse_other_columns(columns: dict[str, Any], separator: str) -> None:
    """Keep notes, or a patient's sex, from becoming an annotator with classes of its own."""
    used = {
        name: {part.strip().casefold() for cell in set(cells) for part in cell.split(separator)}
        - {""}
        for name, cells in columns.items()
    }
    counts = Counter(label for labels in used.values() for label in labels)
    strange = [name for name, own in used.items() if own and max(map(counts.__getitem__, own)) == 1]
    if strange and len(columns) > 1:
        raise ValueError(
            f"no other annotator uses the values of the {name_items('column', strange)}. List "
            "the annotators' columns after --votes"
        )


def _without_ending(name: str) -> str:
    """Take off only the ending of a file, since "s1.a" and "s1.b" are two slides."""
    path = Path(name)
    return name.removesuffix(path.suffix) if path.suffix in FORMATS or is_slide(path) else name


def load_audit(path: Path, bags: Bunch, classes: Any, encoding: str | None) -> dict[int, Any]:
    """Return true labels by row number."""
    columns = Columns("auto", "auto", None, classes, ";", encoding, "raise", MAX_BYTES)
    audit = columns.read_label_table(path, "auto").bunch(slice(None))
    rows = {name: row for row, name in enumerate(bags.ids.tolist())}
    rows = {_without_ending(name): row for name, row in rows.items()} | rows
    ids = [name if name in rows else _without_ending(name) for name in audit.ids.tolist()]
    if unknown := [name for name in ids if name not in rows]:
        raise ValueError(f"{path} has the {name_items('id', unknown)}, but the labels do not.")
    if audit.target is None:
        raise ValueError(f"{path} must give one true label for each bag.")
    check_audit_size(len(audit.ids), 0.9)
    return dict(zip(map(rows.__getitem__, ids), audit.target, strict=True))
