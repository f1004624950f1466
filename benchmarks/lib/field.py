"""Tasks like those that users bring: real slides and sounds, and rare evidence in large bags.

A task is a name and a draw, as in 'Kidney 0'. Draws 0 to 2 are reported. Those from 10 on, which
deal the same examples anew, served for development.
"""

import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils import Bunch, gen_batches

from lib import DATA
from skmipl import Bags
from skmipl.datasets._idx import read_training_images

REAL = {  # the file, the number of false candidates, and what a split keeps whole
    "Kidney": ("slides/tcga_kidney_hipt.npz", 1, "patient"),
    "KidneyBySite": ("slides/tcga_kidney_hipt.npz", 1, "site"),
    "PanCancer": ("slides/tcga_pancancer_hipt.npz", 2, "patient"),
    "ESC10": ("audio/esc10_logmel.npz", 2, "fold"),
}
NEEDLES = {"HayMNIST": ("mnist", [0, 2, 4, 6, 8]), "HayFashion": ("fashion-mnist", [0, 1, 4, 7, 8])}
LESIONS = ["AC", "S", "T", "V"]
NAMES = [*REAL, *NEEDLES, "HayTissue"]


def field_task(sources, name, draw):
    rng = np.random.RandomState(draw)
    if name in REAL:
        return real_task(sources, *REAL[name], draw, rng)
    if name == "HayTissue":
        train, test = tissue_bags(sources, rng)
    else:
        made = image_bags(sources, name, rng)
        train, test = list(islice(made, 300)), list(made)
    bags, target = zip(*train, *test, strict=True)
    return task_of(
        Bags(bags), np.array(target), 1, np.split(np.arange(len(bags)), [len(train)]), rng
    )


def task_of(bags, target, r, split, rng, **more):
    candidates = np.eye(target.max() + 1, dtype=int)[target]
    for row in candidates:
        row[rng.choice(np.flatnonzero(row == 0), r, replace=False)] = 1
    return Bunch(data=bags, candidates=candidates, target=target, splits=[split], paper=(), **more)


def real_task(sources, file, r, unit, draw, rng):
    stored = np.load(sources / file)
    bags = Bags.from_instances(stored["instances"].astype(np.float32), stored["sizes"])
    target, units = stored["target"].astype(int), stored[unit]
    if unit == "fold":
        tested = units == draw % 5 + 1
        return task_of(bags, target, r, (np.flatnonzero(~tested), np.flatnonzero(tested)), rng)
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=draw // 5).split(
        target, target, units
    )
    return task_of(bags, target, r, list(folds)[draw % 5], rng, groups=units)


def image_bags(sources, name, rng, n_needles=(3, 9), n_hay=(500, 1500)):
    """Hide a few images of a class among many others. Yield 300 bags, then 200 of other images."""
    folder, wanted = NEEDLES[name]
    images, kinds = read_training_images(sources / folder)
    pixels, order = images.reshape(len(images), -1).astype(np.float32), rng.permutation(len(images))
    points = PCA(128, random_state=0).fit(pixels[order[:4000]]).transform(pixels).astype(np.float32)

    def bag(pool, label):
        needles = rng.choice(pool[kinds[pool] == wanted[label]], rng.randint(*n_needles))
        hay = rng.choice(pool[~np.isin(kinds[pool], wanted)], rng.randint(*n_hay))
        return points[np.r_[needles, hay]], label

    for pool, n_bags in zip(np.split(order, [45_000]), (300, 200), strict=True):
        yield from (bag(pool, number % len(wanted)) for number in range(n_bags))


def tissue_bags(sources, rng):
    """Hide 4 to 24 tokens of one lesion's tile among all those of 6 to 20 tiles without any."""
    archives = "colorectal_5class.zip", "kather2016_sample.zip"
    parts = [patch_tokens(sources / "images" / archive, 168) for archive in archives]
    names, tokens = map(np.concatenate, zip(*parts, strict=True))
    kinds, tested = (
        np.array([Path(name).parent.name for name in names]),
        rng.rand(len(names)) < 0.25,
    )
    pca = PCA(128, random_state=0).fit(np.concatenate(tokens[~tested])[::20])
    tiles = pca.transform(np.concatenate(tokens)).astype(np.float32).reshape(len(names), -1, 128)
    lesion = np.isin(kinds, LESIONS)
    healthy = ~lesion & (np.char.find(np.char.lower(kinds), "tumor") < 0)

    def bag(tile, side):
        needles = tiles[tile, rng.choice(tiles.shape[1], rng.randint(4, 25), replace=False)]
        hay = tiles[rng.choice(np.flatnonzero(healthy & side), rng.randint(6, 21), replace=False)]
        return np.concatenate([needles, *hay]), LESIONS.index(kinds[tile])

    return [
        [bag(tile, side) for tile in rng.permutation(np.flatnonzero(lesion & side))]
        for side in (~tested, tested)
    ]


def patch_tokens(archive, side):
    """Return the names of an archive's images, and DINOv2's patch tokens of each at this size."""
    if not (file := DATA / f"{archive.stem}-tokens.npz").exists():
        import torch
        from transformers import AutoModel

        model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        mean, spread = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        with zipfile.ZipFile(archive) as tiles, torch.no_grad():
            names, tokens = sorted(n for n in tiles.namelist() if not n.endswith("/")), []
            for batch in gen_batches(len(names), 10):
                pictures = [Image.open(tiles.open(name)).convert("RGB") for name in names[batch]]
                pixels = np.float32([picture.resize((side, side)) for picture in pictures])
                pixels = torch.tensor((pixels / 255 - mean) / spread).permute(0, 3, 1, 2)
                tokens.extend(model(pixels).last_hidden_state[:, 1:].half().numpy())
        DATA.mkdir(exist_ok=True)
        np.savez(file, names=names, tokens=tokens)
    stored = np.load(file)
    return stored["names"], stored["tokens"].astype(np.float32)


def crowd_task(sources, name):
    """Return the one split of a set with real votes. The candidates are their union."""
    X, votes, target, X_test, test_target = {"LabelMe": labelme, "Music": music}[name](sources)
    return Bunch(
        data=X, votes=votes, candidates=union_of(votes), target=target, test=(X_test, test_target)
    )


def union_of(votes):
    return (votes[:, :, None] == np.arange(votes.max() + 1)).any(axis=1).astype(int)


def region_bags(archive, *wanted):
    """Make each of the named images a bag of 4 x 4 regions."""
    names, tokens = patch_tokens(archive, 112)
    regions = tokens.reshape(-1, 4, 2, 4, 2, 384).mean(axis=(2, 4)).reshape(-1, 16, 384)
    bags = dict(zip(names, regions, strict=True))
    return [Bags([bags[name] for name in some]) for some in wanted]


def labelme(sources):
    stored, archive = np.load(sources / "crowds" / "labelme.npz"), "labelme_images.zip"
    X, X_test = region_bags(
        sources / "crowds" / archive, stored["files_train"], stored["files_test"]
    )
    votes, y, y_test = (stored[k].astype(int) for k in ("answers", "target_train", "target_test"))
    return X, votes, y, X_test, y_test


def music(sources):
    import pandas as pd

    train, test, answers = (
        pd.read_csv(sources / "crowds" / f"music_{name}.csv.gz", index_col=0)
        for name in ("genre_gold", "genre_test", "mturk_answers")
    )
    genres = pd.Index(sorted(set(train["class"])))
    answers["vote"] = genres.get_indexer(answers["Answer.pred_label"])
    votes = answers.pivot_table("vote", "Input.song", "WorkerID", "last", -1).loc[train.index]
    X, X_test = (part.drop(columns="class").to_numpy(np.float32) for part in (train, test))
    y, y_test = (genres.get_indexer(part["class"]) for part in (train, test))
    return X, votes.to_numpy(int), y, X_test, y_test
