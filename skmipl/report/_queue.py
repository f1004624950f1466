"""Each training example's settled label, and its place in the review queue."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmipl._labels.parsing import for_model, parse_labels
from skmipl._utils.unwrap import find_holder, is_multi_label, unwrap
from skmipl._utils.validation import check_lengths
from skmipl.uncertainty._inputs import read_predictions
from skmipl.uncertainty._review import settle


@dataclass(frozen=True)
class Review:
    """The training labels, as the out-of-fold probabilities see them."""

    classes: np.ndarray
    labels: np.ndarray  # (n_samples, n_classes), as given
    proba: np.ndarray
    settled: np.ndarray  # (n_samples, n_classes), boolean
    confidence: np.ndarray  # (n_samples,), that the settled labels are right
    is_multi_label: bool

    @classmethod
    def of(cls, estimator: Any, y: Any, proba: Any) -> "Review":
        """Take from the estimator whatever it holds itself."""
        check_is_fitted(model := unwrap(estimator)[0])
        if proba is None:
            if (holder := find_holder(estimator, "oof_proba_")) is None:
                raise ValueError(
                    f"{type(model).__name__} keeps no out-of-fold probabilities. Pass "
                    "proba=cross_val_proba(estimator, X, y)."
                )
            proba = holder.oof_proba_
        crowd, classes = find_holder(estimator, "likelihood_"), np.asarray(estimator.classes_)
        y = for_model(y, estimator) if crowd is None else crowd.likelihood_
        if not is_multi_label(model):
            labels, proba, classes = read_predictions(y, proba, classes)
            best, confidence = settle(labels, proba)
            return cls(
                classes, labels, proba, np.eye(len(classes), dtype=bool)[best], confidence, False
            )
        labels, proba = parse_labels(y, classes, several=True)[0], np.asarray(proba, float)
        if proba.shape != labels.shape:
            raise ValueError(f"proba has shape {proba.shape}, but y has {labels.shape}.")
        settled = np.where(np.isnan(labels), proba > 0.5, labels > 0)
        return cls(
            classes, labels, proba, settled, np.where(settled, proba, 1 - proba).min(axis=1), True
        )

    @property
    def predicted(self) -> np.ndarray:
        """What the model says from the features alone, as a boolean matrix."""
        if self.is_multi_label:
            return self.proba > 0.5
        return np.eye(len(self.classes), dtype=bool)[self.proba.argmax(axis=1)]

    def table(self, ids: Any, groups: Any, sites: Any, separator: str = "; ") -> Any:
        """Return what ``review_table`` does."""
        check_lengths(y=self.labels, ids=ids, groups=groups, sites=sites)
        names = np.array(list(map(str, self.classes.tolist())), dtype=object)
        columns = {
            "id": range(len(self.labels)) if ids is None else ids,
            "label": [separator.join(names[row]) for row in self.settled],
            "review_rank": self.confidence.argsort(kind="stable").argsort() + 1,
            "confidence": self.confidence.round(4),
            "given": [separator.join(names[row > 0.05]) for row in self.labels],
            "predicted": [separator.join(names[row]) for row in self.predicted],
            "patient": groups,
            "site": sites,
        }
        import pandas

        frame = pandas.DataFrame
        return frame({name: list(values) for name, values in columns.items() if values is not None})


def review_table(
    estimator: Any,
    y: Any,
    *,
    proba: Any = None,
    ids: Any = None,
    groups: Any = None,
    sites: Any = None,
) -> Any:
    """List each training example's settled label, and how urgently it needs a second look.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, alone or inside others.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        The labels or votes that it was fitted on.
    proba : array-like of shape (n_samples, n_classes), default=None
        Out-of-fold probabilities, if the estimator has no ``oof_proba_``.
    ids, groups, sites : array-like of shape (n_samples,), default=None
        The name of each example, its patient, and where it comes from.

    Returns
    -------
    DataFrame
        A row for each example, in order. ``label`` is the settled label, ``confidence`` its chance
        of being right, and ``review_rank`` is 1 for the most doubtful. ``given`` has the
        candidates, and ``predicted`` what the features alone say. Groups are in ``patient``.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.report import review_table
    >>> y, proba = [{"a"}, {"a", "b"}], [[0.9, 0.1], [0.4, 0.6]]
    >>> model = PLKNNClassifier(n_neighbors=1).fit([[0.0], [1.0]], y)
    >>> review_table(model, y, proba=proba)[["label", "review_rank"]].to_numpy().tolist()
    [['a', 2], ['b', 1]]
    """
    return Review.of(estimator, y, proba).table(ids, groups, sites)
