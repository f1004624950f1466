"""A stack of any classifiers of candidate sets."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from skmipl._core.classifier import TrainingSet
from skmipl._core.examples import Examples
from skmipl._core.folds import Folds
from skmipl._labels.calibration import calibrate, safe_log
from skmipl._labels.process import FittedProcess
from skmipl._utils import rules as rule
from skmipl._utils.unwrap import steps_of, unwrap
from skmipl.bags import Bags
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.ensemble._members import Unread, as_given, fit_member
from skmipl.ensemble._stack import Stack, account_for, judged


def _named(estimators: Any) -> dict[str, Any]:
    """Return the members by name, or nothing if they are not distinctly named pairs."""
    pairs = estimators if isinstance(estimators, list | tuple) else ()
    if not all(
        isinstance(p, list | tuple) and len(p) == 2 and isinstance(p[0], str) for p in pairs
    ):
        return {}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}


def _are_members(estimators: Any) -> bool:
    members = _named(estimators)
    return bool(members) and all(
        "__" not in name and not isinstance(member, type) and hasattr(member, "predict_proba")
        for name, member in members.items()
    )


def _leave_unread(stack: Any, X: Any, reset: bool) -> Any:
    """Let a member of ours check X now, while an error can still name the right example."""
    members = (
        _named(stack.estimators).values() if reset else (m[0] for m in stack.estimators_.values())
    )
    for member in members:
        if isinstance(member, BaseCandidateClassifier):
            (clone(member) if reset else member)._read_examples(X, reset)
            break
    return Unread(X.tocsr() if sparse.issparse(X) else X)


def _has_evidence(stack: Any) -> bool:
    return any(hasattr(unwrap(m)[0], "instance_scores") for m in _named(stack.estimators).values())


@parameters
class CandidateStackingClassifier(Stack):
    r"""Blend any classifiers of candidate sets, by how well they predict held-out candidates.

    Each member gives out-of-fold log-probabilities :math:`s_m`. The blend is
    :math:`\operatorname{softmax}(b + \sum_m w_m s_m)`, with the weights :math:`w \ge 0` that make
    the candidate sets likeliest. Where the labels say little, the weights lean to the best single
    member. No true labels are needed. A network then predicts by the mean of its folds' models,
    and any other member is fitted again on all examples. ``groups`` stay whole in the folds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, which may be pipelines, with distinct names. Each must take X as it is given,
        learn from a candidate matrix, weighted if y is, and have ``predict_proba``.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl import CandidateStackingClassifier, KernelRidgeClassifier, PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(positive_fraction=0.5, random_state=0)
    >>> members = [("ridge", KernelRidgeClassifier()), ("neighbours", PLKNNClassifier())]
    >>> stack = CandidateStackingClassifier(members).fit(bags.data, bags.candidates)
    >>> stack.weights_.shape, stack.oof_proba_.shape == bags.candidates.shape
    ((2,), True)
    """

    estimators: list[tuple[str, Any]] = field(kw_only=False)
    cv: Any = field(default=5, kw_only=False)
    n_jobs: int | None = None

    _examples: ClassVar = Examples(_leave_unread, tables=True)
    _rules: ClassVar = {
        "estimators": rule.Rule(
            "a list of (name, classifier) pairs, with distinct names that have no '__', and "
            "classifiers that have predict_proba",
            _are_members,
        ),
    }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each member by its name, and its parameters as ``name__parameter``.

        Returns
        -------
        dict
            The values by name.
        """
        params = super().get_params(deep=False)
        for name, member in _named(self.estimators).items() if deep else ():
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params = {name: member} | {f"{name}__{k}": v for k, v in inner.items()} | params
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the members included.

        Parameters
        ----------
        **params : dict
            Values by the names of :meth:`get_params`. A member's name replaces that member.

        Returns
        -------
        self
            The stack.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if (_named(self.estimators).keys() - self.get_params(deep=False).keys()) & params.keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    @available_if(_has_evidence)
    def instance_scores(self, X: Any) -> list[np.ndarray]:
        """Return each instance's evidence for each class, from the members that have any.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, n_classes)
            One array per bag: the mean over those members by their weights, or a plain mean if
            all of these are 0.
        """
        X = as_given(self._read_examples(X))
        having = [(w, m) for w, m in self._models() if hasattr(unwrap(m)[0], "instance_scores")]
        having = [(w, model) for w, model in having if w] or [(1.0, model) for _, model in having]
        total: Any = None
        for weight, model in having:
            final, given = unwrap(model, X)
            part = [
                weight / sum(w for w, _ in having) * bag for bag in final.instance_scores(given)
            ]
            total = part if total is None else list(map(np.add, total, part))
        return total

    def _models(self) -> Iterator[tuple[float, Any]]:
        for weight, models in zip(self.weights_, self.estimators_.values(), strict=True):
            yield from ((weight / len(models), model) for model in models)

    def _log_proba(self, bags: Bags) -> np.ndarray:
        logits = np.zeros((len(bags), len(self.classes_)))
        for weight, model in self._models():
            logits += weight * safe_log(model.predict_proba(as_given(bags))) if weight else 0
        return self._finished(logits)

    def _fit_members(self, data: TrainingSet, folds: Folds) -> FittedProcess:
        members = {
            name: fit_member(name, own, data, folds, self.classes_, self.n_jobs)
            for name, own in self.estimators
        }
        logits = self._blend(members, data.labels, weight := judged(data, folds))
        offsets = calibrate(logits[None], data.labels, weight, strength=1e6, spread=0.5).offsets
        self.intercept_, first = offsets, steps_of(next(iter(members.values())).models[0])[0]
        for name in "n_features_in_", "instance_shape_", "feature_names_in_":
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))
        self._keep_out_of_fold(members, logits, folds)
        return account_for(self.oof_proba_, data, folds)
