"""Bags with all that is known of them."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, _safe_indexing

from skmipl._labels.matrix import column_names, named_candidates
from skmipl._labels.parsing import discover_labels
from skmipl._labels.votes import Votes
from skmipl._tables.columns import FixedColumns
from skmipl._tables.legend import MISSING, Legend
from skmipl._tables.roster import Roster, read_roster
from skmipl._tables.sheet import NoRowsError
from skmipl._tables.votes import as_votes, votes_for
from skmipl._utils.ids import id_text, match_ids
from skmipl._utils.messages import name_items
from skmipl._utils.validation import check_lengths, ids_of, length, pair_rows
from skmipl.bags import Bags

_PER_BAG = "data", "ids", "candidates", "given", "target", "groups", "sites", "verified", "votes"
_OTHERS = "table", "classes", "feature_names", "name", "unit"


class Cohort(Bunch):
    """Bags with their ids, labels, patients and sites, which stay together in every subset.

    The loaders return one. What the source lacks is None.

    Parameters
    ----------
    **fields : dict
        The attributes below. :meth:`from_labels` and :meth:`from_votes` check and derive them.

    Attributes
    ----------
    data : Bags
        The bags, which know their ids.
    ids : ndarray of shape (n_bags,)
        As text, spelt as in the table of labels.
    classes : ndarray of shape (n_classes,)
        The class of each column of the matrices.
    candidates : ndarray of shape (n_bags, n_classes)
        1 for each class that a bag may have: with votes, any that got one.
    given : ndarray of shape (n_bags, n_classes)
        The labels before any correction.
    target : ndarray of shape (n_bags,) or (n_bags, n_classes)
        The labels if all are exact, or the 0/1 matrix of bags with several true labels.
    votes : Votes
        Who said what.
    verified : ndarray of shape (n_bags,)
        Whether a bag's label is certainly true, as a correction is.
    groups, sites : ndarray of shape (n_bags,)
        The patient and the hospital of each bag.
    table : DataFrame
        The other columns of the tables, with a row for each bag.
    dropped, left_out : dict
        The reason for each id that was faulty, and for each that the codes left out.
    codes : dict
        The classes that each code stands for.
    feature_names : ndarray of shape (n_features,)
        The columns of the features, if they came from tables.
    name, unit : str
        The name of the table of labels, and "slide", "patient" or "bag".

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl.datasets import Cohort
    >>> cohort = Cohort.from_labels(np.ones((2, 5, 3)), [{"a", "b"}, {"b"}], ids=["s1", "s2"])
    >>> checked = cohort.correct({"s1": "a"})
    >>> checked.y.tolist(), checked.verified.tolist(), checked.subset([1]).ids.tolist()
    ([[1, 0], [0, 1]], [True, False], ['s2'])
    """

    classes: Any
    given: Any
    target: Any
    votes: Any

    def __init__(self, **fields: Any) -> None:
        reasons: Any = {"dropped": {}, "left_out": {}, "codes": {}}
        super().__init__(**dict.fromkeys(_PER_BAG + _OTHERS) | reasons | fields)

    @property
    def kind(self) -> str | None:
        """The kind of labels: "candidates", "votes", "multi-label", or None."""
        if self.candidates is None:
            return None if self.target is None else "multi-label"
        return "candidates" if self.votes is None else "votes"

    @property
    def y(self) -> Any:
        """What ``fit`` takes: the votes, the candidates, or the matrix of true labels."""
        return next((y for y in (self.votes, self.candidates, self.target) if y is not None), None)

    @classmethod
    def from_labels(
        cls, X: Any, y: Any, *, classes: Any = None, multi_label: bool = False, **about: Any
    ) -> Self:
        """Make a cohort of bags and labels in memory.

        Parameters
        ----------
        X : sequence of length n_bags
            The bags, or a table with a row for each example.
        y : array-like of shape (n_bags, n_classes), or sequence of length n_bags, or None
            Labels in any form that a classifier takes.
        classes : array-like of shape (n_classes,), default=None
            Names the columns of a matrix, or fixes the classes and their order.
        multi_label : bool, default=False
            Whether all labels of a bag are true.
        **about : dict
            ``ids``, ``groups``, ``sites`` and ``verified``, each with an entry for each bag. The
            ids are by default those of X, or else the positions.

        Returns
        -------
        Cohort
            With everything in the order of X.
        """
        X, cohort = cls._without_labels(X, **about)
        if y is None:
            return cohort
        classes = column_names(y) if classes is None else classes
        (y,) = pair_rows(X, y=y)
        matrix, cohort.classes = discover_labels(y, classes, weighted=True, several=multi_label)
        check_lengths(X=X, y=matrix)
        return cohort._label(matrix, multi_label)

    @classmethod
    def from_votes(
        cls, X: Any, votes: Any, *, classes: Any = None, separator: str | None = ";", **about: Any
    ) -> Self:
        """Make a cohort of bags and votes.

        Parameters
        ----------
        X : sequence of length n_bags
            The bags, or a table with a row for each example.
        votes : table or path
            Votes in any form that :class:`~skmipl.crowd.CrowdClassifier` takes.
        classes : array-like of shape (n_classes,), default=None
            Fixes the classes and their order.
        separator : str or None, default=";"
            What stands between the labels in a cell.
        **about : dict
            As for :meth:`from_labels`. A verified bag must have votes for one class only.

        Returns
        -------
        Cohort
            With everything in the order of X.
        """
        X, cohort = cls._without_labels(X, **about)
        return cohort._vote(votes_for(X, votes, classes, separator))

    @classmethod
    def _without_labels(
        cls, X: Any, ids: Any = None, groups: Any = None, sites: Any = None, verified: Any = None
    ) -> tuple[Any, Self]:
        """Also return what stands for X in pairing, with no ids but the user's."""
        data, are_rows = X, len(getattr(X, "shape", ())) == 2
        if ids is not None:
            check_lengths(X=X, ids=np.asarray(ids))
            X = SimpleNamespace(ids=np.asarray(ids), shape=(length(X),))
        about = {"groups": groups, "sites": sites, "verified": verified}
        about = dict(zip(about, pair_rows(X, **about), strict=True))
        check_lengths(X=X, **about)
        own = range(length(X)) if (found := ids_of(X)) is None else found.tolist()
        ids = np.array(list(map(id_text, own)))
        if (repeated := pd.Index(ids).duplicated()).any():
            raise ValueError(f"The examples repeat the {name_items('id', ids[repeated])}.")
        if verified is not None and not np.isin(verified, (0, 1)).all():
            raise ValueError("verified must be a mask, with True or False for each example.")
        arrays = {name: np.asarray(values) for name, values in about.items() if values is not None}
        cohort = cls(data=data if are_rows else Bags(data, ids=ids), ids=ids, unit="bag", **arrays)
        cohort.verified = None if verified is None else cohort.verified.astype(bool)
        return X, cohort

    def _label(self, matrix: np.ndarray, multi_label: bool) -> Self:
        labels = named_candidates(matrix, self.classes)
        self.given = labels if self.given is None else self.given
        if multi_label:
            self.target = labels
            return self
        is_exact = (matrix > 0).sum(axis=1) == 1
        if self.verified is not None and (vague := self.verified & ~is_exact).any():
            ids = name_items("id", self.ids[vague])
            raise ValueError(f"A verified example has one label, but there are several for {ids}.")
        self.candidates, columns = labels, matrix.argmax(axis=1)
        self.target = self.classes[columns] if is_exact.all() and self.votes is None else None
        if self.votes is not None and self.verified is not None:
            self.votes = replace(self.votes, truth=np.where(self.verified, columns, -1))
        return self

    def _vote(self, votes: Votes) -> Self:
        self.votes, self.classes = replace(votes, tasks=self.ids), votes.classes
        named = votes.counts() > 0
        return self._label(named | ~named.any(axis=1, keepdims=True), multi_label=False)

    def subset(self, rows: Any) -> Self:
        """Select some bags. Nothing is read from their files.

        Parameters
        ----------
        rows : slice, mask or array-like of int
            Which, and in what order.

        Returns
        -------
        Cohort
            With the same classes.
        """
        rows = np.arange(len(self.ids))[rows]
        parts = {
            name: _safe_indexing(self[name], rows) for name in _PER_BAG if self[name] is not None
        }
        if self.table is not None:
            parts["table"] = self.table.iloc[rows].reset_index(drop=True)
        return type(self)(**{**self, **parts})

    def drop(self, reasons: Mapping[int, str]) -> Self:
        """Leave out faulty bags, and the classes that only they name.

        Parameters
        ----------
        reasons : dict
            What is wrong with each, by its row.

        Returns
        -------
        Cohort
            The other bags, with the reasons added to ``dropped``.
        """
        kept = self.subset(np.delete(np.arange(len(self.ids)), list(reasons)))
        kept.dropped = self.dropped | {str(self.ids[row]): why for row, why in reasons.items()}
        if self.kind is None or not (stay := kept._named() | ~self._named()).any() or stay.all():
            return kept
        is_multi_label = self.kind == "multi-label"
        labels = np.asarray(kept.target if is_multi_label else kept.candidates)[:, stay]
        kept.classes = self.classes[stay]
        kept.given = named_candidates(np.asarray(kept.given)[:, stay], kept.classes)
        kept.votes = None if kept.votes is None else as_votes(kept.votes, kept.classes)
        return kept._label(labels, is_multi_label)

    def _named(self) -> np.ndarray:
        """Tell which classes some bag names. An unlabelled bag names none."""
        if self.kind == "multi-label":
            return np.nansum(self.target, axis=0) > 0
        sets = np.r_[self.candidates, self.given] > 0
        voted = self.votes is not None and self.votes.counts().any(axis=0)
        return sets[~sets.all(axis=1)].any(axis=0) | voted

    def find(self, ids: Any) -> np.ndarray:
        """Look up ids, whatever their case, and with or without the ending of a file.

        Parameters
        ----------
        ids : array-like of shape (n_ids,)
            The ids.

        Returns
        -------
        ndarray of shape (n_ids,)
            The row of each, or -1.
        """
        return match_ids(np.asarray(ids, object).tolist(), self.ids.tolist())

    def correct(self, corrections: Any, *, encoding: str | None = None) -> Self:
        """Take some labels as verified. All other labels, and all votes, stay as they are.

        Parameters
        ----------
        corrections : path, DataFrame, dict, or list of those
            A table with the columns ``id`` and ``label``, as the report saves it, or a dict from
            ids to labels. Several must agree with each other.
        encoding : str, default=None
            That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.

        Returns
        -------
        Cohort
            A copy, whose ``verified`` marks those bags.
        """
        rows, labels = read_true_labels(corrections, self, "corrections", encoding)
        copy = type(self)(**self)
        matrix = np.array(self.target if self.candidates is None else self.candidates)
        verified = np.zeros(len(matrix), bool) if self.verified is None else self.verified
        copy.verified = verified.copy()
        matrix[rows], copy.verified[rows] = labels, True
        return copy._label(matrix, self.kind == "multi-label")


def read_true_labels(
    sources: Any, cohort: Cohort, what: str, encoding: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the bags that an expert has answered, and the answers as a 0/1 matrix."""
    if cohort.kind is None:
        raise ValueError(f"The {what} need a cohort with labels.")
    # A class that is also a code stands for itself here, as the report writes classes.
    own = set(map(id_text, cohort.classes.tolist()))
    codes = {code: named for code, named in cohort.codes.items() if code and code not in own}
    legend = Legend(cohort.classes, codes=codes, multi_label=cohort.kind == "multi-label")
    answers: dict[int, frozenset[str]] = {}
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        name = source if isinstance(source, str | PathLike) else f"the {what}"
        roster = _read_answers(source, legend, encoding)
        rows = cohort.find(roster.ids).tolist()
        for bag, row, meaning in zip(roster.ids.tolist(), rows, roster.meanings, strict=True):
            if roster.faults.get(bag) == MISSING:  # not yet answered
                continue
            if row < 0:
                fault = _why_absent(bag, cohort.dropped | cohort.left_out)
            elif bag in roster.faults:
                fault = roster.faults[bag].partition(". ")[0]
            elif not legend.multi_label and (isinstance(meaning, str) or len(meaning) != 1):
                fault = "it must have one true label"
            elif answers.setdefault(row, meaning) != meaning:
                fault = "it has different labels"
            else:
                continue
            raise ValueError(f"Cannot use {name} for the id {bag!r}: {fault}.")
    return np.array(list(answers), np.intp), legend.settle(list(answers.values()))[0]


def _why_absent(bag: str, reasons: dict[str, str]) -> str:
    if (place := match_ids([bag], reasons)[0]) < 0:
        return "the cohort has no such id"
    return f"it was left out, since {list(reasons.values())[place]}"


def _read_answers(source: Any, legend: Legend, encoding: str | None) -> Any:
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["id", "label"], dtype=object)
    columns = FixedColumns(group=None, site=None, votes=False, encoding=encoding)
    try:
        return read_roster(source, columns, legend)
    except NoRowsError:  # nothing has been corrected yet
        return Roster(np.array([], str), meanings=np.array([]))
