"""What all estimators share: a fit that is all or nothing, and versioned stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from sklearn.base import BaseEstimator

from skmipl._core.out_of_fold import OutOfFold
from skmipl._migrations import FORMAT_VERSION, lineage, upgrade
from skmipl._utils.rules import check_parameters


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
    plain |= {k: v._to_plain() for k, v in state.items() if isinstance(v, OutOfFold)}
    return state | plain | {"_format_version": FORMAT_VERSION}


def from_stored(state: dict[str, Any], owner: Any) -> dict[str, Any]:
    """Return a stored state as the present format has it."""
    state, cls = {k: OutOfFold._from_plain(v) for k, v in state.items()}, type(owner)
    return upgrade(state, state.pop("_format_version", 1), lineage(cls), f"This {cls.__name__}")


class Estimator(BaseEstimator):
    """Base of all estimators, which stores them with the format."""

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(state, self))
