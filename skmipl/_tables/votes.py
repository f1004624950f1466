"""The one reader of votes: wide or long, in memory or in a file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skmipl._labels.matching import find_columns
from skmipl._labels.parsing import check_classes
from skmipl._labels.votes import Votes
from skmipl._tables.ballots import Ballots, sort_ids
from skmipl._tables.columns import USUAL, Columns, id_names, refuse
from skmipl._tables.legend import Legend
from skmipl._tables.sheet import Sheet, plain_name
from skmipl._utils.files import naming
from skmipl._utils.messages import name_items
from skmipl._utils.validation import check_lengths, ids_of, pair_rows
from skmipl.exceptions import DoubtfulLabelsError

IN_ORDER = "follows_the_examples"  # the mark of read_votes among a table's attrs
_FORMS = (
    "a table with a row per example and a column per annotator, or one with the columns task, "
    "worker and label"
)


def as_votes(
    source: Any,
    classes: Any = None,
    separator: str | None = ";",
    extend: bool = False,
    *,
    is_strict: bool = True,
) -> Votes:
    """Read votes of any form. With ``extend``, labels outside ``classes`` join them."""
    if isinstance(source, Votes):
        return source if classes is None else _with_classes(source, check_classes(classes), extend)
    legend = Legend(classes, separator, are_votes=True, is_open=extend)
    try:
        with naming(source, "the votes"):
            ballots = read_ballots(source, Columns())
            votes = ballots.count(legend, is_strict=is_strict, is_checked=not extend)
    except DoubtfulLabelsError as error:
        error.args = (f"{error} Codes go to read_votes, whose result is the y of an estimator.",)
        raise
    if extend and classes is not None and not votes.counts()[:, : len(classes)].any():
        strange = name_items("label", votes.classes[len(classes) :])
        raise ValueError(f"votes has only the {strange}, outside the {legend.describe()}.")
    return votes


def votes_for(
    X: Any, y: Any, classes: Any = None, separator: str | None = ";", extend: bool = False
) -> Votes:
    """Return the votes with a row for each example of X."""
    votes, ids = as_votes(y, classes, separator, extend), ids_of(X)
    if votes.is_named and ids is not None:
        return votes.for_tasks(ids)
    if votes.is_named:
        raise ValueError(
            f"votes names its {name_items('task', votes.tasks, 4)}, but X has no ids to pair them "
            "with. Most steps of a pipeline drop the ids, so put those inside, as in "
            "CrowdClassifier(pipeline). Or pass read_votes(votes, tasks=ids), with the ids of "
            "your examples in their order."
        )
    rows = pd.Series(range(len(votes)), y.index if hasattr(y, "iloc") else votes.ids)
    if hasattr(y, "iloc") or votes.ids is not None:
        votes = votes[pair_rows(X, votes=rows)[0].to_numpy()]
    check_lengths(X=X, votes=votes.tasks)
    return votes


def read_ballots(source: Any, columns: Columns) -> Ballots:
    """Find the tasks, the annotators and their cells."""
    if isinstance(source, str | PathLike):
        return _from_sheet(columns.open_votes(source), columns, is_file=True)
    if hasattr(source, "iter_rows"):  # polars would give an array of one type
        source = pd.DataFrame(source.rows(), columns=source.columns, dtype=object)
    if not hasattr(source, "iloc"):
        cells = _as_grid(source)
        return Ballots.wide(cells, np.arange(len(cells)), np.arange(cells.shape[1]))
    table = pd.DataFrame(source)
    if source.ndim == 1:  # one annotator, perhaps called "label"
        table = table.set_axis([0], axis=1)
    names = {plain_name(name) for name in table.columns}
    given = {columns.bag_id, columns.annotator, columns.label} != {"auto"}
    if given or not names.isdisjoint(map(plain_name, USUAL["bag_id"] + USUAL["annotator"])):
        return _from_sheet(columns.open_votes(table), columns, is_file=False)
    kept = [plain_name(name) not in map(plain_name, USUAL["group"]) for name in table.columns]
    tasks, annotators = (_names(axis) for axis in (table.index, table.columns[kept]))
    # Numbers without a name are positions, or the leftover of a shuffle.
    is_named = tasks.dtype.kind == "U" or table.index.name is not None
    is_named &= source.ndim == 2 and not source.attrs.get(IN_ORDER)
    return Ballots.wide(_as_grid(table.loc[:, kept]), tasks, annotators, is_named=is_named)


def _from_sheet(sheet: Sheet, columns: Columns, *, is_file: bool) -> Ballots:
    task = sheet.find(columns.bag_id, id_names(sheet))
    worker, label = columns.find(sheet, "annotator"), columns.find(sheet, "label")
    everything = list(range(len(sheet)))
    if worker is not None or (task is not None and label is not None):
        for name, place in {"task": task, "worker": worker, "label": label}.items():
            if place is None:
                raise ValueError(
                    f"it looks like a long table, but lacks the column {name!r}, so pass {name}= "
                    f"to read_votes. {sheet.describe()}"
                )
        frame = sheet.read(everything if is_file else [task, worker])  # type: ignore[list-item]
        refuse(frame, frame[task] == "", "it has no task")
        codes, names = pd.factorize(frame[task])
        owner, tasks = sort_ids(codes, list(names))
        flags = {"is_named": True, "is_text": is_file}
        return Ballots.long(owner, tasks, frame[worker], frame[label], **flags)
    if is_index := task is None and not sheet.names[0] and any(sheet.names):
        task = 0  # as pandas and R write an index
    frame = sheet.read(everything if is_file else [task])  # type: ignore[list-item]
    aside = task, sheet.find("auto", USUAL["group"]), sheet.find("auto", USUAL["site"])
    kept = [c for c in everything if c not in aside and (sheet.names[c] or any(frame[c] != ""))]
    if task is None:  # a row without votes keeps its place, since only places name the examples
        frame = frame.astype(object).reindex(range(frame.index[0], frame.index[-1] + 1))
        tasks = np.arange(len(frame))
    else:
        refuse(frame, frame[task] == "", f"{sheet.title(task)} has no id")
        if (repeated := frame[task].duplicated(keep=False)).any():
            ids = name_items("id", frame[task][repeated].unique())
            refuse(frame, repeated, f"it repeats the {ids}", "A long table needs worker=")
        codes, tasks = sort_ids(np.arange(len(frame)), frame[task].tolist())
        tasks = tasks[codes]
    is_named = task is not None and not (is_index and tasks.tolist() == list(range(len(tasks))))
    names, cells = [sheet.names[c] or str(c) for c in kept], frame[kept].to_numpy(object)
    ballots = Ballots.wide(cells, tasks, names, is_named=is_named, is_text=is_file)
    is_counting = names == list(map(str, range(len(names))))
    if is_file and not is_counting and {sheet.names[c] for c in kept} <= {"", *ballots.contents}:
        raise ValueError("its first row holds votes. Add a header that names the annotators")
    return ballots


def _names(index: Any) -> np.ndarray:
    names = index.to_flat_index().tolist()
    return np.array(names if all(isinstance(n, int) for n in names) else list(map(str, names)))


def _as_grid(table: Any) -> np.ndarray:
    """Return a 2-D array of cells. One label for each example is a table of one annotator."""
    if hasattr(table, "__array__"):
        is_mixed = hasattr(table, "iloc") and table.dtypes.nunique() > 1
        values = np.asarray(table, object if is_mixed else None)
    elif isinstance(table, Iterable) and not (isinstance(table, Mapping) or sparse.issparse(table)):
        rows = [row if isinstance(row, list | tuple | np.ndarray) else [row] for row in table]
        if odd := [i for i, row in enumerate(rows) if len(row) != len(rows[0])]:
            raise ValueError(
                f"the first row has {len(rows[0])} cells, unlike {name_items('row', odd)}. Each "
                "annotator needs a column; put None where one gave no vote"
            )
        cells = (cell for row in rows for cell in row)
        values = np.fromiter(cells, dtype=object).reshape(len(rows), len(rows[0]) if rows else 0)
    else:
        raise ValueError(f"expected {_FORMS}; got {type(table).__name__}")
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"expected {_FORMS}; got the shape {values.shape}")
    return values.reshape(len(values), -1)


def _with_classes(votes: Votes, classes: np.ndarray, extend: bool) -> Votes:
    row, annotator, label, share = votes.entries()
    column = find_columns(votes.classes.tolist(), classes)
    used = np.r_[label, [] if votes.truth is None else votes.truth]
    is_used = np.isin(np.arange(len(column)), used)
    if (unknown := (column < 0) & is_used).any():
        if not extend or (column < 0).all():
            strange = name_items("label", votes.classes[unknown])
            raise ValueError(
                f"votes has the {strange}, outside the {name_items('class', classes)}."
            )
        column[unknown] = len(classes) + np.arange(unknown.sum())
        classes = np.r_[classes, votes.classes[unknown]]
    shape = len(votes), len(votes.annotators) * len(classes)
    matrix = sparse.csr_array((share, (row, annotator * len(classes) + column[label])), shape)
    truth = None if votes.truth is None else np.where(votes.truth < 0, -1, column[votes.truth])
    return replace(votes, matrix=matrix, classes=classes, truth=truth)
