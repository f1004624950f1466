"""What the displays share: their axes, and the way into a pipeline."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from skmipl._core.labels import parse_labels
from skmipl._utils.messages import import_extra, name_items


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
