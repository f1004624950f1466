"""What classifiers say about the instances of a bag, written once."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from skmipl._core.classifier import Classifier
from skmipl._labels.parsing import for_model, parse_labels
from skmipl._utils import rules as rule
from skmipl._utils.validation import check_lengths, pair_rows
from skmipl.bags import Bags


class InstanceScores(Classifier):
    """A classifier that finds the evidence of each instance as it classifies a bag."""

    @abstractmethod
    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of ``_log_proba``, and the scores of all instances in one array."""

    def explain(self, X: Any) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return :meth:`predict_proba` and :meth:`instance_scores` from one pass over the bags.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities.
        scores : list of ndarray of shape (n_instances, n_classes)
            The evidence in each bag.
        """
        log_proba, scores = self._explain(bags := self._read_examples(X))
        return np.exp(log_proba), bags.split(scores)

    def instance_scores(self, X: Any) -> list[np.ndarray]:
        """Return each instance's evidence for each class.

        Unlike attention, this tells which class an instance speaks for.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, n_classes)
            One array per bag, with rows in the order of the input. Higher means more evidence.
        """
        return self.explain(X)[1]


class InstanceEvidence(InstanceScores):
    """A classifier that also labels instances, by scores that are ``-log P(background)``."""

    _min_proba: ClassVar = 0.5

    def predict_instances(
        self, X: Any, y: Any = None, *, min_proba: float | None = None, background: Any = None
    ) -> list[np.ndarray]:
        """Label each instance with a class of its bag, or as background.

        An instance takes the class if that is likely enough, given that the bag has it. These are
        the most telling instances: where positives are many, most are missed, so do not estimate
        proportions from them. The classifiers of :mod:`skmipl.mil` instead judge each instance by
        itself, and their lowest class already stands for background.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.
        y : array-like of shape (n_samples, n_classes), or sequence, default=None
            Their labels, if known, in any form that ``fit`` takes. The prediction settles what
            they leave open.
        min_proba : float, default=None
            An instance whose chance of the class is lower counts as background. By default it is
            0.5, and 0 in :mod:`skmipl.mil`. At 0 only a bag without any label has background.
        background : object, default=None
            The label of background instances, such as -1 or "background". It must not be a class.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array per bag. Where background can occur, its type is object unless
            ``background`` is of the same kind as the classes, text or number.
        """
        (rule.PROBABILITY | rule.NONE).check("min_proba", min_proba, "predict_instances")
        bags = self._read_examples(X)
        least = self._min_proba if min_proba is None else min_proba
        several = self.__sklearn_tags__().classifier_tags.multi_label
        names = _with_background(self.classes_, background) if least or several else self.classes_
        known = None
        if y is not None:
            (y,) = pair_rows(X, y=y)
            kind = {"several": True} if several else {"weighted": True}
            known = parse_labels(for_model(y, self), self.classes_, **kind)[0]
            check_lengths(X=bags, y=known)
        return [
            names[np.where(chances >= least, columns, -1)]
            for columns, chances in self._instance_classes(bags, known)
        ]

    def _instance_classes(self, bags: Bags, known: np.ndarray | None) -> list[tuple[Any, Any]]:
        """Return the likeliest column of each instance of each bag, and its chance."""
        log_proba, scores = self._explain(bags)
        return list(map(_likeliest, bags.split(scores), self._present(log_proba, known)))

    def _present(self, log_proba: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """Tell which classes each bag is taken to have."""
        with np.errstate(divide="ignore"):
            log_known = 0 if known is None else np.log(known.astype(float))
        best = (log_proba.clip(min=-1e300) + log_known).argmax(axis=1)
        return best[:, None] == np.arange(log_proba.shape[1])

    def _label_instances(self, scores: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Return a column for each instance of a bag that ``explain`` has seen, or else -1."""
        columns, chances = _likeliest(scores, self._present(np.log(proba + 1e-300)[None], None)[0])
        return np.where(chances >= self._min_proba, columns, -1)


def _likeliest(evidence: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose among a bag's classes. The chance is that of the class, given that the bag has it."""
    columns = np.where(present, evidence, -np.inf).argmax(axis=1)
    own, total = evidence[np.arange(len(evidence)), columns], evidence.sum(axis=0)[columns]
    return columns, np.where(present.any(), np.expm1(-own) / np.expm1(-total.clip(1e-300)), -1)


def _with_background(classes: np.ndarray, background: Any) -> np.ndarray:
    known = classes.tolist()
    if background in known:
        raise ValueError(f"background={background!r} is one of the classes. Choose another.")
    alike = background is not None and isinstance(background, str) == isinstance(known[0], str)
    return np.array([*known, background], dtype=None if alike else object)
