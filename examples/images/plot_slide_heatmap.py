"""
From a folder of slides to a heatmap
====================================

Each synthetic slide has a file of tile features, as CLAM and TRIDENT write them, and two candidate
diagnoses in a sheet. The files are read on demand, so the same code runs on a folder larger than
memory. No tile is ever labelled.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skmipl import MIPLClassifier
from skmipl.datasets import load_bag_folder
from skmipl.inspection import EvidenceDisplay
from skmipl.model_selection import CandidateShuffleSplit

rng, kinds = np.random.default_rng(0), np.array(["adenoma", "carcinoma", "lymphoma"])
scratch, rows, lesions = TemporaryDirectory(), [], []
folder, grid = Path(scratch.name), np.indices((22, 22)).reshape(2, -1).T
for number in range(90):
    tiles = grid[np.hypot(*((grid - 10.5) / rng.uniform(7, 11, 2)).T) < 1]
    lesions.append(rng.choice(tiles[np.hypot(*(tiles - 10.5).T) < 5]))
    features, kind = rng.normal(size=(len(tiles), 16)), number // 2 % 3
    features[np.hypot(*(tiles - lesions[-1]).T) < 3, 2 * kind : 2 * kind + 2] += 3
    with h5py.File(folder / f"{number:03}.h5", "w") as file:
        file["features"], file["coords"] = features.astype("float32"), 256 * tiles
    named = sorted(kinds[[kind, (kind + rng.integers(1, 3)) % 3]])
    rows.append([f"patient {number // 2}", f"{number:03}", "; ".join(named)])
pd.DataFrame(rows, columns=["case_id", "slide_id", "label"]).to_csv(
    folder / "labels.csv", index=False
)

# %%
# Your own data starts here. ``groups`` keeps each patient on one side of the split.
slides = load_bag_folder(folder)
print(slides.data)
train, test = next(CandidateShuffleSplit(1).split(slides.data, slides.candidates, slides.groups))
model = MIPLClassifier(classes=slides.classes, max_epochs=50, random_state=0)
model.fit(slides.data[train], slides.candidates[train], groups=slides.groups[train])

# %%
# The circles mark the planted lesions.
_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, index in zip(axes, test[::2], strict=False):
    EvidenceDisplay.from_estimator(model, slides.data, index, ax=ax)
    ax.add_patch(plt.Circle(256 * (lesions[index] + 0.5), 3.3 * 256, fill=False, linestyle="--"))
    ax.set_xlabel(f"Slide {slides.ids[index]}: {rows[index][2]}")
scratch.cleanup()
plt.show()
