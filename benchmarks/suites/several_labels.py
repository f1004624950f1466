"""Bags with several true labels. Splits 0 to 4 are reported; those from 10 served development."""

from functools import cache, partial
from itertools import islice

import numpy as np
from lib import SOURCES
from lib.field import NEEDLES
from lib.pages import markdown_table
from lib.timing import seconds
from sklearn.metrics import average_precision_score, f1_score, label_ranking_average_precision_score
from sklearn.model_selection import train_test_split
from sklearn.utils import Bunch

from skmipl import AttentionMILClassifier, Bags, MIMLClassifier
from skmipl.datasets import load_arff, load_mat, make_single_positive
from skmipl.datasets._idx import read_training_images

SPLITS = range(5)


@cache
def load(name):
    if name == "Scene":
        return load_mat(SOURCES / "miml" / "miml-image-data.mat")
    if name == "Haystack":
        return haystack()
    if name != "HJA":
        return load_arff(SOURCES / "miml" / f"miml_{name.lower()}.arff.gz")
    folder = SOURCES / "hja_birdsong"
    features, segments = (
        np.loadtxt(folder / f"hja_birdsong_{file}", delimiter=",", skiprows=1)
        for file in ("features.txt.gz", "instance_labels.txt")
    )
    bags = Bags.from_instances(features[:, 1:], np.bincount(features[:, 0].astype(int))[1:])
    target = np.zeros((len(bags), 13), int)
    for line in (folder / "hja_birdsong_bag_labels.txt").read_text().splitlines()[1:]:
        bag, *species = np.array(line.split(","), int) - 1
        target[bag, species] = 1
    return Bunch(data=bags, target=target, segments=bags.split(segments[:, 1] - 1))


def haystack(seed=0):
    """Hide 3 to 8 digits of each of a bag's labels among 500 to 1,500 others."""
    from sklearn.decomposition import PCA

    folder, wanted = NEEDLES["HayMNIST"]
    images, digits = read_training_images(SOURCES / folder)
    pixels, rng = np.float32(images.reshape(len(images), -1)), np.random.default_rng(seed)
    points = PCA(128, random_state=0).fit(pixels[:4000]).transform(pixels)
    target, bags = (rng.random((500, 5)) < 0.3).astype(int), []
    for number, labels in enumerate(target):
        pool = np.arange(45_000) if number < 300 else np.arange(45_000, len(points))
        rows = [rng.choice(pool[~np.isin(digits[pool], wanted)], rng.integers(500, 1500))]
        for digit in np.compress(labels, wanted):
            rows.append(rng.choice(pool[digits[pool] == digit], rng.integers(3, 9)))
        bags.append(points[np.concatenate(rows)])
    return Bunch(data=Bags(bags), target=target)


def split(name, number):
    rows = np.arange(len(load(name).target))
    if name == "Haystack":
        return np.split(rows, [300])
    return train_test_split(rows, test_size=500 if len(rows) == 2000 else 0.3, random_state=number)


class OnePerLabel:
    def __init__(self, **settings):
        self.make = partial(AttentionMILClassifier, **settings)

    def fit(self, X, y):
        self.models = [self.make().fit(X, column) for column in np.asarray(y).T]

    def predict_proba(self, X):
        return np.column_stack([model.predict_proba(X)[:, 1] for model in self.models])


def figures(make, name, number, single=False):
    task, (train, test) = load(name), split(name, number)
    model, y = make(device="cpu", random_state=number), np.asarray(task.target)
    observed = make_single_positive(y[train], random_state=number) if single else y[train]
    time = seconds(partial(model.fit, task.data[train], observed))
    proba, truth = model.predict_proba(task.data[test]), y[test]
    bins = np.minimum(proba.ravel() * 10, 9).astype(int)
    found = {
        "Micro-F1": f1_score(truth, proba > 0.5, average="micro"),
        "Ranking precision": label_ranking_average_precision_score(truth, proba),
        "Mean average precision": average_precision_score(
            truth[:, truth.any(axis=0)], proba[:, truth.any(axis=0)]
        ),
        "Calibration error": np.abs(np.bincount(bins, (proba - truth).ravel())).sum() / proba.size,
        "CPU seconds": time,
    }
    if "segments" in task and isinstance(model, MIMLClassifier):
        for title, rows, lists in ("New", test, None), ("Training", train, y[train]):
            known = np.concatenate([task.segments[row] for row in rows])
            said = model.predict_instances(task.data[rows], lists, min_proba=0, background=-1)
            found[f"{title} segments"] = np.mean((np.concatenate(said) == known)[known >= 0])
    return found


def table(cases, columns):
    rows = []
    for titles, (make, name, *single) in cases.items():
        runs = [figures(make, name, number, *single) for number in SPLITS]
        means = (
            f"{np.mean([run[c] for run in runs]):.3f}" if c in runs[0] else "" for c in columns
        )
        rows.append([*titles, *means])
    return markdown_table([""] * len(titles) + columns, rows)


def complete_lists():
    makers = {"`MIMLClassifier`": MIMLClassifier, "One attention network a label": OnePerLabel}
    cases = {
        (name, title): (make, name)
        for name in ("HJA", "Scene", "Reuters", "Haystack")
        for title, make in islice(makers.items(), 1 if name == "Haystack" else 2)
    }
    columns = ["Micro-F1", "Ranking precision", "Calibration error", "CPU seconds"]
    return table(cases, [*columns, "New segments", "Training segments"])


def single_positives():
    cases = {
        (f"`{loss}`",): (partial(MIMLClassifier, loss=loss, expected_labels=2), "HJA", True)
        for loss in ("bce", "an", "an-ls", "wan", "epr", "role", "em", "em-apl")
    }
    return table(cases, ["Mean average precision", "Micro-F1"])


TABLES = {"miml": complete_lists, "miml-single": single_positives}
