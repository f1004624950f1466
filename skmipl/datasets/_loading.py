"""What the loaders of tables and folders share: from a roster and its bags to a cohort."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from inspect import cleandoc
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skmipl._tables.columns import Columns
from skmipl._tables.legend import Legend, read_codes
from skmipl._tables.roster import Roster, join_clinical, leave_to_either, read_roster
from skmipl._tables.sheet import plain_name
from skmipl._utils.files import naming
from skmipl._utils.messages import name_items, option, warn
from skmipl.bags import Bags
from skmipl.datasets._cohort import Cohort
from skmipl.exceptions import DataWarning

NOT_FINITE = "its features hold NaN or infinity"

_SHARED_SECTIONS = """
    clinical : DataFrame or path, default=None
        A table with the label of each patient. ``labels`` then only says which bag belongs to
        which patient.
    group : str, int or None, default="auto"
        The column of groups that a split must not divide. "auto" looks for ``case_id``,
        ``patient``, ``PatientID`` and the like.
    site : str, int or None, default="auto"
        The column that says where each bag comes from. "auto" looks for ``site``, ``hospital``,
        ``centre``, ``center``, ``institution`` or ``scanner``.
    by_group : bool, default=False
        Whether all bags of a group, such as the slides of a patient, form one bag.
    votes : bool or list, default=None
        The columns of ``labels`` that are each an annotator, or True for all. By default a table
        holds votes if it has a column of annotators and repeats its ids.
    annotator : str or int, default="auto"
        That column. "auto" looks for ``annotator`` or ``worker``.
    codes : DataFrame, path or dict, default=None
        A table of ``code`` and ``classes`` that says what a text among the labels means: one
        class, several separated by ";", "*" for any, or nothing, to leave the bag out.
    corrections : DataFrame, path, dict or list of those, default=None
        Verified labels, as for :meth:`Cohort.correct`.
    classes : array-like of shape (n_classes,), default=None
        Fixes the classes and their order. Cells match whatever their case. By default they are
        the sorted labels of the bags that are kept, and whole numbers if all spell one.
    separator : str or None, default=";"
        What stands between the candidates in a cell.
    multi_label : bool, default=False
        Whether all labels of a bag are true. ``target`` is then their 0/1 matrix, and
        ``candidates`` is None. A blank cell, "none" or "-" is an empty list.
    sheet : str, default=None
        The sheet that holds the labels, if a workbook leaves doubt.
    decimal : {"auto", ".", ","}, default="auto"
        The decimal mark of the features, for a file in which ``1,234`` leaves doubt.
    encoding : str, default=None
        That of the text files. By default UTF-8, UTF-16 or, with a warning, Windows-1252.
    on_error : {"raise", "drop"}, default="raise"
        What to do with a bag whose label or features are missing or faulty. "drop" also looks
        for NaN and infinity, so it reads all values once.
    allow_nan : bool, default=False
        Whether "drop" keeps bags with such values, as for an imputer.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Cohort
        The bags, in the order of their first rows.

    Raises
    ------
    DoubtfulLabelsError
        If some labels, such as "a or b", may not be classes. It holds a draft of the ``codes``.
"""

_Loader = TypeVar("_Loader", bound=Callable[..., Cohort])


def sharing_options(loader: _Loader) -> _Loader:
    """Put the options that all loaders take into a docstring."""
    # Python 3.13 strips the indentation of docstrings, and earlier versions do not.
    loader.__doc__ = cleandoc(loader.__doc__ or "").replace(
        "{shared sections}", cleandoc(_SHARED_SECTIONS)
    )
    return loader


def make_legend(options: dict[str, Any]) -> Legend:
    """Return the reader of labels that a loader's arguments describe."""
    codes = read_codes(options["codes"], options["encoding"])
    given = options["classes"], options["separator"], codes, options["multi_label"]
    return Legend(*given, are_listed=np.ndim(options["label"]) > 0)


def read_labels(labels: Any, clinical: Any, columns: Columns, legend: Legend, *keys: Any) -> Roster:
    """Read the table of labels, or that of the slides and that of their patients."""
    if clinical is None:
        return read_roster(labels, columns, legend, *keys)
    if columns.annotator != "auto" or np.ndim(columns.votes) or columns.votes:
        raise ValueError(f"Votes cannot be combined with {option('clinical')}.")
    own, theirs = replace(columns, label=None, sheet=None), replace(columns)
    with naming(labels, "the table of labels"):
        leave_to_either(own, own.open(labels), theirs)
    slides = read_roster(labels, replace(own, group=columns.group), legend, *keys)
    return join_clinical(slides, clinical, theirs, legend, columns.group)


def class_names(roster: Roster, legend: Legend) -> set[str]:
    """Return what a column would be called that is named like a class."""
    meanings = () if roster.meanings is None else set(roster.meanings)
    labels = {label for m in meanings if isinstance(m, frozenset) for label in m}
    return set(map(plain_name, [*labels, *legend.order]))


def make_cohort(
    data: Bags, roster: Roster, legend: Legend, source: Any, options: dict[str, Any]
) -> Cohort:
    """Return the bags that the roster has kept, which ``data`` holds."""
    kept, ids = roster.kept, roster.ids[roster.kept]
    is_scan = re.search(r"\.(svs|ndpi|mrxs)$", ids[0]) is not None
    is_slide = is_scan or "slide" in roster.id_name.casefold()
    with suppress(ValueError):  # faulty coordinates show when they are drawn
        is_slide = is_slide or data[:1].regions is not None
    cohort = Cohort(
        data=Bags(data, ids=ids),
        ids=ids,
        groups=None if roster.groups is None else roster.groups[kept],
        sites=None if roster.sites is None else roster.sites[kept],
        table=None if roster.table is None else roster.table.iloc[kept].reset_index(drop=True),
        dropped=roster.faults,
        left_out=roster.left_out,
        codes=legend.codes,
        feature_names=data.feature_names,
        name=Path(source).name.partition(".")[0] if isinstance(source, str | PathLike) else None,
        unit="slide" if is_slide else "bag",
    )
    if roster.ballots is not None:
        is_checked = not np.ndim(options["votes"])  # unless the user has listed the annotators
        legend = replace(legend, are_votes=True)
        advice = f", or name the annotators' with {option('votes')}"
        cohort._vote(roster.ballots.only(kept).count(legend, is_checked=is_checked, advice=advice))
    elif roster.meanings is not None:
        matrix, cohort.classes = legend.settle(roster.meanings[kept].tolist())
        if not len(cohort.classes):
            raise ValueError(f"No bag that is kept names a class. Pass the {option('classes')}.")
        cohort._label(matrix, legend.multi_label)
    if options["features"] is None and cohort.kind and data.feature_names is not None:
        _check_constant_features(cohort)
    cohort = _merge_groups(cohort) if options["by_group"] else cohort
    if options["corrections"] is None:
        return cohort
    return cohort.correct(options["corrections"], encoding=options["encoding"])


def _check_constant_features(cohort: Cohort) -> None:
    """Look for a column that codes the label or counts the bags, and gives the answer away."""
    sizes, values = cohort.data.sizes, cohort.data.pack()
    if 2 * (sizes > 1).sum() <= len(sizes):
        return
    starts, columns = sizes.cumsum() - sizes, np.arange(values.shape[1])
    columns = columns[(values[starts] == values[starts + sizes - 1]).all(axis=0)]
    low, high = (f.reduceat(values[:, columns], starts) for f in (np.minimum, np.maximum))
    is_constant = (low == high).all(axis=0) & (np.ptp(low, axis=0) > 0)
    if not is_constant.any():
        return
    names, labels = cohort.feature_names[columns[is_constant]], np.asarray(cohort.given, float)
    labels /= labels.sum(axis=1, keepdims=True).clip(1)
    labels -= labels.mean(axis=0)
    # How much more the labels of neighbours in a column's order resemble each other than by chance.
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    orders = shuffled[low[shuffled][:, is_constant].argsort(axis=0, kind="stable")].T
    likeness = np.array([(labels[o[1:]] * labels[o[:-1]]).sum() for o in orders])
    tells = likeness > max(0.25, 3 / np.sqrt(len(sizes))) * np.square(labels).sum()
    remedy = f"List the real features with {option('features')}."
    if tells.any():
        raise ValueError(
            f"Each bag has one value in the {name_items('column', names[tells])}, which tells its "
            f"label. A code of the label, or an id, would give the answer away. {remedy}"
        )
    warn(
        f"Each bag has one value in the {name_items('feature', names)}, as if that were a label "
        f"or an id. {remedy}",
        DataWarning,
    )


def _merge_groups(slides: Cohort) -> Cohort:
    """Make one bag of the slides of each group, which must agree in their labels."""
    merging = option("by_group", True)
    if (groups := slides.groups) is None:
        raise ValueError(f"{merging} needs a column of groups, such as patient, in the labels.")
    if slides.votes is not None:
        raise ValueError(f"Votes cannot be combined with {merging}.")
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    labels = slides.given
    if labels is not None and (differs := (labels != labels[first][which]).any(axis=1)).any():
        raise ValueError(
            f"The slides of the {name_items('group', np.unique(groups[differs]))} have different "
            "labels, so they cannot form one bag."
        )
    patients = slides.subset(np.sort(first))
    patients.update(data=slides.data.merge(groups), ids=patients.groups, unit="patient")
    return patients
