"""What is measured of MIPLClassifier alone: its instance labels and its speed."""

from functools import partial

import numpy as np
from lib import SOURCES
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


TABLES = {"default-instances": instance_labels, "default-speed": speed_up}
