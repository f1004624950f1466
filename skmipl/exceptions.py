"""The classes of our warnings, by which they can be filtered, and of our errors."""

from typing import Any

__all__ = ["DataWarning", "DoubtfulLabelsError", "FitWarning", "ReliabilityWarning", "SetupWarning"]


class DataWarning(UserWarning):
    """Input was read in a way that may not be meant, or a part of it was left out."""


class FitWarning(UserWarning):
    """A model, or one of its classes, could not be learnt from the examples given."""


class ReliabilityWarning(UserWarning):
    """The labels cannot vouch for a figure, or the figure is undefined."""


class SetupWarning(UserWarning):
    """A device, an encoder or a setting could not be used as it was asked for."""


class DoubtfulLabelsError(ValueError):
    """Some labels of a table may not be classes, and a table of codes must say what they mean.

    Parameters
    ----------
    message : str
        Names the labels, and why they are doubted.
    draft : DataFrame, default=None
        A table of codes with a row for each text among the labels, and the columns ``code``,
        ``classes``, ``count`` and ``doubt``. Replace each "?", and pass it as ``codes``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skmipl.datasets import load_bag_table
    >>> from skmipl.exceptions import DoubtfulLabelsError
    >>> try:
    ...     load_bag_table(pd.DataFrame({"bag": [1, 2], "label": ["a", "a or b"], "x": 0.5}))
    ... except DoubtfulLabelsError as error:
    ...     error.draft[["code", "classes"]].to_numpy().tolist()
    [['a or b', '?'], ['a', 'a']]
    """

    def __init__(self, message: str, draft: Any = None) -> None:
        super().__init__(message)
        self.draft = draft
