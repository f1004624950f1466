"""Rebuild the MIPL benchmarks from their public sources, in the layout of the official files.

These are new draws of the published constructions, not the official files. docs/results.md
says which sources are needed.
"""

import argparse
import gzip
import io
from functools import partial
from pathlib import Path

import numpy as np
from lib import DATA, SOURCES
from scipy.io import savemat
from sklearn.datasets import load_svmlight_file
from sklearn.utils import Bunch

from skmipl import Bags
from skmipl.datasets import (
    fetch_fashion_mnist_mipl,
    fetch_mnist_mipl,
    make_candidates,
    make_mipl_bags,
)

SPECIES = range(1, 14)


def images(fetch, subfolder, sources, rng):
    folder = sources / subfolder
    return fetch(folder if folder.is_dir() else None, r=0, shuffle=False, random_state=rng)


def read_birds(sources):
    """Return each segment's features, its species (-1 if unlabelled) and its recording."""
    read = partial(np.loadtxt, delimiter=",", skiprows=1)
    segments = read(sources / "hja_birdsong" / "hja_birdsong_features.txt.gz")
    species = read(sources / "hja_birdsong" / "hja_birdsong_instance_labels.txt", dtype=int)
    return segments[:, 1:].astype(np.float32), species[:, 1], species[:, 0]


def bird_bags(X, species, per_class, rng):
    return make_mipl_bags(
        X,
        species,
        classes=SPECIES,
        n_bags=per_class * len(SPECIES),
        bag_size=lambda rng, n: (25 + rng.gamma(2, 6.4, n).astype(int)).clip(max=76),
        positive_fraction=1 / 12,
        r=0,
        replace=True,
        shuffle=False,
        random_state=rng,
    )


def birdsong(sources, rng):
    X, species, _ = read_birds(sources)
    return bird_bags(X, species, 100, rng)


def birdsong_disjoint(sources, rng):
    """Hold out 30 % of the recordings, redrawing until every species is on both sides."""
    X, species, recording = read_birds(sources)
    recordings = np.unique(recording)
    shares = [0]
    while not (min(shares) > 0.15 and max(shares) < 0.45):
        held = np.isin(recording, rng.choice(recordings, int(0.3 * len(recordings)), replace=False))
        shares = [held[species == label].mean() for label in SPECIES]
    train = bird_bags(X[~held], species[~held], 70, rng)
    test = bird_bags(X[held], species[held], 30, rng)
    rows = np.arange(len(train.data) + len(test.data))
    return Bunch(
        data=Bags([*train.data, *test.data]),
        target=np.r_[train.target, test.target],
        splits=[np.split(rows, [len(train.data)])],
    )


def sival6(sources, rng):
    """Keep SIVAL's own bags. Its images are numbered from 1, sixty to an object."""
    with gzip.open(sources / "sival" / "sival_6class.data.gz") as file:
        rows = [line.split(maxsplit=1) for line in file.readlines()[1:]]
    lines = b"".join(ids.split(b":")[1] + b" " + values for ids, values in rows)
    X, image = load_svmlight_file(io.BytesIO(lines), n_features=30, zero_based=False)
    numbers, sizes = np.unique(image, return_counts=True)
    instances = X.toarray().astype(np.float32)[np.argsort(image, kind="stable")]
    return Bunch(data=Bags.from_instances(instances, sizes), target=(numbers - 1) // 60)


BUILDERS = {
    "MNIST": partial(images, fetch_mnist_mipl, "mnist"),
    "FMNIST": partial(images, fetch_fashion_mnist_mipl, "fashion-mnist"),
    "Birdsong": birdsong,
    "BirdsongDisjoint": birdsong_disjoint,
    "SIVAL6": sival6,
}


def split_by_class(labels, rng):
    """Test on 30 % of each class."""
    tested = np.zeros(len(labels), dtype=bool)
    for label, count in enumerate(np.bincount(labels)):
        tested[rng.permutation(np.flatnonzero(labels == label))[: round(0.3 * count)]] = True
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def build(name, sources, out, seed):
    rng = np.random.RandomState(seed)
    bunch = BUILDERS[name](sources, rng)
    labels = np.unique(bunch.target, return_inverse=True)[1]
    folder = out / f"{name}_MIPL"
    (folder / "index").mkdir(parents=True, exist_ok=True)
    splits = bunch.get("splits") or [split_by_class(labels, rng) for _ in range(10)]
    for number, (train, test) in enumerate(splits, start=1):
        indices = {"trainIndex": train + 1, "testIndex": test + 1}
        savemat(folder / "index" / f"index{number}.mat", indices)
    for r in (1, 2, 3):
        candidates = make_candidates(labels, r=r, random_state=rng)
        cells = np.empty((len(labels), 3), dtype=object)
        for row, bag in enumerate(bunch.data):
            cells[row, 0] = bag.reshape(len(bag), -1)
            cells[row, 1:] = np.flatnonzero(candidates[row]) + 1, labels[row] + 1
        savemat(folder / f"{name}_MIPL_r{r}.mat", {"data": cells}, do_compression=True)
    print(f"{name}: {bunch.data}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, default=SOURCES)
    parser.add_argument("--out", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    parser.add_argument("--seed", type=int, default=0, help="0 for reports, 1 for development")
    args = parser.parse_args()
    for name in args.sets:
        build(name, args.sources, args.out / f"seed{args.seed}", args.seed)


if __name__ == "__main__":
    main()
