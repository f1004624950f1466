"""The public methods of a classifier, written once."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from skmipl._declaration import parameters
from skmipl._estimator import BagEstimator
from skmipl._labels import discover_labels, for_model, parse_labels, training_columns
from skmipl._messages import name_items, warn
from skmipl._validation import check_lengths, check_order, check_sample_weight, number_groups
from skmipl.bags._bags import Bags, check_finite


@dataclass(frozen=True)
class TrainingSet:
    """Validated training examples, all of positive weight."""

    bags: Bags
    candidates: np.ndarray  # (n_samples, n_classes), boolean
    sample_weight: np.ndarray  # (n_samples,)
    groups: np.ndarray | None  # (n_samples,)

    def __getitem__(self, rows: np.ndarray) -> "TrainingSet":
        groups = None if self.groups is None else self.groups[rows]
        return TrainingSet(self.bags[rows], self.candidates[rows], self.sample_weight[rows], groups)


@parameters
class Classifier(ClassifierMixin, BagEstimator, metaclass=ABCMeta):
    """What all classifiers share, whatever their labels mean.

    Parameters
    ----------
    classes : array-like of shape (n_classes,), default=None
        Names the columns of a candidate matrix, or fixes the label space and its order.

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

    # With metadata routing on, groups meant for a splitter also guard the inner split.
    __metadata_request__fit: ClassVar = {"groups": True}

    @abstractmethod
    def _fit(self, data: TrainingSet) -> np.ndarray:
        """Learn, and return label weights of any scale; a row of zeros where there are none."""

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
            Exactly one candidate of each example is true.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each example. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that an inner validation split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        with self._fitting():
            bags = self._read_examples(X, reset=True)
            candidates, self.classes_ = self._read_labels(y)
            self._column_names_ = training_columns(y, candidates)
            if getattr(y, "shape", ())[1:] == (1,):
                warn(
                    "A column-vector y was passed when a 1d array was expected. It is read as "
                    "exact labels; pass y.ravel() to silence this.",
                    DataConversionWarning,
                )
            check_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
            check_lengths(X=bags, y=candidates, groups=groups)
            weight = check_sample_weight(sample_weight, len(bags))
            groups = None if groups is None else number_groups(groups)
            self._check_classes_occur(candidates[weight > 0])

            label_weights = np.zeros(candidates.shape)
            data = TrainingSet(bags, candidates, weight, groups)
            learnt, shape = self._fit(data[weight > 0]), candidates[weight > 0].shape
            if np.shape(learnt) != shape or not np.isfinite(learnt).all():
                raise ValueError(
                    f"{type(self).__name__}._fit must return the label weights: finite numbers of "
                    f"shape {shape}."
                )
            label_weights[weight > 0] = learnt
            self._finish(data, label_weights)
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
            The share of predictions that are among their example's labels.
        """
        best = self._choose(self.predict_log_proba(X))
        candidates, _ = parse_labels(for_model(y, self), self.classes_, skip_unknown=True)
        check_order(X=X, y=y, sample_weight=sample_weight)
        check_lengths(X=best, y=candidates)
        weight = check_sample_weight(sample_weight, len(best))
        return float(np.average(candidates[np.arange(len(best)), best], weights=weight))

    def _read_labels(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the boolean label matrix of the training examples, and the classes."""
        return discover_labels(y, self.classes)

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        """Set any further attributes, given all examples and the result of ``_fit``."""

    def _choose(self, log_proba: np.ndarray) -> np.ndarray:
        """Return the predicted column of each row."""
        return log_proba.argmax(axis=1)

    def _read_examples(self, X: Any, reset: bool = False) -> Bags:
        """Validate X, and record or check the shape of its instances."""
        if not reset:
            check_is_fitted(self)
        bags = Bags(X)
        if not len(bags):
            raise ValueError("X holds no bags; at least one is needed.")
        self._check_instances(bags, reset)
        if bags.is_lazy and not reset:
            return bags._reading(finite=True)  # saves a pass over the files
        check_finite(bags)
        return bags

    def _check_classes_occur(self, candidates: np.ndarray) -> None:
        occurs = candidates.any(axis=0)
        if occurs.sum() < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least two classes, but the training data has "
                f"only one class, {self.classes_[occurs].item()!r}."
            )
        if not occurs.all():
            warn(
                f"No training example has the {name_items('class', self.classes_[~occurs])} "
                "among its labels. The model keeps a column for each, but cannot learn it."
            )
