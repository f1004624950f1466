"""Extraction: the reader, the tissue, half precision, and LazySlide with the same encoder.

SKMIPL_RELEASE names a checkout of the earlier release. SKMIPL_LAZYSLIDE names the Python of an
environment that has LazySlide, timm and the slides extra. One core is timed by CPU time.
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import openslide
import simplejpeg
import tifffile
import torch
from lib import ROOT, SOURCES
from lib.pages import markdown_table
from lib.tasks import tiles
from PIL import Image, ImageDraw
from sklearn.model_selection import StratifiedKFold

from skmipl import KernelRidgeClassifier, MIPLClassifier, Patches
from skmipl.bag_generators._pretrained import has_half

SCAN = SOURCES / "slides" / "cmu_small_region.svs"
DINO = "facebook/dinov2-small"

# A fresh process on some cores. It runs the work once on a small scan, to import what it needs.
PROGRAM = """
import json, os, resource, tempfile, time, warnings
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])
import h5py, torch
from skmipl.slides import extract_features
torch.set_num_threads(1)
warnings.simplefilter("ignore")
encoder = torch.nn.AdaptiveAvgPool2d(1)

def corners(scan, **options):
    with tempfile.TemporaryDirectory() as out:
        result = extract_features(scan, out, encoder, device="cpu", verbose=0, **options)
        for name in result.written:
            with h5py.File(f"{{out}}/{{name}}.h5") as file:
                return file["coords"][:].tolist()
    return []

{setup}
results = []
for scan in {scans!r}:
    wall, cpu = time.perf_counter(), time.process_time()
    found = corners(scan)
    seconds = time.process_time() - cpu if {cores} == 1 else time.perf_counter() - wall
    results.append([found, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])
print(json.dumps(results))
"""
PAINTED = """
from skmipl.slides._readers import OpenSlideReader
OpenSlideReader._can_take_shortcut = lambda *_: False
"""
LAZYSLIDE = """
import lazyslide, transformers
from torchvision.transforms import v2

class Dino(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained({encoder!r}).eval()

    def forward(self, pixels):
        return self.model(pixels).pooler_output

normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise])
model = Dino()

def corners(scan):
    with tempfile.TemporaryDirectory() as out:
        slide = lazyslide.open_wsi(scan, store=out)
        lazyslide.pp.find_tissues(slide)
        lazyslide.pp.tile_tissues(slide, 224, mpp=0.5)
        options = dict(model_name="dino", transform=transform, device="cpu", pbar=False)
        options.update(amp={amp}, autocast_dtype=torch.bfloat16)
        lazyslide.tl.feature_extraction(slide, model, **options)
        slide.write()
        return [0] * len(slide["tiles"])
"""


def measure(scans, checkout=ROOT, cores=1, setup="", python=sys.executable):
    """Return for each scan its corners, the seconds (of CPU on one core), and the peak in MB."""
    program = PROGRAM.format(scans=list(map(str, scans)), cores=cores, setup=setup)
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    options = {"cwd": checkout, "env": environment, "stdout": subprocess.PIPE, "check": True}
    return json.loads(subprocess.run([python, "-c", program], **options).stdout.splitlines()[-1])


def speeds(scans, *arguments, **options):
    """Return tiles a second for all but the first scan, which warms up, and the peak of memory."""
    results = measure(scans, *arguments, **options)
    return np.array([len(found) / taken for found, taken, _ in results[1:]]), results[-1][2]


def release():
    return os.environ["SKMIPL_RELEASE"]


def real_pixels():
    with openslide.OpenSlide(SCAN) as slide:
        return np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]


def scale(mpp):
    return {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER", "metadata": None}


def write_pyramid(path, side, mpp=0.5, compression="jpeg", tile=256):
    """Fill a disc of a quarter of the area with one piece of real tissue."""
    pieces = real_pixels()[1900:, 900:][:tile, :tile].copy(), np.full((tile, tile, 3), 243, "u1")
    if compression == "jpeg":
        tissue, glass = (simplejpeg.encode_jpeg(p, 80, colorsubsampling="420") for p in pieces)
    else:
        tissue, glass = (zlib.compress(piece.tobytes(), 1) for piece in pieces)
    layout = {"dtype": "u1", "tile": (tile, tile), "compression": compression, **scale(mpp)}
    layout["photometric"] = "ycbcr" if compression == "jpeg" else "rgb"
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for step in 1, 4, 16, 64:
            centres = np.arange(0, side, tile * step) + (tile * step - side) / 2
            inside = np.hypot(centres, centres[:, None]).ravel() < 0.282 * side
            content = (tissue if is_inside else glass for is_inside in inside)
            file.write(content, shape=(side // step,) * 2 + (3,), subfiletype=step > 1, **layout)
    return path


def reader():
    counts = (1, 2) if os.getloadavg()[0] < 0.7 else (1,)  # only wall time shows two cores
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"JPEG at 20x": (24_576,), "JPEG at 40x": (28_672, 0.2525)}
        kinds["Deflate at 20x"] = 24_576, 0.5, "zlib", 512
        scans = [write_pyramid(Path(scratch, f"{n}.tif"), *k) for n, k in enumerate(kinds.values())]
        before = speeds([SCAN, *scans], release())[0]
        now = [speeds([SCAN, *scans], cores=cores)[0] for cores in counts]
        painted = [speeds([SCAN, *scans[:2]], cores=cores, setup=PAINTED)[0] for cores in counts]
        ((found, _, peak),) = measure([write_pyramid(Path(scratch, "large.tif"), 51_200)], cores=2)
    names = [*kinds, *(f"{kind}, through OpenSlide alone" for kind in list(kinds)[:2])]
    rows = [
        [name, f"{old:,.0f}", *(f"{new:,.0f} ({new / old:.1f} times)" for new in news)]
        for name, old, *news in zip(
            names, [*before, *before[:2]], *np.hstack([now, painted]), strict=True
        )
    ]
    table = markdown_table(
        ["Tiles a second", "Earlier release", "One core", "Two cores"][: 2 + len(counts)], rows
    )
    table += "\n\nTwo cores are not measured, since the machine was busy." * (len(counts) == 1)
    pyramid = f"A pyramid of 51,200 pixels a side, with {len(found):,} tiles"
    return f"{table}\n\n{pyramid}, peaks at {peak:,.0f} MB."


def spoilt(pixels, seed=0):
    """Yield the scan as age and pathologists leave it."""
    rng, glass = np.random.default_rng(seed), np.median(pixels[:200, :200], axis=(0, 1))
    faded, tint = glass + (pixels - glass) / 5, np.array([0.98, 0.92, 0.76])
    marked = [pixels, faded]
    for colour in (25, 120, 80), (30, 60, 165), (30, 30, 35), (195, 35, 45):
        pen = ImageDraw.Draw(ink := Image.new("L", pixels.shape[1::-1]))
        pen.line((rng.random((3, 2)) * ink.size).ravel().tolist(), 255, int(rng.integers(30, 80)))
        streaks = Image.fromarray(rng.uniform(0.7, 1, (200, 150)).astype("f4")).resize(ink.size)
        opacity = (np.asarray(ink) / 255 * np.asarray(streaks).clip(0, 1))[..., None].astype("f4")
        marked = [image * (1 - opacity) + opacity * np.float32(colour) for image in marked]
    yield "At a fifth of its contrast", faded
    yield "On yellowed glass", pixels * tint
    yield "With streaky strokes of four pens", marked[0]
    yield "All three at once", marked[1] * tint


def tissue():
    with tempfile.TemporaryDirectory() as scratch:
        scans = {}
        for name, pixels in spoilt(real_pixels()):
            scans[name] = Path(scratch, f"{len(scans)}.tif")
            values = np.rint(pixels).clip(0, 255).astype(np.uint8)
            tifffile.imwrite(scans[name], values, tile=(256, 256), **scale(0.499))
        rows = [[name] for name in scans]
        for checkout in ROOT, release():
            results = measure([SCAN, *scans.values()], checkout)
            clean, *others = ({*map(tuple, found)} for found, *_ in results)
            for row, found in zip(rows, others, strict=True):
                row += [f"{len(part) / len(clean):.0%}" for part in (found & clean, found - clean)]
    header = ["The scan", "Kept", "Others", "Earlier release: kept", "Others"]
    return markdown_table(header, rows)


def precision(encoders=(DINO,), every=None, device="cpu"):
    """Without bfloat16 the processor emulates it slowly, so a part of the tiles must do."""
    (pictures, labels), rows = tiles(), []
    every = every or (1 if has_half(torch.device(device)) else 4)
    pictures, labels = pictures[::every], np.array(labels[::every])
    for encoder in encoders:
        full, half = (
            Patches(grid=1, encoder=encoder, mixed_precision=on, device=device).transform(pictures)
            for on in (False, True)
        )
        a, b = (bags.pack() / np.linalg.norm(bags.pack(), axis=1)[:, None] for bags in (full, half))
        row = [f"`{encoder}`", len(a), f"{(a * b).sum(axis=1).min():.5f}"]
        for model in KernelRidgeClassifier(), MIPLClassifier(device="cpu", random_state=0):
            changed = []
            for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(a, labels):
                for fitted_on in full, half:
                    model.fit(fitted_on[train], labels[train])
                    changed.extend(model.predict(full[test]) != model.predict(half[test]))
            row.append(f"{sum(changed)} of {len(changed)}")
        rows.append(row)
    header = ["Encoder", "Tiles", "Least cosine", "Changed: kernel ridge", "`MIPLClassifier`"]
    return markdown_table(header, rows)


def peers():
    """Time the whole job on the real scan, after a first run on a corner of it."""
    python, ours = os.environ["SKMIPL_LAZYSLIDE"], f"encoder = {DINO!r}"
    cases = {
        "skmipl": (ROOT, ours),
        "The earlier release": (release(), ours),
        "LazySlide": (ROOT, LAZYSLIDE.format(encoder=DINO, amp=False)),
        "LazySlide with `amp=True`": (ROOT, LAZYSLIDE.format(encoder=DINO, amp=True)),
    }
    with tempfile.TemporaryDirectory() as scratch:
        corner = Path(scratch, "corner.tif")
        piece = np.pad(
            real_pixels()[1900:2400, 900:1400], [(99, 99)] * 2 + [(0, 0)], constant_values=243
        )
        tifffile.imwrite(corner, piece, tile=(256, 256), **scale(0.499))
        rates = {
            name: speeds([corner, SCAN], checkout, setup=setup, python=python)[0][0]
            for name, (checkout, setup) in cases.items()
        }
    rows = [[name, f"{r:.1f}", f"{r / rates['LazySlide']:.2f}"] for name, r in rates.items()]
    table = markdown_table(["", "Tiles a second", "Against LazySlide"], rows)
    return f"{table}\n\nThe processor has {'' if has_half(torch.device('cpu')) else 'no '}bfloat16."


TABLES = {
    "extraction-tissue": tissue,
    "extraction-reader": reader,
    "extraction-peers": peers,
    "extraction-precision": precision,
}
