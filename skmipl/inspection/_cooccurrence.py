"""Which labels are candidates together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmipl._labels.parsing import discover_labels, for_model, parse_labels, true_columns
from skmipl._utils.validation import check_lengths, check_order
from skmipl.inspection._display import Display, as_text, refuse_multi_label


@dataclass(eq=False)
class CooccurrenceDisplay(Display):
    """Show how often each label is a candidate, among the examples of each class.

    A value near 1 off the diagonal marks two classes that the candidates cannot tell apart.

    Parameters
    ----------
    shares : ndarray of shape (n_classes, n_classes)
        The share of each row's examples that have each column as a candidate. NaN for a row
        without examples.
    classes : ndarray of shape (n_classes,)
        The names of the rows and columns.
    row_title : str, default="Given this candidate"
        How examples were assigned to rows.

    Examples
    --------
    >>> from skmipl.inspection import CooccurrenceDisplay
    >>> CooccurrenceDisplay.from_candidates([{"a", "b"}, {"a"}]).shares
    array([[1. , 0.5],
           [1. , 1. ]])
    """

    shares: np.ndarray
    classes: np.ndarray
    row_title: str = "Given this candidate"

    @classmethod
    def from_candidates(
        cls, y: Any, *, true_labels: Any = None, classes: Any = None, ax: Any = None
    ) -> Self:
        """Count the candidates, with no model.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            The candidates.
        true_labels : array-like of shape (n_samples,), default=None
            The row of each example. By default it counts in the row of each of its candidates.
        classes : array-like of shape (n_classes,), default=None
            Names the columns of a candidate matrix.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        CooccurrenceDisplay
            The drawn display.
        """
        candidates, classes = discover_labels(y, classes)
        check_order(y=y, true_labels=true_labels)
        check_lengths(y=candidates, true_labels=true_labels)
        if true_labels is None:
            return cls(_shares(candidates, candidates), classes).plot(ax)
        rows = np.eye(len(classes))[true_columns(true_labels, classes)]
        return cls(_shares(rows, candidates), classes, "True label").plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Any = None) -> Self:
        """Count the candidates, with each example in the row of its likeliest one.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, pipeline or search.
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their candidates.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        CooccurrenceDisplay
            The drawn display.
        """
        refuse_multi_label(estimator, cls)
        proba = estimator.predict_proba(X)
        candidates, classes = parse_labels(for_model(y, estimator), estimator.classes_)
        check_order(X=X, y=y)
        check_lengths(X=proba, y=candidates)
        rows = np.eye(len(classes))[np.where(candidates, proba, -1).argmax(axis=1)]
        return cls(_shares(rows, candidates), classes, "Likeliest candidate").plot(ax)

    def _draw(self, ax: Any) -> None:
        draw_shares(ax, self.shares, self.classes, self.row_title)


def draw_shares(ax: Any, shares: np.ndarray, classes: np.ndarray, row_title: str) -> None:
    """Draw how often the examples of each row have each candidate."""
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(picture, cax=ax.inset_axes([1.03, 0, 0.04, 1]))
    ticks = np.arange(0, len(classes), -(-len(classes) // 30))
    names = [as_text(classes[tick]) for tick in ticks]
    ax.set_xticks(ticks, names, rotation=90 if max(map(len, names)) > 2 else 0)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="Share with this candidate", ylabel=row_title)
    for (row, column), share in np.ndenumerate(shares):
        if len(classes) <= 8 and np.isfinite(share):
            colour = "white" if share > 0.6 else "black"
            ax.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour)


def _shares(rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    sizes = rows.sum(axis=0)[:, None]
    return rows.T.astype(float) @ candidates / np.where(sizes > 0, sizes, np.nan)
