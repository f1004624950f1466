"""The one judge of folds: nothing that is tested may have been trained on, nor may its source."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skmipl._core.copies import glimpse, number_copies
from skmipl._core.splitters import CandidateKFold, CandidateSplitter, read_any_labels
from skmipl._labels.groups import number_groups
from skmipl._labels.parsing import is_blank
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items
from skmipl._utils.validation import check_lengths, pair_rows

Fold = tuple[np.ndarray, np.ndarray]
FEWEST_SITES = 3  # with two, each model would learn from a single site


@dataclass(frozen=True, eq=False)
class Folds:
    """A sequence of ``(train, test)`` rows that :func:`make_folds` has checked. Pass it as ``cv``.

    Parameters
    ----------
    splits : list of (ndarray, ndarray)
        The training and test rows. No row is tested twice.
    units : ndarray of shape (n_samples,)
        A number that all examples of one group share, and so do identical examples.
    groups : ndarray of shape (n_samples,) or None
        The number of each example's group, if groups were given.
    sites : ndarray of shape (n_samples,) or None
        The site of each example, if sites were given.
    unseen : ndarray of shape (n_samples,)
        Whether an example was tested by a model that had met none of its candidates.
    n_withheld : int
        How many examples left a training part, because their unit was in its test part.
    notes : tuple of str
        What a reader of figures from these folds should know.
    data : str
        A hash of the examples, from which they cannot be recovered.

    Examples
    --------
    >>> from skmipl.model_selection import make_folds
    >>> X, y, sites = [[0.1 * n, n] for n in range(6)], list("ababab"), list("xxyyzz")
    >>> folds = make_folds(5, X, y, sites=sites)
    >>> len(folds), folds.by_site, folds.keeps_whole(y)
    (3, True, False)
    """

    splits: list[Fold] = field(repr=False)
    units: np.ndarray = field(repr=False)
    groups: np.ndarray | None = field(repr=False)
    sites: np.ndarray | None = field(repr=False)
    unseen: np.ndarray = field(repr=False)
    n_withheld: int
    notes: tuple[str, ...]
    data: str

    @property
    def fold(self) -> np.ndarray:
        """The number of the fold that tests each example, or -1, of shape ``(n_samples,)``."""
        fold = np.full(len(self.units), -1)
        for number, (_, test) in enumerate(self):
            fold[test] = number
        return fold

    @property
    def by_site(self) -> bool:
        """Whether every example is tested by a model that never saw its site."""
        return self.sites is not None and speaks_for_new(self, self.sites)

    def keeps_whole(self, groups: Any) -> bool:
        """Tell whether no group is on both sides of a fold.

        Parameters
        ----------
        groups : array-like of shape (n_samples,)
            The patient, site or other source of each example.

        Returns
        -------
        bool
            Whether the folds say how a model does on a new one.
        """
        check_lengths(folds=self.units, groups=groups)
        return not len(_divided(self.splits, number_groups(groups)))

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator[Fold]:
        return iter(self.splits)

    def __getitem__(self, number: int) -> Fold:
        return self.splits[number]


CV = rule.FOLDS | rule.instance_of(Folds, "the result of make_folds")


def make_folds(
    cv: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sites: Any = None,
    classes: Any = None,
    published: bool = False,
    multi_label: bool = False,
    random_state: rule.Seed = 0,
) -> Folds:
    """Make folds, or check given ones, so that no test is easier than a new example would be.

    Groups stay whole, and so do sites where there are at least three. An example leaves a training
    part if an identical one is tested, or if its group is tested at another site.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test)
        A number of folds, which is lowered if there are fewer examples, groups or sites. Or folds
        that test every example once. They are refused if they divide a group.
    X : sequence of length n_samples
        The examples.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        Their labels or votes, in any form.
    groups : array-like of shape (n_samples,), default=None
        The source of each example, such as its patient.
    sites : array-like of shape (n_samples,), default=None
        Where each example was made, such as its hospital. Blanks count as one further site.
    classes : array-like of shape (n_classes,), default=None
        Names the columns of a candidate matrix, for the messages.
    published : bool, default=False
        Take the splits as a paper gives them. They need not test every example, and of several
        that test one, the first counts. A tested group leaves the training part.
    multi_label : bool, default=False
        Whether all labels of an example are true. Each label is then spread evenly by itself.
    random_state : int, NumPy generator or None, default=0
        Seeds the folds, if ``cv`` is a number.

    Returns
    -------
    Folds
        The folds, with what is known of them.

    Examples
    --------
    >>> from skmipl.model_selection import make_folds
    >>> X, y = [[0.1 * n, n] for n in range(6)], list("ababab")
    >>> split = [0, 1, 2, 3], [4, 5]
    >>> folds = make_folds([split], X, y, groups=[1, 2, 3, 4, 4, 5], published=True)
    >>> folds[0][0].tolist(), folds.n_withheld, folds.fold.tolist()
    ([0, 1, 2], 1, [-1, -1, -1, -1, 0, 0])
    """
    y, groups, sites = pair_rows(X, y=y, groups=groups, sites=sites)
    labels, classes = read_any_labels(y, classes)
    check_lengths(X=X, y=y if hasattr(y, "iloc") else labels, groups=groups, sites=sites)
    patients = None if groups is None else number_groups(groups)
    names = None if sites is None else name_sites(sites)
    n_sites = count_sites(names)
    units = find_units(X, patients)
    if isinstance(cv, Integral | CandidateSplitter):
        blocks = kept_whole(units, names)
        if isinstance(cv, Integral):
            CV.check("cv", cv, "this call")
            balance = "labels" if multi_label else "auto"
            count = min(int(cv), _count(blocks, patients is not None))
            cv = CandidateKFold(count, random_state=random_state, balance=balance)
        is_plain = patients is None and blocks is units and blocks.max() + 1 == len(blocks)
        given = list(cv.split(labels, labels, None if is_plain else blocks))
    else:
        given = _given(cv, X, labels, groups)
        refuse_leaks(given, len(labels), None if published else patients)
    splits, withheld = _kept_apart(_tested_once(given, len(labels), published), units)
    named = np.nan_to_num(labels) > 0.01
    source = "group" if patients is not None else "example"
    source = "site" if names is not None and speaks_for_new(splits, names) else source
    several = multi_label or not named.any(axis=1).all() or np.isnan(labels).any()
    unseen, notes = _check_classes(splits, named, classes, source, several)
    if n_sites and source != "site":
        notes.append(_ABOUT_SITES[min(n_sites, FEWEST_SITES) - 1])
    return Folds(splits, units, patients, names, unseen, withheld, tuple(notes), glimpse(X))


def name_sites(sites: Any) -> np.ndarray:
    """Return each example's site as text, in the spelling that comes first, or "" if unknown."""
    if (given := np.asarray(sites, dtype=object)).ndim != 1:
        raise ValueError(f"sites has shape {given.shape}; expected one site per example.")
    names, is_known = np.full(len(given), "", object), ~np.array(list(map(is_blank, given)), bool)
    numbers = number_groups(given[is_known])
    _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
    names[is_known] = given[is_known][first[which]]
    return names.astype(str)


def count_sites(names: np.ndarray | None) -> int:
    """Count the known sites in the result of ``name_sites``."""
    return 0 if names is None else len({*names} - {""})


def number_sites(names: np.ndarray) -> np.ndarray:
    """Give the sites numbers from 0, in order of appearance. The unknown ones share one."""
    _, first, which = np.unique(names, return_index=True, return_inverse=True)
    return first.argsort().argsort()[which]


def kept_whole(units: np.ndarray, sites: np.ndarray | None) -> np.ndarray:
    """Return what a splitter must not divide: the sites if there are enough, or else the units."""
    return units if sites is None or len({*sites} - {""}) < FEWEST_SITES else number_sites(sites)


def without_tested(splits: Iterable[Fold], units: np.ndarray) -> list[Fold]:
    """Take the groups and the copies of the test examples out of each training part."""
    kept = [(train[~np.isin(units[train], units[test])], test) for train, test in splits]
    for number, (train, _) in enumerate(kept, 1):
        if not len(train):
            raise ValueError(
                f"Fold {number} has nothing to train on, once the groups and the copies of its "
                "test examples are left out."
            )
    return kept


def speaks_for_new(splits: Iterable[Fold], sites: np.ndarray) -> bool:
    """Tell whether there are several named sites, and none is on both sides of a split."""
    return count_sites(sites) > 1 and not len(_divided(splits, sites))


_ABOUT_SITES = (
    "All examples come from one site, so nothing shows how the model does elsewhere.",
    "There are only two sites, too few to hold one out. Expect worse results at a new site.",
    "The folds train and test on the same sites. Expect worse results at a new site.",
)


def find_units(X: Any, groups: np.ndarray | None) -> np.ndarray:
    """Give one number to all examples that are linked by a numbered group or by being identical."""
    copies = number_copies(X)
    if groups is None:
        return copies
    size = 2 * len(groups)
    links = sparse.coo_array((np.ones(len(groups)), (groups, len(groups) + copies)), (size, size))
    return connected_components(links, directed=False)[1][groups].astype(np.int64)


def _count(blocks: np.ndarray, has_groups: bool) -> int:
    if not blocks.any():
        what = "groups" if has_groups else "examples"
        raise ValueError(
            f"Cross-validation needs at least two {what}, to judge a model on one that it has not "
            f"seen. Identical examples count as one. Got n_samples={len(blocks)}, all from one."
        )
    return int(blocks.max()) + 1


def _given(cv: Any, X: Any, labels: np.ndarray, groups: Any) -> list[Fold]:
    """Read what another splitter gives as row numbers."""
    if hasattr(cv, "split"):
        # scikit-learn stratifies only on one label each.
        is_sets = labels.dtype == bool and labels.sum() != len(labels)
        cv = cv.split(X, labels if is_sets else labels.argmax(axis=1), groups)
    rows, pairs = np.arange(len(labels)), list(cv)
    with suppress(IndexError, TypeError, ValueError):
        return [(rows[_index(train)], rows[_index(test)]) for train, test in pairs]
    raise ValueError(
        f"cv must hold pairs of training and test rows, numbered from 0 to {len(rows) - 1}."
    )


def _index(rows: Any) -> np.ndarray:
    return np.asarray(rows) if len(rows) else np.arange(0)


def _divided(splits: Iterable[Fold], groups: np.ndarray) -> np.ndarray:
    """List the examples that are trained on while another of their group is tested."""
    found = [train[np.isin(groups[train], groups[test])] for train, test in splits]
    return np.unique(np.concatenate([np.arange(0), *found]))


def refuse_leaks(splits: list[Fold], n_samples: int, groups: np.ndarray | None) -> None:
    """Raise if an example or a group is on both sides of a split."""
    if len(both := _divided(splits, np.arange(n_samples))):
        raise ValueError(
            f"cv trains on examples that it tests: its sides overlap in {name_items('row', both)}."
        )
    if groups is not None and len(both := _divided(splits, groups)):
        raise ValueError(
            f"cv divides a group: it trains on {name_items('example', both)} and tests others of "
            "the same group. Give a number of folds, or CandidateKFold."
        )


def _tested_once(splits: list[Fold], n_samples: int, published: bool) -> list[Fold]:
    tested = np.concatenate([np.arange(0), *(test for _, test in splits)])
    if not published and not np.array_equal(np.sort(tested), np.arange(n_samples)):
        raise ValueError(
            "cv must test every example of positive weight exactly once, as CandidateKFold does. "
            "For other splits, see make_folds(published=True)."
        )
    if not len(tested):
        raise ValueError("cv tests no example.")
    return splits


def _kept_apart(splits: list[Fold], units: np.ndarray) -> tuple[list[Fold], int]:
    """Take what is tested out of the training parts, and leave each example its first test."""
    kept, is_tested = [], np.zeros(len(units), bool)
    for train, test in without_tested(splits, units):
        if len(test := test[~is_tested[test]]):
            kept.append((train, test))
        is_tested[test] = True
    return kept, len(_divided(splits, units))


def _check_classes(
    splits: list[Fold], named: np.ndarray, classes: np.ndarray, source: str, several: bool
) -> tuple[np.ndarray, list[str]]:
    """Find the classes that a fold tests without having trained on them."""
    unseen, lone = np.zeros(len(named), bool), np.zeros(len(classes), bool)
    for train, test in splits:
        met = named[train].any(axis=0)
        lone |= (lost := named[test].any(axis=0) & ~met)
        unseen[test] = named[test].any(axis=1) & ~named[test][:, met].any(axis=1)
        if lost.any() and met.sum() < 2 and not several:
            remedy = ", or leave out the sites if a new site is of no interest" * (source == "site")
            raise ValueError(
                f"Every {source} with the {name_items('class', classes[lost])} is in one fold, "
                f"which leaves only one class to train on. A class needs at least two {source}s, "
                f"one to learn from and one to test. Add some{remedy}."
            )
    note = (
        f"Every {source} with the {name_items('class', classes[lone])} is in one fold, so no model "
        f"could both learn it and be tested on it. It counts as missed; judging it takes another "
        f"{source}."
    )
    return unseen, [note] * bool(lone.any())
