"""The data sets of the benchmarks, each with its splits.

A task is a set and a variant: 'MNIST r=1', 'Lost', 'Lost 50/50', 'Fashion flip', 'Tiles SBN'.
"""

import zipfile
from pathlib import Path

import joblib
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.utils import Bunch

from lib import DATA, SOURCES, field, neighbours
from lib.stress import CASES, stress_task
from skmipl import SBN, SIFT, KMeansSeg, Patches, Row
from skmipl.datasets import load_mat, load_splits, make_candidates, make_mipl_bags
from skmipl.datasets._idx import read_training_images
from skmipl.model_selection import CandidateKFold, CandidateShuffleSplit

BAG_SETS = ("MNIST", "FMNIST", "Birdsong", "BirdsongDisjoint", "SIVAL6")
REAL_FILES = {"Lost": "lost", "MSRCv2": "MSRCv2", "BirdSong": "BirdSong", "FG-NET": "FG-NET"}
GENERATORS = {
    "Row": Row(),
    "SBN": SBN(),
    "KMeansSeg": KMeansSeg(),
    "SIFT": SIFT(),
    "ResNet-50": Patches(encoder="microsoft/resnet-50", resize=112),
    "DINOv2": Patches(encoder="facebook/dinov2-small", resize=112),
}


def load_task(task, seed):
    """Return a Bunch with data, candidates, target, splits, and the arguments of from_paper."""
    name, _, variant = task.partition(" ")
    if task.endswith(", seeds"):  # one split again and again, so that only the seed varies
        bunch = load_task(task.removesuffix(", seeds"), seed)
        bunch.splits = bunch.splits[:1] * 10
        return bunch
    if name == "Easy":
        return easy_task(int(variant.removeprefix("r=")), seed)
    if name in BAG_SETS:
        return bag_task(name, int(variant.removeprefix("r=")), seed)
    if name in field.NAMES:
        return field.field_task(SOURCES, name, int(variant) + 10 * seed)
    if task in CASES:
        return stress_task(task, seed)
    if name in neighbours.MIL_FILES:
        return neighbours.mil_task(SOURCES, name, seed, variant)
    if name == "DigitBags":
        return neighbours.digit_bag_task(SOURCES, seed)
    if name in (*neighbours.MULTILABEL_FILES, "Composites"):
        return neighbours.single_positive_task(SOURCES, name, variant, seed)
    if name == "Tiles":
        return tile_task(variant, seed)
    if name in REAL_FILES:
        return real_task(name, variant, seed)
    return fashion_task(variant, seed) if name == "Fashion" else table_task(name, variant, seed)


def bag_task(name, r, seed):
    folder = DATA / f"seed{seed}" / f"{name}_MIPL"
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing. Run benchmarks/make_data.py --seed {seed} first.")
    shape = (1, 28, 28) if "MNIST" in name else None
    bunch = load_mat(folder / f"{name}_MIPL_r{r}.mat", instance_shape=shape)
    paper = name.removesuffix("6").removesuffix("Disjoint"), r
    splits = load_splits(folder)  # a set with one split repeats it, which varies the seed
    return Bunch(**bunch, splits=splits * (5 if len(splits) == 1 else 1), paper=paper)


def easy_task(r, seed):
    """Train on 120 bags of three classes, a tenth of whose instances stand out in 40 features."""
    shape = {"bag_size": (20, 40), "positive_fraction": 0.1, "n_classes": 3, "n_features": 40}
    bunch = make_mipl_bags(n_bags=420, r=r, random_state=seed, **shape)
    return Bunch(**bunch, splits=[tuple(np.split(np.arange(420), [120]))], paper=())


def tiles():
    """Return the 600 decoded colorectal tiles and their labels."""
    with zipfile.ZipFile(SOURCES / "images" / "colorectal_5class.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(("jpg", "jpeg")))
        pictures = [Image.open(archive.open(name)).copy() for name in names]
    return pictures, [Path(name).parent.name for name in names]


def tile_task(generator, seed):
    """Generate the bags once, as generators learn nothing, and add one false label."""
    if not (file := DATA / f"tiles-{generator}.joblib").exists():
        pictures, labels = tiles()
        DATA.mkdir(exist_ok=True)
        joblib.dump((GENERATORS[generator].transform(pictures), labels), file)
    bunch = add_candidates(*joblib.load(file), "r=1", seed)
    splitter = CandidateShuffleSplit(5, random_state=seed)
    bunch.splits = list(splitter.split(bunch.data, bunch.candidates))
    return bunch


def real_task(name, variant, seed):
    """Split five-fold, or ten times in the proportions of a variant such as '90/10'."""
    bunch = load_mat(SOURCES / "pll" / f"{REAL_FILES[name]}.mat")
    splitter = CandidateKFold(5, random_state=seed)
    if variant:
        share = int(variant.split("/")[1]) / 100
        splitter = CandidateShuffleSplit(10, test_size=share, random_state=seed)
    return Bunch(**bunch, splits=list(splitter.split(bunch.data, bunch.candidates)), paper=(name,))


def read_table(name):
    folder = SOURCES / "uci"
    if name == "Digits":
        return load_digits(return_X_y=True)
    if name == "SyntheticControl":
        return np.loadtxt(folder / "synthetic_control.txt.gz"), np.arange(600) // 100
    if name == "Yeast":
        cells = np.loadtxt(folder / "yeast.data", dtype=str, skiprows=1)
        return cells[:, 1:-1].astype(float), cells[:, -1]
    if name in ("MNISTPCA", "FashionPCA"):  # for development: small, wide and unscaled
        images, labels = read_training_images(
            SOURCES / {"M": "mnist", "F": "fashion-mnist"}[name[0]]
        )
        return PCA(100, random_state=0).fit_transform(images[-2000:].reshape(2000, -1)), labels[
            -2000:
        ]
    file, header = {"Dermatology": ("dermatology.data", 1), "Texture": ("texture.dat.gz", 0)}[name]
    table = np.genfromtxt(folder / file, delimiter=",", skip_header=header)
    table = table[np.isfinite(table).all(axis=1)]
    return table[:, :-1], table[:, -1]


def add_candidates(X, labels, variant, seed):
    target = np.unique(labels, return_inverse=True)[1]
    scheme, _, r = variant.replace("r=", "count ").partition(" ")
    options = {"count": {"r": int(r or 1)}, "instance": {"X": X}, "flip": {"q": 0.3}}.get(
        scheme, {}
    )
    candidates = make_candidates(target, scheme, random_state=seed, **options)
    return Bunch(data=X, candidates=candidates, target=target, paper=())


def with_companions(X, labels, seed):
    """Thin the classes out, and let a few common ones accompany each, as actors share scenes."""
    rng = np.random.default_rng(seed)
    frequency = 0.1 ** np.linspace(0, 1, labels.max() + 1)
    kept = rng.random(len(labels)) < frequency[labels]
    affinity = (
        frequency * rng.exponential(size=(len(frequency),) * 2) * (1 - np.eye(len(frequency)))
    )
    chances = np.minimum(1.3 * affinity / affinity.sum(axis=1, keepdims=True), 0.8)
    sets = make_candidates(labels[kept], "conditional", probabilities=chances, random_state=seed)
    return Bunch(data=X[kept], candidates=sets, target=labels[kept], paper=())


def table_task(name, variant, seed):
    table = read_table(name)
    companions = variant == "companions"
    bunch = with_companions(*table, seed) if companions else add_candidates(*table, variant, seed)
    bunch.splits = list(CandidateKFold(5, random_state=seed).split(bunch.data, bunch.candidates))
    return bunch


def fashion_task(variant, seed):
    """Train on 10,000 images and test on the next 10,000. Each seed has images of its own."""
    rows = slice(20_000 * seed, 20_000 * (seed + 1))
    images, labels = (part[rows] for part in read_training_images(SOURCES / "fashion-mnist"))
    bunch = add_candidates(images[:, None], labels, variant.replace("long-tail", "flip"), seed)
    train, test = np.arange(20_000).reshape(2, -1)
    if variant == "long-tail":  # the classes thin out geometrically, to a fiftieth
        kept = np.random.default_rng(seed).random(len(train)) < 0.02 ** (labels[train] / 9)
        train = train[kept]
    bunch.splits = [(train, test)]
    return bunch
