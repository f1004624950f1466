"""The wording that errors and warnings share."""

import importlib
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np


def name_items(noun: str, items: Iterable[Any], most: int = 8) -> str:
    """Name the offenders in an error: 'bag 3', or 'bags 3, 5 and 12 more'."""
    names = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    plural = "" if len(names) == 1 else "es" if noun.endswith("s") else "s"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"{noun}{plural} {', '.join(names[:most])}{more}"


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
