"""What the command still calls."""

from typing import Any

from skmipl.report import review_table


class Review:
    """The queue of a fit."""

    @classmethod
    def of(cls, *parts: Any) -> Any:
        """Remember the model, the labels and the probabilities."""
        (self := cls()).parts = parts
        return self

    def table(self, ids: Any, groups: Any, sites: Any, separator: str) -> Any:
        """Return the queue."""
        model, y, proba = self.parts
        return review_table(model, y, proba=proba, ids=ids, groups=groups, sites=sites)
