"""
Partial-label methods as candidate sets grow
============================================

Every training digit comes with its true label and up to seven false ones. Methods that learn
which candidate is true barely notice the first few; those that count all candidates alike do.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skmipl import DASMClassifier, PLAGGDClassifier, PLKNNClassifier, PRODENClassifier
from skmipl.datasets import make_candidates

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
false_labels = [0, 3, 5, 7]
models = {
    "PL-KNN": PLKNNClassifier(),
    "PL-AGGD": PLAGGDClassifier(),
    "PRODEN": PRODENClassifier(max_epochs=50, random_state=0),
    "DASM": DASMClassifier(max_epochs=50, random_state=0),
}

figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for (name, model), marker in zip(models.items(), "os^D", strict=True):
    accuracies = [
        model.fit(X_train, make_candidates(y_train, r=r, random_state=0)).score(X_test, y_test)
        for r in false_labels
    ]
    ax.plot(false_labels, accuracies, marker=marker, label=name)
ax.set(
    xlabel="False candidates of each example, out of 9", ylabel="Test accuracy", xticks=false_labels
)
ax.set_title("Learning 8 x 8 digits from candidate sets")
ax.legend()

plt.show()
