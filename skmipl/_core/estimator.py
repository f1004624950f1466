"""What all estimators share: a fit that is all or nothing, and versioned stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from sklearn.base import BaseEstimator

from skmipl._utils.rules import check_parameters

FORMAT_VERSION = 1


def check_format(version: int, what: str) -> None:
    """Refuse what a later release has stored."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} was stored in format {version}, but this release of skmipl reads formats up "
            f"to {FORMAT_VERSION}. Upgrade skmipl to open it."
        )


@contextmanager
def fitting(estimator: Any, afresh: bool = True) -> Iterator[None]:
    """Check the parameters, and undo all that the block has fitted if it fails."""
    if afresh:
        _forget(estimator)
    before = dict(vars(estimator))
    check_parameters(estimator)
    try:
        yield
    except BaseException:
        _forget(estimator)
        vars(estimator).update(before)
        raise


def _forget(estimator: Any) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def to_stored(state: dict[str, Any]) -> dict[str, Any]:
    """Add the format, and make text of what would need torch or the same system to open."""
    plain = {k: str(v) for k, v in state.items() if k == "device" or isinstance(v, PurePath)}
    return state | plain | {"_format_version": FORMAT_VERSION}


def from_stored(state: dict[str, Any], owner: Any) -> dict[str, Any]:
    """Check the format, and return the rest."""
    state = dict(state)
    check_format(state.pop("_format_version", FORMAT_VERSION), f"This {type(owner).__name__}")
    return state


class Estimator(BaseEstimator):
    """Base of the transformers, which stores them with the format."""

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(state, self))
