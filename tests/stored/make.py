"""Write the stored models, checkpoints and runs of the present format, for later releases to open.

It writes the estimators that the archives lack to a new one, since a released one never changes.
"""

import pickle
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import skops.io
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import ALL_SINGLE, examples_for, haystack, outputs, quick, small_bags
from interrupted_fits import SMALL, decided_fits, fits, results
from stored_runs import files_of_runs

import skmipl
from skmipl._migrations import FORMAT_VERSION
from skmipl._training.checkpoint import CheckpointFile

VARIANTS = {  # other networks than the defaults build
    **{p: (skmipl.AttentionMILClassifier, {"pooling": p}) for p in ("attention", "max", "mean")},
    "ordered": (skmipl.RGMILClassifier, {"ordered": True}),
    "hidden layers": (skmipl.FastMIPLClassifier, {"hidden_dims": (3,)}),
    "mixed precision": (skmipl.MIPLClassifier, {"mixed_precision": True}),
    "linear": (skmipl.PRODENClassifier, {"encoder": "linear", "reduction": "maxmin"}),
}


def cases():
    """Yield a name, a fitted estimator, its input, and the labels if it had any."""
    bags, candidates, target = small_bags()
    images = np.random.default_rng(0).integers(256, size=(1, 24, 24, 3), dtype=np.uint8)
    for cls in ALL_SINGLE:
        small = {name: value for name, value in SMALL.items() if hasattr(cls, name)}
        small |= {"max_iter": 3, "update_every": 1, "n_inducing": 9} if cls is skmipl.MIPLGP else {}
        X, y = examples_for(cls, bags, candidates, target)
        yield (
            cls.__name__,
            quick(cls, classes=["ant", "bee", "cow"], **small),
            X,
            y if y.ndim == 2 else np.eye(3)[y],
        )
    members = [("network", quick(skmipl.MIPLClassifier)), ("near", skmipl.PLKNNClassifier())]
    stack = skmipl.CandidateStackingClassifier(members, cv=2)
    yield "CandidateStackingClassifier", stack, bags, candidates
    yield "AutoMIPLClassifier", quick(skmipl.AutoMIPLClassifier), bags, candidates
    near, votes = skmipl.PLKNNClassifier(), np.c_[target, target, np.roll(target, 1)]
    yield "DawidSkene", skmipl.DawidSkene(), votes, None
    yield "CrowdClassifier", skmipl.CrowdClassifier(near, n_rounds=1), bags, votes
    yield "ConformalClassifier", skmipl.ConformalClassifier(near), bags, candidates
    yield "NoveltyDetector", skmipl.NoveltyDetector(estimator=near), bags, candidates
    yield "rare evidence", quick(skmipl.MIPLClassifier), *haystack(6, 400, 2)[:2]
    pictures = [np.resize(bag, (len(bag), 1, 16, 16)) for bag in bags[:6]]
    yield "cnn", quick(skmipl.ELIMIPLClassifier, embedding_dim=2), pictures, candidates[:6]
    for name, (cls, changes) in VARIANTS.items():
        y = examples_for(cls, bags, candidates, target)[1]
        yield name, quick(cls, embedding_dim=4, **changes), bags, y
    yield (
        "rows of images",
        quick(skmipl.CCClassifier, embedding_dim=2),
        np.array([bag[0] for bag in pictures]),
        candidates[:6],
    )
    yield (
        "published",
        skmipl.ELIMIPLClassifier.from_paper(
            "MNIST", 1, max_epochs=1, embedding_dim=2, attention_dim=2, random_state=0
        ),
        pictures,
        candidates[:6],
    )
    rows = np.array([bag[0] for bag in pictures]), np.eye(3)[target[:6]]
    yield "label queries", quick(skmipl.MIMEClassifier, head="queries", query_dim=4), *rows
    yield "ordered streams", quick(skmipl.DSMILClassifier, ordered=True), bags, target
    for name in skmipl.bag_generators.__all__:
        yield name, getattr(skmipl, name)(), images, None
    yield "BagReducer", skmipl.BagReducer("maxmin"), bags, None
    yield "InstanceTransformer", skmipl.InstanceTransformer(StandardScaler()), bags, None


def halfway(model, X, y):
    """Return a finished fit, and the files that it had saved a little after half of its saves."""
    save, folders = CheckpointFile.save, []

    def keep(self, state):
        save(self, state)
        folders.append({path.name: path.read_bytes() for path in self.path.parent.iterdir()})

    with tempfile.TemporaryDirectory() as folder, patch.object(CheckpointFile, "save", keep):
        model = clone(model).set_params(checkpoint=folder).fit(X, y)
    return model, folders[len(folders) // 2]


def stored_and_next(kind):
    """Return the files in the archives of a kind, and the path of one more."""
    stem, folder = f"format{FORMAT_VERSION}{kind}", Path(__file__).parent
    archives = [*folder.glob(f"{stem}.zip"), *folder.glob(f"{stem}-*.zip")]
    stored = {name for archive in archives for name in zipfile.Path(archive).root.namelist()}
    return stored, folder / f"{stem}{f'-{len(archives) + 1}' if archives else ''}.zip"


def write_archive(path, files):
    if files:
        with zipfile.ZipFile(path, "x", zipfile.ZIP_LZMA) as archive:
            for name, content in files.items():
                archive.writestr(name, content)


def write_interrupted_fits(kind, cases):
    (stored, path), new = stored_and_next(kind), {}
    for name, (model, X, y) in cases.items():
        if f"{name}/case.pickle" not in stored:
            finished, files = halfway(model, X, y)
            new[f"{name}/case.pickle"] = pickle.dumps((X, y, results(finished, X)))
            new |= {f"{name}/checkpoint/{file}": content for file, content in files.items()}
    write_archive(path, new)


def write_runs():
    stored, path = stored_and_next("_runs")
    if not stored:
        write_archive(path, files_of_runs())


def write_models():
    (stored, path), new = stored_and_next(""), {}
    for name, model, X, y in cases():
        if f"{name}/case.pickle" not in stored:
            model.fit(X, y)
            new[f"{name}/model.pickle"] = pickle.dumps(model)
            new[f"{name}/model.skops"] = skops.io.dumps(model)
            X = skmipl.Bags(X) if isinstance(X, list) else X
            new[f"{name}/case.pickle"] = pickle.dumps((X, y, outputs(model, X)))
    if "binarizer.pickle" not in stored:
        binarizer = skmipl.CandidateBinarizer(separator=";").fit(["b; a", "c"])
        new["binarizer.pickle"] = pickle.dumps(binarizer)
    write_archive(path, new)


if __name__ == "__main__":
    write_models()
    data = small_bags(sizes=[3, 12, 5, 2] * 6)
    usual = {name: (m, *examples_for(type(m), *data)) for name, m in fits(4).items()}
    write_interrupted_fits("_interrupted", usual)
    write_interrupted_fits("_decided", decided_fits())
    write_runs()
