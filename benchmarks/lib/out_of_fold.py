"""Out-of-fold probabilities of the default classifier, which are computed once and kept."""

import warnings

import numpy as np
from sklearn.utils import Bunch

from lib import DATA, SOURCES
from lib.field import field_task
from lib.people import NAMES, one_split, people_task
from skmipl import AutoMIPLClassifier, CrowdClassifier


def task_named(name, draw):
    name = name.removesuffix(", votes")
    if name in NAMES:
        return people_task(SOURCES, name, draw)
    return one_split(field_task(SOURCES, name, draw))


def fit_default(task, y, draw, by_votes=False, **known):
    model = AutoMIPLClassifier(device="cpu", random_state=draw)
    with warnings.catch_warnings(action="ignore"):  # such as of classes without a label
        model = CrowdClassifier(model) if by_votes else model
        return model.fit(task.data, y, groups=task.groups, sites=task.sites, **known)


def out_of_fold(name, draw):
    """Return the labels, truth and probabilities of the training part, and of the test part."""
    if not (file := DATA / "out-of-fold" / f"{name} {draw}.npz").exists():
        task, by_votes = task_named(name, draw), name.endswith(", votes")
        model = fit_default(task, task.votes if by_votes else task.candidates, draw, by_votes)
        parts = {key: task[key] for key in ("groups", "sites") if task[key] is not None}
        parts |= {"y": model.likelihood_ if by_votes else task.candidates, "truth": task.target}
        parts |= {"test_proba": model.predict_proba(task.test[0]), "test_truth": task.test[1]}
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, proba=model.oof_proba_, **parts)
    return Bunch(**{"groups": None, "sites": None} | dict(np.load(file)))
