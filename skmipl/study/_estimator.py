"""The classifier of a study, from its name and settings."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

import skmipl
from skmipl._core.classifier import Classifier
from skmipl._utils.messages import option
from skmipl._utils.rules import check_parameters, one_of
from skmipl._utils.unwrap import is_multi_label
from skmipl.study._model_file import check_storable


def make_estimator(
    estimator: Any, params: Mapping[str, Any], multi_label: bool, **settings: Any
) -> Any:
    """Return an unfitted classifier. Of the ``settings`` it takes those that it has."""
    if estimator is None:
        estimator = "MIML" if multi_label else "AutoMIPL"
    model = _by_name(estimator, multi_label) if isinstance(estimator, str) else clone(estimator)
    name, known = type(model).__name__, model.get_params()
    if is_multi_label(model) != multi_label:
        kinds = "one true label", "several true labels"
        raise ValueError(
            f"{name} is for bags with {kinds[not multi_label]}, not with {kinds[multi_label]}."
        )
    for key in params:
        if key == "classes":
            raise ValueError(f"Give the classes with {option('classes')}.")
        one_of(*known).check(option("params"), key, name)
    if known.get("random_state") is not None:
        settings["random_state"] = None
    model.set_params(**{k: v for k, v in settings.items() if k in known and v is not None})
    check_storable(model.set_params(**params))
    check_parameters(model)
    return model


def _by_name(name: str, multi_label: bool) -> Any:
    name += "Classifier" * (f"{name}Classifier" in skmipl.__all__)
    if not _suits(name, multi_label):  # only now import every family
        suitable = [known for known in skmipl.__all__ if _suits(known, multi_label)]
        one_of(*suitable).check(option("estimator"), name, "a study")
    return getattr(skmipl, name)()


def _suits(name: str, multi_label: bool) -> bool:
    if name not in skmipl.__all__ or name == "CandidateStackingClassifier":
        return False
    takes_bags = (cls := getattr(skmipl, name)).__module__ != "skmipl.spmll"
    return issubclass(cls, Classifier) and takes_bags and is_multi_label(cls()) == multi_label
