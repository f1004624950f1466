"""The wording that errors and warnings share."""

import importlib
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

_LONGEST_ITEM, _LONGEST_LIST = 200, 500  # characters, so that a message can hold several lists


def shorten(value: Any) -> str:
    """Return the repr of a value, without its middle if it is long."""
    text, half = repr(value.item() if isinstance(value, np.generic) else value), _LONGEST_ITEM // 2
    return text if len(text) <= _LONGEST_ITEM else f"{text[:half]}...{text[3 - half :]}"


def name_items(noun: str, items: Iterable[Any], most: int = 8) -> str:
    """Name the offenders in an error: 'bag 3', or 'bags 3, 5 and 12 more'."""
    items = list(items)
    names = [shorten(item) for item in items[:most]]
    while sum(map(len, names)) > _LONGEST_LIST:
        names.pop()
    plural = "" if len(items) == 1 else "es" if noun.endswith("s") else "s"
    more = f" and {len(items) - len(names)} more" if len(items) > len(names) else ""
    return f"{noun}{plural} {', '.join(names)}{more}"


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module.partition(".")[0]}: pip install "skmipl[{extra}]" ({error}).'
        ) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("skmipl."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_that_nothing_was_learnt(estimator: object) -> None:
    """Say that held-out labels were predicted no better than by the class frequencies."""
    warn(
        f"{type(estimator).__name__} has learnt nothing that it can show: it predicts held-out "
        "candidates no better than the class frequencies do. Check that X and y are in the same "
        "order, and try more examples or better features."
    )
