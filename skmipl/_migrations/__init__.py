"""All that files of earlier formats need, and nothing else. Live code knows only the present.

Each file here registers steps with ``migration``. They are read only when an old file is opened,
so they may import from anywhere in the package.
"""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

FORMAT_VERSION = 2

AS_BUILT = object()  # in a checkpoint, stands for a part that the fit keeps as it has built it

State = dict[str, Any]
Step = Callable[[State], None]

_STEPS: dict[tuple[int, str], list[Step]] = defaultdict(list)


def migration(*names: str, to: int = 2) -> Callable[[Step], Step]:
    """Register a function that changes a stored state, in place, into that of format ``to``.

    A name is that of one of our classes, and covers its subclasses, whose own steps come later.
    "checkpoint of" before it names the state of a fit instead, whose entry "fit" holds the file's
    content, the estimator and its training set. "model.skops" names the parts of that file.
    Estimators inside a state have already been brought up to date.
    """

    def register(step: Step) -> Step:
        for name in names:
            _STEPS[to, name].append(step)
        return step

    return register


def upgrade(state: State, version: int, names: Iterable[str], what: str) -> State:
    """Return a state as the present format has it, or refuse what a later release has stored."""
    check_format(version, what)
    state, names = dict(state), list(names)
    for target in range(version + 1, FORMAT_VERSION + 1):
        for module in pkgutil.iter_modules(__path__):
            importlib.import_module(f"{__name__}.{module.name}")
        for step in [step for name in names for step in _STEPS[target, name]]:
            step(state)
    return state


def check_format(version: int, what: str) -> None:
    """Refuse what a later release has stored."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} was stored in format {version}, but this release of skmipl reads formats up "
            f"to {FORMAT_VERSION}. Upgrade skmipl to open it."
        )


def lineage(cls: type) -> list[str]:
    """Return the names of our classes among a class and its bases, the most general first."""
    return [base.__name__ for base in cls.__mro__[::-1] if base.__module__.startswith("skmipl.")]
