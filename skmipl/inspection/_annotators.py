"""Who is right how often."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmipl._utils.rules import POSITIVE_INT
from skmipl._utils.unwrap import find_role
from skmipl.inspection._display import Display, as_text


@dataclass(eq=False)
class AnnotatorDisplay(Display):
    """Show how often each annotator is right on each class, with the best at the top.

    Parameters
    ----------
    recall : ndarray of shape (n_annotators, n_classes)
        The estimated chance of a right answer, by true class.
    quality : ndarray of shape (n_annotators,)
        That chance on a random example.
    n_votes : ndarray of shape (n_annotators,)
        The number of answers. With few, an annotator looks like the average one.
    annotators : ndarray of shape (n_annotators,)
        Their names.
    classes : ndarray of shape (n_classes,)
        The classes.

    References
    ----------
    A. P. Dawid and A. M. Skene, "Maximum likelihood estimation of observer error-rates using the
    EM algorithm", Applied Statistics 28(1), 1979.

    Examples
    --------
    >>> from skmipl import DawidSkene
    >>> from skmipl.inspection import AnnotatorDisplay
    >>> votes = [["cat", "cat", "cat"], ["cat", "dog", "dog"]] * 10
    >>> AnnotatorDisplay.from_estimator(DawidSkene().fit(votes)).annotators.tolist()
    [1, 2, 0]
    """

    recall: np.ndarray
    quality: np.ndarray
    n_votes: np.ndarray
    annotators: np.ndarray
    classes: np.ndarray

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_annotators: int = 30, ax: Any = None) -> Self:
        """Draw the annotators of a fitted model.

        Parameters
        ----------
        estimator : estimator
            A fitted ``DawidSkene`` or ``CrowdClassifier``, alone or in a pipeline or a search.
        max_annotators : int, default=30
            Of a larger crowd, only the busiest are shown.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        AnnotatorDisplay
            The drawn display.
        """
        POSITIVE_INT.check("max_annotators", max_annotators, cls.__name__)
        if (model := find_role(estimator, "votes")) is None or not hasattr(model, "confusions_"):
            raise ValueError("AnnotatorDisplay needs a fitted DawidSkene or CrowdClassifier.")
        shown = np.argsort(-model.n_votes_, kind="stable")[:max_annotators]
        shown = shown[np.argsort(-model.annotator_quality_[shown].round(9), kind="stable")]
        recall = model.confusions_.diagonal(axis1=1, axis2=2)
        parts = recall, model.annotator_quality_, model.n_votes_, model.annotators_
        recall, quality, n_votes, annotators = (part[shown] for part in parts)
        return cls(recall, quality, n_votes, annotators, model.classes_).plot(ax)

    def _draw(self, ax: Any) -> None:
        image = ax.imshow(self.recall, vmin=0, vmax=1, cmap="RdBu", aspect="auto")
        rows = zip(self.annotators, self.quality, self.n_votes, strict=True)
        names = [f"{as_text(name)}: {right:.0%} of {count:,}" for name, right, count in rows]
        ax.set_yticks(range(len(names)), names, fontsize="small")
        ax.set_xticks(range(len(self.classes)), map(as_text, self.classes), rotation=45, ha="right")
        ax.set(xlabel="True class", ylabel="Annotator: share right, of the votes given")
        ax.figure.colorbar(image, ax=ax, label="Chance of a right answer")
