"""
Sensitivity to mu, gamma and embedding_dim
==========================================

One parameter moves at a time, with one seed. The sparsity term pushes probability out of the
candidates, and the inhibition term pushes it back. So ``mu`` must not far exceed ``gamma``.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skmipl import ELIMIPLClassifier
from skmipl.datasets import make_mipl_bags

bags = make_mipl_bags(n_bags=800, r=2, positive_fraction=0.1, n_features=20, random_state=0)
X, X_test, y, _, _, truth = train_test_split(
    bags.data, bags.candidates, bags.target, train_size=300, random_state=0
)
grids = {
    "mu": [0.1, 0.3, 1, 3, 10],
    "gamma": [0.1, 0.3, 1, 3, 10],
    "embedding_dim": [4, 16, 64, 256],
}

_, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, (name, values) in zip(axes, grids.items(), strict=True):
    model = ELIMIPLClassifier(max_epochs=20, random_state=0)
    ax.axvline(model.get_params()[name], color="grey", linestyle=":", label="Default")
    scores = [model.set_params(**{name: value}).fit(X, y).score(X_test, truth) for value in values]
    ax.semilogx(values, scores, "o-")
    ax.set_xticks(values, values)
    ax.set_xlabel(name)
axes[0].set(ylabel="Test accuracy", ylim=(0, 1))
axes[0].legend()
plt.show()
