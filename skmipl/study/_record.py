"""run.json: how a fit was made, with no path of this machine and no name of a slide."""

import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from os import PathLike
from pathlib import PurePath
from typing import Any

import numpy as np

from skmipl import __version__
from skmipl._utils.messages import warn
from skmipl.datasets import Cohort

_LIBRARIES = "numpy", "scikit-learn", "skorch", "torch", "skops"


def record_of(estimator: Any, cohort: Cohort, settings: dict[str, Any], said: list[str]) -> Any:
    """Return the content of the file."""
    versions = {"skmipl": __version__, "python": platform.python_version()}
    parameters = {name: _plain(value) for name, value in estimator.get_params().items()}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "settings": {name: _plain(value) for name, value in settings.items()},
        "estimator": type(estimator).__name__,
        "parameters": parameters | {"classes": list(map(str, cohort.classes))},
        "data": {
            "bags": len(cohort.ids),
            "labels": cohort.kind,
            "features": cohort.data.origin,
            "dropped": len(cohort.dropped),
        },
        "warnings": said,
    }


def _plain(value: Any) -> Any:
    """Keep the name of a file, and of a table in memory only its type."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | PathLike):
        is_path = isinstance(value, PathLike) or PurePath(value).parent.name or value[:1] in "/~"
        return (PurePath(value).name or ".") if is_path and str(value).strip("/") else str(value)
    if type(value) in (list, tuple) and all(isinstance(v, str | PathLike) for v in value):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if np.isfinite(value) else str(value)
    return value if isinstance(value, int | None) else type(value).__name__


@contextmanager
def noting(*categories: type[Warning]) -> Iterator[list[str]]:
    """Pass on the warnings of a block when it ends, and list those of some classes."""
    notes: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            for category in categories:
                warnings.simplefilter("always", category)
            yield notes
    finally:
        for message, category in dict.fromkeys((str(w.message), w.category) for w in caught):
            notes += [message] * issubclass(category, categories)
            warn(message, category)
