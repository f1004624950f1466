"""Labels from votes alone."""

from typing import Any, ClassVar, Self

import numpy as np

from skmipl._core.estimator import Estimator, fitting
from skmipl._labels.votes import Votes
from skmipl._tables.votes import as_votes
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl.crowd._annotators import Annotators, check_votes, fit_annotators


@parameters
class AnnotatorModel(Estimator):
    """What the estimators of this package share.

    Parameters
    ----------
    shrinkage : float, default=5.0
        How many votes of the average annotator are added to each one's record for each class, so
        that a few answers prove neither perfection nor hopelessness. 0 is the published model.
    classes : array-like of shape (n_classes,), default=None
        Fixes the classes and their order. Any other label is then an error, except that a
        placeholder or a negative number means no vote.
    separator : str or None, default=";"
        Splits a cell such as ``"a; b"`` into labels, which share that annotator's one vote.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    annotators_ : ndarray of shape (n_annotators,)
        The columns of a wide table, or the sorted workers of a long one.
    confusions_ : ndarray of shape (n_annotators, n_classes, n_classes)
        By annotator, true class and given class, the chance of that answer.
    annotator_quality_ : ndarray of shape (n_annotators,)
        The chance that each annotator is right on a random example.
    n_votes_ : ndarray of shape (n_annotators,)
        The number of examples that each annotator answered.
    likelihood_ : ndarray of shape (n_samples, n_classes)
        How well each class explains an example's votes, relative to the best one. These are
        weighted candidates, ready to be the ``y`` of a classifier with ``classes=classes_``.
    """

    shrinkage: float = 5.0
    classes: Any = None
    separator: str | None = ";"

    _roles: ClassVar = {"votes"}
    _rules: ClassVar = {"shrinkage": rule.NON_NEGATIVE, "separator": rule.TEXT | rule.NONE}

    def _keep(self, votes: Votes, annotators: Annotators) -> None:
        self.classes_, self.annotators_ = votes.classes, votes.annotators
        self.confusions_, self.annotator_quality_ = annotators.confusions, annotators.quality
        answered = votes.matrix.sum(axis=0).reshape(len(votes.annotators), -1).sum(axis=1)
        self.n_votes_, self.likelihood_ = answered.round().astype(int), annotators.likelihood


@parameters
class DawidSkene(AnnotatorModel):
    r"""Infer the true labels from votes, and how each annotator errs.

    Annotator :math:`a` answers :math:`v` for an example of class :math:`c` with a chance
    :math:`M_{acv}`, independently of the others. Expectation-maximisation fits these chances and
    the class frequencies, starting from the shares of the votes. If the examples have features,
    :class:`CrowdClassifier` uses those too, and gives better labels.

    Parameters
    ----------
    max_iter : int, default=100
        The most rounds of expectation-maximisation.
    tol : float, default=1e-06
        It stops when a round changes the log-likelihood of a vote by less.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    tasks_ : ndarray of shape (n_samples,)
        What each row of the results stands for: the rows of a wide table, or the sorted tasks of
        a long one.
    labels_ : ndarray of shape (n_samples,)
        The likeliest class of each example.
    probas_ : ndarray of shape (n_samples, n_classes)
        The probability of each class, given the votes.
    n_iter_ : int
        The number of rounds.

    References
    ----------
    A. P. Dawid and A. M. Skene, "Maximum likelihood estimation of observer error-rates using the
    EM algorithm", Applied Statistics 28(1), 1979.

    Examples
    --------
    >>> from skmipl.crowd import DawidSkene
    >>> votes = [["cat", "cat", "dog"], ["dog", "dog", "dog"], ["cat", "cat", None]] * 5
    >>> model = DawidSkene().fit(votes)
    >>> model.labels_[:3].tolist(), int(model.annotator_quality_.argmin())
    (['cat', 'dog', 'cat'], 2)
    """

    max_iter: int = 100
    tol: float = 1e-6

    _rules: ClassVar = {"max_iter": rule.POSITIVE_INT, "tol": rule.NON_NEGATIVE}

    def fit(self, votes: Any, y: None = None) -> Self:
        """Fit the annotators and the labels.

        Parameters
        ----------
        votes : table or path
            A table of shape ``(n_samples, n_annotators)``, with a blank, NaN or -1 for no vote. Or
            a long table with the columns ``task``, ``worker`` (or ``annotator``) and ``label``.
            Or a file with either. A cell may hold several labels.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.
        """
        with fitting(self):
            check_votes(parsed := as_votes(votes, self.classes, self.separator))
            annotators = fit_annotators(parsed, self.shrinkage, self.max_iter, self.tol)
            self._keep(parsed, annotators)
            self.tasks_, self.n_iter_ = parsed.tasks, annotators.n_iter
            self.probas_ = annotators.posterior
            self.labels_ = self.classes_[self.probas_.argmax(axis=1)]
        return self

    def fit_predict(self, votes: Any, y: None = None) -> np.ndarray:
        """Fit, and return ``labels_``.

        Parameters
        ----------
        votes : table or path
            As for :meth:`fit`.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            The likeliest class of each example.
        """
        return self.fit(votes).labels_
