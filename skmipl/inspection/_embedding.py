"""A map of the examples as a model sees them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.manifold import TSNE

from skmipl._labels.parsing import parse_labels, true_columns
from skmipl._utils.unwrap import unwrap
from skmipl._utils.validation import check_lengths, check_order
from skmipl.inspection._display import Display, as_text, refuse_multi_label


@dataclass(eq=False)
class EmbeddingDisplay(Display):
    """Show each example as a point, near those that the model finds alike.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 2)
        The position of each example.
    labels : ndarray of shape (n_samples,)
        The class that colours it.
    legend_title : str, default="Class"
        What the labels are.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.inspection import EmbeddingDisplay
    >>> bags = make_mipl_bags(n_bags=40, random_state=0)
    >>> model = ELIMIPLClassifier(max_epochs=5).fit(bags.data, bags.candidates)
    >>> EmbeddingDisplay.from_estimator(model, bags.data).points.shape
    (40, 2)
    """

    points: np.ndarray
    labels: np.ndarray
    legend_title: str = "Class"

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, true_labels: Any = None, reducer: Any = None, ax: Any = None
    ) -> Self:
        """Reduce the model's ``embed``, or failing that its probabilities, to two dimensions.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier, pipeline or search.
        X : sequence of length n_samples
            At least two examples.
        true_labels : array-like of shape (n_samples,), default=None
            The colours. By default, the predicted labels.
        reducer : transformer, default=None
            Such as ``PCA(2)``. By default, t-SNE with a fixed seed.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        EmbeddingDisplay
            The drawn display.
        """
        refuse_multi_label(estimator, cls)
        model, examples = unwrap(estimator, X)
        vectors = getattr(model, "embed", model.predict_proba)(examples)
        check_order(X=X, true_labels=true_labels)
        check_lengths(X=vectors, true_labels=true_labels)
        if len(vectors) < 2:
            raise ValueError("An embedding needs at least two examples.")
        if reducer is None:
            perplexity = min(30, (len(vectors) - 1) / 3)
            reducer = TSNE(perplexity=perplexity, init="random", random_state=0)
        points = np.asarray(clone(reducer).fit_transform(vectors))
        if points.shape[1] != 2:
            raise ValueError(f"reducer must give 2 components; it gave {points.shape[1]}.")
        if true_labels is None:
            return cls(points, model.predict(examples), "Predicted").plot(ax)
        classes = parse_labels(true_labels)[1]
        return cls(points, classes[true_columns(true_labels, classes)], "True label").plot(ax)

    def _draw(self, ax: Any) -> None:
        classes = np.unique(self.labels)
        groups = [
            ax.scatter(*self.points[self.labels == label].T, s=14, marker="o^sDv"[n // 10 % 5])
            for n, label in enumerate(classes)
        ]
        ax.set(xticks=[], yticks=[])
        ax.legend(
            groups,
            list(map(as_text, classes)),
            title=self.legend_title,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=-(-len(classes) // 15),
        )
