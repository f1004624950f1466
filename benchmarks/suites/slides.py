"""From slides to a report: memory, speed, coverage and accuracy. It needs tifffile."""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import torch
from lib import SOURCES
from lib.field import field_task
from lib.pages import markdown_table
from lib.timing import in_fresh_process, one_thread, peak, seconds

from skmipl import AutoMIPLClassifier, MIPLClassifier
from skmipl._command import main
from skmipl.datasets import load_bag_folder, make_mipl_bags
from skmipl.report import write_report
from skmipl.slides import extract_features
from skmipl.slides._slide import Slide

SCAN, ENCODER = SOURCES / "slides" / "cmu_small_region.svs", "facebook/dinov2-small"


def real_pixels():
    with Slide(SCAN) as slide:
        return np.asarray(slide.read(0, 0, size := (slide.width, slide.height), size))


def write_pyramid(path, side=50_000, tile=512):
    """Fill a disc of a quarter of the area with one piece of real tissue."""
    tissue, glass = (
        real_pixels()[1900:, 900:][:tile, :tile],
        np.full((tile, tile, 3), 243, np.uint8),
    )
    y, x = np.ogrid[:tile, :tile]

    def tiles(step):
        for top in range(0, side, tile * step):
            for left in range(0, side, tile * step):
                far = np.hypot(top + step * y[::32] - side / 2, left + step * x[:, ::32] - side / 2)
                inside = far < 0.282 * side
                if inside.any():
                    yield np.where(inside.repeat(32, 0).repeat(32, 1)[..., None], tissue, glass)
                else:
                    yield glass

    scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for step in 1, 4, 16, 64:
            layout = {"shape": (side // step, side // step, 3), "dtype": "u1", "tile": (tile, tile)}
            packing = {"compression": "zlib", "compressionargs": {"level": 1}}
            file.write(tiles(step), subfiletype=int(step > 1), **layout, **packing, **scale)


def extract_large(folder):
    one_thread()
    encoder, start = torch.nn.AdaptiveAvgPool2d(16), time.perf_counter()
    extract_features(folder / "large.tiff", folder / "large", encoder, verbose=0)
    n_tiles = load_bag_folder(folder / "large", None).data.n_instances
    return f"{peak():,.0f} MB for {n_tiles:,} tiles, in {time.perf_counter() - start:.0f} s"


def against_the_encoder(folder):
    """Return the ratio of wall times, and the share of the stained pixels that the tiles cover."""
    from skmipl.bag_generators._pretrained import PatchEncoder

    def extract():
        extract_features(SCAN, folder, ENCODER, device="cpu", overwrite=True, verbose=0)

    extract()
    (regions,), pixels = load_bag_folder(folder, None).data.regions, real_pixels()
    model = PatchEncoder(ENCODER, "cpu", "own", False).model

    @torch.no_grad()
    def encode():
        for batch in torch.rand(len(regions), 3, 224, 224).split(32):
            model(batch)

    ours, alone = np.median(
        [[seconds(f, time.perf_counter) for f in (extract, encode)] for _ in range(3)], 0
    )
    stained = np.ptp(pixels, axis=2) > 0.1 * pixels.max(axis=2)
    return ours / alone, np.mean(~np.isnan(regions.paint(np.ones(len(regions))))[stained])


def kidney(folder):
    """Return the test accuracy through the commands, and from Python."""
    task = field_task(SOURCES, "Kidney", 0)
    (train, test), names = task.splits[0], np.array(["A", "B", "C"])
    for part, rows in ("train", train), ("test", test):
        (folder / part).mkdir()
        for row in rows:
            np.save(folder / part / f"{row:04}.npy", task.data[row])
    sheet = {
        "slide_id": [f"{row:04}" for row in train],
        "patient": task.groups[train],
        "label": ["; ".join(names[row == 1]) for row in task.candidates[train]],
    }
    with contextlib.chdir(folder):
        pd.DataFrame(sheet).to_csv("labels.csv", index=False)
        main(["fit", "train", "--labels", "labels.csv", "--out", "run"])
        main(["predict", "run", "test", "--out", "new"])
        said = pd.read_csv("new/predictions.csv")
    model = AutoMIPLClassifier(random_state=0)
    model.fit(task.data[train], task.candidates[train], groups=task.groups[train])
    return np.mean(said.label == names[task.target[said.id]]), model.score(
        task.data[test], task.target[test]
    )


def large_report(folder):
    bags = make_mipl_bags(n_bags=10_000, random_state=0)
    model = MIPLClassifier(max_epochs=5).fit(bags.data[:300], bags.candidates[:300])
    about = {
        "proba": model.predict_proba(bags.data),
        "ids": [f"TCGA-{n:055}" for n in range(10_000)],
    }
    return (
        write_report(model, bags.data, bags.candidates, folder / "report.html", **about)
        .stat()
        .st_size
    )


def table():
    with tempfile.TemporaryDirectory() as scratch:
        write_pyramid((folder := Path(scratch)) / "large.tiff")
        ratio, covered = against_the_encoder(folder / "real")
        rows = [
            [
                "Peak memory for a pyramid of 50,000 pixels a side",
                in_fresh_process(extract_large, folder),
            ],
            ["Time for a real scan, as a multiple of DINOv2's own on its tiles", f"{ratio:.2f}"],
            ["Share of that scan's stained pixels that lie in a tile", f"{covered:.3f}"],
            [
                "Accuracy on Kidney through `fit` and `predict`, and from Python",
                "{:.3f} and {:.3f}".format(*kidney(folder)),
            ],
            ["Size of a report on 10,000 bags", f"{large_report(folder) / 1e6:.1f} MB"],
        ]
    return markdown_table(["What", "Measured"], rows)


TABLES = {"slides": table}
