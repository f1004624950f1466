"""Accuracy against the share of examples that get an answer."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmipl._utils.messages import warn
from skmipl.exceptions import ReliabilityWarning
from skmipl.inspection._display import Display, as_text
from skmipl.uncertainty import estimate_accuracy


@dataclass(eq=False)
class AbstentionDisplay(Display):
    """Show how accurate a model is if it answers only where it is most confident.

    With weak labels the accuracy is an estimate, under the assumption of
    :func:`~skmipl.uncertainty.estimate_accuracy`. With true labels it is measured.

    Parameters
    ----------
    answered : ndarray of shape (n_thresholds,)
        The share of the examples whose top probability reaches each threshold.
    accuracy : ndarray of shape (n_thresholds,)
        The accuracy among those.
    thresholds : ndarray of shape (n_thresholds,)
        The thresholds, from the highest.
    name : str, default=None
        The model's name in the legend.

    References
    ----------
    R. El-Yaniv and Y. Wiener, "On the foundations of noise-free selective classification",
    JMLR 11, 2010.

    Examples
    --------
    >>> from skmipl.inspection import AbstentionDisplay
    >>> display = AbstentionDisplay.from_predictions([0, 1], [[0.9, 0.1], [0.6, 0.4]])
    >>> display.answered, display.accuracy
    (array([0.5, 1. ]), array([1. , 0.5]))
    """

    answered: np.ndarray
    accuracy: np.ndarray
    thresholds: np.ndarray
    name: str | None = None

    @classmethod
    def from_predictions(
        cls, y: Any, proba: Any, *, classes: Any = None, name: str | None = None, ax: Any = None
    ) -> Self:
        """Draw the curve of out-of-fold probabilities.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            A candidate matrix, which may be weighted, label sets, or true labels.
        proba : array-like of shape (n_samples, n_classes)
            Probabilities from models that did not see these examples.
        classes : array-like of shape (n_classes,), default=None
            The class of each column. By default, the sorted labels of ``y``.
        name : str, default=None
            The model's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. Several curves can share one.

        Returns
        -------
        AbstentionDisplay
            The drawn display.
        """
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            estimate = estimate_accuracy(y, proba, classes=classes)
        if estimate.doubt:
            message = f"This curve may be far off: {estimate.doubt}. Draw it from true labels."
            warn(message, ReliabilityWarning)
        tested = estimate.posterior.any(axis=1)
        right = estimate.chance_right[tested]
        proba = np.asarray(proba)[tested]
        negated, step = np.unique(-proba.max(axis=1), return_inverse=True)
        counts, hits = np.bincount(step).cumsum(), np.bincount(step, right).cumsum()
        return cls(counts / len(proba), hits / counts, -negated, name).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.plot(self.answered, self.accuracy, label=self.name and as_text(self.name))
        ax.set(xlabel="Share of the examples answered", ylabel="Accuracy among them", xlim=(0, 1))
        if self.name:
            ax.legend(loc="lower left")
