"""How the labels of a fit seem to have arisen."""

import textwrap
from dataclasses import dataclass
from typing import Any, Self

from skmipl._utils.unwrap import unwrap
from skmipl.inspection._cooccurrence import draw_shares
from skmipl.inspection._display import Display, as_text


@dataclass(eq=False)
class LabelProcessDisplay(Display):
    """Show which labels each true class gets, as a fit has estimated it.

    A diagonal below 1 means labels that miss the truth, a dark column a class that is overused,
    and a block a family that is often named as a whole.

    Parameters
    ----------
    process : LabelProcess
        The ``label_process_`` of a fitted stack.

    Examples
    --------
    >>> from skmipl import AutoMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.inspection import LabelProcessDisplay
    >>> bags = make_mipl_bags(n_classes=3, positive_fraction=0.5, random_state=0)
    >>> model = AutoMIPLClassifier(random_state=0).fit(bags.data, bags.candidates)
    >>> LabelProcessDisplay.from_estimator(model).process.inclusion.diagonal().round(2)
    array([1., 1., 1.])
    """

    process: Any

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw what a fitted stack has found.

        Parameters
        ----------
        estimator : estimator
            A fitted ``AutoMIPLClassifier`` or ``CandidateStackingClassifier``, alone or inside
            others.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        LabelProcessDisplay
            The drawn display.
        """
        model = unwrap(estimator)[0]
        if (process := getattr(model, "label_process_", None)) is None:
            raise ValueError(
                f"This {type(model).__name__} holds no label_process_. Fit an AutoMIPLClassifier."
            )
        return cls(process).plot(ax)

    def _draw(self, ax: Any) -> None:
        draw_shares(ax, self.process.inclusion, self.process.classes, "True class, as estimated")
        ax.set_title(as_text(textwrap.fill(self.process.sentence, 70)), fontsize="medium")
