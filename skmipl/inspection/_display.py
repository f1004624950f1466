"""What the displays share: their axes, and the way into a pipeline."""

from abc import ABC, abstractmethod
from typing import Any, Self

from skmipl._utils.unwrap import is_multi_label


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
            import matplotlib.pyplot

            _, ax = matplotlib.pyplot.subplots(layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def as_text(label: Any) -> str:
    """Return a label that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def refuse_multi_label(estimator: Any, display: type) -> None:
    """Raise for a model whose examples have several true labels."""
    if is_multi_label(estimator):
        raise ValueError(f"{display.__name__} is for examples with one true label, not several.")
