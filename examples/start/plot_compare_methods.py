"""
Comparing MIPL methods in one call
==================================

``compare`` fits every method on the same splits, and counts significant wins as the papers do.
Averaging a bag first, as PRODEN must, drowns its few positive instances.
"""

import matplotlib.pyplot as plt
import numpy as np

from skmipl import (
    DEMIPLClassifier,
    ELIMIPLClassifier,
    MIPLClassifier,
    MIPLMAClassifier,
    PRODENClassifier,
)
from skmipl.datasets import make_mipl_bags
from skmipl.model_selection import CandidateShuffleSplit, compare

estimators = {
    "MIPLClassifier": MIPLClassifier(max_epochs=25),
    "ELIMIPL": ELIMIPLClassifier(max_epochs=25),
    "DEMIPL": DEMIPLClassifier(max_epochs=25),
    "MIPLMA": MIPLMAClassifier(max_epochs=25),
    "PRODEN on means": PRODENClassifier(max_epochs=25),
}
datasets = {f"r = {r}": make_mipl_bags(r=r, positive_fraction=0.1, random_state=0) for r in (1, 3)}
result = compare(estimators, datasets, CandidateShuffleSplit(3), verbose=0)

print(result.to_markdown())
print("Wins, ties and losses of ELIMIPL:", result.win_tie_loss("ELIMIPL"))

figure, axes = plt.subplots(1, 2, figsize=(8, 2.8), sharex=True, sharey=True, layout="constrained")
for ax, dataset in zip(axes, datasets, strict=True):
    scores = np.array([result.scores(name, dataset) for name in estimators])
    ax.barh(list(estimators), scores.mean(axis=1), xerr=scores.std(axis=1), capsize=3)
    ax.set(title=f"False candidates: {dataset}", xlabel="Test accuracy", xlim=(0, 1))
axes[0].invert_yaxis()

plt.show()
