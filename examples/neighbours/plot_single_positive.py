"""
Why 0.5 is no threshold for single positives
============================================

Every example has about two true labels, and training sees one. All three methods rank true labels
above false ones, but each on a scale of its own. ``expected_labels`` finds where to cut.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import f1_score

from skmipl import MIMEClassifier, SinglePositiveClassifier
from skmipl.datasets import make_single_positive

rng = np.random.default_rng(0)
Y = (rng.random((2000, 8)) < 1 / 7) | np.eye(8, dtype=bool)[np.arange(2000) % 8]
X = Y + 0.3 * rng.normal(size=Y.shape)
observed = make_single_positive(Y[:1500], random_state=0)
common = {"expected_labels": 2, "random_state": 0}
models = {
    "AN": SinglePositiveClassifier(loss="an", **common),
    "EM": SinglePositiveClassifier(loss="em", **common),
    "MIME": MIMEClassifier(**common),
}

figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharex=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    proba, truth = model.fit(X[:1500], observed).predict_proba(X[1500:]), Y[1500:]
    for label, values in {"False labels": proba[~truth], "True labels": proba[truth]}.items():
        ax.hist(values, 40, range=(0, 1), density=True, alpha=0.6, label=label)
    ax.axvline(model.threshold_, color="black", label="threshold_")
    score = f1_score(truth, model.predict(X[1500:]), average="micro")
    ax.set(title=f"{name}: F1 {score:.2f}", xlabel="Predicted probability", yticks=[])
axes[0].legend()

plt.show()
