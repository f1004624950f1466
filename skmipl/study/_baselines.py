"""Two simpler models on the same folds, which show what the method and the weak labels bought."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skmipl._core.fold_fits import within_a_fold
from skmipl._core.wrapper import fit_extras, proba_for
from skmipl._utils.parallel import run_each
from skmipl.bags._summaries import reduce_bags
from skmipl.datasets import Cohort
from skmipl.model_selection import Folds, OutOfFold


def logistic_regression(cohort: Cohort, folds: Folds, balanced: bool) -> OutOfFold:
    """Regress on the mean of each bag, which counts equally for each of its candidates."""
    means = np.asarray(reduce_bags(cohort.data, "mean"), float).reshape(len(cohort.data), -1)
    shares = label_shares(cohort)
    proba = np.where(folds.fold[:, None] < 0, np.nan, np.zeros(shares.shape))
    for train, test in folds:
        table, (rows, columns) = StandardScaler().fit(means[train]), np.nonzero(shares[train])
        weight = shares[train][rows, columns]
        if balanced:
            weight = weight / np.bincount(columns, weight)[columns]
        model = LogisticRegression(max_iter=1000, tol=1e-3).fit(
            table.transform(means[train])[rows], columns, weight * len(train) / weight.sum()
        )
        proba[np.ix_(test, model.classes_)] = model.predict_proba(table.transform(means[test]))
    return OutOfFold(proba, folds)


def label_shares(cohort: Cohort) -> np.ndarray:
    """Share each bag out among its candidates, or by its votes."""
    named = cohort.votes.counts() if cohort.kind == "votes" else cohort.candidates
    return named / np.maximum(named.sum(axis=1, keepdims=True), 1e-9)


def exact_labels_only(
    estimator: Any, cohort: Cohort, folds: Folds, weight: Any, n_jobs: int | None
) -> OutOfFold | None:
    """Train on the bags that name one class, and test on all. None if they are too few."""
    is_exact = (cohort.candidates > 0).sum(axis=1) == 1
    parts = [(train[is_exact[train]], test[is_exact[test]]) for train, test in folds]
    for train, _ in parts:
        if cohort.candidates[train].any(axis=0).sum() < 2 or len(set(folds.units[train])) < 3:
            return None
    is_partition = (folds.fold >= 0).all() and all(len(test) for _, test in parts)
    if is_partition and "cv" in estimator.get_params(deep=False):  # a stack keeps each fold's model
        position = is_exact.cumsum() - 1
        stack = clone(estimator).set_params(cv=[(position[a], position[b]) for a, b in parts])
        models = _fit_on((cohort, weight), stack, np.flatnonzero(is_exact)).oof_proba_.models
    else:
        calls = [(clone(estimator), train) for train, _ in parts]
        fitted = dict(run_each(_fit_on, [(cohort, weight)] * len(calls), calls, n_jobs, "Baseline"))
        models = [fitted[number] for number in range(len(calls))]
    proba = np.full(cohort.candidates.shape, np.nan)
    for model, (_, test) in zip(models, folds, strict=True):
        if isinstance(model, Exception):
            raise ChildProcessError(f"A worker died while it fitted the baseline: {model}")
        proba[test] = proba_for(cohort.classes, model, cohort.data[test])
    return OutOfFold(proba, folds)


def _fit_on(shared: tuple[Cohort, Any], model: Any, rows: np.ndarray) -> Any:
    part, weight = shared[0].subset(rows), None if shared[1] is None else shared[1][rows]
    extras = fit_extras(model, weight, groups=part.groups)
    with within_a_fold():
        return model.fit(part.data, part.candidates, **extras)
