"""What both stacks share: folds, the blend, and its predictions."""

from abc import abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.model_selection import check_cv

from skmipl._core.classifier import TrainingSet
from skmipl._utils import rules as rule
from skmipl._utils.blending import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    Likelihood,
    best_offsets,
    class_shares,
    gain_over_shares,
)
from skmipl._utils.messages import warn_that_nothing_was_learnt
from skmipl._utils.unwrap import unwrap
from skmipl.bags import Bags
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.ensemble._members import Fold, Member, as_given, scores_of
from skmipl.model_selection import CandidateKFold


@parameters
class Stack(BaseCandidateClassifier):
    """A blend of the log-probabilities of several members.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    estimators_ : dict of str to list of estimator
        The fitted models of each member, by name. A network has one for each fold, and any other
        member one, fitted on all examples.
    weights_ : ndarray of shape (n_members,)
        The factor on each member's log-probabilities, from 0 up. They also calibrate, so they
        need not sum to 1.
    intercept_ : ndarray of shape (n_classes,)
        What is added to each class's blended score.
    oof_proba_ : ndarray of shape (n_samples, n_classes)
        The blend's probabilities for each training example, from models that did not see it.
    """

    n_jobs: int | None = None

    _roles: ClassVar = {"stack", "out_of_fold"}
    _takes_weights: ClassVar = True
    _rules: ClassVar = {"n_jobs": rule.N_JOBS}

    @abstractmethod
    def _fit_members(self, data: TrainingSet) -> list[Member]:
        """Return the members, with their models and out-of-fold scores."""

    def _member(self, name: str, estimator: Any, data: TrainingSet) -> Member:
        """Name the columns for it, so that its class weights and errors mean the right classes."""
        estimator = clone(estimator)
        if "classes" in (final := unwrap(estimator)[0]).get_params(deep=False):
            final.set_params(classes=self.classes_)
        return Member(name, estimator, np.zeros(data.labels.shape))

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
        return self._mean_of("instance_scores", X)

    def _mean_of(self, method: str, X: Any) -> list[np.ndarray]:
        X = as_given(self._read_examples(X))
        having = [(w, m) for w, m in self._weighted_models() if hasattr(unwrap(m)[0], method)]
        if not having:
            raise AttributeError(f"No member of this {type(self).__name__} has {method}.")
        having = [(w, model) for w, model in having if w] or [(1.0, model) for _, model in having]
        total: Any = None
        for weight, model in having:
            final, given = unwrap(model, X)
            part = [
                weight / sum(w for w, _ in having) * bag for bag in getattr(final, method)(given)
            ]
            total = part if total is None else list(map(np.add, total, part))
        return total

    def _weighted_models(self) -> Iterator[tuple[float, Any]]:
        for weight, models in zip(self.weights_, self.estimators_.values(), strict=True):
            yield from ((weight / len(models), model) for model in models)

    def _fit(self, data: TrainingSet) -> np.ndarray:
        members = self._fit_members(data)
        self.estimators_ = {m.name: [m.models[n] for n in sorted(m.models)] for m in members}
        labels, weight = data.labels, data.sample_weight / data.sample_weight.mean()
        scores = np.array([member.scores for member in members])
        self.weights_ = blend(scores, labels, weight)
        logits = np.tensordot(self.weights_, scores, 1)
        self.intercept_ = best_offsets(logits, labels, weight, spread=0.5)
        self.oof_proba_ = softmax(logits + self.intercept_, axis=1)
        gain, _ = gain_over_shares(logits[None], labels, weight, class_shares(labels, weight))
        if gain < BY_CHANCE and len(labels) >= FEWEST_TO_JUDGE:
            warn_that_nothing_was_learnt(self)
        return self.oof_proba_ * labels

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        if not (weighted := data.sample_weight > 0).all():
            known, self.oof_proba_ = self.oof_proba_, np.empty(label_weights.shape)
            self.oof_proba_[weighted] = known
            self.oof_proba_[~weighted] = np.exp(self._log_proba(data.bags[~weighted]))
        super()._finish(data, label_weights)

    def _log_proba(self, bags: Bags) -> np.ndarray:
        logits = np.tile(self.intercept_, (len(bags), 1))
        for weight, model in self._weighted_models():
            logits += weight * scores_of(model, as_given(bags)) if weight else 0
        return log_softmax(logits, axis=1)


def blend(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weights of the members. Where the labels say little, the best one gets most."""
    alone = [Likelihood(own[None], labels, weight) for own in scores]
    sharpness = np.array([likelihood.best_factors(1.0, 1.0)[0] for likelihood in alone])
    sharpness[~scores.any(axis=(1, 2))] = 0
    fits = np.array(
        [likelihood(s)[0] for likelihood, s in zip(alone, sharpness[:, None], strict=True)]
    )
    together = Likelihood(sharpness[:, None, None] * scores, labels, weight)
    return sharpness * together.best_factors(softmax(fits / 5), strength=25.0)


def make_folds(cv: Any, data: TrainingSet, seed: int = 0) -> list[Fold]:
    """Return folds that test each example once, and no more of them than the groups allow."""
    n_samples = len(data.labels)
    n_units = n_samples if data.groups is None else len(np.unique(data.groups))
    if n_units < 2:
        what = "examples" if data.groups is None else "groups"
        raise ValueError(f"A stack needs at least two {what}, to judge its members on one.")
    by_number = isinstance(cv, Integral)
    splitter = (
        CandidateKFold(min(int(cv), n_units), random_state=seed) if by_number else check_cv(cv)
    )
    exact = not by_number and data.candidates.sum() == n_samples  # scikit-learn's can take those
    y = data.candidates.argmax(axis=1) if exact else data.labels
    splits = splitter.split(data.labels, y, groups := data.groups)
    folds = [(np.asarray(train), np.asarray(test)) for train, test in splits]
    if sorted(row for _, test in folds for row in test) != list(range(n_samples)):
        raise ValueError(
            "cv must test every example of positive weight exactly once, as CandidateKFold does."
        )
    if any(np.isin(train, test).any() for train, test in folds):
        raise ValueError("cv trains on examples that it tests.")
    if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in folds):
        raise ValueError("cv divides a group. Give a number of folds, or CandidateKFold.")
    return folds


def all_jobs(members: list[Member], folds: list[Fold]) -> list[tuple[Member, int]]:
    """List every fit of these members: each fold, and all examples unless it is a network."""
    return [(m, n) for m in members for n in reversed(range(len(folds) + (not m.is_network)))]
