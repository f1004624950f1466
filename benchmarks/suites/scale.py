"""Measure the readers, lazy bags and checkpoints, on synthetic files in a scratch folder.

Times are wall seconds, since reading overlaps computing. torch keeps to one thread.
"""

import multiprocessing
import shutil
import time
from functools import partial
from itertools import islice

import h5py
import numpy as np
import pandas as pd
import torch
from lib import DATA, SOURCES
from lib.field import image_bags
from lib.pages import markdown_table
from lib.timing import in_fresh_process, one_thread, peak, seconds, typical_seconds
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from skorch.callbacks import Callback

from skmipl import BagReducer, Bags, ELIMIPLClassifier, MIPLClassifier
from skmipl.datasets import load_bag_folder, load_bag_table, make_mipl_bags
from skmipl.model_selection import CandidateKFold

SCRATCH = DATA / "scale"
WIDTH = 1024


def write_slides(name, sizes, suffix=".h5", chunks=None):
    """Write a folder once. A twentieth of each bag is shifted towards its class."""
    folder, rng = SCRATCH / name, np.random.default_rng(0)
    if (folder / "labels.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    shifts, labels = rng.standard_normal((4, WIDTH), np.float32), []
    for index, size in enumerate(sizes):
        features = rng.standard_normal((size, WIDTH), np.float32)
        features[::20] += shifts[index % 4]
        labels.append(f"{index % 4}; {(index + rng.integers(1, 4)) % 4}")
        if suffix == ".h5":
            with h5py.File(folder / f"{index}.h5", "w") as file:
                file.create_dataset("features", data=features, chunks=chunks)
                file["coords"] = 256 * np.column_stack(np.divmod(np.arange(size), 200))
        elif suffix == ".pt":
            torch.save(torch.from_numpy(features), folder / f"{index}.pt")
        else:
            (np.save if suffix == ".npy" else np.savez)(folder / f"{index}{suffix}", features)
    pd.DataFrame({"label": labels}).rename_axis("slide_id").to_csv(folder / "labels.csv")
    return folder


def slide_sizes(n_bags):
    return np.random.default_rng(0).permutation(np.linspace(1000, 50_000, n_bags).astype(int))


def _cross_validate(cls, folder):
    one_thread()
    slides, start = load_bag_folder(folder), time.perf_counter()
    model = cls(max_epochs=2, device="cpu", random_state=0)
    cross_val_score(
        model, slides.data, slides.candidates, cv=CandidateKFold(2), error_score="raise"
    )
    size = slides.data.n_instances * WIDTH * 4 / 1e9
    return [
        f"`{cls.__name__}`",
        f"{size:.1f} GB",
        f"{peak():,.0f} MB",
        f"{time.perf_counter() - start:.0f} s",
    ]


def large_folder():
    folder = write_slides("large", slide_sizes(84))
    rows = [
        in_fresh_process(_cross_validate, c, folder) for c in (ELIMIPLClassifier, MIPLClassifier)
    ]
    return markdown_table(["", "Folder", "Peak memory", "Time"], rows)


def _learn_haystack(folder):
    one_thread()
    bags, start = load_bag_folder(folder), time.process_time()
    model = MIPLClassifier(device="cpu", random_state=0).fit(bags.data[:300], bags.candidates[:300])
    taken, target = time.process_time() - start, np.arange(300, len(bags.data)) % 5
    return [f"{model.score(bags.data[300:], target):.3f}", f"{peak():,.0f} MB", f"{taken:.0f} s"]


def large_haystack():
    folder, rng = SCRATCH / "haystack", np.random.RandomState(0)
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        made, labels = image_bags(SOURCES, "HayMNIST", rng, (20, 101), (20_000, 20_001)), {}
        for number, (bag, label) in enumerate(islice(made, 400)):
            np.save(folder / f"{number:03}.npy", bag)
            labels[f"{number:03}"] = f"{label}; {(label + rng.randint(1, 5)) % 5}"
        pd.Series(labels, name="label").rename_axis("slide_id").to_csv(folder / "labels.csv")
    return markdown_table(
        ["Accuracy", "Peak memory", "CPU time"], [in_fresh_process(_learn_haystack, folder)]
    )


def lazy_epoch():
    rows = []
    layouts = {
        "`.h5`": (".h5",),
        "`.h5`, a chunk per row": (".h5", (1, WIDTH)),
        "`.pt`": (".pt",),
        "`.npy`": (".npy",),
    }
    for number, (layout, form) in enumerate(layouts.items()):
        slides = load_bag_folder(write_slides(f"epoch{number}", slide_sizes(16), *form))
        held = Bags(list(slides.data))
        model, epochs = ELIMIPLClassifier(max_epochs=3, device="cpu", random_state=0), ([], [])
        for turn in 0, 1, 0, 1:
            model.fit((slides.data, held)[turn], slides.candidates)
            epochs[turn].extend(model.net_.history[:, "dur"])
        lazy, memory = np.median(epochs, axis=1)
        rows.append([layout, f"{lazy:.1f} s", f"{memory:.1f} s", f"{lazy / memory:.2f}"])
    return markdown_table(["Files", "Lazy", "In memory", "Ratio"], rows)


def _shapes_by_library(folder, suffix):
    """Ask the format's own library for each shape, and check nothing."""
    shapes = []
    for path in folder.glob(f"*{suffix}"):
        if suffix == ".h5":
            with h5py.File(path, locking=False) as file:
                shapes.append(file["features"].shape)
        elif suffix == ".pt":
            shapes.append(torch.load(path, weights_only=True, mmap=True).shape)
        elif suffix == ".npy":
            shapes.append(np.load(path, mmap_mode="r").shape)
        else:
            with np.load(path) as file:
                shapes.append(file["arr_0"].shape)
    return shapes


def opening():
    rows = []
    for suffix in ".h5", ".pt", ".npy", ".npz":
        folder = write_slides(f"many{suffix}", [8] * 10_000, suffix)
        readers = [partial(load_bag_folder, folder), partial(_shapes_by_library, folder, suffix)]
        times = typical_seconds(readers, clock=time.perf_counter)
        rows.append([f"`{suffix}`", *(f"{taken:.1f} s" for taken in times)])
    return markdown_table(["10,000 files", "`load_bag_folder`", "The library alone"], rows)


def large_table():
    rows, rng = [], np.random.default_rng(0)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for width, order in (4, np.sort), (20, np.sort), (100, np.sort), (100, np.asarray):
        owner = order(rng.integers(20_000, size=10**6))
        table = pd.DataFrame(rng.standard_normal((10**6, width)).round(5)).add_prefix("x")
        table.insert(0, "bag", np.char.add("bag", owner.astype(str)))
        table.insert(1, "label", np.array(["a; b", "b; c", "c"])[owner % 3])
        table.to_csv(path := SCRATCH / "table.csv", index=False)
        readers = [partial(load_bag_table, path), partial(pd.read_csv, path)]
        ours, theirs = typical_seconds(readers, 5, time.perf_counter)
        name = f"{width} features, rows {'adjacent' if order is np.sort else 'shuffled'}"
        rows.append([name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"])
    return markdown_table(["A million rows", "`load_bag_table`", "`read_csv`", "Ratio"], rows)


def _cost(case, *arguments):
    one_thread()
    call = case(np.random.default_rng(0), *arguments)
    before = peak()
    return [f"{seconds(call):.2f} s", f"{peak() - before:,.0f} MB"]


def _two_epochs(rng, n_bags, width, n_classes):
    model, rows = MIPLClassifier(max_epochs=2, device="cpu", random_state=0), np.arange(n_bags)
    model.fit(rng.normal(size=(20, 4, 3)), [0, 1] * 10)
    candidates = np.zeros((n_bags, n_classes), int)
    candidates[rows, rows % n_classes] = candidates[rows, rng.integers(n_classes, size=n_bags)] = 1
    return partial(model.fit, rng.standard_normal((n_bags, 5, width), np.float32), candidates)


def _choosing_columns(rng, named):
    table = pd.DataFrame(rng.normal(size=(8, 4000))).add_prefix("gene")
    features = list(table) if named else slice(4000)
    table = pd.concat([table, pd.DataFrame({"bag": [*"abcd"] * 2, "label": [*"xy"] * 4})], axis=1)
    return partial(load_bag_table, table, features=features)


def _sparse_means(rng):
    bags = [sparse.random(20, 50_000, 2e-4, "csr", np.float32, rng) for _ in range(200)]
    return partial(BagReducer().fit_transform, bags)


def wide():
    cases = {
        "Two epochs on 40 bags of 30,000 features": (_two_epochs, 40, 30_000, 4),
        "Two epochs on 1,000 bags of 10 classes": (_two_epochs, 1000, 16, 10),
        "Two epochs on 1,000 bags of 1,000 classes": (_two_epochs, 1000, 16, 1000),
        "Choosing 4,000 columns by a slice": (_choosing_columns, False),
        "Choosing 4,000 columns by name": (_choosing_columns, True),
        "The means of 200 sparse bags of 50,000 features": (_sparse_means,),
    }
    rows = [[name, *in_fresh_process(_cost, *case)] for name, case in cases.items()]
    return markdown_table(["", "CPU time", "Extra memory"], rows)


class EpochLog(Callback):
    """Note each epoch as it begins."""

    def on_epoch_begin(self, net, **kwargs):
        with (SCRATCH / "epochs").open("a") as file:
            file.write(f"{len(net.history)}\n")


def _fit(model, bags):
    one_thread()
    return model.fit(bags.data, bags.candidates)


def kills():
    """Kill twenty times. Wide layers make saving a good part of each epoch."""
    folder, log, rng = SCRATCH / "checkpoints", SCRATCH / "epochs", np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    bags = make_mipl_bags(n_bags=100, random_state=0)
    model = MIPLClassifier(
        max_epochs=200, embedding_dim=1024, callbacks=[EpochLog()], device="cpu", random_state=0
    )
    expected = _fit(clone(model), bags)
    model.set_params(checkpoint=folder)
    lost, while_saving, unreadable = [], 0, 0
    for _ in range(20):
        log.write_text("")
        (
            process := multiprocessing.get_context("spawn").Process(target=_fit, args=(model, bags))
        ).start()
        while process.is_alive() and not log.read_text():
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.6))
        assert process.is_alive(), "the fit ended or failed before it could be killed"
        process.kill()
        process.join()
        begun, saved = int(log.read_text().split()[-1]), 0
        while_saving += any(folder.glob("*.partial"))
        for path in folder.glob("*.pt"):
            try:
                saved = len(torch.load(path, weights_only=True)["state"]["history"])
            except Exception:
                unreadable += 1
        lost.append(begun - saved)
    resumed = _fit(model, bags)
    same = np.array_equal(resumed.label_distributions_, expected.label_distributions_)
    same &= np.array_equal(resumed.predict_proba(bags.data), expected.predict_proba(bags.data))
    header = ["Kills", "While saving", "Most epochs lost", "Unreadable", "Identical model"]
    return markdown_table(
        header, [[len(lost), while_saving, max(lost), unreadable, "yes" if same else "no"]]
    )


TABLES = {
    "large-folder": large_folder,
    "large-haystack": large_haystack,
    "lazy-epoch": lazy_epoch,
    "opening": opening,
    "large-table": large_table,
    "wide": wide,
    "kills": kills,
}
