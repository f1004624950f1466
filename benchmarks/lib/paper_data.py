"""Where the data of the papers' tables are looked for, and how each layout is read."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import Bunch

from lib import neighbours, tasks
from skmipl.datasets import load_mat, load_splits, make_candidates, make_single_positive
from skmipl.datasets._idx import _read_idx, read_training_images
from skmipl.model_selection import CandidateShuffleSplit

SEED = 0  # the one that the other benchmarks report on
UCI_FILES = {
    "Yeast": "yeast.data",
    "Texture": "texture.dat.gz",
    "Dermatology": "dermatology.data",
    "SyntheticControl": "synthetic_control.txt.gz",
}


@dataclass
class Source:
    """One way to obtain a data set."""

    files: list[str]  # relative to a folder
    load: Callable[[Path], Bunch]  # from that folder to data, candidates, target and splits
    origin: str = "official"
    home: Path | None = None  # for the loaders of tasks.py, which read from one place only
    advice: str = ""
    public: bool = True  # or else only the authors can give it

    def find(self, official):
        """Return the first folder that has all the files, or None."""
        folders = [self.home] if self.home else filter(None, [official, tasks.SOURCES])
        return next((f for f in folders if all((f / name).exists() for name in self.files)), None)

    def wanted(self, official):
        folder = self.home or official or Path("DIR")
        return ", ".join(str(folder / name) for name in self.files) + self.advice


def official_bags(name, r=None):
    folder = f"{name}_MIPL"
    file = f"{folder}/{folder}_r{r}.mat" if r else f"{folder}/{folder}.mat"

    def load(root):
        bunch = load_mat(root / file, instance_shape=(1, 28, 28) if "MNIST" in name else None)
        return Bunch(**bunch, splits=load_splits(root / folder))

    return Source([file, f"{folder}/index"], load, public=False)


def rebuilt_bags(name, r, origin):
    return Source(
        official_bags(name, r).files,
        lambda _: tasks.load_task(f"{name} r={r}", SEED),
        origin,
        home=tasks.DATA / f"seed{SEED}",
        advice=", which benchmarks/make_data.py builds",
    )


def with_fifths_held_out(bunch):
    splitter = CandidateShuffleSplit(5, test_size=0.2, random_state=SEED)
    return Bunch(**bunch, splits=list(splitter.split(bunch.data, bunch.candidates)))


def candidate_table(stem, public=True):
    file = f"pll/{stem}.mat"
    return Source([file], lambda root: with_fifths_held_out(load_mat(root / file)), public=public)


def draw_candidates(X, labels, scheme, **options):
    options |= {"X": X} if scheme == "instance" else {}
    return make_candidates(labels, scheme, random_state=SEED, **options)


def with_drawn_candidates(X, labels, rule):
    target = np.unique(labels, return_inverse=True)[1]
    candidates = draw_candidates(X, target, **rule)
    return with_fifths_held_out(Bunch(data=X, candidates=candidates, target=target))


def uci_table(name, rule):
    return Source(
        [f"uci/{UCI_FILES[name]}"],
        lambda _: with_drawn_candidates(*tasks.read_table(name), rule),
        home=tasks.SOURCES,
    )


@dataclass
class Images:
    """An image set with its own test part."""

    files: list[str]
    read: Callable  # from a folder to the images, their labels and the number for training


def idx_files(folder, part):
    return [f"{folder}/{part}-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]


def idx_images(folder):
    test_files = idx_files(folder, "t10k")

    def read(root):
        images, labels = read_training_images(root / folder)
        test_images, test_labels = map(_read_idx, (root / f for f in test_files), (3, 1))
        return np.r_[images, test_images][:, None], np.r_[labels, test_labels], len(labels)

    return Images(idx_files(folder, "train") + test_files, read)


def training_images_only(folder, rule):
    def load(root):
        images, labels = read_training_images(root / folder)
        return with_drawn_candidates(images[:, None], labels, rule)

    return Source(idx_files(folder, "train"), load, "rebuilt from the training images")


def cifar_images(n_classes):
    batches = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    files = {
        10: [f"cifar-10-batches-bin/{batch}.bin" for batch in batches],
        100: ["cifar-100-binary/train.bin", "cifar-100-binary/test.bin"],
    }[n_classes]
    n_label_bytes = 2 if n_classes == 100 else 1  # the superclass comes first

    def read(root):
        parts = [np.fromfile(root / f, np.uint8).reshape(-1, n_label_bytes + 3072) for f in files]
        rows = np.concatenate(parts)
        images = rows[:, n_label_bytes:].reshape(-1, 3, 32, 32)
        return images, rows[:, n_label_bytes - 1], len(rows) - len(parts[-1])

    return Images(files, read)


def listed_images(folder, side):
    """Read pictures from lists whose lines hold a file and then its labels."""
    files = [f"{folder}/train.csv", f"{folder}/test.csv"]

    def read(root):
        lists = [(root / file).read_text(encoding="utf-8-sig").splitlines() for file in files]
        train, test = ([line for line in csv.reader(lines) if line] for lines in lists)
        images = np.empty((len(train) + len(test), 3, side, side), np.uint8)
        for image, (name, *_) in zip(images, train + test, strict=True):
            with Image.open(root / folder / name) as picture:
                image[:] = np.moveaxis(
                    np.asarray(picture.convert("RGB").resize((side, side))), 2, 0
                )
        labels = [[*filter(None, map(str.strip, line[1:]))] for line in train + test]
        return images, labels, len(train)

    return Images(files, read)


def with_trials(images, rule, n_trials):
    """Repeat the set's own split, which varies the seed of the fit."""

    def load(root):
        X, labels, n_train = images.read(root)
        target = np.unique(np.ravel(labels), return_inverse=True)[1]
        candidates = np.eye(target.max() + 1, dtype=int)[target]
        # The classifier behind instance-dependent candidates must not learn from the test part.
        candidates[:n_train] = draw_candidates(X[:n_train], target[:n_train], **rule)
        split = tuple(np.split(np.arange(len(X)), [n_train]))
        return Bunch(data=X, candidates=candidates, target=target, splits=[split] * n_trials)

    return Source(images.files, load)


def with_single_positives(images, n_trials):
    def load(root):
        X, labels, n_train = images.read(root)
        Y = MultiLabelBinarizer().fit_transform(labels)
        train = np.flatnonzero(Y[:n_train].any(axis=1))
        Y[train] = make_single_positive(Y[train], random_state=SEED)
        return Bunch(data=X, candidates=Y, splits=[(train, np.arange(n_train, len(X)))] * n_trials)

    return Source(images.files, load)


def multilabel_table(name):
    return Source(
        [f"multilabel/{stem}.arff.gz" for stem in neighbours.MULTILABEL_FILES[name]],
        lambda root: neighbours.single_positive_task(root, name, "", SEED),
    )


def with_fifty_folds(bunch):
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=SEED)
    labels = bunch.target
    splits = list(folds.split(labels, labels))
    return Bunch(data=bunch.data, candidates=labels, target=labels, splits=splits)


def classic_bags(name, origin="official"):
    return Source(
        [f"mil/{neighbours.MIL_FILES[name]}"],
        lambda root: with_fifty_folds(neighbours.mil_task(root, name, SEED)),
        origin,
    )


def bag_cells(stem, public=True):
    file = f"mil/{stem}.mat"
    return Source([file], lambda root: with_fifty_folds(load_mat(root / file)), public=public)
