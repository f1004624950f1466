"""A fitted classifier, with probabilities from models that did not see each example."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skmipl._core.unwrap import find_holder
from skmipl._core.wrapper import fit_extras
from skmipl.model_selection import cross_val_proba


def fit_and_hold_out(
    estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any, **folds: Any
) -> tuple[Any, np.ndarray]:
    """Fit a copy. Cross-validate too, unless it has done so itself."""
    extras = fit_extras(estimator, sample_weight, groups)
    model = clone(estimator).fit(X, y, **extras)
    if (holder := find_holder(model, "oof_proba_")) is not None:
        return model, holder.oof_proba_
    return model, cross_val_proba(estimator, X, y, groups=groups, params=extras, **folds)
