"""The default classifier on labels as people give them, beside simple baselines. It resumes."""

import json
import time
import warnings
from functools import cache

import numpy as np
from lib import RESULTS, SOURCES
from lib.pages import markdown_table
from lib.people import NAMES, people_task
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmipl import AutoMIPLClassifier, Bags

DRAWS, FILE = (0, 1, 2), RESULTS / "people.jsonl"


def default(task, y, rows=slice(None), **options):
    known = {name: task[name][rows] for name in ("groups", "sites") if task[name] is not None}
    model = AutoMIPLClassifier(device="cpu", random_state=0, **options)
    return model.fit(task.data[rows], y[rows], **known).predict_proba(task.test[0])


def logistic(task, **options):
    """Regress on each bag's mean, with an equal share for every candidate."""
    train, test = (
        np.array([bag.mean(axis=0) for bag in X]) if isinstance(X, Bags) else X
        for X in (task.data, task.test[0])
    )
    rows, labels = task.candidates.nonzero()
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=100, **options))
    share = 1 / task.candidates.sum(axis=1)[rows]
    model.fit(train[rows], labels, logisticregression__sample_weight=share)
    return model.predict_proba(test) @ np.eye(task.candidates.shape[1])[model.classes_]


def exact_only(task):
    rows = np.flatnonzero(task.candidates.sum(axis=1) == 1)
    return default(task, task.candidates, rows) if 50 <= len(rows) < len(task.target) else None


METHODS = {
    "Logistic regression": logistic,
    "Default, exact labels alone": exact_only,
    "Default": lambda task: default(task, task.candidates),
    "Default, true labels": lambda task: default(
        task, np.eye(task.candidates.shape[1])[task.target]
    ),
}
BALANCED = {
    "Logistic regression, balanced": lambda task: logistic(task, class_weight="balanced"),
    "Default": METHODS["Default"],
    "Default, balanced": lambda task: default(task, task.candidates, class_weight="balanced"),
}


@cache
def records():
    found = [json.loads(line) for line in FILE.read_text().splitlines()] if FILE.exists() else []
    done = {(record["task"], record["draw"], record["method"]) for record in found}
    for name, draw in ((name, draw) for name in NAMES for draw in DRAWS):
        methods = BALANCED if name == "Breast" else METHODS
        if not (left := [method for method in methods if (name, draw, method) not in done]):
            continue
        task = people_task(SOURCES, name, draw)
        for method in left:
            with warnings.catch_warnings(action="ignore"):  # such as of classes without a label
                start, proba = time.process_time(), methods[method](task)
            record = {"task": name, "draw": draw, "method": method}
            found.append(record := record | scored(proba, task.test[1], start))
            with FILE.open("a") as file:
                print(json.dumps(record), file=file)
    return found


def scored(proba, truth, start):
    if proba is None:
        return {}
    scores = {"seconds": time.process_time() - start, "accuracy": np.mean(proba.argmax(1) == truth)}
    if proba.shape[1] == 2:
        scores["balanced"] = balanced_accuracy_score(truth, proba.argmax(axis=1))
        scores["auroc"] = roc_auc_score(truth, proba[:, 1])
    return {name: round(float(value), 4) for name, value in scores.items()}


def mean(name, method, score="accuracy"):
    values = [r.get(score, np.nan) for r in records() if (r["task"], r["method"]) == (name, method)]
    return np.mean(values)


def cells(values):
    return ["" if np.isnan(value) else f"{value:.3f}" for value in values]


def accuracy():
    table = np.array([[mean(name, method) for method in METHODS] for name in NAMES[:-1]])
    rows = [
        [name, *cells(row), f"{mean(name, 'Default', 'seconds'):.1f}"]
        for name, row in zip(NAMES, table, strict=False)
    ]
    return markdown_table(
        ["", *METHODS, "CPU seconds"], [*rows, ["Mean", *cells(table.mean(0)), ""]]
    )


def headline():
    shown = {
        "LabelMe": "Scenes, real votes",
        "Songs": "Songs, real votes",
        "Registry": "Slides, 85 % name only the organ",
        "RegistryUnnamed": "Slides, the usual subtype unnamed",
    }
    methods = {
        "Default": "`AutoMIPLClassifier()`",
        "Logistic regression": "Logistic regression on each bag's mean",
        "Default, true labels": "`AutoMIPLClassifier()`, had it the true labels",
    }
    rows = [[title, *cells(mean(n, method) for n in shown)] for method, title in methods.items()]
    return markdown_table(["", *shown.values()], rows)


def breast():
    scores = {"accuracy": "Accuracy", "balanced": "Balanced accuracy", "auroc": "AUROC"}
    rows = [[method, *cells(mean("Breast", method, s) for s in scores)] for method in BALANCED]
    return markdown_table(["", *scores.values()], rows)


TABLES = {"people": accuracy, "people-headline": headline, "people-breast": breast}
