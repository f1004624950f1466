"""What a stack found out about its labels, for the user to read."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skmipl._labels.process import FittedProcess


@dataclass(frozen=True, eq=False)
class LabelProcess:
    """How the labels of a fit seem to have arisen. It prints as a sentence or two.

    It is the ``label_process_`` of :class:`AutoMIPLClassifier`, and
    :class:`~skmipl.inspection.LabelProcessDisplay` draws it.

    Parameters
    ----------
    kind : {"exact", "weighted", "uniform", "recurring", "companions"}
        The simplest account that the labels do not refute.
    sentence : str
        That account in words.
    miss_rate : float
        The share of the labels that lack the true class, or 0 if no such share shows.
    classes : ndarray of shape (n_classes,)
        The classes.
    shares : ndarray of shape (n_classes,)
        The estimated share of each among the examples.
    exact_rates : ndarray of shape (n_classes,)
        How often an example of each class has a single label.
    inclusion : ndarray of shape (n_classes, n_classes)
        How often the label of each true class, in the rows, includes the class of each column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skmipl import AutoMIPLClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> print(AutoMIPLClassifier(random_state=0).fit(X, y).label_process_)
    Every label names one class.
    """

    kind: str
    sentence: str
    miss_rate: float
    classes: np.ndarray = field(repr=False)
    shares: np.ndarray = field(repr=False)
    exact_rates: np.ndarray = field(repr=False)
    inclusion: np.ndarray = field(repr=False)

    @classmethod
    def _of(
        cls, process: FittedProcess, labels: np.ndarray, weight: np.ndarray, classes: np.ndarray
    ) -> Self:
        mass = process.posterior * weight[:, None]
        shares, members = mass.sum(axis=0) / weight.sum(), (mass / mass.sum(axis=0).clip(1e-9)).T
        exact, sentence = members @ ((labels > 0.01).sum(axis=1) == 1), process.sentence
        inclusion, names = members @ labels, classes.tolist()
        common = np.flatnonzero(shares * len(labels) >= 5)
        if process.account.terms and process.kind == "recurring" and len(common) > 1:
            least, most = common[exact[common].argsort()[[0, -1]]]
            sentence += (
                f" {names[least]!r} is named exactly {exact[least]:.0%} of the time, and "
                f"{names[most]!r} {exact[most]:.0%}."
            )
        elif process.kind == "companions" and len(common):
            wrong = (inclusion * (1 - np.eye(len(classes))))[common]
            row, joins = np.unravel_index(wrong.argmax(), wrong.shape)
            sentence += (
                f" Most of all, {names[joins]!r} is in {wrong.max():.0%} of the labels of "
                f"{names[common[row]]!r}."
            )
        return cls(process.kind, sentence, process.miss_rate, classes, shares, exact, inclusion)

    def __str__(self) -> str:
        return self.sentence
