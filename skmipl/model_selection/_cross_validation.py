"""Out-of-fold probabilities of any classifier."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from skmipl._core.fold_fits import predict_out_of_fold
from skmipl._core.folds import Folds, make_folds, name_sites
from skmipl._core.out_of_fold import OutOfFold
from skmipl._core.splitters import read_any_labels
from skmipl._core.wrapper import fit_extras
from skmipl._labels.parsing import parse_labels
from skmipl._tables.votes import votes_for
from skmipl._utils.unwrap import find_role, has_role, is_multi_label, unwrap
from skmipl._utils.validation import pair_rows


def cross_val_proba(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sites: Any = None,
    verified: Any = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    params: dict[str, Any] | None = None,
) -> OutOfFold:
    """Predict each example's probabilities with a model that was not trained on it.

    Use this instead of ``cross_val_predict(method="predict_proba")``, which re-encodes a
    candidate matrix, silently clears a class that is a candidate everywhere, and trusts any folds.

    Parameters
    ----------
    estimator : estimator
        A classifier of candidate sets, or a pipeline or search that ends in one.
    X : sequence of length n_samples
        The examples.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        A candidate matrix, which may be weighted, label sets, or exact labels. Or several true
        labels, or votes, if that is what the estimator takes.
    groups : array-like of shape (n_samples,), default=None
        Groups, such as patients, that stay whole. A ``fit`` that takes them gets them too.
    sites : array-like of shape (n_samples,), default=None
        Sites, such as hospitals. They stay whole if there are at least three, and are passed on.
    verified : array-like of shape (n_samples,), default=None
        A mask of the labels that are certainly true, for a ``fit`` that takes it.
    cv : int, splitter, iterable of splits or Folds, default=5
        The folds, as for :func:`make_folds`. Every example must be tested exactly once, unless
        they are the result of that function.
    n_jobs : int, default=None
        The number of folds to fit in parallel.
    params : dict, default=None
        Further arguments of ``fit``. Those with one entry per example are split with the data.

    Returns
    -------
    OutOfFold of shape (n_samples, n_classes)
        Columns follow the ``classes_`` of a fit on all of ``y``. A class that a fold never
        saw has probability 0 there, and an example that no fold tests has NaN.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import cross_val_proba
    >>> bags = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
    >>> cross_val_proba(PLKNNClassifier(), bags.data, bags.candidates, cv=3).shape
    (60, 3)
    """
    y, labels, classes = _read_labels(estimator, X, y)
    groups, sites, verified = pair_rows(X, groups=groups, sites=sites, verified=verified)
    params = dict(zip(params or {}, pair_rows(X, **params or {}), strict=True))
    known = {"groups": groups, "sites": sites}
    if isinstance(cv, Folds):
        OutOfFold(np.zeros((len(cv.units), 0)), cv).check(X, groups)
        folds = cv if sites is None else replace(cv, sites=name_sites(sites))
        known = {name: getattr(cv, name) if v is None else v for name, v in known.items()}
    else:
        several = is_multi_label(estimator)
        folds = make_folds(cv, X, labels, classes=classes, multi_label=several, **known)
    params = fit_extras(estimator, None, verified=verified, **known) | params
    return predict_out_of_fold(estimator, X, y, folds, classes, params, n_jobs)


def fit_out_of_fold(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    sites: Any = None,
    verified: Any = None,
    cv: Any = 5,
    n_jobs: int | None = None,
) -> tuple[Any, OutOfFold]:
    """Fit a copy of a classifier on all examples, and get out-of-fold probabilities too.

    One that cross-validates itself, such as :class:`~skmipl.ensemble.AutoMIPLClassifier`, is
    fitted only once, unless you change ``cv``.

    Parameters
    ----------
    estimator : estimator
        Any classifier, pipeline or search that has ``predict_proba``.
    X : sequence of length n_samples
        The examples.
    y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
        Their labels, in any form that the estimator takes.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each example in every fit.
    groups, sites, verified : array-like of shape (n_samples,), default=None
        As for :func:`cross_val_proba`.
    cv : int, splitter, iterable of splits or Folds, default=5
        As for :func:`cross_val_proba`.
    n_jobs : int, default=None
        The number of folds to fit in parallel.

    Returns
    -------
    model : estimator
        The fitted copy.
    proba : OutOfFold of shape (n_samples, n_classes)
        The probabilities of each example, from a model that did not see it.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import fit_out_of_fold
    >>> bags = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
    >>> model, proba = fit_out_of_fold(PLKNNClassifier(), bags.data, bags.candidates)
    >>> model.classes_.tolist(), proba.shape
    ([0, 1, 2], (60, 3))
    """
    known = {"groups": groups, "sites": sites, "verified": verified}
    model = clone(estimator).fit(X, y, **fit_extras(estimator, sample_weight, **known))
    # Not the probabilities of a pipeline's last step, since the others have seen every fold.
    if has_role(model, "out_of_fold") and isinstance(cv, Integral) and cv == 5:
        return model, model.oof_proba_
    params = fit_extras(estimator, sample_weight, None)
    return model, cross_val_proba(estimator, X, y, cv=cv, n_jobs=n_jobs, params=params, **known)


def _read_labels(estimator: Any, X: Any, y: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return y in the order of X, and its matrix and classes as the estimator will read them."""
    model = unwrap(estimator)[0]
    declared, crowd = getattr(model, "classes", None), find_role(estimator, "votes")
    if crowd is not None:
        y = votes_for(X, y, declared if crowd.classes is None else crowd.classes, crowd.separator)
        return replace(y, is_named=False), *read_any_labels(y)
    (y,) = pair_rows(X, y=y)
    return y, *parse_labels(y, declared, weighted=True, several=is_multi_label(model))
