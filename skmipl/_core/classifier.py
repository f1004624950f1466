"""The public methods of a classifier, written once."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator, fitting
from skmipl._core.examples import BAGS
from skmipl._labels.groups import number_groups
from skmipl._labels.parsing import (
    WeightsError,
    discover_labels,
    for_model,
    parse_labels,
    training_columns,
)
from skmipl._labels.scores import read_verified
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import name_items, warn
from skmipl._utils.unwrap import is_multi_label
from skmipl._utils.validation import check_lengths, check_sample_weight, pair_rows
from skmipl.bags._bags import Bags
from skmipl.exceptions import FitWarning


@dataclass(frozen=True)
class TrainingSet:
    """Validated training examples, all of positive weight."""

    bags: Bags
    candidates: np.ndarray  # (n_samples, n_classes), boolean
    sample_weight: np.ndarray  # (n_samples,)
    groups: np.ndarray | None  # (n_samples,)
    grades: np.ndarray | None = None  # (n_samples, n_classes), if labels say more than yes or no
    sites: np.ndarray | None = None  # (n_samples,), as they were given
    verified: np.ndarray | None = None  # (n_samples,), boolean: the label is certainly true

    @property
    def labels(self) -> np.ndarray:
        """The grades, or else the candidates."""
        return self.candidates if self.grades is None else self.grades

    def __getitem__(self, rows: np.ndarray) -> "TrainingSet":
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return TrainingSet(*parts)


@parameters
class Classifier(ClassifierMixin, Estimator, metaclass=ABCMeta):
    """What all classifiers share, whatever their labels mean.

    Parameters
    ----------
    classes : array-like of shape (n_classes,), default=None
        Names the columns of a candidate matrix, or fixes the label space and its order.

    Other Parameters
    ----------------
    reduction : {"mean", "maxmin", "meanstd"}, default=None
        How to summarise a bag, when the examples are bags: by its mean, which is the default, its
        extremes, or its mean and standard deviation. A stacked 3-D array could also hold grey
        images, so it is read as bags only if this is given.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class of each column of the probabilities.
    n_features_in_ : int
        The number of values in one instance.
    instance_shape_ : tuple of int
        The shape of one instance.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if they came as the columns of DataFrames.
    """

    classes: Any = None

    _examples: ClassVar = BAGS
    # With metadata routing on, groups meant for a splitter also guard the inner split.
    __metadata_request__fit: ClassVar = {"groups": True}

    @abstractmethod
    def _fit(self, data: TrainingSet) -> np.ndarray:
        """Learn, and return the label weights, at any scale."""

    @abstractmethod
    def _log_proba(self, bags: Bags) -> np.ndarray:
        """Return log-probabilities of shape (n_samples, n_classes)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from examples and their candidate labels.

        Parameters
        ----------
        X : sequence of length n_samples
            The training examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            A 0/1 candidate matrix (dense, sparse or a DataFrame), label sets, or exact labels.
            Exactly one candidate of each example is true. Some classifiers also take weights
            between 0 and 1 in the matrix, and the others refuse them.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each example. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that an inner validation split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        return self._fit_all(X, y, sample_weight, groups)

    def _fit_all(self, X: Any, y: Any, *known: Any) -> Self:
        warm = self._starts_warm()
        with fitting(self, afresh=not warm):
            data = read_training_set(self, X, y, *known, warm=warm)
            weighted = data.sample_weight > 0
            learnt = self._fit(data[weighted])
            self._finish(data, _for_all_examples(self, learnt, weighted))
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._log_proba(self._read_examples(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples. The result for one does not depend on the others.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``, and rows sum to 1.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict one label for each example, from all classes.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values of ``classes_``.
        """
        best = self._choose(self.predict_log_proba(X))
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the covering rate for candidate sets, which for exact labels is accuracy.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their candidates or true labels, in any form that ``fit`` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example.

        Returns
        -------
        float
            The share of predictions that are among their example's labels. A weighted candidate
            counts with its weight, relative to the highest of its example.
        """
        y, sample_weight = pair_rows(X, y=y, sample_weight=sample_weight)
        best = self._choose(self.predict_log_proba(X))
        known = for_model(y, self), self.classes_
        candidates, _ = parse_labels(*known, skip_unknown=True, weighted=True)
        check_lengths(X=best, y=candidates)
        weight = check_sample_weight(sample_weight, len(best))
        return float(np.average(candidates[np.arange(len(best)), best], weights=weight))

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the label matrix of the training examples, boolean or graded, and the classes."""
        return discover_labels(y, classes)

    def _starts_warm(self) -> bool:
        """Tell whether this fit keeps the features and classes of the last one."""
        return False

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        """Set any further attributes, given all examples and the result of ``_fit``."""

    def _choose(self, log_proba: np.ndarray) -> np.ndarray:
        """Return the predicted column of each row."""
        return log_proba.argmax(axis=1)

    def _read_examples(self, X: Any, reset: bool = False) -> Bags:
        """Validate X, and record or check the shape of its instances."""
        if not reset:
            check_is_fitted(self)
        return self._examples.read(self, X, reset)

    def __sklearn_tags__(self) -> Tags:
        return self._examples.describe(super().__sklearn_tags__())


def read_training_set(
    model: Classifier,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    sites: Any = None,
    verified: Any = None,
    *,
    warm: bool = False,
) -> TrainingSet:
    """Validate the arguments of ``fit``, and record the features and classes on the model."""
    y, sample_weight, groups, sites, verified = pair_rows(
        X, y=y, sample_weight=sample_weight, groups=groups, sites=sites, verified=verified
    )
    try:
        bags = model._read_examples(X, reset=not warm)
        if warm:
            labels, _ = model._read_labels(for_model(y, model), model.classes_)
        else:
            labels, model.classes_ = model._read_labels(y, model.classes)
            model._column_names_ = training_columns(y, labels)
    except WeightsError as error:
        raise ValueError(
            f"{type(model).__name__} cannot learn from weighted candidates. {error} Use a "
            "classifier that can, such as MIPLClassifier or PRODENClassifier, or choose the "
            "labels yourself, as in y >= 0.5."
        ) from None
    except ValueError as error:
        if warm:
            error.add_note(
                "With warm_start=True the features and classes are those of the first fit."
            )
        raise
    if getattr(y, "shape", ())[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as "
            "exact labels; pass y.ravel() to silence this.",
            DataConversionWarning,
        )
    check_lengths(X=bags, y=labels, groups=groups, sites=sites, verified=verified)
    weight = check_sample_weight(sample_weight, len(bags))
    groups = None if groups is None else number_groups(groups)
    sites = None if sites is None else np.asarray(sites, dtype=object)
    verified = None if verified is None else read_verified(verified, labels)
    grades = None if labels.dtype == bool else labels
    data = TrainingSet(bags, labels > 0, weight, groups, grades, sites, verified)
    _check_classes_occur(model, data.candidates[weight > 0])
    return data


def _check_classes_occur(model: Classifier, candidates: np.ndarray) -> None:
    occurs = candidates.any(axis=0)
    if not occurs.any():
        raise ValueError("No training example has any label, so there is nothing to learn.")
    if occurs.sum() < 2 and (occurs.size < 2 or not is_multi_label(model)):
        raise ValueError(
            f"{type(model).__name__} needs at least two classes, but the training data has "
            f"only one class, {model.classes_[occurs].item()!r}."
        )
    if not occurs.all():
        warn(
            f"No training example has the {name_items('class', model.classes_[~occurs])} "
            "among its labels. The model keeps a column for each, but cannot learn it.",
            FitWarning,
        )


def _for_all_examples(model: Classifier, learnt: Any, weighted: np.ndarray) -> np.ndarray:
    """Check the result of ``_fit``, and add rows of zeros for the examples that it never saw."""
    label_weights = np.zeros((len(weighted), len(model.classes_)))
    if (
        np.shape(learnt) != (shape := label_weights[weighted].shape)
        or not np.isfinite(learnt).all()
    ):
        raise ValueError(
            f"{type(model).__name__}._fit must return the label weights: finite numbers of "
            f"shape {shape}."
        )
    label_weights[weighted] = learnt
    return label_weights
