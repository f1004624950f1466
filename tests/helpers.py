"""Discovery of the package's estimators, and small data for them."""

import importlib
import inspect
import pkgutil
from dataclasses import is_dataclass
from functools import cache

import h5py
import numpy as np
import pytest
import torch

import skmipl
from skmipl._core.classifier import Classifier, TrainingSet
from skmipl._labels.parsing import parse_labels
from skmipl._training.start import prepare_net
from skmipl.base import BaseCandidateClassifier
from skmipl.datasets import make_candidates
from skmipl.testing._checks import small_bags as small_bags

PUBLIC_MODULES = [
    importlib.import_module(f"skmipl.{module.name}")
    for module in pkgutil.iter_modules(skmipl.__path__)
    if module.ispkg and not module.name.startswith("_")
]
PUBLIC_OBJECTS = [getattr(module, name) for module in PUBLIC_MODULES for name in module.__all__]
# The general stack, which needs its members, is tested by itself.
ALL_CLASSIFIERS = [
    public
    for public in PUBLIC_OBJECTS
    if inspect.isclass(public) and issubclass(public, Classifier) and not inspect.isabstract(public)
    if public is not skmipl.CandidateStackingClassifier
]
CLASSIFIERS = [cls for cls in ALL_CLASSIFIERS if issubclass(cls, BaseCandidateClassifier)]
# A fit of this one is many fits of others, so it takes only the cheaper checks.
SINGLE = [cls for cls in CLASSIFIERS if cls is not skmipl.AutoMIPLClassifier]
ALL_SINGLE = [cls for cls in ALL_CLASSIFIERS if cls is not skmipl.AutoMIPLClassifier]


def each_classifier(*needed, among=SINGLE):
    """Run a test on every classifier that has these parameters or methods."""
    having = [cls for cls in among if all(hasattr(cls, name) for name in needed)]
    assert having, needed
    return pytest.mark.parametrize("cls", having, ids=lambda cls: cls.__name__)


def seeded(cls, **params):
    """Return the estimator at its defaults, but repeatable."""
    common = {"random_state": 0, "device": "cpu"}
    return cls(**{name: value for name, value in common.items() if hasattr(cls, name)} | params)


def quick(cls, **params):
    """Return an estimator that fits in a moment, for tests that need no accuracy."""
    small = {"max_epochs": 1 if cls is skmipl.AutoMIPLClassifier else 3, "embedding_dim": 8}
    return seeded(cls, **{name: v for name, v in small.items() if hasattr(cls, name)} | params)


def brief(cls, **params):
    """Return the cheapest estimator that still goes through its warm-up and its method proper."""
    least = {"max_epochs": 2, "max_iter": 2, "n_inducing": 12, "n_draws": 2, "cv": 2}
    if cls is skmipl.AutoMIPLClassifier:
        least["max_epochs"] = 1
    return quick(cls, **{name: v for name, v in least.items() if hasattr(cls, name)} | params)


@cache
def _fitted(cls):
    return brief(cls).fit(*examples_for(cls, *small_bags()))


def fitted(cls):
    """Return a brief fit on the small bags. Its attributes are its own, but not their values."""
    vars(twin := object.__new__(cls)).update(vars(_fitted(cls)))
    return twin


def haystack(n_bags, size, n_features, seed=0, n_classes=3):
    """Return bags in which only the first instance tells, their candidates and true labels."""
    target, rng = np.arange(n_bags) % n_classes, np.random.default_rng(seed)
    bags = rng.normal(size=(n_bags, size, n_features)).astype(np.float32)
    directions = np.random.default_rng(0).normal(size=(n_classes, n_features))
    bags[:, 0] += 8 * (directions / np.linalg.norm(directions, axis=1, keepdims=True))[target]
    return list(bags), make_candidates(target, random_state=seed), target


def examples_for(cls, bags, candidates, target):
    """Return X and y in a form that the classifier takes."""
    family = cls.__module__.removeprefix("skmipl.")
    X = np.array([bag[0] for bag in bags]) if family == "spmll" else bags
    return X, target if family in ("mil", "spmll") else candidates


def write_folder(folder, bags, candidates, suffix=".h5"):
    """Write one file per bag, and labels.csv. Bags share a patient two by two."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["case_id,slide_id,label"]
    for index, (bag, row) in enumerate(zip(bags, candidates, strict=True)):
        write_bag(folder / f"{index:03}{suffix}", bag)
        rows.append(f"p{index // 2},{index:03},{';'.join(map(str, np.flatnonzero(row)))}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def write_bag(path, features, coords=None, **attributes):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["features"] = features
            if coords is not None:
                file.create_dataset("coords", data=coords).attrs.update(attributes)
    elif path.suffix == ".pt":
        torch.save(torch.tensor(features), path)
    else:
        (np.save if path.suffix == ".npy" else np.savez)(path, features)


def untrained_net(model, X, y, sample_weight=None, device="cpu"):
    """Return the initialised skorch net that `fit` would train, and its data set."""
    candidates, model.classes_ = parse_labels(y)
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    data = TrainingSet(model._read_examples(X, reset=True), candidates, weight, None)
    if hasattr(model, "expected_labels"):
        model._expected_ = model.expected_labels or 1.0
    net = prepare_net(model, data, data[np.arange(0)], torch.device(device), seed=0)
    return net.initialize(), net.criterion.batches_from


def object_array(items):
    return np.fromiter(items, dtype=object, count=len(items))


def outputs(model, X):
    """Return all that a user can get from a fitted estimator, as plain arrays."""
    found = {
        k: v
        for k, v in vars(model).items()
        if k[-1] == "_" != k[0] and k not in ("transformer_", "estimator_", "estimators_")
    }
    if "net_" in found:
        found["net_"] = found["net_"].history[:, "train_loss"]
    for name in [name for name, value in found.items() if is_dataclass(value)]:
        found |= {f"{name}.{field}": value for field, value in vars(found.pop(name)).items()}
    methods = "predict predict_proba predict_set score_samples embed attention instance_scores"
    for method in [*methods.split(), "transform"]:
        if hasattr(model, method):
            result = getattr(model, method)(X)
            found[method] = result if isinstance(result, np.ndarray) else np.concatenate([*result])
    return {name: np.asarray(value) for name, value in found.items()}
