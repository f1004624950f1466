"""From slides to a report: the accuracy through the commands, and the size of a report."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lib import SOURCES
from lib.field import field_task
from lib.pages import markdown_table

from skmipl import AutoMIPLClassifier, MIPLClassifier
from skmipl._command import main
from skmipl.datasets import make_mipl_bags
from skmipl.report import write_report


def kidney(folder):
    """Return the test accuracy through the commands, and from Python."""
    task = field_task(SOURCES, "Kidney", 0)
    (train, test), names = task.splits[0], np.array(["A", "B", "C"])
    for part, rows in ("train", train), ("test", test):
        (folder / part).mkdir()
        for row in rows:
            np.save(folder / part / f"{row:04}.npy", task.data[row])
    sheet = {
        "slide_id": [f"{row:04}" for row in train],
        "patient": task.groups[train],
        "label": ["; ".join(names[row == 1]) for row in task.candidates[train]],
    }
    with contextlib.chdir(folder):
        pd.DataFrame(sheet).to_csv("labels.csv", index=False)
        main(["fit", "train", "--labels", "labels.csv", "--out", "run"])
        main(["predict", "run", "test", "--out", "new"])
        said = pd.read_csv("new/predictions.csv")
    model = AutoMIPLClassifier(random_state=0)
    model.fit(task.data[train], task.candidates[train], groups=task.groups[train])
    return np.mean(said.label == names[task.target[said.id]]), model.score(
        task.data[test], task.target[test]
    )


def large_report(folder):
    bags = make_mipl_bags(n_bags=10_000, random_state=0)
    model = MIPLClassifier(max_epochs=5).fit(bags.data[:300], bags.candidates[:300])
    about = {
        "proba": model.predict_proba(bags.data),
        "ids": [f"TCGA-{n:055}" for n in range(10_000)],
    }
    return (
        write_report(model, bags.data, bags.candidates, folder / "report.html", **about)
        .stat()
        .st_size
    )


def table():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [
            [
                "Accuracy on Kidney through `fit` and `predict`, and from Python",
                "{:.3f} and {:.3f}".format(*kidney(folder)),
            ],
            ["Size of a report on 10,000 bags", f"{large_report(folder) / 1e6:.1f} MB"],
        ]
    return markdown_table(["What", "Measured"], rows)


TABLES = {"slides": table}
