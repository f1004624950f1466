"""A classifier and its annotators, learnt together."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import fitting
from skmipl._core.fold_fits import predict_out_of_fold, within_a_fold
from skmipl._core.folds import make_folds, name_sites
from skmipl._core.out_of_fold import OutOfFold
from skmipl._core.wrapper import Wrapper, fit_extras, proba_for
from skmipl._labels.calibration import class_shares, gain_over_shares, safe_log
from skmipl._labels.groups import number_groups
from skmipl._tables.votes import votes_for
from skmipl._utils import rules as rule
from skmipl._utils.unwrap import fit_keyword, has_role, unwrap
from skmipl._utils.validation import (
    check_lengths,
    check_sample_weight,
    make_rng,
    pair_rows,
)
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.crowd._annotators import Annotators, check_votes, fit_annotators, union, with_verified
from skmipl.crowd._dawid_skene import AnnotatorModel


@parameters
class CrowdClassifier(Wrapper, AnnotatorModel):
    """Learn a classifier from votes, together with how each annotator errs.

    It starts from :class:`DawidSkene`. Each round trains the classifier on the likelihood of the
    votes, and predicts every example from folds that did not hold it. Those predictions act as one
    more witness, against whom the annotators are judged again. So an annotator can be found out
    even on examples that nobody else saw. A last fit on all examples gives ``estimator_``.

    Parameters
    ----------
    estimator : estimator
        A classifier of weighted candidates, such as :class:`~skmipl.mipl.MIPLClassifier` for bags
        or :class:`~skmipl.pll.PRODENClassifier` for rows, or a pipeline that ends in one. A
        classifier of exact labels works too, if it takes ``sample_weight``: it sees an example
        once for each probable class.
    n_rounds : int, default=3
        The number of rounds. With ``cv`` fits in each, the whole costs about seven plain fits.
        :class:`~skmipl.ensemble.AutoMIPLClassifier` prepares the bags once for all rounds, and
        trains its networks only in the last fit.
    cv : int, splitter or list of (train, test), default=3
        The folds. A number draws new ones in each round. A stack uses its own ``oof_proba_``.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, NumPy generator or None, default=0
        Seeds the folds. The estimator has its own seed.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    estimator_ : estimator
        The fitted classifier. :func:`~skmipl.inspection.unwrap` reaches it.
    oof_proba_ : OutOfFold of shape (n_samples, n_classes)
        The probabilities of each training example, from models that did not see it.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Its probabilities given both its features and its votes.
    transduction_ : ndarray of shape (n_samples,)
        The likeliest class by those.

    References
    ----------
    V. C. Raykar et al., "Learning from crowds", JMLR 11, 2010, has the joint model. The
    out-of-fold predictions, which keep the classifier from confirming itself, are our addition.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from skmipl import CrowdClassifier, KernelRidgeClassifier
    >>> X, truth = load_iris(return_X_y=True)
    >>> rng = np.random.default_rng(0)
    >>> guesses = rng.random((150, 3)) > [0.9, 0.6, 0.1]
    >>> votes = np.where(guesses, rng.integers(3, size=(150, 3)), truth[:, None])
    >>> model = CrowdClassifier(KernelRidgeClassifier()).fit(X, votes)
    >>> model.annotator_quality_.argsort().tolist(), model.score(X, truth) > 0.9
    ([2, 1, 0], True)
    """

    n_rounds: int = 3
    cv: Any = 3
    n_jobs: int | None = None
    random_state: rule.Seed = 0

    _roles: ClassVar = {"out_of_fold"}
    _rules: ClassVar = {
        "n_rounds": rule.POSITIVE_INT,
        "cv": rule.FOLDS,
        "n_jobs": rule.N_JOBS,
        "random_state": rule.SEED,
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        sites: Any = None,
        verified: Any = None,
    ) -> Self:
        """Learn from examples and their votes.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples, as the estimator takes them.
        y : table or path
            The votes, in any form of :meth:`DawidSkene.fit`. A table that names its tasks is
            paired with the ids or the index of X, and refused if there are none; see
            :func:`read_votes`. Any other is paired by position.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example for the classifier. All votes count for the annotators.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, that the folds must not divide.
        sites : array-like of shape (n_samples,), default=None
            Sites, such as hospitals, which the folds keep whole if there are at least three.
        verified : array-like of shape (n_samples,), default=None
            A mask of the examples whose votes name one class, which is certainly true.

        Returns
        -------
        self
            The fitted classifier.
        """
        with fitting(self):
            declared = getattr(unwrap(self.estimator)[0], "classes", None)
            classes = declared if self.classes is None else self.classes
            known = {"groups": groups, "sites": sites, "verified": verified}
            known["sample_weight"] = sample_weight
            groups, sites, verified, weight = pair_rows(X, **known)
            check_lengths(X=X, sample_weight=weight, groups=groups, sites=sites, verified=verified)
            check_votes(votes := with_verified(votes_for(X, y, classes, self.separator), verified))
            extras = {
                "sample_weight": None if weight is None else np.asarray(weight),
                "groups": None if groups is None else number_groups(groups),
                "sites": None if sites is None else name_sites(sites),
                "verified": None if votes.truth is None else votes.truth >= 0,
            }
            learner, rng = _Learner(self.estimator, votes.classes), make_rng(self.random_state)
            annotators, scores = fit_annotators(votes, self.shrinkage, 100, 1e-6), []
            rehearsal = learner.rehearse(X, annotators.likelihood, extras)
            out_of_fold = rehearsal or partial(self._cross_validate, learner, X, extras, rng)
            # From sets, such a model learns which classes the whole crowd overuses. The votes
            # alone cannot show that, and their likelihood would teach it the same habit.
            y = union(votes) if rehearsal else learner.targets(annotators)

            def judge_again(scores: np.ndarray) -> tuple[np.ndarray, Annotators]:
                prior = _calibrated(scores, annotators.likelihood)
                start = annotators.posterior
                return prior, fit_annotators(votes, self.shrinkage, 100, 1e-6, prior, start)

            for _ in range(self.n_rounds):
                scores.append(safe_log(proba := out_of_fold(y)))
                # Rounds have other folds, so the mean of the last two errs less than either.
                prior, annotators = judge_again(np.mean(scores[-2:], axis=0))
                y = learner.targets(annotators)
            self._adopt(learner.fit(X, y, **extras).model_)
            if learner.judges_itself:  # the last fit is the best witness, and costs nothing more
                prior, annotators = judge_again(safe_log(proba := self.estimator_.oof_proba_))
            self.oof_proba_ = OutOfFold(prior, proba.folds, proba.models)
            self._keep(votes, annotators)
            self.label_distributions_ = annotators.posterior
            self.transduction_ = self.classes_[annotators.posterior.argmax(axis=1)]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the annotators who agree with the prediction, on average.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.
        y : table, path, or array-like of shape (n_samples,)
            Their votes, or their true labels, for which this is accuracy.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each example. Those without votes are left out.

        Returns
        -------
        float
            A value from 0 to 1; higher is better.
        """
        check_is_fitted(self)
        (sample_weight,) = pair_rows(X, sample_weight=sample_weight)
        counts = votes_for(X, y, self.classes_, self.separator, extend=True).counts()
        agreeing = counts[np.arange(len(counts)), self.predict_proba(X).argmax(axis=1)]
        weight, totals = check_sample_weight(sample_weight, len(counts)), counts.sum(axis=1)
        return float(np.average(agreeing / totals.clip(1e-9), weights=weight * (totals > 0)))

    def _cross_validate(
        self, learner: "_Learner", X: Any, extras: dict[str, Any], rng: Any, y: np.ndarray
    ) -> OutOfFold:
        if learner.judges_itself:
            with within_a_fold():
                return learner.fit(X, y, **extras).model_.oof_proba_
        known = {name: extras[name] for name in ("groups", "sites")}
        seed = rng.randint(2**31)
        folds = make_folds(self.cv, X, y, classes=learner.classes, random_state=seed, **known)
        proba = predict_out_of_fold(learner, X, y, folds, learner.classes, extras, self.n_jobs)
        return OutOfFold(proba, folds, [fitted.model_ for fitted in proba.models or ()])


class _Learner(BaseEstimator):
    """Lets any classifier learn from a matrix of weights."""

    def __init__(self, model: Any, classes: np.ndarray) -> None:
        self.model, self.classes = model, classes

    @property
    def takes_candidates(self) -> bool:
        return isinstance(unwrap(self.model)[0], BaseCandidateClassifier)

    @property
    def judges_itself(self) -> bool:
        """Whether it is a bare stack. In a pipeline, earlier steps would have seen every fold."""
        return has_role(self.model, "stack")

    def rehearse(self, X: Any, y: np.ndarray, extras: dict[str, Any]) -> Any:
        """Return the model's own quick route from labels to held-out probabilities, or None."""
        if not has_role(self.model, "rehearses"):
            return None
        model = clone(self.model).set_params(classes=self.classes)
        with within_a_fold():
            return model._rehearse(X, y, *extras.values())

    def targets(self, annotators: Annotators) -> np.ndarray:
        """Return y for the model. One of candidates brings its own prior, and needs no other."""
        return annotators.likelihood if self.takes_candidates else annotators.posterior

    def fit(
        self,
        X: Any,
        y: np.ndarray,
        sample_weight: Any = None,
        groups: Any = None,
        sites: Any = None,
        verified: Any = None,
    ) -> Self:
        self.model_, self.classes_ = clone(self.model), self.classes
        final = unwrap(self.model_)[0]
        if self.takes_candidates:
            final.set_params(classes=self.classes)
        else:
            if fit_keyword(self.model_, "sample_weight") is None:
                raise ValueError(
                    f"{type(final).__name__} takes neither weighted candidates nor sample_weight, "
                    "so it cannot learn from votes. Fit it on DawidSkene().fit_predict(votes)."
                )
            rows, columns = np.nonzero(y >= 0.05 * y.max(axis=1, keepdims=True))
            weight = check_sample_weight(sample_weight, len(y))[rows] * y[rows, columns]
            X, y, sample_weight = _safe_indexing(X, rows), self.classes[columns], weight
            groups = rows if groups is None else groups[rows]
            sites, verified = None if sites is None else sites[rows], None
        with config_context(enable_metadata_routing=False):  # nobody has requested our weights
            self.model_.fit(X, y, **fit_extras(self.model_, sample_weight, groups, sites, verified))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return proba_for(self.classes, self.model_, X)


def _calibrated(scores: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Trust the classifier as far as it predicts the votes, and the class shares for the rest."""
    shares = class_shares(likelihood, weight := np.ones(len(scores)))
    factors = gain_over_shares(scores[None], likelihood, weight, shares)[1]
    return softmax(factors[0] * scores + factors[1] * np.log(shares + 1e-6), axis=1)
