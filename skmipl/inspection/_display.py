"""What the displays share: their axes, and the way into a pipeline."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skmipl._labels import parse_labels
from skmipl._messages import import_extra, name_items


class Display(ABC):
    """Holds the numbers of a picture, and can draw it again."""

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture, and keep its axes and figure as ``ax_`` and ``figure_``.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        self
            The display.
        """
        if ax is None:
            _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def steps_of(estimator: Any) -> list[Any]:
    """Return the transformers and the final model, looking inside pipelines and fitted searches."""
    if hasattr(estimator, "refit") and hasattr(estimator, "cv"):
        check_is_fitted(estimator, "best_estimator_")
        return steps_of(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    present = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in present for inner in steps_of(step)]


def unwrap(estimator: Any, X: Any) -> tuple[Any, list[Any]]:
    """Return the fitted final model, and the input of every step up to its own."""
    *transformers, model = steps_of(estimator)
    check_is_fitted(model)
    inputs = [X]
    for transformer in transformers:
        inputs.append(transformer.transform(inputs[-1]))
    return model, inputs


def true_columns(true_labels: Any, classes: np.ndarray) -> np.ndarray:
    """Return the position of each true label among the classes."""
    truth, _ = parse_labels(true_labels, classes)
    if len(ambiguous := np.flatnonzero(truth.sum(axis=1) > 1)):
        raise ValueError(
            f"Expected true labels, but got several for {name_items('example', ambiguous)}."
        )
    return truth.argmax(axis=1)


def as_text(label: Any) -> str:
    """Return a label that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")
