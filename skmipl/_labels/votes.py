"""Every table of votes in memory becomes one sparse matrix."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._labels.answers import (
    check_columns_hold_labels,
    is_collection,
    labels_in,
    read_cell,
    tidy_answers,
)
from skmipl._labels.doubts import warn_of_doubtful_classes, warn_of_look_alikes
from skmipl._labels.matching import find_columns
from skmipl._labels.parsing import check_classes, is_blank, parse_labels
from skmipl._labels.text import clean_text
from skmipl._utils.messages import name_items, warn

ROLES = {"task": ("task",), "worker": ("worker", "annotator"), "label": ("label",)}
_FORMS = (
    "a table with a row per example and a column per annotator, or one with the columns task, "
    "worker and label"
)


@dataclass(frozen=True)
class Votes:
    """Who said what. All that one annotator said of one task is one answer, and sums to 1."""

    matrix: Any  # (n_tasks, n_annotators * n_classes), CSR
    tasks: np.ndarray
    annotators: np.ndarray
    classes: np.ndarray
    is_long: bool  # whether the tasks are named, and not known by their rows

    def counts(self) -> np.ndarray:
        """Return the votes for each class, of shape (n_tasks, n_classes)."""
        entries, n_classes = self.matrix.tocoo(), len(self.classes)
        places = entries.row, entries.col % n_classes
        return sparse.coo_array((entries.data, places), (len(self.tasks), n_classes)).toarray()

    def for_tasks(self, tasks: np.ndarray) -> "Votes":
        """Give each of these tasks a row, in their order. Ids are compared as text."""
        rows = {clean_text(str(task)): row for row, task in enumerate(tasks.tolist())}
        if len(rows) < len(tasks):
            raise ValueError("The examples repeat an id, so votes cannot be matched to them.")
        found = np.array([rows.get(clean_text(str(task)), -1) for task in self.tasks.tolist()])
        if found.min() < 0:
            raise ValueError(
                f"votes has the {name_items('task', self.tasks[found < 0])}, but the examples are "
                f"the {name_items('task', tasks, 4)}. Leave out the votes on other tasks."
            )
        entries, shape = self.matrix.tocoo(), (len(tasks), self.matrix.shape[1])
        matrix = sparse.csr_array((entries.data, (found[entries.row], entries.col)), shape)
        return replace(self, matrix=matrix, tasks=tasks)


@dataclass(frozen=True)
class _Cells:
    """The cells of either form of table, by their number among the distinct ones."""

    task: np.ndarray
    annotator: np.ndarray
    cell: np.ndarray
    tasks: np.ndarray
    annotators: np.ndarray
    distinct: list[Any]


def parse_votes(
    table: Any, classes: Any = None, separator: str | None = ";", *, extend: bool = False
) -> Votes:
    """Read a wide or a long table. With ``extend``, labels outside ``classes`` join them."""
    known = None if classes is None else check_classes(classes)
    roles = find_roles(list(getattr(table, "columns", ())))
    cells = _long_cells(table, roles) if roles else _wide_cells(table)
    spelt = set() if known is None else set(known.tolist())
    first = cells.tasks[cells.task[np.unique(cells.cell, return_index=True)[1]]].tolist()
    answers = [
        read_cell(c, separator, spelt, t) for c, t in zip(cells.distinct, first, strict=True)
    ]
    (answers,) = tidy_answers([answers], known, "votes")
    if known is None:
        answers = _without_minus_one(answers, complete=bool(roles) or not all(answers))
        if not roles:
            top = cells.cell.reshape(len(cells.tasks), -1)[:200]
            check_columns_hold_labels([[answers[c] for c in row] for row in top], "votes")
    classes = _find_classes(answers, first, known, extend)
    matrix = _as_matrix(cells, answers, classes)
    return Votes(matrix, cells.tasks, cells.annotators, classes, bool(roles))


def find_roles(names: list[Any]) -> list[Any] | None:
    """Return the columns of the task, the worker and the label, or None for a wide table."""
    plain = {str(name).strip().casefold(): name for name in names}
    found = {role: [plain[n] for n in usual if n in plain] for role, usual in ROLES.items()}
    if not (found["worker"] or (found["task"] and found["label"])):
        return None
    if missing := [role for role, columns in found.items() if not columns]:
        raise ValueError(
            f"votes looks like a long table, but lacks the {name_items('column', missing)}. It has "
            f"the {name_items('column', names)}; read_votes takes other names."
        )
    return [columns[0] for columns in found.values()]


def _long_cells(table: Any, roles: list[Any]) -> _Cells:
    if not len(table):
        raise ValueError("votes has no rows.")
    (task, tasks), (annotator, annotators) = (_read_ids(table[name], name) for name in roles[:2])
    cell, distinct = _distinct(_values(table[roles[2]]))
    return _Cells(task, annotator, cell, tasks, annotators, distinct)


def _wide_cells(table: Any) -> _Cells:
    names, index = getattr(table, "columns", None), table.index if hasattr(table, "iloc") else None
    values = _as_grid(table)
    task, annotator = np.indices(values.shape, np.int32).reshape(2, -1)
    tasks = np.arange(len(values)) if index is None else np.array(index.to_flat_index().map(_id))
    annotators = np.arange(values.shape[1]) if names is None else np.array(list(map(_id, names)))
    cell, distinct = _distinct(values.ravel())
    return _Cells(task, annotator, cell, np.array(tasks.tolist()), annotators, distinct)


def _id(name: Any) -> Any:
    return name if isinstance(name, int | np.integer) else str(name)


def _as_grid(table: Any) -> np.ndarray:
    """Return a 2-D array of cells. One label for each example is a table of one annotator."""
    table = table.rows() if hasattr(table, "iter_rows") else table  # polars would give one type
    if hasattr(table, "__array__"):
        values = _values(table)
    elif is_collection(table) and not sparse.issparse(table):
        rows = [row if isinstance(row, list | tuple | np.ndarray) else [row] for row in table]
        if odd := [i for i, row in enumerate(rows) if len(row) != len(rows[0])]:
            raise ValueError(
                f"The first row of votes has {len(rows[0])} cells, unlike {name_items('row', odd)}."
                " Each annotator needs a column; put None where one gave no vote."
            )
        cells = (cell for row in rows for cell in row)
        values = np.fromiter(cells, dtype=object).reshape(len(rows), -1 if rows and rows[0] else 0)
    else:
        raise ValueError(f"votes must be {_FORMS}; got {type(table).__name__}.")
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"votes must be {_FORMS}; got the shape {values.shape}.")
    return values.reshape(len(values), -1)


def _values(cells: Any) -> np.ndarray:
    values = np.asarray(cells)
    return values if values.dtype.kind in "biufU" else values.astype(object, copy=False)


def _distinct(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return the number of each cell among the distinct ones, so that each is read only once."""
    if cells.dtype != object:
        found, codes = np.unique(cells, return_inverse=True)
        return codes, found.tolist()
    seen: dict[Any, tuple[int, Any]] = {}
    numbers = (seen.setdefault(c if type(c) is str else (repr(c),), (len(seen), c)) for c in cells)
    return np.fromiter((number for number, _ in numbers), np.intp), [c for _, c in seen.values()]


def _read_ids(column: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of each row's id among the sorted ids, and those."""
    codes, ids = _distinct(_values(column))
    if (blank := np.array(list(map(is_blank, ids)))[codes]).any():
        raise ValueError(f"votes has no {name} in {name_items('row', np.flatnonzero(blank))}.")
    ids = [int(i) if isinstance(i, float) and i.is_integer() else _id(i) for i in ids]
    if any(isinstance(i, str) for i in ids):
        ids = [clean_text(str(i)) for i in ids]
        if len(ids) <= 20_000:  # longer lists are not typed
            warn_of_look_alikes(dict.fromkeys(ids), f"{name}s", "spell them alike.")
    found, same = np.unique(ids, return_inverse=True)
    if found.dtype.kind == "U":  # s2 comes before s10
        keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), i) for i in found.tolist()]
        order = np.argsort(keys, kind="stable")
        found, same = found[order], order.argsort()[same]
    return same[codes], found


def _without_minus_one(answers: list[dict[Any, float]], complete: bool) -> list[dict[Any, float]]:
    """Read -1 as no vote, unless it is one of two classes and no vote has another mark."""
    labels = {str(label) for label in labels_in([answers])}
    if labels == {"-1", "1"}:
        if not complete:
            warn("votes holds only -1 and 1, which are read as two classes. Pass classes=.")
        return answers
    return [{x: v for x, v in answer.items() if str(x) != "-1"} for answer in answers]


def _find_classes(
    answers: list[dict[Any, float]], tasks: list[Any], known: np.ndarray | None, extend: bool
) -> np.ndarray:
    """Return the classes. ``tasks`` has, for each answer, one that got it."""
    labels = labels_in([answers])
    if not labels:
        raise ValueError("votes holds no vote: every cell is blank or -1.")
    if fractions := [t for t, a in zip(tasks, answers, strict=True) if float in map(type, a)]:
        raise ValueError(
            f"votes has a fraction for {name_items('example', dict.fromkeys(fractions))}. A vote "
            "is a label. Give weighted candidates to a classifier directly."
        )
    found = parse_labels([{label} for label in check_classes(labels, "votes").tolist()])[1]
    if known is None:
        warn_of_doubtful_classes(found, "pass the separator= between them")
        return found
    unknown = found[find_columns(found.tolist(), known) < 0].tolist()
    if unknown and not (extend and len(unknown) < len(found)):
        where = dict.fromkeys(t for t, a in zip(tasks, answers, strict=True) if a.keys() & unknown)
        raise ValueError(
            f"votes has the {name_items('label', unknown)}, as for {name_items('example', where)}, "
            f"outside the {name_items('class', known)}."
        )
    return np.array([*known.tolist(), *unknown])


def _as_matrix(cells: _Cells, answers: list[dict[Any, float]], classes: np.ndarray) -> Any:
    shares = np.zeros((len(answers), len(classes)))
    for row, answer in zip(shares, answers, strict=True):
        np.add.at(row, find_columns(answer, classes), list(answer.values()))
    shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
    given = np.flatnonzero(shares.sum(axis=1)[cells.cell])
    entries = sparse.csr_array(shares)[cells.cell[given]].tocoo()
    task, annotator = cells.task[given].astype(np.int64), cells.annotator[given].astype(np.int64)
    # Someone who answers twice has not become two people.
    pairs = task * len(cells.annotators) + annotator
    _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    places = task[entries.row], annotator[entries.row] * len(classes) + entries.col
    shape = len(cells.tasks), len(cells.annotators) * len(classes)
    return sparse.csr_array((entries.data / repeats[pair][entries.row], places), shape)
