"""
From slides to a heatmap
========================

Each small slide here is a piece of a real, stained section of colon, which scikit-image ships. We
darken one round spot on it in one of three colours, and give the slide two candidate labels. No
tile is ever labelled, and the model has to find the spot by itself.

The image is from the Center for Microscopy and Molecular Imaging.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image
from skimage.data import immunohistochemistry
from torch import nn

from skmipl import MIPLClassifier
from skmipl.datasets import load_bag_folder
from skmipl.inspection import EvidenceDisplay
from skmipl.slides import extract_features, most_telling_tiles

rng, tissue = np.random.default_rng(0), immunohistochemistry()
dyes = {"green": [0.6, 0.9, 0.6], "red": [1.0, 0.6, 0.6], "violet": [0.8, 0.6, 1.0]}
scratch, rows = TemporaryDirectory(), []
folder, (down, across) = Path(scratch.name), np.indices((256, 256))
for number in range(60):
    (top, left), (y, x) = rng.integers(256, size=2), rng.integers(40, 216, size=2)
    named = rng.choice(list(dyes), 2, replace=False)
    pixels = tissue[top : top + 256, left : left + 256].astype(float)
    pixels[np.hypot(down - y, across - x) < 32] *= dyes[named[0]]
    Image.fromarray(np.uint8(pixels)).save(folder / f"s{number}.png")
    rows.append({"slide_id": f"s{number}", "label": "; ".join(sorted(named))})

# %%
# Your own data starts here. Real slides need a real encoder, such as ``"facebook/dinov2-small"``.
# For this example, the mean colour of a tile is enough.
options = {"mpp": None, "tile_size": 16, "min_tissue": 0, "verbose": 0}
extract_features(folder, folder / "features", nn.AdaptiveAvgPool2d(1), **options)
slides = load_bag_folder(folder / "features", pd.DataFrame(rows))
model = MIPLClassifier(classes=slides.classes, max_epochs=40, random_state=0)
model.fit(slides.data[3:], slides.candidates[3:])

# %%
# These three slides were not trained on. They share one colour scale, and beneath each lies its
# most telling tile.
new = slides.data[:3]
limits = 0, max(scores.max() for scores in model.instance_scores(new))
_, axes = plt.subplots(2, 3, figsize=(11, 4.6), height_ratios=[4, 1], layout="constrained")
for index, ((above, below), label) in enumerate(zip(axes.T, model.predict(new), strict=True)):
    EvidenceDisplay.from_estimator(model, new, index, limits=limits, ax=above)
    below.imshow(most_telling_tiles(model, new, index)[label][0])
    below.set(xticks=[], yticks=[], xlabel=f"Candidates: {rows[index]['label']}")
scratch.cleanup()
plt.show()
