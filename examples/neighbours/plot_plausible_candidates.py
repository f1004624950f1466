"""
When false candidates look like the truth
=========================================

Real false candidates are the labels that an example resembles. Such sets are harder than random
ones of about their size. VALEN and StreamPurify were made for them, and both help on these digits.
On Fashion-MNIST only StreamPurify did, so compare them with plain PRODEN on your own data.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skmipl import PRODENClassifier, VALENClassifier
from skmipl.datasets import make_candidates

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
schemes = {
    "Two at random": make_candidates(y, r=2, random_state=0),
    "The plausible ones": make_candidates(y, "instance", X=X, random_state=0),
}
common = {"max_epochs": 60, "random_state": 0}
models = {
    "PRODEN": PRODENClassifier(**common),
    "VALEN": VALENClassifier(**common),
    "PRODEN with StreamPurify": PRODENClassifier(stream_purify=True, **common),
}

_, axes = plt.subplots(1, 2, figsize=(9, 2.6), sharex=True, sharey=True, layout="constrained")
for ax, (scheme, sets) in zip(axes, schemes.items(), strict=True):
    scores = [model.fit(X, sets).score(X_test, y_test) for model in models.values()]
    ax.bar_label(ax.barh(list(models), scores), fmt="%.3f", padding=-35, color="white")
    ax.set(title=f"{scheme}: {sets.sum(axis=1).mean():.1f} candidates", xlabel="Test accuracy")
plt.show()
