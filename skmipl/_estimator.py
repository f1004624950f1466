"""What all estimators share: a fit that is all or nothing, and versioned stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import PurePath
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skmipl._messages import name_items, warn
from skmipl._rules import check_parameters
from skmipl.bags import Bags

FORMAT_VERSION = 1


def check_format(version: int, what: str) -> None:
    """Refuse what a later release has stored."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} was stored in format {version}, but this release of skmipl reads formats up "
            f"to {FORMAT_VERSION}. Upgrade skmipl to open it."
        )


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
        state = {**super().__getstate__(), "_format_version": FORMAT_VERSION}
        # As text, these need neither torch nor the same operating system to open.
        plain = {
            name for name, value in state.items() if name == "device" or isinstance(value, PurePath)
        }
        return state | {name: str(state[name]) for name in plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_format_version", FORMAT_VERSION), f"This {type(self).__name__}")
        super().__setstate__(state)


class BagEstimator(Estimator):
    """An estimator whose X is a sequence of bags."""

    _columns_: list[str] | None = None  # the names of the columns, if some are not text

    def _check_instances(self, bags: Bags, reset: bool) -> None:
        """Record the shape and feature names of the instances, or compare them with the record."""
        owner, found, names = type(self).__name__, bags.instance_shape, bags.feature_names
        if reset:
            self.instance_shape_, self.n_features_in_ = found, prod(found)
            if names is not None:
                self.feature_names_in_ = names
            elif bags._names is not None:
                self._columns_ = list(map(str, bags._names))
        expected = self.instance_shape_
        if found != expected:
            raise ValueError(
                f"X has {found[0]} features, but {owner} is expecting {expected[0]} features as "
                "input."
                if len(found) == len(expected) == 1
                else f"X has instances of shape {found}, but {owner} was fitted on {expected}."
            )
        self._check_columns(bags)

    def _check_columns(self, bags: Bags) -> None:
        fitted = getattr(self, "feature_names_in_", self._columns_)
        if bags._names is None or fitted is None:
            return
        if (found := list(map(str, bags._names))) == (fitted := list(fitted)):
            return
        first = next(i for i, name in enumerate(found) if name != fitted[i])
        problem = (
            f"X has the {name_items('column', found[first:])} where {type(self).__name__} was "
            f"fitted on the {name_items('column', fitted[first:])}, in that order."
        )
        both_text = bags.feature_names is not None and self._columns_ is None
        if both_text or sorted(found) == sorted(fitted):
            raise ValueError(f"{problem} Select the columns as they were in fit.")
        # Other numbers may only count a file's columns, and pandas' own count names nothing.
        if list(map(str, range(len(found)))) not in (found, fitted):
            warn(f"{problem} They are paired by position; if that is right, rename them.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
