"""Bags from a table with one row per instance."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from skmipl._labels.text import outline
from skmipl._tables.columns import RULES, Columns
from skmipl._tables.legend import Legend
from skmipl._tables.numbers import find_decimal, find_features, read_numbers, warn_of_blanks
from skmipl._tables.roster import Roster, Rows, find_sources, join_clinical, leave_to_either
from skmipl._tables.sheet import Column, Sheet, is_position
from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES, naming
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import name_items, option
from skmipl.bags import Bags
from skmipl.bags._bags import non_finite
from skmipl.datasets._cohort import Cohort
from skmipl.datasets._loading import (
    NOT_FINITE,
    class_names,
    make_cohort,
    make_legend,
    read_labels,
    sharing_options,
)


@sharing_options
def load_bag_table(
    source: Any,
    bag_id: Column = "auto",
    label: Any = "auto",
    *,
    labels: Any = None,
    features: Any = None,
    header: bool | str = "auto",
    clinical: Any = None,
    group: Column | None = "auto",
    site: Column | None = "auto",
    by_group: bool = False,
    votes: Any = None,
    annotator: Column = "auto",
    codes: Any = None,
    corrections: Any = None,
    classes: Any = None,
    separator: str | None = ";",
    multi_label: bool = False,
    sheet: str | None = None,
    decimal: str = "auto",
    encoding: str | None = None,
    on_error: str = "raise",
    allow_nan: bool = False,
    max_bytes: float = MAX_BYTES,
) -> Cohort:
    """Load bags from a table with one row per instance.

    A bag's rows need not be adjacent. Separators, titles above the header and empty rows are
    recognised. Columns go by name, whatever its case, or by position from 0.

    Parameters
    ----------
    source : DataFrame or path
        The table: pandas or polars, CSV or TSV, perhaps compressed, Excel or Parquet, or rows of
        ``instance:bag:label index:value``.
    bag_id : str or int, default="auto"
        The column that names each row's bag. "auto" looks for ``slide_id``, ``slide``,
        ``bag_id``, ``bag``, ``id`` or ``filename``.
    label : str, int, list or None, default="auto"
        The column of labels or candidate sets. Or a list of such columns, or of columns of ticks,
        one per class. "auto" looks for ``label``, ``labels``, ``candidates`` or ``class``. None
        reads no labels.
    labels : DataFrame or path, default=None
        A second table with the labels or votes of each bag. Its ids are in the column named like
        ``bag_id``, or else in a usual one or the first. If it has only ticks besides, "auto"
        takes those as the classes.
    features : list or slice, default=None
        The columns of features. By default all others, except those with a usual name of
        ids, labels or groups, and leading ones without a name, which are a saved index.
    header : bool or "auto", default="auto"
        Whether ``source`` has a row of names, if its columns are given by position.
    {shared sections}

    Examples
    --------
    >>> import pandas as pd
    >>> from skmipl.datasets import load_bag_table
    >>> table = pd.DataFrame(
    ...     {"bag": ["07", "08", "07"], "label": ["a; b", "b", "a; b"], "x": [0.1, 0.2, 0.3]}
    ... )
    >>> bags = load_bag_table(table)
    >>> bags.ids.tolist(), bags.data.sizes.tolist(), bags.candidates.tolist()
    (['07', '08'], [2, 1], [[1, 1], [0, 1]])
    """
    rule.check_arguments("load_bag_table", RULES, options := dict(locals()))
    columns, legend = Columns.of(options), make_legend(options)
    is_alone = labels is None and clinical is None
    if labels is None and (annotator != "auto" or np.ndim(votes) or votes):
        raise ValueError(f"Votes need a table of their own, as {option('labels')}.")
    own = columns if is_alone else replace(columns, label=None, sheet=None)
    with naming(source):
        table = own.open(source)
        if not is_alone:
            leave_to_either(own, table, columns)
        id_column = own.find_ids(table)
        label_columns = own.find_labels(table)
        group_column, site_column = find_sources(own, table, label_columns)
        if site == "auto" and np.ndim(features) and site_column in map(table.find, features):
            site_column = None
        if id_column in label_columns:
            raise ValueError(
                f"{option('bag_id')} and {option('label')} both name {table.title(id_column)}"
            )
        text = [c for c in (id_column, *label_columns, group_column, site_column) if c is not None]
        mark = "." if decimal == "auto" else decimal
        rows = Rows(table, table.read(text, mark), id_column)
        if rows.is_no_site(own, site_column):
            site_column, text = None, text[:-1]
            rows = Rows(table, table.read(text, mark), id_column)
        if label_columns:
            rows.read_labels(label_columns, legend, one_suffices=False)
        bags = rows.describe_bags(group_column, site_column)
        _blame_look_alikes(bags)
    roster = bags if is_alone else _join(bags, labels, clinical, columns, legend, group)
    with naming(source):
        marks = set() if is_alone else class_names(roster, legend)
        chosen = find_features(table, rows.frame, features, text, columns.reserved(marks), marks)
        data, blanks = _read_bags(table, rows, chosen, text, decimal)
    others = rows.other_columns(sorted({*range(len(table))} - {*chosen, id_column, *label_columns}))
    roster.table = others if roster.table is None else others.assign(**roster.table)
    if on_error == "drop" and not allow_nan:
        roster.blame(roster.ids[non_finite(data)], NOT_FINITE)
    elif blanks and not allow_nan:
        warn_of_blanks(name_items("row", blanks))
    roster.refuse_doubts(legend)
    roster.report(source if isinstance(source, str | PathLike) else "the table", on_error)
    data = data if len(roster.kept) == len(data) else data[roster.kept]
    return make_cohort(data, roster, legend, source if labels is None else labels, options)


def _blame_look_alikes(bags: Roster) -> None:
    """Rows of "S1" and "s1" are probably one bag, which would lie on both sides of a split."""
    first: dict[str, str] = {}
    for bag in bags.ids.tolist():
        if not is_position(bag) and (other := first.setdefault(outline(bag), bag)) != bag:
            bags.blame([other, bag], "another id differs from it only in case or the like")


def _join(
    bags: Roster, labels: Any, clinical: Any, columns: Columns, legend: Legend, group: Any
) -> Roster:
    """Give the bags of the instances what other tables say, and the ids as those spell them."""
    if labels is None:
        return join_clinical(bags, clinical, columns, legend, group)
    names = list(filter(None, [bags.id_name]))
    theirs = read_labels(labels, clinical, replace(columns, header="auto"), legend, bags.ids, names)
    places = match_ids(bags.ids.tolist(), theirs.ids.tolist())
    is_shared = (places >= 0) & (np.bincount(places + 1)[places + 1] > 1)
    bags.blame(bags.ids[is_shared], "several ids stand for one row of the labels")
    is_sound = (places >= 0) & ~np.isin(bags.ids, list(bags.faults))
    bags.ids = np.where(is_sound, theirs.ids[places], bags.ids)
    joined = bags.adopt(theirs, places, "the labels have no row for it")
    unused = set(np.delete(theirs.ids, places[places >= 0]).tolist()) - theirs.left_out.keys()
    joined.blame(sorted(unused), "it has a label but no instances")
    if theirs.ballots is not None:
        joined.ballots = theirs.ballots.only(places)
    return joined


def _read_bags(
    table: Sheet, rows: Rows, chosen: list[int], text: list[int], decimal: str
) -> tuple[Bags, list[int]]:
    """Return all bags, and the rows with blank features."""
    frame = rows.frame
    if decimal == "auto" and (decimal := find_decimal(table, frame[chosen])) == ",":
        frame = table.read(text, decimal)
    instances, blanks = read_numbers(table, frame[chosen], decimal, _places(rows.owner))
    data = Bags.from_instances(instances, np.bincount(rows.owner))
    names = [table.names[column] for column in chosen]
    data._names = np.array(names, dtype=object) if all(names) else None
    return data, blanks


def _places(owner: np.ndarray) -> np.ndarray | None:
    """Return where each row goes for its bag to be adjacent, or None if all are."""
    if (owner[1:] >= owner[:-1]).all():
        return None
    places = np.empty_like(owner)
    narrow = owner.astype(np.min_scalar_type(owner.max()))  # sorts several times faster
    places[narrow.argsort(kind="stable")] = np.arange(len(owner))
    return places
