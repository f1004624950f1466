"""
Bag embeddings under t-SNE
==========================

The pooled vectors of test bags, coloured by true class. DAM-CLI has DEMIPL's attention and
ELIMIPL's loss, so it tells the two changes apart.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skmipl import DEMIPLClassifier, ELIMIPLClassifier
from skmipl.datasets import make_mipl_bags
from skmipl.inspection import EmbeddingDisplay

bags = make_mipl_bags(n_bags=800, r=2, positive_fraction=0.1, n_features=20, random_state=0)
X, X_test, y, _, _, truth = train_test_split(
    bags.data, bags.candidates, bags.target, train_size=300, random_state=0
)
models = {
    "DEMIPL": DEMIPLClassifier(random_state=0),
    "DAM-CLI": ELIMIPLClassifier(pooling="sigmoid", random_state=0),
    "ELIMIPL": ELIMIPLClassifier(random_state=0),
}

_, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X, y)
    EmbeddingDisplay.from_estimator(model, X_test, true_labels=truth, ax=ax)
    ax.set_title(f"{name}: accuracy {model.score(X_test, truth):.2f}")
plt.show()
