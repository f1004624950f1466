"""Splitters that stratify on candidate sets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from skmipl._labels.groups import number_groups
from skmipl._labels.parsing import parse_labels, uniform_weights
from skmipl._labels.votes import Votes
from skmipl._tables.votes import as_votes
from skmipl._utils.rules import FRACTION, POSITIVE_INT, SEED, Rule, Seed, check_parameters, one_of
from skmipl._utils.validation import check_lengths, make_rng


def read_any_labels(y: Any, classes: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return how strongly each example belongs to each class, or NaN, and the classes."""
    if isinstance(y, Votes):
        return _by_votes(y)
    try:
        return parse_labels(y, classes, weighted=True, allow_empty=True)
    except ValueError:
        with suppress(ValueError):
            return parse_labels(y, classes, several=True)
        with suppress(ValueError):
            if (
                len(votes := as_votes(y, classes, is_strict=False)) == len(y)
                and len(votes.annotators) > 1
            ):
                return _by_votes(votes)
        raise  # the first message is the likeliest to help


def _by_votes(votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    counts = votes.counts() + 1e-9
    return counts / counts.max(axis=1, keepdims=True), votes.classes


@dataclass(frozen=True)
class _Strata:
    labels: np.ndarray  # (n_samples, n_classes)
    groups: np.ndarray | None
    by_label: bool

    @property
    def is_plain(self) -> bool:
        return self.groups is None and not self.by_label


class CandidateSplitter(BaseCrossValidator):
    """What both splitters share."""

    __metadata_request__split: ClassVar = {"groups": True}
    _rules: ClassVar = {
        "n_splits": POSITIVE_INT,
        "random_state": SEED,
        "balance": one_of("auto", "sets", "labels"),
    }

    n_splits: int
    random_state: Seed
    balance: str = "auto"

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the indices of the training and test examples.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples. Only their number is read.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            A candidate matrix, which may be weighted, label sets, or exact labels. Or several
            true labels, or a table of votes with a column for each annotator.
        groups : array-like of shape (n_samples,), default=None
            Examples of one group, such as a patient, stay on the same side of every split.

        Yields
        ------
        train, test : ndarray
            The indices of the two sides.
        """
        check_parameters(self)
        labels, _ = read_any_labels(y)
        check_lengths(X=X, y=y if hasattr(y, "iloc") else labels, groups=groups)
        groups = None if groups is None else number_groups(groups)
        is_multi_label = np.isnan(labels).any() or not labels.any(axis=1).all()
        by_label = self.balance == "labels" or (self.balance == "auto" and is_multi_label)
        strata = _Strata(np.nan_to_num(labels), groups, by_label)
        for test in self._test_masks(strata, make_rng(self.random_state)):
            yield np.flatnonzero(~test), np.flatnonzero(test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        int
            The parameter ``n_splits``.
        """
        return self.n_splits

    def _test_masks(self, strata: _Strata, rng: np.random.RandomState) -> Iterator[np.ndarray]:
        raise NotImplementedError


class CandidateKFold(CandidateSplitter):
    """Shuffled k-fold cross-validation that gives each fold its share of every candidate set.

    ``StratifiedKFold`` refuses candidate sets, and ``cv=3`` falls back to unshuffled folds,
    which mislead on sorted data. Rare candidate sets are harmless here.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    random_state : int, NumPy generator or None, default=0
        Seeds the shuffle. The fixed default lets two models be compared on the same folds.
    balance : {"auto", "sets", "labels"}, default="auto"
        Whether to spread each distinct set of labels evenly, or each label by itself, which suits
        several true labels. "auto" takes "labels" if a row is empty or has unknown entries.

    Examples
    --------
    >>> from skmipl.model_selection import CandidateKFold
    >>> y = [{"a", "b"}] * 4 + [{"b", "c"}] * 2
    >>> [int((test >= 4).sum()) for _, test in CandidateKFold(2).split(y, y)]
    [1, 1]
    """

    _rules: ClassVar = {
        "n_splits": Rule("an integer >= 2", lambda n: POSITIVE_INT.allows(n) and n >= 2)
    }

    def __init__(self, n_splits: int = 5, *, random_state: Seed = 0, balance: str = "auto") -> None:
        self.n_splits = n_splits
        self.random_state = random_state
        self.balance = balance

    def _test_masks(self, strata: _Strata, rng: np.random.RandomState) -> Iterator[np.ndarray]:
        candidates, groups = strata.labels, strata.groups
        count, unit = (
            (len(candidates), "examples") if groups is None else (max(groups) + 1, "groups")
        )
        if count < self.n_splits:
            raise ValueError(f"Cannot make n_splits={self.n_splits} folds from {count} {unit}.")
        if strata.is_plain:
            folds = np.argsort(_order_by_set(candidates, rng)) % self.n_splits
        else:
            folds = _deal_groups(strata, np.ones(self.n_splits) / self.n_splits, rng)
        return (folds == fold for fold in range(self.n_splits))


class CandidateShuffleSplit(CandidateSplitter):
    """Repeated random splits that give the test side its share of every candidate set.

    Parameters
    ----------
    n_splits : int, default=10
        The number of independent splits.
    test_size : float or int, default=0.3
        The share of the examples to test on, rounded up, or their number. With ``groups``, or
        when labels are balanced, it is met only nearly.
    random_state : int, NumPy generator or None, default=0
        Seeds the splits. The fixed default lets two models be compared on the same splits.
    balance : {"auto", "sets", "labels"}, default="auto"
        Whether to spread each distinct set of labels evenly, or each label by itself, which suits
        several true labels. "auto" takes "labels" if a row is empty or has unknown entries.

    Examples
    --------
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import CandidateShuffleSplit
    >>> bags = make_mipl_bags(n_bags=100, random_state=0)
    >>> train, test = next(CandidateShuffleSplit().split(bags.data, bags.candidates))
    >>> len(train), len(test)
    (70, 30)
    """

    _rules: ClassVar = {"test_size": FRACTION | POSITIVE_INT}

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float = 0.3,
        random_state: Seed = 0,
        balance: str = "auto",
    ) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.random_state = random_state
        self.balance = balance

    def _test_masks(self, strata: _Strata, rng: np.random.RandomState) -> Iterator[np.ndarray]:
        candidates, groups = strata.labels, strata.groups
        n, size = len(candidates), self.test_size
        n_test = int(size) if isinstance(size, Integral) else max(1, ceil(round(size * n, 9)))
        if n_test >= n:
            raise ValueError(f"Holding out {size} of {n} examples leaves none to train on.")
        if groups is not None and groups.max() == 0:
            raise ValueError("All examples are in one group; holding some out needs at least two.")
        for _ in range(self.n_splits):
            if strata.is_plain:
                evenly_spaced = (np.arange(n_test, dtype=np.int64) * n + rng.randint(n)) // n_test
                yield np.isin(np.arange(n), _order_by_set(candidates, rng)[evenly_spaced])
            else:
                yield _deal_groups(strata, np.array([n - n_test, n_test]) / n, rng) == 1


def _order_by_set(candidates: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Shuffle the examples, then bring equal candidate sets together."""
    shuffled = rng.permutation(len(candidates))
    return shuffled[np.lexsort(candidates[shuffled].T >= 0.5)]  # no two weights need be equal


def _deal_groups(strata: _Strata, shares: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Give each group, large ones first, to the part that most lacks its classes."""
    labels = strata.labels
    groups = np.arange(len(labels)) if strata.groups is None else strata.groups
    if strata.by_label or not labels.any(axis=1).all():
        labels = np.column_stack([labels, ~labels.any(axis=1)])
    counts = np.zeros((groups.max() + 1, labels.shape[1]))
    np.add.at(counts, groups, labels if strata.by_label else uniform_weights(labels))
    rarity = 1 / np.maximum(counts.sum(axis=0), 1)
    urgency = (counts * rarity).max(axis=1) if strata.by_label else counts.sum(axis=1)
    # Jitter, or groups of different sizes would give the same split for every seed.
    order = np.argsort(-urgency * rng.uniform(0.2, 1, len(counts)))
    held = np.zeros((len(shares), counts.shape[1]))
    parts = np.empty(len(counts), dtype=int)
    for dealt, group in enumerate(order):
        fill = (held + counts[group] / 2) / shares[:, None]
        cost = fill @ (counts[group] * rarity) / (counts[group] @ rarity) + fill.mean(axis=1)
        empty = ~held.any(axis=1)
        if empty.sum() >= len(order) - dealt:
            cost[~empty] = np.inf
        parts[group] = cost.argmin()
        held[parts[group]] += counts[group]
    return parts[groups]
