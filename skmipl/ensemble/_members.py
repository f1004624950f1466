"""The members of a stack, with their models and out-of-fold scores."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from skmipl._core.classifier import TrainingSet
from skmipl._core.fold_fits import predict_out_of_fold, within_a_fold
from skmipl._core.folds import Folds
from skmipl._core.wrapper import fit_extras
from skmipl._labels.calibration import safe_log
from skmipl._utils.unwrap import has_role, unwrap
from skmipl._utils.validation import length


@dataclass(frozen=True)
class Unread:
    """Examples as they were given, since only the members know how to read them."""

    X: Any

    def __len__(self) -> int:
        return length(self.X)

    def __getitem__(self, rows: np.ndarray) -> "Unread":
        rows = np.arange(len(self))[rows]
        return self if len(rows) == len(self) else Unread(_safe_indexing(self.X, rows))


def as_given(examples: Any) -> Any:
    """Return what a member takes as X."""
    return examples.X if isinstance(examples, Unread) else examples


@dataclass(frozen=True)
class Member:
    """What a stack knows of one of its members."""

    scores: np.ndarray  # (n_samples, n_classes), logits from models that did not see the example
    fold_models: list[Any]
    models: list[Any]  # whose mean predicts new examples


def fit_member(
    name: str, estimator: Any, data: TrainingSet, folds: Folds, classes: np.ndarray, n_jobs: Any
) -> Member:
    """Fit on each fold. A network is costly and noisy, so the mean of those beats another fit."""
    X, y, estimator = as_given(data.bags), data.labels * 1, clone(estimator)
    if "classes" in (final := unwrap(estimator)[0]).get_params(deep=False):
        final.set_params(classes=classes)  # for its class weights and its errors
    is_network, weight = has_role(final, "network"), data.sample_weight
    try:
        extras = fit_extras(estimator, weight if np.ptp(weight) else None, data.groups)
        each = [_seeded(estimator, number * is_network) for number in range(len(folds))]
        proba = predict_out_of_fold(each, X, y, folds, classes, extras, n_jobs, f"Fitting {name}")
        if np.isnan(proba).any():
            raise ValueError("predict_proba must return numbers.")
        fold_models = proba.models or []
        with within_a_fold():
            models = fold_models if is_network else [estimator.fit(X, y, **extras)]
    except (ValueError, TypeError) as error:
        raise ValueError(f"The member {name!r} failed. {type(error).__name__}: {error}") from error
    return Member(safe_log(np.asarray(proba)), fold_models, models)


def _seeded(estimator: Any, number: int) -> Any:
    """Start each fold's network elsewhere, so that their errors cancel."""
    model = clone(estimator)
    if isinstance(getattr(final := unwrap(model)[0], "random_state", None), Integral):
        final.set_params(random_state=(final.random_state + number) % 2**32)
    return model
