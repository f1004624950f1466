"""The instance labels and speed of MIPLClassifier, alone and in the default classifier."""

import os
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
from lib import DATA, ROOT, SOURCES
from lib.pages import markdown_table
from lib.tasks import load_task
from lib.timing import seconds
from sklearn.metrics import f1_score

from skmipl import ELIMIPLClassifier, MIPLClassifier
from skmipl.datasets import fetch_mnist_mipl
from skmipl.model_selection import CandidateShuffleSplit


def instance_labels(seed=0):
    rows = []
    for r in 1, 3:
        bags, scores = fetch_mnist_mipl(r=r, folder=SOURCES / "mnist", random_state=seed), []
        for train, test in CandidateShuffleSplit(2).split(bags.data, bags.candidates):
            model = MIPLClassifier(classes=bags.classes, device="cpu", random_state=0)
            model.fit(bags.data[train], bags.candidates[train])
            found = np.concatenate(model.predict_instances(bags.data[test], background=-1))
            truth = np.concatenate([np.where(bags.positive[i], bags.target[i], -1) for i in test])
            scores.append(f1_score(truth, found, average="macro"))
        rows.append([f"MNIST r={r}", f"{np.mean(scores):.3f}"])
    return markdown_table(["", "Macro F1 of five classes and background"], rows)


def speed_up():
    rows = []
    for name, n_epochs in ("Birdsong r=1", 100), ("FMNIST r=1", 10):
        task = load_task(name, 0)
        X, y = (part[task.splits[0][0]] for part in (task.data, task.candidates))
        ours = partial(MIPLClassifier(device="cpu", random_state=0).fit, X, y)
        paper = ELIMIPLClassifier.from_paper(*task.paper, max_epochs=n_epochs, device="cpu")
        before, theirs = [seconds(ours), seconds(ours)], seconds(partial(paper.fit, X, y))
        typical, theirs = np.median([*before, seconds(ours)]), theirs * 100 / n_epochs
        rows.append([name, f"{typical:.1f} s", f"{theirs:.0f} s", f"{theirs / typical:.0f}"])
    return markdown_table(["", "`MIPLClassifier`", "ELIMIPL's `from_paper`", "Ratio"], rows)


FIT = """
import pickle, sys, time
import torch._dynamo  # which the first fit of a network imports
from skmipl import AutoMIPLClassifier, Bags
X, y, new, truth = pickle.load(sys.stdin.buffer)
X, start = Bags(X), time.process_time()
model = AutoMIPLClassifier(device="cpu", random_state=0).fit(X, y)
print(time.process_time() - start, model.score(new, truth))
"""


def fit_in(checkout, label, name):
    """Return CPU seconds and accuracy. They are kept, until their file is deleted."""
    if not (kept := DATA / "networks" / f"{label} {name}.txt").exists():
        task = load_task(name, 0)
        train, test = task.splits[0]
        truth = np.searchsorted(np.unique(task.target), task.target[test])
        given = list(task.data[train]), np.array(task.candidates)[train], list(task.data[test])
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        options = {"cwd": checkout, "env": os.environ | threads | {"PYTHONPATH": str(checkout)}}
        line, content = [sys.executable, "-c", FIT], pickle.dumps((*given, truth))
        printed = subprocess.check_output(line, input=content, **options)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(printed)
    return list(map(float, kept.read_text().split()))


def against_release(names=("FMNIST r=3", "HayFashion 0", "HayTissue 0", "HayMNIST 0")):
    if "SKMIPL_RELEASE" not in os.environ:
        raise SystemExit("Set SKMIPL_RELEASE to a checkout of the release to compare with.")
    rows = []
    for name in names:
        before = fit_in(os.environ["SKMIPL_RELEASE"], "release", name)
        now = fit_in(ROOT, "now", name)
        cells = (f"{accuracy:.3f} ({taken:.1f} s)" for taken, accuracy in (before, now))
        rows.append([name.removesuffix(" 0"), *cells, f"{before[0] / now[0]:.1f}"])
    return markdown_table(["", "Last release", "Now", "Times faster"], rows)


TABLES = {
    "default-instances": instance_labels,
    "default-speed": speed_up,
    "default-networks": against_release,
}
