"""Bags from a table with one row per instance."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES, naming
from skmipl.bags import Bags
from skmipl.datasets._tables.columns import RULES, Columns, report
from skmipl.datasets._tables.numbers import find_decimal, find_features, read_numbers
from skmipl.datasets._tables.sheet import Column, plain_name


def load_bag_table(
    source: Any,
    bag_id: Column = "auto",
    label: Any = "auto",
    *,
    labels: Any = None,
    features: Any = None,
    group: Column | None = "auto",
    site: Column | None = None,
    classes: Any = None,
    separator: str | None = ";",
    header: bool | str = "auto",
    decimal: str = "auto",
    encoding: str | None = None,
    multi_label: bool = False,
    on_error: str = "raise",
    max_bytes: float = MAX_BYTES,
) -> Bunch:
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
        The column of labels or candidate sets, or a list of 0/1 columns, one per class. "auto"
        looks for ``label``, ``labels``, ``candidates`` or ``class``. None reads no labels.
    labels : DataFrame or path, default=None
        A second table with one row per bag, to which ``label`` and ``group`` then refer. Its
        ids are in the column named like ``bag_id``, or else in a usual one or the first. If it
        has only 0/1 columns besides, "auto" takes those as the classes.
    features : list or slice, default=None
        The columns of features. By default all others, except those with a usual name of
        ids, labels or groups, and leading ones without a name, which are a saved index.
    group : str, int or None, default="auto"
        The column of groups that a split must not divide. "auto" looks for ``case_id``,
        ``patient``, ``patient_id`` or ``case``.
    site : str, int or None, default=None
        A column that says where each bag comes from, to be returned as ``sites``. "auto" looks for
        ``site``, ``hospital``, ``centre``, ``center``, ``institution`` or ``scanner``.
    classes : array-like of shape (n_classes,), default=None
        Fixes the label space and its order. Cells match whatever their case. By default labels
        are sorted, and are whole numbers if all of them spell one.
    separator : str or None, default=";"
        What stands between the candidates in a cell.
    header : bool or "auto", default="auto"
        Whether ``source`` has a row of names, if its columns are given by position.
    decimal : {"auto", ".", ","}, default="auto"
        The decimal mark, for a file in which ``1,234`` leaves doubt.
    encoding : str, default=None
        That of the text files. By default UTF-8, UTF-16 or, with a warning, Windows-1252.
    multi_label : bool, default=False
        Whether all labels of a bag are true. ``target`` is then their 0/1 matrix, and
        ``candidates`` is None. A blank cell, "none" or "-" is an empty list.
    on_error : {"raise", "drop"}, default="raise"
        What to do with a bag that has a blank label, or that only one of the two tables has.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Bunch
        ``data`` (:class:`~skmipl.bags.Bags`, in the order of their first rows),
        ``candidates`` (a 0/1 matrix of shape ``(n_bags, n_classes)``), ``classes``, ``target``
        (the labels if all are exact), ``ids`` and ``groups`` (as text), ``feature_names``, and
        ``dropped`` (the reason for each id left out). What the table lacks is None. A blank
        feature is NaN, with a warning.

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
    rule.check_arguments("load_bag_table", RULES, locals())
    columns = Columns(
        bag_id, label, group, classes, separator, encoding, on_error, max_bytes, multi_label, site
    )
    own = columns if labels is None else replace(columns, label=None, group=None, site=None)
    with naming(source):
        sheet = own.open(source, header)
        id_column = own.locate(sheet)[0]
    labelled = None
    if labels is not None:
        for role, name in ("group", group), ("site", site):  # either table may hold these
            if isinstance(name, str) and plain_name(name) in (
                "auto",
                *map(plain_name, sheet.names),
            ):
                setattr(own, role, name)
                setattr(columns, role, "auto")
        id_names = list(filter(None, [sheet.names[id_column]]))
        labelled = columns.read_label_table(labels, "auto", id_names)
    with naming(source):
        _, label_columns, group_column = own.locate(sheet)
        text = [id_column, *label_columns, *([] if group_column is None else [group_column])]
        text += own.site_columns(sheet)
        frame = sheet.read(text, "." if decimal == "auto" else decimal)
        bags, owner = own.read(sheet, frame)
        marks = labelled.class_names if labelled else set()
        chosen = find_features(sheet, frame, features, text, columns.reserved(marks), marks)
        if decimal == "auto" and (decimal := find_decimal(sheet, frame[chosen])) == ",":
            frame = sheet.read(text, decimal)
        instances = read_numbers(sheet, frame[chosen], decimal, _places(owner))
    data = Bags.from_instances(instances, np.bincount(owner))
    names = [sheet.names[column] for column in chosen]
    data._names = np.array(names, dtype=object) if all(names) else None

    labelled = labelled or bags
    ids, rows = bags.ids.tolist(), {bag: row for row, bag in enumerate(labelled.ids.tolist())}
    faults = {bag: "the labels have no row for it" for bag in ids if bag not in rows}
    faults |= dict.fromkeys(sorted(rows.keys() - set(ids)), "it has a label but no instances")
    faults |= labelled.faults
    where = source if isinstance(source, str | PathLike) else "the table"
    report(faults, len({*ids, *rows}), where, on_error)
    kept = np.array([bag not in faults for bag in ids])
    result = labelled.bunch([rows[bag] for bag in ids if bag not in faults], dropped=faults)
    result.update(data=data[kept] if faults else data, feature_names=data._names)
    for name, values in ("groups", bags.groups), ("sites", bags.sites):
        if values is not None:
            result[name] = values[kept]
    return result


def _places(owner: np.ndarray) -> np.ndarray | None:
    """Return where each row goes for its bag to be adjacent, or None if all are."""
    if (owner[1:] >= owner[:-1]).all():
        return None
    places = np.empty_like(owner)
    narrow = owner.astype(np.min_scalar_type(owner.max()))  # sorts several times faster
    places[narrow.argsort(kind="stable")] = np.arange(len(owner))
    return places
