"""
From a folder of images to an explained prediction
==================================================

Each tile is a piece of a real, stained section of colon, which scikit-image ships, and on which we
draw a small mark of one of three kinds. Three simulated annotators often disagree about the kind,
and none says where the mark is. A pipeline learns both from the files and their sheet.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage.data import immunohistochemistry
from sklearn.pipeline import make_pipeline

from skmipl import ELIMIPLClassifier, Patches
from skmipl.inspection import EvidenceDisplay
from skmipl.preprocessing import aggregate_annotations

rng, section = np.random.default_rng(0), immunohistochemistry()[::2, ::2] / 255
rows, columns = np.indices((60, 60))
textures = {
    "dotted": (rows % 4 < 2) & (columns % 4 < 2),
    "striped": columns % 4 < 2,
    "dense": rows >= 0,
}


def draw_tile(kind):
    top, left = rng.integers(len(section) - 60, size=2)
    tissue = section[top : top + 60, left : left + 60].copy()
    y, x = rng.integers(10, 50, size=2)
    tissue[(np.hypot(rows - y, columns - x) < 9) & textures[kind]] = 0.1, 0.1, 0.6
    return Image.fromarray(np.uint8(255 * tissue.clip(0, 1)))


kinds = list(textures) * 50
folder = TemporaryDirectory()
for number, kind in enumerate(kinds):
    draw_tile(kind).save(Path(folder.name) / f"{number:03}.png")
sheet = [[k if rng.random() < 0.5 else rng.choice(kinds) for _ in range(3)] for k in kinds]

# %%
# Your own data starts here: paths, and a row of opinions for each.
paths = sorted(Path(folder.name).glob("*.png"))
candidates = aggregate_annotations(sheet)

model = make_pipeline(Patches(patch_size=12), ELIMIPLClassifier(max_epochs=20, random_state=0))
model.fit(paths[30:], candidates[30:])
print(f"Test accuracy: {model.score(paths[:30], kinds[:30]):.0%}")

figure, axes = plt.subplots(2, 3, figsize=(10, 5.6), layout="constrained")
for index, (above, below) in enumerate(axes.T):
    above.imshow(plt.imread(paths[index]))
    above.set(title=f"Candidates: {', '.join(sorted(candidates[index]))}", xticks=[], yticks=[])
    EvidenceDisplay.from_estimator(model, paths, index, ax=below)
folder.cleanup()

plt.show()
