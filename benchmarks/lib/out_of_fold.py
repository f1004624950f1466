"""Out-of-fold probabilities of the default classifiers, which are computed once and kept."""

import numpy as np
from sklearn.utils import Bunch

from lib import DATA, SOURCES
from lib.field import crowd_task
from lib.tasks import load_task
from skmipl import Bags, MIPLClassifier, PRODENClassifier
from skmipl.model_selection import cross_val_proba

CROWDS = ["LabelMe", "Music"]


def default_for(X, seed=0):
    cls = MIPLClassifier if isinstance(X, Bags) else PRODENClassifier
    return cls(device="cpu", random_state=seed)


def out_of_fold(name, seed=0):
    """Return the candidates, true columns and probabilities of all examples, from three folds."""
    if not (file := DATA / "out-of-fold" / f"{name} {seed}.npz").exists():
        task = crowd_task(SOURCES, name) if name in CROWDS else load_task(name, seed)
        y, groups = np.asarray(task.candidates), task.get("groups")
        model = default_for(task.data, seed)
        proba = cross_val_proba(model, task.data, y, groups=groups, cv=3, params={"groups": groups})
        classes = np.asarray(task.get("classes", range(y.shape[1])))
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, y=y, truth=(task.target[:, None] == classes).argmax(axis=1), proba=proba)
    return Bunch(**np.load(file))
