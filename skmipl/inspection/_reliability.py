"""Confidence against accuracy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmipl._labels.parsing import for_model
from skmipl._utils.validation import check_order
from skmipl.inspection._display import Display, as_text, refuse_multi_label
from skmipl.metrics._calibration import calibration_bins


@dataclass(eq=False)
class ReliabilityDisplay(Display):
    """Show how often predictions of each confidence are right. This needs true labels.

    Parameters
    ----------
    confidence : ndarray of shape (n_bins,)
        The mean top probability in each bin that holds examples.
    accuracy : ndarray of shape (n_bins,)
        The accuracy in each.
    shares : ndarray of shape (n_bins,)
        The share of the examples in each, shown by the area of its marker.
    name : str, default=None
        The model's name in the legend.

    References
    ----------
    Guo et al., "On calibration of modern neural networks", ICML 2017.

    Examples
    --------
    >>> from skmipl.inspection import ReliabilityDisplay
    >>> ReliabilityDisplay.from_predictions([0, 1], [[0.9, 0.1], [0.9, 0.1]]).accuracy
    array([0.5])
    """

    confidence: np.ndarray
    accuracy: np.ndarray
    shares: np.ndarray
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        true_labels: Any,
        *,
        n_bins: int = 15,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Predict, and bin the examples by their top probability.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, pipeline or search.
        X : sequence of length n_samples
            Examples that it was not trained on.
        true_labels : array-like of shape (n_samples,)
            Their true labels.
        n_bins : int, default=15
            The number of equally wide bins.
        name : str, default=None
            The model's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. Several models can share one.

        Returns
        -------
        ReliabilityDisplay
            The drawn display.
        """
        refuse_multi_label(estimator, cls)
        check_order(X=X, true_labels=true_labels)
        proba, true_labels = estimator.predict_proba(X), for_model(true_labels, estimator)
        return cls.from_predictions(
            true_labels, proba, n_bins=n_bins, classes=estimator.classes_, name=name, ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        proba: Any,
        *,
        n_bins: int = 15,
        classes: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Bin given probabilities, such as those of ``cross_val_proba``.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            The true labels.
        proba : array-like of shape (n_samples, n_classes)
            The predicted probabilities. Columns that are named for classes are matched by name.
        n_bins : int, default=15
            The number of equally wide bins.
        classes : array-like of shape (n_classes,), default=None
            The class of each column. By default, the sorted labels of ``y_true``.
        name : str, default=None
            The model's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        ReliabilityDisplay
            The drawn display.
        """
        return cls(*calibration_bins(y_true, proba, n_bins, classes, None), name).plot(ax)

    def _draw(self, ax: Any) -> None:
        error = f"ECE {self.shares @ np.abs(self.accuracy - self.confidence):.3f}"
        ax.axline((0, 0), slope=1, color="grey", linestyle=":")
        label = f"{as_text(self.name)} ({error})" if self.name else error
        (line,) = ax.plot(self.confidence, self.accuracy, linewidth=1, label=label)
        ax.scatter(
            self.confidence, self.accuracy, 8 + 300 * self.shares, color=line.get_color(), alpha=0.8
        )
        ax.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.05), ylim=(-0.05, 1.05))
        ax.legend(loc="lower right")
