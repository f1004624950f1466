"""A small cohort on disk, and the command in this process."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from skmipl._command import main

NAMES = np.array(["<b>bée</b>", "=SUM(A1)", "cow"])
RIDGE = "--estimator KernelRidge"


def skmipl(line):
    return main([*line.split(), "--quiet"])


def make_bags(count, seed=0, signal=4.0, size=6):
    truth = np.arange(count) % 3
    X = np.random.default_rng(seed).standard_normal((count, size, 8), dtype="f4")
    X[np.arange(count), : size // 2, truth] += signal
    return X, truth


def save(path, bag, **arrays):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    grid = 32 * np.column_stack(np.divmod(np.arange(len(bag)), 3))
    with h5py.File(path, "w") as file:
        file.update({"features": bag, "coords": grid} | arrays)


def write_cohort(name, count=36, seed=0, vague=True, **options):
    """Write the folder, and return its sheet, which is also <name>.csv. A third is vague."""
    X, truth = make_bags(count, seed, **options)
    ids = [f"0{seed}7", f"-{seed}+1", *(f"{Path(name).name}{n}" for n in range(2, count))]
    for slide, bag in zip(ids, X, strict=True):
        save(f"{name}/{slide}.h5", bag)
    pairs = [f"{NAMES[c]}; {NAMES[(c + 1 + n % 2) % 3]}" for n, c in enumerate(truth)]
    label = np.where(vague & (np.arange(count) // 3 % 3 == 0), pairs, NAMES[truth])
    patients = [f"p{seed}x{n // 2}" for n in range(count)]
    sheet = pd.DataFrame({"slide_id": ids, "patient": patients, "label": label})
    sheet.to_csv(f"{name}.csv", index=False)
    return sheet.assign(truth=NAMES[truth])


def read(path):
    """Return a table as text, once it is clear that a spreadsheet would run none of it."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert not table.map(lambda cell: cell[:1] in tuple("=+-@")).any(axis=None)
    return table.map(lambda cell: cell.removeprefix("'")).set_index("id")


def proba_in(table):
    return table.filter(regex="^p_").astype(float).to_numpy()


def read_json(path):
    return json.loads(Path(path).read_text())


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
