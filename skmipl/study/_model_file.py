"""model.skops, which holds what prediction needs, and only types that run nothing."""

import hashlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skmipl._migrations import FORMAT_VERSION, upgrade
from skmipl._utils.files import naming, reporting_damage
from skmipl._utils.messages import option
from skmipl.study._restore import ForeignTypeError, restore

MODEL = "model.skops"

# Of the public attributes only these are stored, so that a new one cannot give a patient away.
_NEEDED = {
    *("classes_", "n_features_in_", "instance_shape_", "feature_names_in_", "rare_evidence_"),
    *("estimator_", "estimators_", "weights_", "intercept_"),
    *("threshold_", "thresholds_", "guaranteed_", "offset_"),
}
# What says where and how the fit ran.
_NEUTRAL: dict[str, Any] = {
    "checkpoint": None,
    "device": "auto",
    "n_jobs": None,
    "verbose": 0,
    "_history": [],
}
_HOLD_PATIENTS = {
    "MIPLGP": "instances of the training bags",
    "PLAGGDClassifier": "a row of features and of labels for each training bag",
    "PLKNNClassifier": "the labels of each training bag",
}


def load_model(run: str | PathLike[str], *, device: str = "auto") -> Bunch:
    """Open the model of a run. No code in the file is run, and foreign types are refused.

    Parameters
    ----------
    run : path
        The folder that :func:`fit` wrote, or its ``model.skops``.
    device : str, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.

    Returns
    -------
    Bunch
        ``model`` is the classifier, and ``novelty`` its
        :class:`~skmipl.uncertainty.NoveltyDetector` or None. ``key`` and ``features`` say which
        array and columns the fit read, ``by_patient`` whether a bag was all slides of a patient,
        and ``checksum`` tells this file from others.

    Examples
    --------
    >>> import tempfile
    >>> from skmipl import study
    >>> from skmipl.datasets import Cohort, make_mipl_bags
    >>> toy = make_mipl_bags(n_bags=60, n_classes=3, positive_fraction=0.5, random_state=0)
    >>> with tempfile.TemporaryDirectory() as run:
    ...     _ = study.fit(Cohort.from_labels(toy.data, toy.target), run, estimator="KernelRidge")
    ...     study.load_model(run).model.predict_proba(toy.data).shape
    (60, 3)
    """
    path = run if (run := Path(run).expanduser()).is_file() else run / MODEL
    if not path.is_file():
        raise FileNotFoundError(f"{run} holds no {MODEL}. Name the folder that fit wrote.")
    content = path.read_bytes()
    with naming(path):
        with reporting_damage():
            parts, foreign = _restored(content)
        if foreign:
            raise ValueError(f"it holds the type {foreign!r}, which fit never stores")
        if not isinstance(parts, dict) or not {"format", "model", "novelty"} <= parts.keys():
            raise ValueError("it was not written by fit")
    parts = upgrade(parts, parts.pop("format"), [MODEL], str(path))
    for estimator in _estimators_in(parts["model"]):
        if hasattr(estimator, "device"):
            estimator.device = device
    if device not in ("auto", "cpu"):  # what was asked for by name has no substitute
        from skmipl.nn._devices import resolve_device

        resolve_device(device)
    return Bunch(**parts, checksum=hashlib.sha256(content).hexdigest())


def write_model(path: Path, **parts: Any) -> None:
    """Store copies of the estimators that have forgotten their training examples."""
    import skops.io

    skops.io.dump(_for_prediction(parts) | {"format": FORMAT_VERSION}, path)


def check_storable(estimator: Any) -> None:
    """Refuse, before the fit, what could not be opened again or should not be shared."""
    import skops.io

    remedy = f"Choose another {option('estimator')}, or fit it by itself in Python."
    for name in (type(member).__name__ for member in _estimators_in(estimator)):
        if name in _HOLD_PATIENTS:
            raise ValueError(
                f"{name} predicts from {_HOLD_PATIENTS[name]}, which {MODEL} must not hold, since "
                f"it is made to be shared. {remedy}"
            )
    if foreign := _restored(skops.io.dumps(estimator))[1]:
        raise ValueError(
            f"{MODEL} holds only skmipl's classifiers and plain values, so that opening it is "
            f"safe. This estimator has the type {foreign!r}. {remedy}"
        )


def _restored(content: bytes) -> tuple[Any, str | None]:
    """Return what is stored, or the first type that must not be."""
    try:
        return restore(content), None
    except ForeignTypeError as error:
        return None, str(error)


def _for_prediction(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        state = {
            name: item
            for name, item in value.__getstate__().items()
            if name.startswith("_") or not name.endswith("_") or name in _NEEDED
        }
        state |= {name: _NEUTRAL[name] for name in state.keys() & _NEUTRAL}
        copy = object.__new__(type(value))
        copy.__setstate__(_for_prediction(state))
        return copy
    if type(value) is dict:
        return {name: _for_prediction(item) for name, item in value.items()}
    return type(value)(map(_for_prediction, value)) if type(value) in (list, tuple) else value


def _estimators_in(value: Any) -> Iterator[Any]:
    if isinstance(value, BaseEstimator):
        yield value
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _estimators_in(item)
