"""Votes from files, and as the table that a search can split."""

from typing import Any

import numpy as np
import pandas as pd

from skmipl._labels.votes import Votes
from skmipl._tables.columns import RULES, Columns
from skmipl._tables.legend import Legend, read_codes
from skmipl._tables.votes import IN_ORDER, read_ballots
from skmipl._utils import rules as rule
from skmipl._utils.files import check_size, naming

_RULES = dict.fromkeys(["task", "worker", "label"], RULES["bag_id"]) | {
    name: RULES[name] for name in ("separator", "encoding", "max_bytes")
}


def read_votes(
    source: Any,
    *,
    tasks: Any = None,
    task: str | int = "auto",
    worker: str | int = "auto",
    label: str | int = "auto",
    codes: Any = None,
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
        A text, Excel, Parquet or JSON file, or a table. A long one has a row for each vote.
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
    codes : DataFrame, path or dict, default=None
        What each text means, as for :func:`~skmipl.datasets.load_bag_table`.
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
    columns = Columns(task, label, annotator=worker, encoding=encoding, max_bytes=max_bytes)
    legend = Legend(classes, separator, read_codes(codes, encoding), are_votes=True)
    with naming(source, "the votes"):
        votes = read_ballots(source, columns).count(legend)
        votes = votes if tasks is None else votes.for_tasks(tasks)
        check_size(8 * len(votes.tasks) * len(votes.annotators), max_bytes)
    table = _as_wide(votes)
    table.attrs[IN_ORDER] = not votes.is_named
    return table


def _as_wide(votes: Votes) -> pd.DataFrame:
    row, annotator, given, share = votes.entries()
    labels, whole = votes.classes.astype(object)[given], np.isclose(share, 1)
    values = np.full((len(votes), len(votes.annotators)), None)
    values[row[whole], annotator[whole]] = labels[whole]
    for i in np.flatnonzero(~whole):
        place = row[i], annotator[i]
        values[place] = (values[place] or {}) | {labels[i]: float(share[i])}
    return pd.DataFrame(values, pd.Index(votes.tasks, name="task"), votes.annotators, dtype=object)
