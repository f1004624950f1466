"""The tasks of multi-instance and of single-positive learning."""

import gzip
import io
import warnings

import numpy as np
import torch
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import average_precision_score
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit
from sklearn.utils import Bunch
from torch import nn

from skmipl import Bags
from skmipl.datasets import load_arff, load_bag_table, load_mat, make_single_positive
from skmipl.datasets._idx import read_training_images

MIL_FILES = {
    "MUSK1": "musk1.arff",
    "MUSK2": "musk2.csv.gz",
    "Elephant": "elephant_prtools.mat",
    "Tiger": "tiger_prtools.mat",
    "Fox": "fox.svm.gz",
    "Newsgroups": "newsgroups1.arff.gz",
    "Web": "web1.csv.gz",
    "UCSB": "ucsb_breast.csv.xz",
    "Mutagenesis": "mutagenesis3_atoms.arff",  # these two are for development
    "Hockey": "newsgroups_rec_sport_hockey.txt.gz",
}
_GROUPS = """
    alt_atheism comp_graphics comp_os_ms-windows_misc comp_sys_ibm_pc_hardware comp_sys_mac_hardware
    comp_windows_x misc_forsale rec_autos rec_motorcycles rec_sport_baseball rec_sport_hockey
    sci_crypt sci_electronics sci_med sci_religion_christian sci_space talk_politics_guns
    talk_politics_mideast talk_politics_misc talk_religion_misc
"""
NEWSGROUPS = [f"Newsgroups {group}" for group in _GROUPS.split()]
MULTILABEL_FILES = {
    "scene": ["scene-train", "scene-test"],
    "yeast": ["yeast"],
    "Corel5k": ["Corel5k-sparse"],
    "emotions": ["emotions"],  # these two are for development
    "cal500": ["cal500"],
}


def read_instance_rows(file):
    """Return the label, the bag and the features of each instance."""
    if ".txt" in file.name:
        table = np.loadtxt(file, comments="%")
        return table[:, 1], table[:, 0], table[:, 4:]
    with gzip.open(file, "rb") as lines:
        heads, rests = zip(*(line.split(b" ", 1) for line in list(lines)[1:]), strict=True)
    features, _ = load_svmlight_file(io.BytesIO(b"".join(b"0 " + rest for rest in rests)))
    _, bags, labels = np.array([head.split(b":") for head in heads], dtype=float).T
    return labels, bags, features.toarray()


def mil_task(sources, name, seed, group=""):
    file = sources / "mil" / (f"newsgroups/{group}.mat" if group else MIL_FILES[name])
    if ".arff" in file.name or ".mat" in file.name:
        with warnings.catch_warnings(action="ignore"):  # that a column of labels was dropped
            bunch = (load_mat if ".mat" in file.name else load_arff)(file)
        assert not group or bunch.data.instance_shape == (200,)
        bags, labels = bunch.data, bunch.target
    elif ".csv" in file.name:
        bunch = load_bag_table(file, bag_id=1, label=0)
        bags, labels = bunch.data.map(np.float32), (bunch.target > 0).astype(int)
    else:
        each, owner, features = read_instance_rows(file)
        bags = Bags([np.float32(features[owner == bag]) for bag in np.unique(owner)])
        labels = np.array([int(each[owner == bag].max() > 0) for bag in np.unique(owner)])
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=seed)
    splits = list(folds.split(labels, labels))
    return Bunch(data=bags, candidates=labels, target=labels, splits=splits, paper=(name,))


def digit_bag_task(sources, seed, n_bags=800, n_test=4000):
    """Train on bags of 64 digits, labelled by their highest, and test on other single digits."""
    rng = np.random.default_rng(seed)
    images, digits = read_training_images(sources / "mnist")
    test, pool = np.split(rng.permutation(np.flatnonzero(digits <= 3)), [n_test])
    labels = rng.integers(4, size=n_bags)
    members = [
        np.r_[rng.choice(pool[digits[pool] == label]), rng.choice(pool[digits[pool] <= label], 63)]
        for label in labels
    ]
    bags = Bags([images[rows, None] for rows in [*members, *test[:, None]]])
    labels = np.r_[labels, digits[test]]
    splits = [tuple(np.split(np.arange(len(labels)), [n_bags]))]
    return Bunch(data=bags, candidates=labels, target=labels, splits=splits, paper=("MMNIST",))


def instance_accuracy(estimator, X, y):
    return np.mean(np.concatenate(estimator.predict_instances(X)) == y)


def composites(sources, seed, n_images=6000):
    """Place one to four digits of 14 x 14 pixels in the quarters of an image."""
    rng = np.random.default_rng(seed)
    images, digits = read_training_images(sources / "mnist")
    chosen = rng.permutation(len(digits))[: 4 * n_images].reshape(-1, 4)
    shown = rng.permuted(np.arange(4) < rng.integers(1, 5, (n_images, 1)), axis=1)
    small = images[chosen].reshape(-1, 4, 14, 2, 14, 2).mean(axis=(3, 5)) * shown[..., None, None]
    X = small.reshape(-1, 2, 2, 14, 14).swapaxes(2, 3).reshape(-1, 1, 28, 28)
    return np.float32(X), (np.eye(10, dtype=int)[digits[chosen]] * shown[..., None]).max(axis=1)


def backbone(pooled=False):
    """Return three convolutions, each of whose 4 x 4 outputs sees a whole digit."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Sequential()
        for n_in, n_out, side in (1, 16, 5), (16, 32, 3), (32, 64, 3):
            convolution = nn.Conv2d(n_in, n_out, side, stride=2, padding=side // 2)
            layers.extend([convolution, nn.BatchNorm2d(n_out), nn.ReLU()])
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()] * pooled)


def single_positive_task(sources, name, variant, seed):
    """Hold each example twice: with its observed label to train on, and with all to test on."""
    if name == "Composites":
        X, Y = composites(sources, seed)
    else:
        parts = [load_arff(sources / "multilabel" / f"{n}.arff.gz") for n in MULTILABEL_FILES[name]]
        X, Y = (np.concatenate([part[key] for part in parts]) for key in ("data", "target"))
    X, Y = np.float32(X[Y.any(axis=1)]), Y[Y.any(axis=1)]
    observed = Y if variant == "full" else make_single_positive(Y, random_state=seed)
    splits = [
        (a, b + len(X)) for a, b in ShuffleSplit(5, test_size=0.2, random_state=seed).split(X)
    ]
    return Bunch(data=np.r_[X, X], candidates=np.r_[observed, Y], splits=splits, paper=(name,))


def per_class_precision(estimator, X, y):
    return average_precision_score(y, estimator.predict_log_proba(X))


def own_score(estimator, X, y):
    return estimator.score(X, y)
