"""The classes of our warnings, by which they can be filtered."""

__all__ = ["DataWarning", "FitWarning", "ReliabilityWarning", "SetupWarning"]


class DataWarning(UserWarning):
    """Input was read in a way that may not be meant, or a part of it was left out."""


class FitWarning(UserWarning):
    """A model, or one of its classes, could not be learnt from the examples given."""


class ReliabilityWarning(UserWarning):
    """The labels cannot vouch for a figure, or the figure is undefined."""


class SetupWarning(UserWarning):
    """A device, an encoder or a setting could not be used as it was asked for."""
