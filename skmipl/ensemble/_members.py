"""Fit the members of a stack on its folds, through joblib."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from skmipl._core.classifier import TrainingSet
from skmipl._core.examples import ROWS_OR_REDUCED_BAGS, kind_of
from skmipl._core.wrapper import fit_extras
from skmipl._utils.blending import safe_log
from skmipl._utils.parallel import run_each
from skmipl._utils.unwrap import fit_keyword, has_role, unwrap
from skmipl._utils.validation import length
from skmipl.bags import Bags
from skmipl.bags._rows import reduce_bags

Fold = tuple[np.ndarray, np.ndarray]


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


@dataclass
class Member:
    """An estimator, the models that will predict for it, and its out-of-fold scores."""

    name: str
    estimator: Any
    scores: np.ndarray  # (n_samples, n_classes)
    models: dict[int, Any] = field(default_factory=dict)  # by the number of the fold

    @property
    def is_network(self) -> bool:
        """Whether it is costly and noisy, so that the mean of its folds beats another fit."""
        return has_role(unwrap(self.estimator)[0], "network")


def scores_of(model: Any, X: Any) -> np.ndarray:
    """Return a model's log-probabilities, kept finite."""
    return safe_log(model.predict_proba(X))


def fit_members(
    jobs: Sequence[tuple[Member, int]], data: TrainingSet, folds: list[Fold], n_jobs: int | None
) -> None:
    """Fit members on the numbered folds. The number after the last stands for all examples."""
    everything = np.arange(len(data.bags)), np.arange(0)
    views = {
        id(member): _for_folds(member, data) for member in {id(m): m for m, _ in jobs}.values()
    }
    inputs = [data if number == len(folds) else views[id(member)] for member, number in jobs]
    calls = [(_seeded(m.estimator, n), m.name, *[*folds, everything][n]) for m, n in jobs]
    for index, result in run_each(_fit_one, inputs, calls, n_jobs):
        member, number = jobs[index]
        if isinstance(result, Exception):
            raise RuntimeError(f"The worker that fitted {member.name!r} died: {result}") from result
        model, member.scores[calls[index][-1]] = result
        if member.is_network or number == len(folds):
            member.models[number] = model


def _for_folds(member: Member, data: TrainingSet) -> TrainingSet:
    """Reduce the bags once for a member that would do so in each of its throwaway fits."""
    X, estimator = as_given(data.bags), member.estimator
    reduces = getattr(estimator, "_examples", None) is ROWS_OR_REDUCED_BAGS
    stacked = getattr(X, "ndim", None) == 3  # it may be grey images
    if member.is_network or not reduces or stacked or kind_of(X) != "bags":
        return data
    return replace(data, bags=Unread(reduce_bags(Bags(X), estimator.reduction or "mean")))  # type: ignore[arg-type]


def _seeded(estimator: Any, number: int) -> Any:
    """Start each fold's network elsewhere, so that their errors cancel."""
    model = clone(estimator)
    final = unwrap(model)[0]
    if has_role(final, "network") and isinstance(getattr(final, "random_state", None), Integral):
        final.set_params(random_state=(final.random_state + number) % 2**32)
    return model


def _fit_one(
    data: TrainingSet, model: Any, name: str, train: np.ndarray, test: np.ndarray
) -> tuple[Any, np.ndarray]:
    part = data[train]
    weight = part.sample_weight if np.ptp(part.sample_weight) else None
    if weight is not None and fit_keyword(model, "sample_weight") is None:
        raise ValueError(f"The member {name!r} does not take sample_weight.")
    extras = fit_extras(model, weight, part.groups)
    try:
        with warnings.catch_warnings():
            # The stack itself says these things, of all the examples.
            warnings.filterwarnings("ignore", "No training example has|.* has learnt nothing")
            model.fit(as_given(part.bags), part.labels * 1, **extras)
        shape = len(test), data.labels.shape[1]
        scores = scores_of(model, as_given(data.bags[test])) if len(test) else np.zeros(shape)
        if np.shape(scores) != shape or np.isnan(scores).any():
            raise ValueError(f"predict_proba must return numbers of shape {shape}.")
    except Exception as error:
        where = f"a fold of {len(train)} examples" if len(test) else "all examples"
        raise ValueError(
            f"The member {name!r} failed on {where}. {type(error).__name__}: {error}"
        ) from error
    return model, scores
