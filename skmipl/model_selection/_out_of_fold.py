"""Out-of-fold probabilities."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from skmipl._labels.matching import find_columns
from skmipl._labels.parsing import parse_labels
from skmipl._labels.votes import parse_votes
from skmipl._utils.messages import name_items
from skmipl._utils.unwrap import find_holder, is_multi_label, unwrap
from skmipl._utils.validation import check_lengths, check_order, length
from skmipl.model_selection._splitters import CandidateKFold


def cross_val_proba(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    params: dict[str, Any] | None = None,
) -> np.ndarray:
    """Predict each example's probabilities with a model that was not trained on it.

    Use this instead of ``cross_val_predict(method="predict_proba")``, which re-encodes a
    candidate matrix and silently clears a class that is a candidate everywhere.

    Parameters
    ----------
    estimator : estimator
        A classifier of candidate sets, or a pipeline or search that ends in one.
    X : sequence of length n_samples
        The examples.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels. Or several true
        labels, or a wide table of votes, if that is what the estimator takes.
    groups : array-like of shape (n_samples,), default=None
        Passed to the splitter. To group the estimator's own validation split too, also
        give them in ``params``.
    cv : int, splitter or iterable of splits, default=5
        An integer means that many folds of :class:`CandidateKFold`. Every example must be
        tested exactly once.
    n_jobs : int, default=None
        The number of folds to fit in parallel.
    params : dict, default=None
        Arguments of ``fit``. Those with one entry per example are split with the data.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        Columns follow the ``classes_`` of a fit on all of ``y``. A class that a fold never
        saw has probability 0 there.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import cross_val_proba
    >>> bags = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
    >>> cross_val_proba(ELIMIPLClassifier(max_epochs=5), bags.data, bags.candidates, cv=3).shape
    (60, 3)
    """
    candidates, classes = _read_labels(estimator, y)
    check_lengths(X=X, y=candidates, groups=groups)
    check_order(**{"X": X, "y": y, "groups": groups} | (params or {}))
    X, y = indexable(X, y)
    splitter = CandidateKFold(int(cv)) if isinstance(cv, Integral) else check_cv(cv)
    splits = list(splitter.split(X, y, groups))
    if not np.array_equal(np.sort(np.concatenate([t for _, t in splits])), np.arange(length(X))):
        raise ValueError(
            "cross_val_proba needs splits that test every example exactly once, such as those "
            "of CandidateKFold."
        )
    folds = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_predict)(clone(estimator), X, y, train, test, params or {})
        for train, test in splits
    )
    proba = np.zeros(candidates.shape)
    for (_, test), (seen, fold_proba) in zip(splits, folds, strict=True):
        if (columns := find_columns(seen.tolist(), classes)).min() < 0:
            raise ValueError(
                f"A fold's model has the {name_items('class', seen)}, but y has the "
                f"{name_items('class', classes)}."
            )
        proba[np.ix_(test, columns)] = fold_proba
    return proba


def _read_labels(estimator: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Read y as the estimator will."""
    model = unwrap(estimator)[0]
    declared = getattr(model, "classes", None)
    if (crowd := find_holder(estimator, "n_rounds")) is not None and hasattr(crowd, "separator"):
        votes = parse_votes(
            y, declared if crowd.classes is None else crowd.classes, crowd.separator
        )
        return votes.counts(), votes.classes
    return parse_labels(
        y,
        declared,
        weighted=True,
        several=is_multi_label(model),
    )


def _fit_and_predict(
    estimator: Any, X: Any, y: Any, train: np.ndarray, test: np.ndarray, params: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    def for_fold(value: Any) -> Any:
        per_example = np.ndim(value) > 0 and length(value) == length(X)
        return _safe_indexing(value, train) if per_example else value

    params = {name: for_fold(value) for name, value in params.items()}
    rows = train
    try:
        estimator.fit(_safe_indexing(X, train), _safe_indexing(y, train), **params)
        rows = test
        return estimator.classes_, estimator.predict_proba(_safe_indexing(X, test))
    except ValueError as error:
        error.add_note(f"Positions count within a fold, which holds the {name_items('row', rows)}.")
        raise
