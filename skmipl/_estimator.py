"""What all estimators share: a fit that is all or nothing, and versioned stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import PurePath
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skmipl._messages import name_items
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

    def _check_instances(self, bags: Bags, reset: bool) -> None:
        """Record the shape and feature names of the instances, or compare them with the record."""
        owner, found, names = type(self).__name__, bags.instance_shape, bags.feature_names
        if reset:
            self.instance_shape_, self.n_features_in_ = found, prod(found)
            if names is not None:
                self.feature_names_in_ = names
        expected = self.instance_shape_
        if found != expected:
            raise ValueError(
                f"X has {found[0]} features, but {owner} is expecting {expected[0]} features as "
                "input."
                if len(found) == len(expected) == 1
                else f"X has instances of shape {found}, but {owner} was fitted on {expected}."
            )
        if names is not None and list(names) != list(getattr(self, "feature_names_in_", names)):
            raise ValueError(
                f"The bags have the {name_items('column', names)}, but {owner} was fitted on the "
                f"{name_items('column', self.feature_names_in_)}, in that order."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
