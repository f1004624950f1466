"""model.skops, which holds what prediction needs, and only types that run nothing."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

import skmipl
from skmipl._migrations import FORMAT_VERSION, upgrade
from skmipl._utils.files import naming, reporting_damage
from skmipl._utils.messages import name_items, option

MODEL = "model.skops"

# Of the public attributes only these are stored, so that a new one cannot give a patient away.
_NEEDED = {
    *("classes_", "n_features_in_", "instance_shape_", "feature_names_in_", "rare_evidence_"),
    *("estimator_", "estimators_", "weights_", "intercept_"),
    *("threshold_", "thresholds_", "guaranteed_", "offset_"),
}
# What says where and how the fit ran.
_NEUTRAL = {"checkpoint": None, "device": "auto", "n_jobs": None, "verbose": 0, "_history": []}
_HOLD_PATIENTS = {
    "MIPLGP": "instances of the training bags",
    "PLKNNClassifier": "the labels of each training bag",
}
_PLAIN = {
    "DictNode": {"builtins.dict"},
    "ListNode": {"builtins.list"},
    "TupleNode": {"builtins.tuple"},
    "JsonNode": {"builtins.str"},
    "TypeNode": {f"builtins.{name}" for name in ("str", "int", "float", "bool")},  # of a key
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
    import skops.io

    path = run if (run := Path(run).expanduser()).is_file() else run / MODEL
    if not path.is_file():
        raise FileNotFoundError(f"{run} holds no {MODEL}. Name the folder that fit wrote.")
    content = path.read_bytes()  # once, so that what is checked is what is opened
    with naming(path):
        with reporting_damage():
            types = set(_types_in(content))
        if foreign := _foreign(types):
            raise ValueError(f"it holds the {name_items('type', foreign)}, which fit never stores")
        with reporting_damage():
            parts = skops.io.loads(content, [name for _, name in types])
        if not isinstance(parts, dict) or not {"format", "model", "novelty"} <= parts.keys():
            raise ValueError("it was not written by fit")
    parts = upgrade(parts, parts.pop("format"), [MODEL], str(path))
    for estimator in _estimators_in(parts["model"]):
        if hasattr(estimator, "device"):
            estimator.device = device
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
    if foreign := _foreign(set(_types_in(skops.io.dumps(estimator)))):
        raise ValueError(
            f"{MODEL} holds only skmipl's classifiers and plain values, so that opening it is "
            f"safe. This estimator has the {name_items('type', foreign)}. {remedy}"
        )


def _types_in(content: bytes) -> list[tuple[str, str]]:
    """List how each object would be built, and as what. skops alone trusts all of scikit-learn."""
    found = []

    def note(node: dict[str, Any]) -> None:
        if "__loader__" in node:
            found.append((node["__loader__"], f"{node['__module__']}.{node['__class__']}"))

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("schema.json"), object_hook=note)
    return found


def _foreign(types: set[tuple[str, str]]) -> list[str]:
    return sorted({name for loader, name in types if not _is_ours(loader, name)})


def _is_ours(loader: str, name: str) -> bool:
    module, _, short = name.rpartition(".")
    if loader == "NdArrayNode":
        return module == "numpy" and (short == "ndarray" or short in np.sctypeDict)
    if loader == "ObjectNode":
        is_model = short.endswith("Classifier") or short in ("MIPLGP", "NoveltyDetector")
        return is_model and short in skmipl.__all__ and getattr(skmipl, short).__module__ == module
    return name in _PLAIN.get(loader, ())


def _for_prediction(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        state = {
            name: item
            for name, item in value.__getstate__().items()
            if name.startswith("_") or not name.endswith("_") or name in _NEEDED
        }
        copy = object.__new__(type(value))
        copy.__setstate__(
            _for_prediction(state | {n: _NEUTRAL[n] for n in state.keys() & _NEUTRAL})
        )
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
