"""Tasks whose labels are vague or wrong in the ways that people and registries make them.

Draws 0 to 2 are reported, and those from 10 on served for development. Where a set has one split,
development used folds of its training part. The labels of the slides are simulated; the others
are real.
"""

import numpy as np
from scipy import io, sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.utils import Bunch

from lib.field import crowd_task, field_task, region_bags, task_of, union_of
from skmipl import Bags

SUBTYPES = ["CCRCC", "CHRCC", "PRCC", "LUAD", "LUSC", "IDC", "ILC"]
ORGAN, IS_USUAL = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([1, 0, 0, 1, 0, 1, 0], bool)
NATURAL = {"Lost": "lost", "MSRCv2": "MSRCv2", "BirdSong": "BirdSong"}
REAL = ["Songs", "LabelMe", "CifarPossible", "CifarVotes", *NATURAL]
REGISTRIES = ["Registry", "RegistryBySite", "RegistryUnnamed"]
MANY_CANCERS = ["Unlabelled", "LookAlike", "SometimesWrong"]
NAMES = [*REAL, *REGISTRIES, *MANY_CANCERS, "Breast"]


def people_task(sources, name, draw):
    """Return data, candidates, target, groups and sites to train on, and ``test`` as (X, y)."""
    rng = np.random.RandomState(draw)
    if name in REGISTRIES:
        task = registry(name, slides(sources, SUBTYPES, draw), rng)
    elif name in MANY_CANCERS:
        task = relabelled(name, one_split(field_task(sources, "PanCancer", draw)), rng)
    elif name in NATURAL:
        task = natural(sources / "pll" / f"{NATURAL[name]}.mat", rng)
    elif name.startswith("Cifar"):
        task = cifar(sources, name.removeprefix("Cifar").lower(), rng)
    elif name == "Breast":
        task = slides(sources, SUBTYPES[-2:], draw)
    else:
        task = songs(sources) if name == "Songs" else crowd_task(sources, name)
    return Bunch(**{"groups": None, "sites": None} | task)


def one_split(task):
    """Put a task of ``field_task`` into the same form."""
    train, test = task.splits[0]
    parts = {k: task[k][train] for k in ("data", "candidates", "target", "groups") if k in task}
    return Bunch(
        **{"groups": None, "sites": None} | parts, test=(task.data[test], task.target[test])
    )


def slides(sources, classes, draw, most=1200):
    files = [np.load(sources / "slides" / f"tcga_{n}_hipt.npz") for n in ("kidney", "lung_breast")]
    joined = {
        k: np.concatenate([f[k] for f in files]) for k in ("instances", "sizes", "patient", "site")
    }
    names = np.concatenate([f["classes"][f["target"]] for f in files])
    kept = np.flatnonzero(np.isin(names, classes))
    bags = Bags.from_instances(joined["instances"].astype(np.float32), joined["sizes"])[kept]
    target = np.array([classes.index(name) for name in names[kept]])
    patients, sites = joined["patient"][kept], joined["site"][kept]
    splitter = StratifiedGroupKFold(3, shuffle=True, random_state=draw // 3)
    train, test = list(splitter.split(target, target, patients))[draw % 3]
    train = np.random.RandomState(draw).permutation(train)[:most]
    return Bunch(
        data=bags[train],
        candidates=np.eye(len(classes), dtype=int)[target[train]],
        target=target[train],
        groups=patients[train],
        sites=sites[train],
        test=(bags[test], target[test]),
    )


def registry(name, task, rng):
    """Name only the organ: at random, at most hospitals, or mostly for its usual subtype."""
    if name == "RegistryBySite":
        is_vague = np.ones(len(task.target), bool)
        for members in task.candidates.T == 1:
            for site in rng.permutation(np.unique(task.sites[members])):
                if np.mean(~is_vague[members]) < 0.2:
                    is_vague[task.sites == site] = False
    else:
        rate = 0.85 if name == "Registry" else np.where(IS_USUAL[task.target], 0.95, 0.5)
        is_vague = rng.rand(len(task.target)) < rate
    task.candidates[is_vague] = ORGAN[task.target[is_vague], None] == ORGAN
    return task


def relabelled(name, task, rng):
    n_samples, n_classes = task.candidates.shape
    truth = np.eye(n_classes, dtype=int)[task.target]
    if name == "Unlabelled":
        task.candidates = truth | (rng.rand(n_samples, 1) < 0.7)
    elif name == "SometimesWrong":
        errs = rng.rand(n_samples) < 0.2
        said = np.where(errs, rng.randint(n_classes, size=n_samples), task.target)
        task.candidates = task_of(None, said, 2, None, rng).candidates
    else:  # a weak simulated reader adds the two classes that it sees most in the slide
        means = np.array([bag.mean(axis=0) for bag in task.data])
        glance = means @ rng.normal(size=(means.shape[1], 60))
        reader = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
        with np.errstate(divide="ignore"):
            seen = cross_val_predict(reader, glance, task.target, cv=5, method="predict_log_proba")
        appeal = seen.clip(-60) / 2 + rng.gumbel(size=seen.shape) + 1e3 * truth
        task.candidates = 1 * (appeal.argsort(axis=1).argsort(axis=1) >= n_classes - 3)
    return task


def natural(file, rng):
    stored = io.loadmat(file)
    sets, truth = (sparse.csr_array(stored[k]).T.toarray() for k in ("partial_target", "target"))
    X, target, order = stored["data"], truth.argmax(axis=1), rng.permutation(len(truth))
    test, train = order[: len(X) // 5], order[len(X) // 5 :]
    parts = {"data": X[train], "candidates": sets[train].astype(int), "target": target[train]}
    return Bunch(**parts, test=(X[test], target[test]))


def songs(sources):
    stored = np.load(sources / "crowds" / "music_bags.npz")
    bags = Bags(stored["instances"].astype(np.float32).reshape(-1, 20, 60))
    train, target = stored["train"], stored["target"].astype(int)
    votes = stored["answers"][train].astype(int)
    return Bunch(
        data=bags[train],
        candidates=union_of(votes),
        votes=votes,
        target=target[train],
        test=(bags[~train], target[~train]),
    )


def cifar(sources, kind, rng):
    """Take the union of three votes, or all that one person, drawn at random, left possible."""
    stored = np.load(sources / "crowds" / "cifar10.npz")
    files, target = stored[f"files_{kind}"], stored[f"target_{kind}"].astype(int)
    sets = union_of(stored["votes"]) if kind == "votes" else stored["possible"].astype(int)
    rows = np.flatnonzero(sets.any(axis=1))
    if kind == "possible":
        rows = (rows := rng.permutation(rows))[np.unique(files[rows], return_index=True)[1]]
    X, X_test = region_bags(
        sources / "crowds" / "cifar10_images.zip", files[rows], stored["files_test"]
    )
    test = X_test, stored["target_test"].astype(int)
    return Bunch(data=X, candidates=sets[rows], target=target[rows], test=test)
