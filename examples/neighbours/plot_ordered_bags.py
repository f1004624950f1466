"""
Labelling digits from the highest one in each bag
=================================================

Each bag holds eight digits from 0 to 3, and its label is the highest. RGMIL learns to label single
digits from that. Its pooling needs only a bag's clearest digit, so it errs low on unclear ones,
where mean pooling errs high. On bags this small, mean pooling does better overall.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from skmipl import AttentionMILClassifier, RGMILClassifier
from skmipl.metrics import intraclass_correlation

pool, singles, digits, truth = train_test_split(
    *load_digits(n_class=4, return_X_y=True), random_state=0
)
rng = np.random.default_rng(0)
members = np.array([rng.choice(np.flatnonzero(digits <= n % 4), 8) for n in range(300)])
models = {
    "RGMIL": RGMILClassifier(ordered=True, random_state=0),
    "Mean pooling": AttentionMILClassifier(pooling="mean", random_state=0),
}

figure, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    found = model.fit(pool[members], digits[members].max(axis=1)).predict_instances([singles])[0]
    ConfusionMatrixDisplay.from_predictions(truth, found, ax=ax, cmap="Blues", colorbar=False)
    ax.set_title(f"{name}: ICC {intraclass_correlation(truth, found):.2f}")

plt.show()
