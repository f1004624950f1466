"""
Where the probability goes
==========================

The mean probability of true labels, false candidates and non-candidates on the training bags.
Without disambiguation, false candidates keep much of it.
"""

import matplotlib.pyplot as plt

from skmipl import ELIMIPLClassifier
from skmipl.datasets import load_digits_mipl
from skmipl.inspection import LabelProbabilityDisplay

bags = load_digits_mipl(subset="train", r=2)
variants = {
    "CE": {"label_update": "none", "mu": 0, "gamma": 0},
    "MA": {"mu": 0, "gamma": 0},
    "ELIMIPL": {},
}

_, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharex=True, sharey=True, layout="constrained")
for ax, (name, changes) in zip(axes, variants.items(), strict=True):
    model = ELIMIPLClassifier(encoder="mlp", classes=bags.classes, random_state=0, **changes)
    model.fit(bags.data, bags.candidates)
    LabelProbabilityDisplay.from_estimator(
        model, bags.data, bags.candidates, true_labels=bags.target, ax=ax
    )
    ax.set_title(name)
plt.show()
