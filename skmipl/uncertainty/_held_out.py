"""A fitted classifier, with probabilities from models that did not see each example."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skmipl._core.wrapper import fit_extras
from skmipl._utils.validation import length
from skmipl.model_selection import cross_val_proba


def fit_and_hold_out(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    cv: Any = 5,
    n_jobs: int | None = None,
) -> tuple[Any, np.ndarray]:
    """Fit a copy. Cross-validate too, unless it has done so itself."""
    extras = fit_extras(estimator, sample_weight, groups)
    model = clone(estimator).fit(X, y, **extras)
    # In a pipeline, the earlier steps would have seen every fold.
    if "oof_proba_" in vars(model) and isinstance(cv, int) and cv == 5:
        return model, model.oof_proba_
    if isinstance(cv, int):  # no more folds than a split can fill
        cv = min(cv, max(2, length(X) if groups is None else len(set(groups))))
    folds = {"groups": groups, "cv": cv, "n_jobs": n_jobs}
    return model, cross_val_proba(estimator, X, y, params=extras, **folds)
