"""Runs of the command, whose models, features and predictions make.py keeps."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from helpers import haystack
from scans import write_scan
from studies import skmipl

from skmipl.slides import extract_features

NAMES = np.array(["ant", "bee", "cow"])
RIDGE = "--estimator KernelRidge"
# For each run: what follows "skmipl fit", and what follows "skmipl predict RUN".
RUNS = {
    "networks kept": ("wide --labels wide.csv --param max_epochs=12", "wide"),
    "networks dropped": ("narrow --labels narrow.csv --param max_epochs=1", "narrow"),
    "votes": (f"narrow --labels votes.csv --votes ann ben cy {RIDGE}", "narrow"),
    "multi-label": (
        "narrow --labels narrow.csv --multi-label --param max_epochs=2 --param embedding_dim=4",
        "narrow",
    ),
    "by patient": (
        f"narrow --labels patients.csv --by-patient {RIDGE}",
        "narrow --patients patients.csv",
    ),
    "table": (f"table.csv {RIDGE}", "table.csv"),
    "slides": (
        "tiles --labels slides.csv --estimator MIPL --param max_epochs=2 --param embedding_dim=4",
        "tiles --geojson",
    ),
}


def extract(slides, out):
    layer = torch.nn.Linear(3, 2, bias=False)
    layer.weight.data = torch.tensor([[1.0, 0.0, -1.0], [0.5, 0.25, 0.0]])
    encoder = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), layer)
    return extract_features(slides, out, encoder, tile_size=128, verbose=0)


def write_cohort(name, bags, target):
    """Write bags, and a table with their patients and candidates."""
    n_bags = len(bags)
    Path(name).mkdir()
    for number, bag in enumerate(bags):
        np.save(f"{name}/s{number}.npy", bag)
    labels = [
        f"{NAMES[t]};{NAMES[t - 1]}" if n % 5 == 0 else NAMES[t] for n, t in enumerate(target)
    ]
    sheet = pd.DataFrame({"slide": [f"s{n}" for n in range(n_bags)], "label": labels})
    sheet.assign(patient=[f"p{n // 2}" for n in range(n_bags)]).to_csv(f"{name}.csv", index=False)


def write_inputs():
    needles, _, target = haystack(24, 140, 65)  # which only networks find
    write_cohort("wide", np.round(np.array(needles) / 2), target)
    target = np.arange(72) // 2 % 3
    bags = np.random.default_rng(0).integers(-2, 3, (72, 4, 3)).astype(np.float32)
    bags[np.arange(72), :, target] = 0  # which summaries show
    write_cohort("narrow", bags, target)
    sheet = pd.read_csv("narrow.csv")
    sheet.assign(label=NAMES[target]).to_csv("patients.csv", index=False)
    votes = {"ann": NAMES[target], "ben": NAMES[target], "cy": NAMES[np.roll(target, 1)]}
    sheet.drop(columns="label").assign(**votes).to_csv("votes.csv", index=False)
    rows = sheet[:18].loc[np.arange(18).repeat(4)].reset_index(drop=True)
    rows.join(pd.DataFrame(np.vstack(bags[:18]), columns=[*"xyz"])).to_csv("table.csv", index=False)
    stains = ["pink", "blue"] * 3
    for number, stain in enumerate(stains):
        write_scan(Path(f"scans/t{number}.tiff"), stain, tissue=np.s_[: 128 * (2 + number), :256])
    extract("scans", "tiles")
    slides = pd.DataFrame({"slide": [f"t{n}" for n in range(6)], "label": stains})
    slides.to_csv("slides.csv", index=False)


def files_of_runs():
    """Return the inputs under data/, and each run's model and predictions under its name."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        inputs = [path for path in Path().rglob("*") if path.is_file()]
        files = {f"data/{path.as_posix()}": path.read_bytes() for path in inputs}
        for name, (fit, predict) in RUNS.items():
            for line in f"fit {fit} --out run", f"predict run {predict} --out new":
                assert skmipl(f"{line} --overwrite") == 0
            files[f"{name}/arguments.txt"] = predict.encode()
            for path in Path("run/model.skops"), Path("new/predictions.csv"):
                files[f"{name}/{path.name}"] = path.read_bytes()
    return files
