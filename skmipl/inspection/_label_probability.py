"""Where a model puts its probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skmipl._labels.parsing import for_model, parse_labels, true_columns
from skmipl._utils.validation import check_lengths, check_order
from skmipl.inspection._display import Display, refuse_multi_label


@dataclass(eq=False)
class LabelProbabilityDisplay(Display):
    """Show the mean probability of a true label, a false candidate and a non-candidate.

    Parameters
    ----------
    means : dict of str to float
        The mean probability of one label of each kind.

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Exploiting conjugate label information for
    multi-instance partial-label learning", IJCAI 2024.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.inspection import LabelProbabilityDisplay
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = PLKNNClassifier().fit(bags.data, bags.candidates)
    >>> display = LabelProbabilityDisplay.from_estimator(
    ...     model, bags.data, bags.candidates, true_labels=bags.target
    ... )
    >>> list(display.means)
    ['True label', 'False candidate', 'Non-candidate']
    """

    means: dict[str, float]

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, true_labels: Any = None, ax: Any = None
    ) -> Self:
        """Predict, and average the probabilities by kind of label.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, pipeline or search.
        X : sequence of length n_samples
            The examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their candidates.
        true_labels : array-like of shape (n_samples,), default=None
            Their true labels. Without them, the likeliest candidate stands in.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        LabelProbabilityDisplay
            The drawn display.
        """
        refuse_multi_label(estimator, cls)
        proba = estimator.predict_proba(X)
        candidates, classes = parse_labels(for_model(y, estimator), estimator.classes_)
        check_order(X=X, y=y, true_labels=true_labels)
        check_lengths(X=proba, y=candidates, true_labels=true_labels)
        if true_labels is None:
            names = "Likeliest candidate", "Other candidate"
            columns = np.where(candidates, proba, -1).argmax(axis=1)
        else:
            names, columns = ("True label", "False candidate"), true_columns(true_labels, classes)
        first = columns[:, None] == np.arange(len(classes))
        kinds = {
            names[0]: first,
            names[1]: candidates & ~first,
            "Non-candidate": ~candidates & ~first,
        }
        return cls({k: float(proba[mask].mean()) for k, mask in kinds.items() if mask.any()}).plot(
            ax
        )

    def _draw(self, ax: Any) -> None:
        names = [name.replace(" ", "\n") for name in self.means]
        ax.bar_label(ax.bar(names, list(self.means.values()), color=["C0", "C1", "C7"]), fmt="%.3f")
        ax.set(ylabel="Mean probability of one label", ylim=(0, 1.08))
