"""What both stacks share: folds, the blend, and its predictions."""

from abc import abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from skmipl._core.classifier import TrainingSet
from skmipl._core.folds import CV, Folds, make_folds
from skmipl._core.out_of_fold import OutOfFold
from skmipl._labels.calibration import (
    BY_CHANCE,
    FEWEST_TO_JUDGE,
    calibrate,
    gain_over_shares,
    probabilities,
    safe_log,
)
from skmipl._labels.process import FittedProcess, fit_process
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items, warn, warn_that_nothing_was_learnt
from skmipl.bags import Bags
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.ensemble._label_process import LabelProcess
from skmipl.ensemble._members import Member, as_given
from skmipl.exceptions import FitWarning


@parameters
class Stack(BaseCandidateClassifier):
    """A blend of the log-probabilities of several members.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of fits to run at once, through joblib.
    {inherited parameters}

    Other Parameters
    ----------------
    cv : int, splitter or list of (train, test), default=5
        The folds. A number is lowered if there are fewer examples, groups or sites.

    Attributes
    ----------
    {inherited attributes}
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        The chance of each class for each training example, given its label and its out-of-fold
        probabilities. Where labels seem to miss, a class outside the candidates has a chance too.
    label_process_ : LabelProcess
        How the labels seem to have arisen. Print it.
    estimators_ : dict of str to list of estimator
        The fitted models of each member, by name. A network has one for each fold, and any other
        member one, fitted on all examples.
    weights_ : ndarray of shape (n_members,)
        The factor on each member's log-probabilities, from 0 up. They also calibrate, so they
        need not sum to 1.
    intercept_ : ndarray of shape (n_classes,)
        What is added to each class's blended score.
    oof_proba_ : OutOfFold of shape (n_samples, n_classes)
        The blend's probabilities for each training example, from models that did not see it.
    """

    n_jobs: int | None = None

    _roles: ClassVar = {"stack", "out_of_fold"}
    _takes_weights: ClassVar = True
    _rules: ClassVar = {"cv": CV, "n_jobs": rule.N_JOBS}
    __metadata_request__fit: ClassVar = dict.fromkeys(["groups", "sites", "verified"], True)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        sites: Any = None,
        verified: Any = None,
    ) -> Self:
        """Learn from examples and their labels, and learn how those labels arose.

        Parameters
        ----------
        X : sequence of length n_samples
            The training examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            A candidate matrix, which may be weighted, label sets, or exact labels. A row of all
            classes is an unlabelled example.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each example. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that the folds keep whole, as they do identical examples.
        sites : array-like of shape (n_samples,), default=None
            Where each example was made, such as its hospital. With three or more, the folds hold
            out whole sites, so that ``oof_proba_`` is for a new one. No model sees them.
        verified : array-like of shape (n_samples,), default=None
            A mask of the examples whose single label is certainly true.

        Returns
        -------
        self
            The fitted classifier.
        """
        return self._fit_all(X, y, sample_weight, groups, sites, verified)

    @abstractmethod
    def _fit_members(self, data: TrainingSet, folds: Folds) -> FittedProcess:
        """Fit the members, pass them to ``_blend``, and return the account of the labels."""

    def _fit(self, data: TrainingSet) -> np.ndarray:
        folds = self._make_folds(data)
        process = self._fit_members(data, folds)
        labels, weight = data.labels, data.sample_weight / data.sample_weight.mean()
        self.label_process_ = LabelProcess._of(process, labels, weight, self.classes_)
        scores = safe_log(process.proba)[None]
        gain = gain_over_shares(scores, process.likelihood, weight, process.shares)[0]
        if gain < BY_CHANCE and len(labels) >= FEWEST_TO_JUDGE:
            warn_that_nothing_was_learnt(self)
        _warn_of_twins(labels, self.classes_)
        return process.posterior

    def _make_folds(self, data: TrainingSet, seed: int = 0) -> Folds:
        known = {"groups": data.groups, "sites": data.sites, "classes": self.classes_}
        return make_folds(
            vars(self)["cv"], self._as_given(data.bags), data.labels, **known, random_state=seed
        )

    def _as_given(self, bags: Bags) -> Any:
        """Return X much as it was given."""
        return as_given(bags)

    def _blend(self, members: dict[str, Member], likelihood: Any, weight: Any) -> np.ndarray:
        """Keep the members and their weights, and return the blended out-of-fold logits."""
        scores = np.array([member.scores for member in members.values()])
        self.estimators_ = {name: member.models for name, member in members.items()}
        self.weights_ = blend(scores, likelihood, weight)
        return np.tensordot(self.weights_, scores, 1)

    def _keep_out_of_fold(self, members: dict[str, Member], logits: Any, folds: Folds) -> None:
        """Keep the probabilities, and for each fold the stack of the models that gave them."""
        stacks = [copy(self) for _ in folds]
        for number, stack in enumerate(stacks):
            stack.estimators_ = {name: [m.fold_models[number]] for name, m in members.items()}
        self.oof_proba_ = OutOfFold(probabilities(self._finished(logits)), folds, stacks)

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        if len(unseen := np.flatnonzero(data.sample_weight == 0)):
            rows, known = np.flatnonzero(data.sample_weight), self.oof_proba_
            proba = np.empty(label_weights.shape)
            proba[rows], proba[unseen] = known, np.exp(self._log_proba(data.bags[unseen]))
            label_weights[unseen] = (proba[unseen] + 1e-300) * data.labels[unseen]
            splits = [(rows[train], rows[test]) for train, test in known.folds]
            about: Any = {"groups": data.groups, "sites": data.sites, "published": True}
            folds = make_folds(splits, self._as_given(data.bags), data.labels, **about)
            self.oof_proba_ = OutOfFold(proba, folds, known.models)
        self.label_distributions_ = label_weights / label_weights.sum(axis=1, keepdims=True)
        self.transduction_ = self.classes_[label_weights.argmax(axis=1)]

    def _finished(self, logits: np.ndarray) -> np.ndarray:
        """Return the log-probabilities that follow from blended logits."""
        return log_softmax(logits + self.intercept_, axis=1)


def judged(data: TrainingSet, folds: Folds) -> np.ndarray:
    """Return each example's weight in a blend: 0 if its fold had met none of its classes."""
    weight = data.sample_weight / data.sample_weight.mean()
    return weight if folds.unseen.all() else weight * ~folds.unseen


def blend(scores: np.ndarray, likelihood: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weights of the members. Where the labels say little, the best one gets most."""
    alone = [calibrate(own[None], likelihood, weight, strength=1.0) for own in scores]
    sharpness, fits = np.array([(best.factors[0], best.fit) for best in alone]).T
    sharpened, centre = sharpness[:, None, None] * scores, probabilities(fits[None] / 5)[0]
    return sharpness * calibrate(sharpened, likelihood, weight, centre, strength=25.0).factors


def account_for(proba: np.ndarray, data: TrainingSet, folds: Folds, **known: Any) -> FittedProcess:
    """Fit the label process to out-of-fold probabilities."""
    return fit_process(data.labels, proba, judged(data, folds), data.verified, **known)


def _warn_of_twins(labels: np.ndarray, classes: np.ndarray) -> None:
    twins: dict[bytes, list[Any]] = {}
    for name, column in zip(classes.tolist(), labels.T, strict=True):
        if np.count_nonzero(column) >= 10:  # fewer agree by chance
            twins.setdefault(column.tobytes(), []).append(name)
    for names in twins.values():
        if len(names) > 1:
            warn(
                f"The {name_items('class', names)} always appear together, so nothing can tell "
                "them apart and they share their probability. Label a few examples of each "
                "exactly, or make them one class.",
                FitWarning,
            )
