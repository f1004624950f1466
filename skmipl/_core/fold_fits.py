"""The one route to probabilities from models that did not see the example."""

import warnings
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from skmipl._core.folds import Folds
from skmipl._core.out_of_fold import OutOfFold
from skmipl._core.wrapper import proba_for
from skmipl._utils.messages import name_items
from skmipl._utils.parallel import run_each
from skmipl._utils.validation import length
from skmipl.exceptions import FitWarning


def within_a_fold() -> AbstractContextManager:
    """Keep quiet about what a part of the examples lacks. The fit on all of them says that."""
    return warnings.catch_warnings(action="ignore", category=FitWarning)


def predict_out_of_fold(
    estimator: Any,
    X: Any,
    y: Any,
    folds: Folds,
    classes: np.ndarray,
    params: dict[str, Any],
    n_jobs: int | None,
    title: str = "Cross-validating",
) -> OutOfFold:
    """Fit a copy on each fold, or one of a list. ``params`` with an entry per example are split."""
    shared = *indexable(X), y, params
    proba, models = np.full((length(X), len(classes)), np.nan), [None] * len(folds)
    each = estimator if isinstance(estimator, list) else [estimator] * len(folds)
    calls = [(clone(own), fold, classes) for own, fold in zip(each, folds, strict=True)]
    for number, result in run_each(_fit_and_predict, [shared] * len(folds), calls, n_jobs, title):
        if isinstance(result, Exception):
            raise RuntimeError(f"The worker of fold {number + 1} died: {result}") from result
        models[number], proba[folds[number][1]] = result
    return OutOfFold(proba, folds, models)


def _fit_and_predict(shared: tuple, model: Any, fold: tuple, classes: np.ndarray) -> tuple:
    (X, y, params), (train, test) = shared, fold

    def for_fold(value: Any) -> Any:
        per_example = np.ndim(value) > 0 and length(value) == length(X)
        return _safe_indexing(value, train) if per_example else value

    rows = train
    try:
        with within_a_fold():
            own = {name: for_fold(value) for name, value in params.items()}
            model.fit(_safe_indexing(X, train), _safe_indexing(*indexable(y), train), **own)
        rows = test
        return model, proba_for(classes, model, _safe_indexing(X, test))
    except ValueError as error:
        error.add_note(f"Positions count within a fold, which holds the {name_items('row', rows)}.")
        raise
