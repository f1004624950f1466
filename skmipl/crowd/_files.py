"""Votes from files, and as the table that a search can split."""

import re
from os import PathLike
from typing import Any

import numpy as np

from skmipl._labels.text import clean_text, is_placeholder
from skmipl._labels.votes import ROLES, Votes, find_roles, parse_votes
from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES, check_size, naming
from skmipl._utils.messages import name_items
from skmipl.datasets._tables import cells
from skmipl.datasets._tables.columns import RULES, USUAL
from skmipl.datasets._tables.sheet import JOINER, Sheet

_IDS = "task", *USUAL["bag_id"]
_RULES = dict.fromkeys(ROLES, RULES["bag_id"]) | {
    name: RULES[name] for name in ("separator", "encoding", "max_bytes")
}


def read_votes(
    source: Any,
    *,
    tasks: Any = None,
    task: str | int = "auto",
    worker: str | int = "auto",
    label: str | int = "auto",
    classes: Any = None,
    separator: str | None = ";",
    encoding: str | None = None,
    max_bytes: float = 4294967296,
) -> Any:
    """Read votes into a table with a row for each example and a column for each annotator.

    A search or a cross-validation needs this form, since it splits votes by their rows.

    Parameters
    ----------
    source : path or DataFrame
        A text, Excel or Parquet file with a header, or a table. A long one has a row for each vote.
        A wide one has a column for each annotator, and may have one of ids, and one of patients.
    tasks : array-like of shape (n_samples,), default=None
        The ids of your examples, such as ``bunch.ids``. The result has a row for each, in this
        order. By default it has the rows of a wide table, or the sorted tasks of a long one.
    task : str or int, default="auto"
        The column of ids. "auto" looks for task, slide_id, slide, bag_id, bag and id.
    worker : str or int, default="auto"
        The column of annotators in a long table. "auto" looks for worker and annotator.
    label : str or int, default="auto"
        The column of votes in a long table. "auto" looks for label.
    classes : array-like of shape (n_classes,), default=None
        The labels to accept. A placeholder or a negative number then means no vote.
    separator : str or None, default=";"
        Splits a cell such as ``"a; b"`` into labels.
    encoding : str, default=None
        The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    max_bytes : int, default=4294967296
        Refuses a file, or a result, that would take more memory.

    Returns
    -------
    DataFrame of shape (n_samples, n_annotators)
        A cell is a label, None, or a dict from several labels to their shares of the vote.

    Examples
    --------
    >>> import pandas as pd
    >>> from skmipl.crowd import read_votes
    >>> long = pd.DataFrame({"task": [*"aab"], "worker": [*"xyx"], "label": ["cat", "dog", "dog"]})
    >>> read_votes(long, tasks=["b", "a"]).to_numpy().tolist()
    [['dog', None], ['cat', 'dog']]
    """
    rule.check_arguments("read_votes", _RULES, locals())
    with naming(source, "the votes"):
        columns = {"task": task, "worker": worker, "label": label}
        table = _read_table(source, columns, encoding, max_bytes)
        votes = parse_votes(table, classes, separator)
        votes = votes if tasks is None else votes.for_tasks(np.asarray(tasks))
        check_size(8 * len(votes.tasks) * len(votes.annotators), max_bytes)
    return _as_wide(votes)


def as_votes(source: Any, classes: Any, separator: str | None, extend: bool = False) -> Votes:
    """Parse a table or a file. The ids of a wide table may be one of its columns."""
    names = {str(name).casefold() for name in getattr(source, "columns", ())}
    has_ids = not names.isdisjoint([*_IDS, *USUAL["group"]]) and not find_roles(list(names))
    if not (has_ids or isinstance(source, str | PathLike)):
        return parse_votes(source, classes, separator, extend=extend)
    with naming(source, "the votes"):
        table = _read_table(source, dict.fromkeys(ROLES, "auto"), None, MAX_BYTES)
        return parse_votes(table, classes, separator, extend=extend)


def _read_table(
    source: Any, columns: dict[str, Any], encoding: str | None, max_bytes: float
) -> Any:
    """Return a long table with the usual names, or a wide one with its ids as the index."""
    given = [name for name in columns.values() if isinstance(name, str) and name != "auto"]
    usual = ROLES | {"task": _IDS}
    hints = [name for names in usual.values() for name in names]
    sheet = Sheet(source, given, hints, True, max_bytes, encoding)
    task, worker, label = (sheet.find(columns[role], usual[role]) for role in ROLES)
    frame = sheet.read(range(len(sheet.names)))
    if worker is not None or (task is not None and label is not None):
        places = dict(zip(ROLES, (task, worker, label), strict=True))
        if missing := [role for role, place in places.items() if place is None]:
            raise ValueError(
                f"it has no column of {missing[0]}s, so pass {missing[0]}= to "
                f"read_votes. {sheet.describe()}"
            )
        for role in "task", "worker":
            cells.refuse(frame, frame[places[role]] == "", f"it has no {role}")
        table = frame[[task, worker, label]].set_axis(list(ROLES), axis=1)
        for role in ROLES:
            table[role] = _typed(table[[role]].to_numpy(object), role != "label")[:, 0]
        return table
    return _wide_table(source, sheet, frame, task)


def _wide_table(source: Any, sheet: Sheet, frame: Any, task: int | None) -> Any:
    import pandas

    is_file = isinstance(source, str | PathLike)
    if task is None and is_file and not sheet.names[0] and any(sheet.names):
        task = 0  # as pandas and R write an index
    others = task, sheet.find("auto", USUAL["group"])
    kept = [c for c in frame.columns if c not in others and (sheet.names[c] or any(frame[c] != ""))]
    names, values = [sheet.names[c] or str(c) for c in kept], frame[kept].to_numpy(object)
    counts = names == list(map(str, range(len(names))))
    if is_file and not counts and {sheet.names[c] for c in kept} <= {"", *values.ravel()}:
        raise ValueError("its first row holds votes. Add a header that names the annotators")
    if task is not None:
        cells.refuse(frame, frame[task] == "", f"{sheet.title(task)} has no id")
        if (repeated := frame[task].duplicated(keep=False)).any():
            ids = name_items("id", frame[task][repeated].unique())
            cells.refuse(frame, repeated, f"it repeats the {ids}", "A long table needs worker=")
        index = _typed(frame[[task]].to_numpy(object), True)[:, 0].tolist()
    elif is_file:  # a row without votes must keep its place, since only places name the examples
        full = np.full((np.ptp(frame.index) + 1, len(kept)), "", object)
        full[frame.index - frame.index[0]], values, index = values, full, None
    else:
        values, index = np.asarray(source, object)[:, kept], getattr(source, "index", None)
        return pandas.DataFrame(values, index, names)
    return pandas.DataFrame(_typed(values, False), index, names)


def _typed(texts: np.ndarray, are_ids: bool) -> np.ndarray:
    """Give whole numbers and collections back what they lost as text. "007" stays text."""
    import pandas

    codes, distinct = pandas.factorize(texts.ravel())
    whole = [re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0*)?", clean_text(text)) for text in distinct]
    if are_ids and not all(whole):
        return texts
    is_text = not are_ids and any(
        not match and re.search(r"[^\W\d]", text) and not is_placeholder(text)
        for text, match in zip(distinct, whole, strict=True)
    )
    values = (
        set(text.split(JOINER)) if JOINER in text else text if is_text or not w else int(w[1])
        for text, w in zip(distinct, whole, strict=True)
    )
    return np.fromiter(values, object)[codes].reshape(texts.shape)


def _as_wide(votes: Votes) -> Any:
    import pandas

    entries = votes.matrix.tocoo()
    annotator, given = np.divmod(entries.col, len(votes.classes))
    labels, whole = votes.classes.astype(object)[given], np.isclose(entries.data, 1)
    values = np.full((len(votes.tasks), len(votes.annotators)), None)
    values[entries.row[whole], annotator[whole]] = labels[whole]
    for i in np.flatnonzero(~whole):
        place = entries.row[i], annotator[i]
        values[place] = (values[place] or {}) | {labels[i]: float(entries.data[i])}
    index = pandas.Index(votes.tasks, name="task")
    return pandas.DataFrame(values, index, votes.annotators, dtype=object)
