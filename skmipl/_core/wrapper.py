"""A classifier that adds to another one, which does the predicting."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator
from skmipl._labels.matching import find_columns
from skmipl._utils.declaration import parameters
from skmipl._utils.messages import name_items
from skmipl._utils.rules import Rule
from skmipl._utils.unwrap import fit_keyword, steps_of

PROBABILISTIC = Rule(
    "a classifier that has predict_proba",
    lambda value: not isinstance(value, type) and hasattr(value, "predict_proba"),
)


@parameters
class Wrapper(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """What such classifiers share. ``unwrap`` sees through them to ``estimator_``."""

    estimator: Any = field(kw_only=False)

    _roles: ClassVar = {"wrapper"}
    _rules: ClassVar = {"estimator": PROBABILISTIC}
    __metadata_request__fit: ClassVar = dict.fromkeys(["groups", "sites", "verified"], True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``, and rows sum to 1.
        """
        check_is_fitted(self)
        return proba_for(self.classes_, self.estimator_, X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict one label for each example.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values of ``classes_``.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _adopt(self, model: Any) -> None:
        """Keep a fitted model, and what it knows of its input."""
        self.estimator_, first = model, steps_of(model)[0]
        for name in "n_features_in_", "instance_shape_", "feature_names_in_":
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if PROBABILISTIC.allows(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def proba_for(classes: np.ndarray, model: Any, X: Any) -> np.ndarray:
    """Return a model's probabilities, with 0 for the classes that it never saw."""
    own, seen = model.predict_proba(X), np.asarray(model.classes_)
    if (columns := find_columns(seen.tolist(), classes)).min() < 0:
        raise ValueError(
            f"The model has the {name_items('class', seen)}, but y has the "
            f"{name_items('class', classes)}."
        )
    proba = np.zeros((len(own), len(classes)))
    proba[:, columns] = own
    return proba


def fit_extras(
    model: Any, sample_weight: Any, groups: Any, sites: Any = None, verified: Any = None
) -> dict[str, Any]:
    """Return the keywords that pass these to a model's fit. All but weights may be ignored."""
    if sample_weight is not None and fit_keyword(model, "sample_weight") is None:
        raise ValueError(f"{type(steps_of(model)[-1]).__name__} does not take sample_weight.")
    known = {"sample_weight": sample_weight, "groups": groups, "sites": sites, "verified": verified}
    return {
        keyword: value
        for name, value in known.items()
        if value is not None and (keyword := fit_keyword(model, name))
    }
