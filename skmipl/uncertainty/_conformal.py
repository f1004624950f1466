"""Prediction sets."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmipl._core.copies import glimpse
from skmipl._core.estimator import fitting
from skmipl._core.folds import CV
from skmipl._core.wrapper import Wrapper
from skmipl._labels.parsing import for_model, parse_labels, true_columns
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import warn
from skmipl._utils.unwrap import find_role
from skmipl._utils.validation import check_lengths, check_sample_weight, pair_rows
from skmipl.exceptions import ReliabilityWarning
from skmipl.model_selection import fit_out_of_fold
from skmipl.uncertainty._accounts import find_accounts
from skmipl.uncertainty._audit import check_audit_size
from skmipl.uncertainty._inputs import Predictions, read_predictions


@parameters
class ConformalClassifier(Wrapper):
    """Predict sets of classes that hold the true one with a chosen chance.

    A set has the likeliest class, and each class whose probability reaches its own threshold, so
    that a rare class is held as often as a common one. :meth:`fit` finds the thresholds from weak
    labels, by the accounts of :func:`estimate_accuracy`. :meth:`conformalize` finds them from true
    labels, which guarantees the level for examples of the same kind.

    Parameters
    ----------
    estimator : estimator
        Any classifier, pipeline or search that has ``predict_proba``.
    confidence_level : float, default=0.9
        The share of the sets that should hold the true class.
    per_class : bool, default=True
        Whether the level holds for each class, as far as its examples allow: a level of 0.9 takes
        nine. Otherwise it holds on average, with smaller sets that often lack a rare class.
    cv : int, splitter or list of (train, test), default=5
        The folds on which ``fit`` judges the estimator. A number is lowered if there are fewer
        examples or groups. An estimator that has ``oof_proba_``, such as
        :class:`~skmipl.ensemble.AutoMIPLClassifier`, is fitted only once, unless you change this.
    n_jobs : int, default=None
        The number of folds to fit at once.

    Attributes
    ----------
    estimator_ : estimator
        The fitted classifier. :func:`~skmipl.inspection.unwrap` reaches it.
    classes_ : ndarray of shape (n_classes,)
        The class of each column.
    threshold_ : ndarray of shape (n_classes,)
        The least probability with which each class joins a set.
    guaranteed_ : bool
        Whether the thresholds come from true labels, through :meth:`conformalize`.
    oof_proba_ : OutOfFold of shape (n_samples, n_classes)
        The probabilities of each training example, from models that did not see it.

    References
    ----------
    M. Sadinle, J. Lei and L. Wasserman, "Least ambiguous set-valued classifiers with bounded error
    levels", JASA 114, 2019. The thresholds from weak labels are our own.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmipl import ConformalClassifier, PLKNNClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, truth = load_iris(return_X_y=True)
    >>> model = ConformalClassifier(PLKNNClassifier())
    >>> model.fit(X[::2], make_candidates(truth[::2], random_state=0)).predict_set(X[1:2])
    array([[ True, False, False]])
    >>> model.conformalize(X[1::2], truth[1::2]).guaranteed_
    True
    """

    confidence_level: float = 0.9
    per_class: bool = True
    cv: Any = 5
    n_jobs: int | None = None

    _roles: ClassVar = {"out_of_fold"}
    _rules: ClassVar = {
        "confidence_level": rule.FRACTION,
        "per_class": rule.BOOLEAN,
        "cv": CV,
        "n_jobs": rule.N_JOBS,
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        sites: Any = None,
        verified: Any = None,
    ) -> Self:
        """Fit the estimator, and find the threshold from its out-of-fold probabilities.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples, as the estimator takes them.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their labels, in any form that the estimator takes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example, for the estimator and for the threshold.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that the folds must not divide.
        sites : array-like of shape (n_samples,), default=None
            Sites, such as hospitals. With three or more, the level is the one for a new site.
        verified : array-like of shape (n_samples,), default=None
            A mask of the labels that are certainly true.

        Returns
        -------
        self
            The fitted classifier.
        """
        with fitting(self):
            known = {"groups": groups, "sites": sites, "verified": verified}
            folds = {"cv": self.cv, "n_jobs": self.n_jobs}
            model, proba = fit_out_of_fold(
                self.estimator, X, y, sample_weight=sample_weight, **known, **folds
            )
            self._adopt(model)
            self.classes_, crowd = np.asarray(model.classes_), find_role(model, "votes")
            y, weight, verified = pair_rows(X, y=y, sample_weight=sample_weight, verified=verified)
            given = for_model(y, model) if crowd is None else crowd.likelihood_
            given = parse_labels(given, self.classes_, weighted=True)[0]
            predictions = read_predictions(given, proba, self.classes_, verified=verified)
            self._calibrate(predictions, check_sample_weight(weight, len(proba)))
            self.oof_proba_, self.guaranteed_ = proba, False
        return self

    def conformalize(self, X: Any, true_labels: Any) -> Self:
        """Set the threshold from true labels, which guarantees the level.

        If ``estimator`` was fitted before it was given, there is no need to call :meth:`fit`.

        Parameters
        ----------
        X : sequence of length n_samples
            Examples that the estimator was not trained on, drawn like those that it will meet.
        true_labels : array-like of shape (n_samples,)
            Their true labels. A level of 0.9 needs 9 in all, and 9 of a class to be guaranteed for
            that class. Some dozens keep the sets small.

        Returns
        -------
        self
            The classifier.
        """
        with fitting(self, afresh=False):
            if not hasattr(self, "estimator_"):
                check_is_fitted(self.estimator)
                self._adopt(self.estimator)
                self.classes_ = np.asarray(self.estimator.classes_)
            proba = self.predict_proba(X)
            fits: Any = (getattr(model, "oof_proba_", None) for model in (self, self.estimator_))
            if glimpse(X) in [fit.folds.data for fit in fits if getattr(fit, "folds", None)]:
                raise ValueError(
                    "X holds the examples of the fit, on which the model is too sure, so the sets "
                    "would be too small. Give conformalize examples that were held out."
                )
            (true_labels,) = pair_rows(X, true_labels=true_labels)
            truth = true_columns(for_model(true_labels, self), self.classes_)
            check_lengths(X=proba, true_labels=truth)
            check_audit_size(len(truth), self.confidence_level)
            is_true = np.eye(len(self.classes_))[truth]
            self.threshold_ = self._thresholds(proba, is_true, np.arange(len(truth)))
            self.guaranteed_ = True
        return self

    def predict_set(self, X: Any) -> np.ndarray:
        """Predict the classes that cannot be ruled out.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A boolean candidate matrix without an empty row. Columns follow ``classes_``.
        """
        return self.sets_from_proba(self.predict_proba(X))

    def sets_from_proba(self, proba: Any) -> np.ndarray:
        """Do as :meth:`predict_set`, without a second pass over the examples.

        Parameters
        ----------
        proba : array-like of shape (n_samples, n_classes)
            What ``predict_proba`` returned.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A boolean candidate matrix without an empty row.
        """
        check_is_fitted(self)
        if (proba := np.asarray(proba)).shape[1:] != self.classes_.shape:
            raise ValueError(
                f"proba has shape {proba.shape}; expected (n_samples, {len(self.classes_)})."
            )
        return proba >= np.minimum(self.threshold_, proba.max(axis=1, keepdims=True))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the score of the estimator.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their weak or true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example.

        Returns
        -------
        float
            Higher is better.
        """
        check_is_fitted(self)
        weight = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.estimator_.score(X, y, **weight)

    def _calibrate(self, known: Predictions, weight: np.ndarray) -> None:
        # A fold that never met a class says nothing about the model that has.
        rows = known.tested & (weight > 0) & (known.folds is None or ~known.folds.unseen)
        accounts = find_accounts(known := known[rows])
        if accounts.is_contradicted:
            warn(
                "The prediction sets may hold the truth less often than asked. In the labels, "
                f"{accounts.doubt}. Only true labels of held-out examples, given to conformalize "
                "in Python, guarantee the level.",
                ReliabilityWarning,
            )
        truth = accounts.average * weight[rows, None]
        self.threshold_ = self._thresholds(known.proba, truth, known.groups)

    def _thresholds(self, proba: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the threshold of each class, given the weight of each true label."""
        level, n_classes = self.confidence_level, proba.shape[1]
        n_independent = _count(truth.sum(axis=1), groups)
        common = _lower_quantile(proba.ravel(), truth.ravel(), n_independent, level)
        if not self.per_class:
            return np.full(n_classes, common)
        counts = np.array([_count(column, groups) for column in truth.T])
        own = [
            _lower_quantile(proba[:, c], truth[:, c], count, level) if count else common
            for c, count in enumerate(counts)
        ]
        is_sure = counts * (1 - level) > level - 1e-9
        # Classes of too few examples may fall short, and must not take the average with them.
        return np.array(own) if is_sure.all() else np.minimum(own, common)


def _count(weight: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent examples these weights are worth."""
    sums = np.bincount(groups, weight)
    return float(sums.sum() ** 2 / max(sums @ sums, sums.sum() * weight.max(), 1e-300))


def _lower_quantile(scores: np.ndarray, weight: np.ndarray, count: float, level: float) -> float:
    """Return the highest threshold that the true class of a new example reaches often enough."""
    below = weight[order := scores.argsort()].cumsum() / weight.sum()
    allowed = max(1 - level - level / count, (1 - level) / (count + 1) / 2) + 1e-12
    return float(scores[order[below.searchsorted(allowed, side="right")]])
