"""
Accuracy against the number of false labels
===========================================

With ``r`` false candidates among five classes, a bag says less and less. At ``r=3`` it rules out
a single class. Starting from leave-one-out label weights helps most there.
"""

import matplotlib.pyplot as plt

from skmipl import DEMIPLClassifier, ELIMIPLClassifier
from skmipl.datasets import make_mipl_bags

models = {
    "DEMIPL": DEMIPLClassifier(random_state=0),
    "ELIMIPL": ELIMIPLClassifier(random_state=0),
    'ELIMIPL, init="leave_one_out"': ELIMIPLClassifier(init="leave_one_out", random_state=0),
}
false_labels = [0, 1, 2, 3]
options = {"n_bags": 800, "positive_fraction": 0.1, "n_features": 20, "random_state": 0}
sets = [make_mipl_bags(r=r, **options) for r in false_labels]

_, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for (name, model), marker in zip(models.items(), "os^", strict=True):
    scores = [
        model.fit(s.data[:300], s.candidates[:300]).score(s.data[300:], s.target[300:])
        for s in sets
    ]
    ax.plot(false_labels, scores, marker=marker, label=name)
ax.set(xlabel="False candidates, r", ylabel="Test accuracy", xticks=false_labels, ylim=(0, 1))
ax.legend()
plt.show()
