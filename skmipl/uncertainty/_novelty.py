"""Bags unlike those that a model was trained on."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator, fitting
from skmipl._core.examples import BAGS, ROWS, kind_of
from skmipl._core.folds import find_units
from skmipl._core.wrapper import PROBABILISTIC
from skmipl._labels.groups import number_groups
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl._utils.validation import check_lengths, pair_rows
from skmipl.bags._bags import Bags
from skmipl.model_selection import CandidateKFold, fit_out_of_fold
from skmipl.uncertainty import _distances as distances


@parameters
class NoveltyDetector(OutlierMixin, Estimator):
    """Flag bags that are unlike the training bags, on which no prediction should be trusted.

    Probabilities cannot do this, since a classifier may be certain about pure noise. A bag is novel
    if its summary lies further from its neighbours than they do from theirs, or if its instances
    lie far from those seen in training. Both are measured against held-out training bags.

    It keeps no training bag and no instance, only a few hundred prototypes, each the mean of three
    from different groups. So its time is linear in the number of bags.

    Parameters
    ----------
    contamination : float, default=0.05
        The share of ordinary bags that are flagged too.
    n_neighbors : int, default=5
        The number of prototypes that each bag is compared with.
    estimator : estimator, default=None
        A classifier to fit on ``y``. Its hesitation then counts as well, which helps to find
        classes that the training set lacked.

    Attributes
    ----------
    offset_ : float
        Bags whose ``score_samples`` is lower are flagged.
    oof_scores_ : ndarray of shape (n_samples,)
        The score of each training bag, as judged without it and its group.
    estimator_ : estimator or None
        The fitted classifier.
    n_features_in_ : int
        The number of values in one instance.
    instance_shape_ : tuple of int
        The shape of one instance.

    References
    ----------
    Our own. Comparing a distance with those of the neighbours follows M. Breunig, H.-P. Kriegel,
    R. Ng and J. Sander, "LOF: identifying density-based local outliers", SIGMOD 2000.

    Examples
    --------
    >>> from skmipl import NoveltyDetector
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=100, random_state=0).data
    >>> NoveltyDetector().fit(bags[1:]).predict([bags[0], bags[0] + 10])
    array([ 1, -1])
    """

    contamination: float = 0.05
    n_neighbors: int = 5
    estimator: Any = None

    _rules: ClassVar = {
        "contamination": rule.FRACTION,
        "n_neighbors": rule.POSITIVE_INT,
        "estimator": PROBABILISTIC | rule.NONE,
    }

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn what ordinary bags look like.

        Parameters
        ----------
        X : Bags, sequence of bags, or array-like of shape (n_samples, n_features)
            The training examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their labels, for ``estimator``. Without one, they are ignored.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients. Pass them, or bags of new patients are flagged too often.

        Returns
        -------
        self
            The fitted detector.
        """
        with fitting(self):
            self._kind_ = kind_of(X)
            bags = self._read(X, reset=True)
            (groups,) = pair_rows(X, groups=groups)
            check_lengths(X=X, groups=groups)
            units = np.arange(len(bags)) if groups is None else number_groups(groups)
            if (count := units.max() + 1) < 5:
                what = "samples" if groups is None else "groups"
                raise ValueError(f"NoveltyDetector needs at least 5 {what}; got n_{what}={count}.")
            merged = find_units(bags, units)  # copies must not vouch for each other
            if merged.max() >= 4:
                units = merged
            self._sample_, sources = distances.map_instances(bags, units)
            summaries, strangeness = distances.measure(self._sample_, bags, (units, sources))
            apart = np.empty(len(bags))
            for train, test in CandidateKFold().split(units, np.zeros(len(units), int), units):
                chart = distances.map_summaries(summaries[train], units[train], self.n_neighbors)
                apart[test] = distances.isolation(chart, summaries[test], self.n_neighbors)
            self._chart_ = distances.map_summaries(summaries, units, self.n_neighbors)
            signs = [apart, strangeness]
            self.estimator_ = None
            if self.estimator is not None:
                self.estimator_, proba = fit_out_of_fold(self.estimator, X, y, groups=groups)
                signs.append(-proba.max(axis=1))
            self._usual_ = np.sort(signs, axis=1)
            self.oof_scores_ = self._combine(signs)
            self.offset_ = float(np.quantile(self.oof_scores_, self.contamination))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Say how ordinary each bag is.

        Parameters
        ----------
        X : sequence of length n_samples
            New examples. For those that it was fitted on, see ``oof_scores_``.

        Returns
        -------
        ndarray of shape (n_samples,)
            About 0 for a typical bag, and lower for a more novel one.
        """
        check_is_fitted(self)
        summaries, strangeness = distances.measure(self._sample_, self._read(X, reset=False))
        signs = [distances.isolation(self._chart_, summaries, self.n_neighbors), strangeness]
        if self.estimator_ is not None:
            signs.append(-self.estimator_.predict_proba(X).max(axis=1))
        return self._combine(signs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return ``score_samples`` less ``offset_``.

        Parameters
        ----------
        X : sequence of length n_samples
            New examples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Negative for novel bags.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Flag the novel bags.

        Parameters
        ----------
        X : sequence of length n_samples
            New examples.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for a novel bag, and 1 for an ordinary one.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit, and flag the training bags that are least like the others.

        Parameters
        ----------
        X, y, groups : object
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 or 1, by ``oof_scores_``, since each bag would otherwise be its own neighbour.
        """
        return np.where(self.fit(X, y, groups).oof_scores_ < self.offset_, -1, 1)

    def _read(self, X: Any, reset: bool) -> Bags:
        return (BAGS if self._kind_ == "bags" else ROWS).read(self, X, reset)

    def _combine(self, signs: list[np.ndarray]) -> np.ndarray:
        """Put the signs on one scale. Instances decide only when they are far out."""
        middle, high = np.quantile(self._usual_[:2], [0.5, 0.84], axis=1)[..., None]
        whole, parts = (np.array(signs[:2]) - middle) / np.maximum(high - middle, 0.01)
        if len(signs) > 2:  # probabilities pile up near 1, so only their ranks compare
            usual = self._usual_[2]
            rank = (usual.searchsorted(signs[2]) + usual.searchsorted(signs[2], "right") + 1) / 2
            whole = (whole + ndtri(rank / (len(usual) + 1))) / np.sqrt(2)
        return -np.maximum(whole, 2 * (parts - 1))

    def __sklearn_tags__(self) -> Tags:
        return ROWS.describe(super().__sklearn_tags__())
