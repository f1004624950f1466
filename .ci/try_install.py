"""Use an installed skmipl as the README says, in an empty folder. The argument is its extra."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import skmipl

IDS, STAINS = [f"s{number}" for number in range(16)], [(230, 130, 190), (110, 100, 200)]
LABELS, RNG = ["pink", "blue"] * 8, np.random.default_rng(0)
EXTRACT = "extract slides --out features --encoder encoder --tile-size 32 --slide-mpp 0.5"


def command(line, code=0):
    """Run the installed command, and return what it printed."""
    words = [Path(sys.executable).with_name("skmipl"), *line.split()]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == code, f"{line}\n{done.stdout}"
    return done.stdout


def scan(number):
    """Return the pixels of glass with a patch of stain."""
    pixels = np.full((256, 256, 3), 243, np.uint8)
    pixels[64:192, 64:192] = RNG.normal(STAINS[number % 2], 6, (128, 128, 3)).clip(0, 255)
    return pixels


def extract():
    """Take tiled TIFF files through a tiny encoder."""
    import tifffile
    from transformers import ResNetConfig, ResNetModel, ViTImageProcessor

    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])).save_pretrained(
        "encoder"
    )
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("encoder")
    for number, name in enumerate(IDS):
        tifffile.imwrite(f"slides/{name}.tif", scan(number), tile=(64, 64), compression="jpeg")
    command(EXTRACT)


def bring_features():
    """Write the features of another tool. Extraction must say what it needs."""
    Image.fromarray(scan(0)).save("slides/s0.png")
    assert 'pip install ".[slides]"' in command(EXTRACT, code=2)
    Path("features").mkdir(exist_ok=True)
    for number, name in enumerate(IDS):
        np.save(f"features/{name}.npy", RNG.normal(3 * (number % 2), size=(9, 4)))


assert "site-packages" in skmipl.__file__
for name in skmipl.__all__:
    getattr(skmipl, name)
Path("slides").mkdir()
has_slides = sys.argv[1] == "slides"
extract() if has_slides else bring_features()
sheet = pd.DataFrame({"slide_id": IDS, "label": LABELS})
sheet[:12].to_excel("labels.xlsx", index=False)
sheet[12:].to_csv("external.csv", index=False)
command("fit features --labels labels.xlsx --out run")
command("predict run features --out predictions" + " --heatmaps --geojson" * has_slides)
command("evaluate run features --labels external.csv --out external")
assert pd.read_csv("predictions/predictions.csv", index_col="id").label[IDS].tolist() == LABELS
assert Path("run/report.html").is_file()
assert Path("external/report.html").is_file()
assert len(list(Path("predictions").glob("heatmaps/*.png"))) == len(IDS) * has_slides
