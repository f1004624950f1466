"""The wording that errors and warnings share."""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from skmipl.exceptions import FitWarning

_LONGEST_ITEM, _LONGEST_LIST = 200, 500  # characters, so that a message can hold several lists


def shorten(value: Any) -> str:
    """Return the repr of a value, without its middle if it is long."""
    text, half = repr(value.item() if isinstance(value, np.generic) else value), _LONGEST_ITEM // 2
    return text if len(text) <= _LONGEST_ITEM else f"{text[:half]}...{text[3 - half :]}"


def abridge(text: str, most: int = 1900) -> str:
    """Cut the middle out of a long message, which begins with its cause and ends with a remedy."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def by_reason(reasons: Mapping[str, Any]) -> dict[Any, list[str]]:
    """Return the names that share each reason, so that a message gives it only once."""
    names: dict[Any, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return names


def name_items(noun: str, items: Iterable[Any], most: int = 8) -> str:
    """Name the offenders in an error: 'bag 3', or 'bags 3, 5 and 12 more'."""
    items = list(items)
    names = [shorten(item) for item in items[:most]]
    while sum(map(len, names)) > _LONGEST_LIST:
        names.pop()
    plural = "" if len(items) == 1 else "es" if noun.endswith("s") else "s"
    more = f" and {len(items) - len(names)} more" if len(items) > len(names) else ""
    return f"{noun}{plural} {', '.join(names)}{more}"


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


_SPELLING: ContextVar[Callable[[str, Any], str]] = ContextVar("spelling", default=_as_keyword)


def option(name: str, value: Any = ...) -> str:
    """Spell a remedy as the user would type it: ``key=`` or ``on_error='drop'`` in Python."""
    return _SPELLING.get()(name, value)


@contextmanager
def spelling_options(spell: Callable[[str, Any], str]) -> Iterator[None]:
    """Let another interface spell each ``option``. A value that is left open is ``...``."""
    token = _SPELLING.set(spell)
    try:
        yield
    finally:
        _SPELLING.reset(token)


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. In the folder of skmipl's source, run "
            f'pip install ".[{extra}]" ({error}).'
        ) from error


def warn(message: str, category: type[Warning]) -> None:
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
        "order, and try more examples or better features.",
        FitWarning,
    )
