"""Every command and main call, on a small and a large input, beside an earlier release.

SKMIPL_RELEASE names a checkout of that release. Each measurement is one fresh process on one
thread. The release is measured only once, until its file in benchmarks/data/commands is deleted.
"""

import compileall
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import tifffile
from lib import DATA, ROOT, SOURCES
from lib.pages import markdown_table

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# What is measured, at which sizes, and the command. "{own}" is the folder of the measured release.
COMMANDS = {
    "`fit` on {n} slides": ((95, 950), "fit lung --labels lung{n}.csv --out {own}/lung{n}"),
    "`fit` on {n} small scans with votes": (
        (60,),
        "fit {own}/tiles --labels votes.csv --votes --out {own}/votes",
    ),
    "`fit` on the votes of {n} annotators": (
        (300, 3000),
        "fit small{n} --labels crowd{n}.csv --estimator KernelRidge --out {own}/crowd{n}",
    ),
    "`fit` on {n} slides of 1,536 features": ((60,), "fit wide --out {own}/wide"),
    "`predict` on one small slide": ((1,), "predict {own}/lung950 small1 --out {own}/small1"),
    "`predict` on {n} small slides": (
        (1000, 10_000),
        "predict {own}/lung950 small{n} --out {own}/small{n}",
    ),
    "`predict` on one slide of {n} by 1,536": (
        (5000, 50_000),
        "predict {own}/wide large{n} --out {own}/large{n}",
    ),
    "The same with heatmap and GeoJSON, {n} tiles": (
        (5000, 50_000),
        "predict {own}/wide large{n} --heatmaps --geojson --out {own}/drawn{n}",
    ),
    "`evaluate` on {n} slides": (
        (1000, 10_000),
        "evaluate {own}/lung950 small{n} --labels small{n}.csv --out {own}/external{n}",
    ),
}

# Python statements: the first prepares, and only the second is timed.
TOY = """
bags = datasets.make_mipl_bags(n_bags={n}, n_features=64, random_state=0)
X, y = bags.data, bags.candidates
"""
JUDGED = TOY + "proba = KernelRidgeClassifier().fit(X[:200], y[:200]).predict_proba(X)"
FITTED = TOY + "model = AutoMIPLClassifier(max_epochs=2, random_state=0).fit(X[:200], y[:200])"
CALLS = {
    "`extract_features` on {n} small scans": (
        (10, 100),
        "import glob, torch; scans = sorted(glob.glob('scans/*'))[:{n}]",
        "slides.extract_features(scans, '{own}/tiles', torch.nn.AdaptiveAvgPool2d(4), "
        "overwrite=True, verbose=0)",
    ),
    "`write_report` on {n} small scans": (
        (10, 100),
        "bags = datasets.load_bag_folder('{own}/tiles', 'scans.csv')\n"
        "X, y = bags.data[:{n}], bags.candidates[:{n}]\n"
        "model = AutoMIPLClassifier(max_epochs=2, random_state=0).fit(X, y)",
        "report.write_report(model, X, y, '{own}/report{n}.html', overwrite=True)",
    ),
    "`load_bag_folder` on {n} slides": (
        (1000, 10_000),
        "",
        "datasets.load_bag_folder('small{n}', 'small{n}.csv')",
    ),
    "`NoveltyDetector.fit` on {n} bags": ((400, 4000), TOY, "NoveltyDetector().fit(X)"),
    "`AutoMIPLClassifier.predict_proba` on {n} bags": (
        (400, 4000),
        FITTED,
        "model.predict_proba(X)",
    ),
    "`AutoMIPLClassifier.instance_scores` on {n} bags": (
        (400, 4000),
        FITTED,
        "model.instance_scores(X)",
    ),
    "`cross_val_proba` of `KernelRidgeClassifier` on {n} bags": (
        (400, 4000),
        TOY,
        "model_selection.cross_val_proba(KernelRidgeClassifier(), X, y)",
    ),
    "`estimate_accuracy` on {n} bags": (
        (400, 4000),
        JUDGED,
        "uncertainty.estimate_accuracy(y, proba)",
    ),
    "`review_order` on {n} bags": ((400, 4000), JUDGED, "uncertainty.review_order(y, proba)"),
}
PROGRAM = """
import resource, time
from skmipl import AutoMIPLClassifier, KernelRidgeClassifier, NoveltyDetector
from skmipl import datasets, model_selection, report, slides, uncertainty
{}
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
start, before = time.process_time(), peak()
{}
print(time.process_time() - start, peak() - before)
"""
# A process inherits its parent's peak of memory, so a small one stands between.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def save(path, bag):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = bag.astype("f4")
        grid = np.divmod(np.arange(len(bag)), int(len(bag) ** 0.5) + 1)
        file["coords"] = 256 * np.column_stack(grid)


def make_inputs(folder):
    """Write all inputs. The lung features are real; their vague labels and the rest are drawn."""
    rng, lung = (
        np.random.default_rng(0),
        dict(np.load(SOURCES / "slides/tcga_lung_breast_hipt.npz")),
    )
    bags, truth = np.split(lung["instances"], lung["sizes"].cumsum()[:-1]), lung["target"]
    truth = lung["classes"][truth]
    rows = rng.permutation(np.flatnonzero(np.isin(truth, ["LUAD", "LUSC"])))[:950]
    vague = np.where(rng.random(len(truth)) < 0.3, "LUAD; LUSC", truth)
    sheet = pd.DataFrame({"label": vague, "patient": lung["patient"], "site": lung["site"]})
    for row in rows:
        save(folder / "lung" / f"{row}.h5", bags[row])
    for n in 95, 950:
        sheet.loc[rows[:n]].to_csv(folder / f"lung{n}.csv", index_label="slide_id")

    source = rng.choice(rows, 10_000)
    for number, row in enumerate(source):
        bag = rng.choice(bags[row], 20) + rng.normal(0, 0.01, (20, 192))
        save(folder / "small10000" / f"new{number}.h5", bag)
    small = pd.DataFrame({"slide_id": [f"new{n}" for n in range(10_000)], "label": truth[source]})
    for n in 1, 300, 1000, 3000, 10_000:
        small[:n].to_csv(folder / f"small{n}.csv", index=False)
        (folder / f"small{n}").mkdir(exist_ok=True)
        for name in small.slide_id[:n] if n < 10_000 else ():
            (folder / f"small{n}/{name}.h5").hardlink_to(folder / f"small10000/{name}.h5")
    for n in 300, 3000:
        votes = pd.concat(small[:n].assign(annotator=(np.arange(n) + k) % n) for k in range(5))
        guesses = rng.choice(["LUAD", "LUSC"], len(votes))
        votes["label"] = np.where(rng.random(len(votes)) < 0.7, votes.label, guesses)
        votes.to_csv(folder / f"crowd{n}.csv", index=False)

    def wide(size, kind):
        bag = rng.standard_normal((size, 1536), "f4")
        bag[rng.random(size) < 0.1, 20 * kind : 20 * kind + 20] += 2
        return bag

    for number in range(60):
        save(folder / "wide" / f"{number}.h5", wide(50, number % 3))
    labels = pd.DataFrame({"label": [*"abc"] * 20})
    labels.to_csv(folder / "wide" / "labels.csv", index_label="slide_id")
    for n in 5000, 50_000:
        save(folder / f"large{n}" / "slide.h5", wide(n, 0))

    (folder / "scans").mkdir()
    stains, kinds = (
        np.array([[220, 130, 170], [170, 120, 200], [200, 150, 120]]),
        np.arange(100) % 3,
    )
    for number, kind in enumerate(kinds):
        pixels = np.full((1344, 1344, 3), 243, np.uint8)
        blots = stains[kind] + rng.normal(0, 25, (56, 56, 3)) + rng.normal(0, 15, 3)
        pixels[224:1120, 224:1120] = blots.clip(0, 255).repeat(16, 0).repeat(16, 1)
        scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
        path = folder / "scans" / f"s{number:03}.tiff"
        tifffile.imwrite(path, pixels, tile=(256, 256), compression="zlib", **scale)
    names, scans = np.array([*"abc"]), pd.DataFrame({"slide_id": [f"s{n:03}" for n in range(100)]})
    scans.assign(label=names[kinds]).to_csv(folder / "scans.csv", index=False)
    said = np.where(rng.random((3, 100)) < 0.7, kinds, rng.integers(3, size=(3, 100)))
    scans.assign(**dict(zip("xyz", names[said], strict=True)))[:60].to_csv(
        folder / "votes.csv", index=False
    )


def run(checkout, folder, *words):
    """Return the numbers that a fresh Python printed, and then its CPU seconds and peak in MB."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *words]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return None if done.returncode else done.stdout.split()


def measure(checkout, folder, own, again=""):
    """Return seconds and MB by row, or None. It repeats only the rows that hold ``again``."""
    kept = folder / f"{own}.json"
    found = json.loads(kept.read_text()) if kept.exists() else {}
    for name, (sizes, *work) in (CALLS | COMMANDS).items():
        for n in sizes:
            row, parts = name.format(n=f"{n:,}"), [part.format(n=n, own=own) for part in work]
            if row in found and (again is None or again not in row):
                continue
            if name in CALLS:
                printed, ends = run(checkout, folder, "-c", PROGRAM.format(*parts)), slice(-4, -2)
            else:
                words = "-m", "skmipl", *parts[0].split(), "--overwrite", "--quiet"
                printed, ends = run(checkout, folder, *words), slice(-2, None)
            found[row] = printed and list(map(float, printed[ends]))
            print(own, row, found[row], file=sys.stderr, flush=True)
            kept.write_text(json.dumps(found, indent=1))
    return found


def table():
    if "SKMIPL_RELEASE" not in os.environ:
        raise SystemExit("Set SKMIPL_RELEASE to a checkout of the release to compare with.")
    if not ((folder := DATA / "commands") / "votes.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make_inputs(folder)
    release = Path(os.environ["SKMIPL_RELEASE"]).resolve()
    for checkout in release, ROOT:
        compileall.compile_dir(checkout / "skmipl", quiet=2)
    return compare(measure(release, folder, "release", None), measure(ROOT, folder, "now"))


def compare(before, now):
    def cost(found):
        return ["n/a"] * 2 if found is None else [f"{found[0]:.3g}", f"{found[1]:,.0f}"]

    rows = []
    for name, (sizes, *_) in (COMMANDS | CALLS).items():
        for row in (name.format(n=f"{n:,}") for n in sizes):
            gain = before[row] and now[row] and f"{before[row][0] / now[row][0]:.1f}"
            rows.append([row, *cost(before[row]), *cost(now[row]), gain or "n/a"])
    return markdown_table(["Work", "Release, s", "MB", "Now, s", "MB", "Times faster"], rows)


TABLES = {"commands": table}
