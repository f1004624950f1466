"""A stack of any classifiers of candidate sets."""

from dataclasses import field
from typing import Any, ClassVar, Self

from scipy import sparse
from sklearn.base import clone

from skmipl._core.classifier import TrainingSet
from skmipl._core.examples import Examples
from skmipl._utils import rules as rule
from skmipl._utils.unwrap import steps_of
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.ensemble._members import Member, Unread, fit_members
from skmipl.ensemble._stack import Stack, all_jobs, make_folds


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
    cv : int, splitter or list of (train, test), default=5
        The folds. A number is lowered if there are fewer examples or groups.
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
        "cv": rule.FOLDS,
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

    def _fit_members(self, data: TrainingSet) -> list[Member]:
        folds = make_folds(self.cv, data)
        members = [self._member(name, own, data) for name, own in self.estimators]
        fit_members(all_jobs(members, folds), data, folds, self.n_jobs)
        first = steps_of(next(iter(members[0].models.values())))[0]
        for name in "n_features_in_", "instance_shape_", "feature_names_in_":
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))
        return members
