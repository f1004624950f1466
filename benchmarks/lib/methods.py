"""Estimators as Python expressions, which the suites and the command line share."""

import importlib

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skmipl
from lib.neighbours import backbone
from skmipl import BagReducer
from skmipl.model_selection import CandidateShuffleSplit


def tuned(estimator):
    """Choose the rate and the decay by the covering rate on a tenth of the training data."""
    grid = {"lr": [0.01, 0.1], "weight_decay": [1e-5, 1e-4, 1e-3, 1e-2]}
    return GridSearchCV(estimator, grid, cv=CandidateShuffleSplit(1, test_size=0.1))


def on_extremes():
    return make_pipeline(BagReducer("maxmin"), StandardScaler(), LogisticRegression())


HELPERS = {"tuned": tuned, "backbone": backbone, "on_extremes": on_extremes}


def make_estimator(expression, tasks, imports, task):
    names = {name: getattr(skmipl, name) for name in skmipl.__all__} | HELPERS
    for module in imports:
        names |= vars(importlib.import_module(module))
    estimator = eval(expression, names | {"paper": tasks[task].paper})
    devices = [key for key in estimator.get_params() if key.rpartition("__")[2] == "device"]
    return estimator.set_params(**dict.fromkeys(devices, "cpu"))


def defaults(*names):
    return {name: f"{name.replace('-', '')}Classifier()" for name in names}


def published(*names):
    return {name: f"{name.replace('-', '')}Classifier.from_paper(*paper)" for name in names}


REDUCED = {
    f"{name}{title}, {reduction}": f"{name.replace('-', '')}Classifier({encoder}{reduction=})"
    for name in ("PRODEN", "RC", "LWS", "PL-AGGD")
    for title, encoder in (
        [("", "")] if name == "PL-AGGD" else [(" linear", "encoder='linear', "), (" MLP", "")]
    )
    for reduction in ("mean", "maxmin")
}

SINGLE_POSITIVE = {
    loss.upper(): f"SinglePositiveClassifier({loss=})"
    for loss in ("an", "an-ls", "wan", "epr", "role", "em", "em-apl")
} | defaults("SMILE", "LAGC", "MIME")
