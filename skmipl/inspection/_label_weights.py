"""How the label weights move during training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skmipl._labels.parsing import true_columns
from skmipl._utils.unwrap import has_role, steps_of
from skmipl._utils.validation import check_lengths
from skmipl.inspection._display import Display, refuse_multi_label

_MOST_LINES = 100


@dataclass(eq=False)
class LabelWeightsDisplay(Display):
    """Show how a neural method settles on one candidate of each training example.

    Each thin line is the weight of one example's label, and the thick line their mean. Lines
    that reach 0 or 1 within a few epochs mean that the model confirms its first guesses.

    Parameters
    ----------
    weights : ndarray of shape (n_epochs + 1, n_samples, n_classes)
        The label weights before training, and after each epoch.
    true_columns : ndarray of shape (n_samples,), default=None
        The column of each true label. By default, each example's final choice is followed.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.inspection import LabelWeightsDisplay
    >>> bags = make_mipl_bags(n_bags=40, random_state=0)
    >>> model = ELIMIPLClassifier(max_epochs=5)
    >>> LabelWeightsDisplay.from_estimator(model, bags.data, bags.candidates).weights.shape
    (6, 40, 5)
    """

    weights: np.ndarray
    true_columns: np.ndarray | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, true_labels: Any = None, ax: Any = None
    ) -> Self:
        """Fit a copy of the estimator, without early stopping, and record its label weights.

        Parameters
        ----------
        estimator : estimator
            A neural classifier, or a pipeline or fitted search that ends in one. It is left as
            it is.
        X : sequence of length n_samples
            The training examples.
        y : array-like of shape (n_samples, n_classes), or sequence of length n_samples
            Their candidates.
        true_labels : array-like of shape (n_samples,), default=None
            The labels to follow. Training does not see them.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        LabelWeightsDisplay
            The drawn display.
        """
        refuse_multi_label(estimator, cls)
        from skmipl._training.callbacks import LabelWeightRecorder  # imports torch

        *transformers, model = map(clone, steps_of(estimator))
        if not has_role(model, "network"):
            raise ValueError(
                f"{type(model).__name__} does not train in epochs, so it has no label weights to "
                "follow. Its final ones are in label_distributions_."
            )
        check_lengths(X=X, y=y, true_labels=true_labels)
        for transformer in transformers:
            X = transformer.fit_transform(X, y)
        callbacks = [*(model.callbacks or []), ("label_weights", LabelWeightRecorder())]
        model.set_params(callbacks=callbacks, early_stopping=False).fit(X, y)
        weights = np.stack(dict(model.net_.callbacks_)["label_weights"].weights_)
        truth = None if true_labels is None else true_columns(true_labels, model.classes_)
        return cls(weights / weights.sum(axis=2, keepdims=True), truth).plot(ax)

    def _draw(self, ax: Any) -> None:
        known = self.true_columns is not None
        columns = self.true_columns if known else self.weights[-1].argmax(axis=1)
        followed = self.weights[:, np.arange(self.weights.shape[1]), columns]
        some = followed[:, :: -(-followed.shape[1] // _MOST_LINES)]
        ax.plot(some, color="C0", alpha=0.2, linewidth=0.8)
        ax.plot(followed.mean(axis=1), color="C3", linewidth=2.5, label="Mean")
        ylabel = f"Weight of the {'true' if known else 'chosen'} label"
        ax.set(xlabel="Epoch", ylabel=ylabel, ylim=(-0.02, 1.02))
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend(loc="lower left")
