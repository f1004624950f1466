"""What all estimators share: a fit that is all or nothing, and versioned stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from skmipl._validation import check_parameters

FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """Base of every estimator and transformer in the package."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Start afresh, check the parameters, and leave nothing fitted if the block fails."""
        self._forget()
        check_parameters(self)
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, but this release of "
                f"skmipl reads formats up to {FORMAT_VERSION}. Upgrade skmipl to open it."
            )
        super().__setstate__(state)
