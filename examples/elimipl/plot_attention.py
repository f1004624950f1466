"""
Attention on a bag, and evidence for a class
============================================

Attention says how much an image counts, but not for what. ``instance_scores`` says which class
it speaks for, in red, or against, in blue.
"""

import matplotlib.pyplot as plt

from skmipl import ELIMIPLClassifier
from skmipl.datasets import load_digits_mipl
from skmipl.inspection import EvidenceDisplay

train, test = load_digits_mipl(subset="train"), load_digits_mipl(subset="test")
model = ELIMIPLClassifier(classes=train.classes, random_state=0).fit(train.data, train.candidates)

index = test.data.sizes.argmax()
_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
EvidenceDisplay.from_estimator(model, test.data, index, kind="attention", ax=axes[0])
for ax, label in zip(axes[1:], test.classes[test.candidates[index] == 1], strict=True):
    EvidenceDisplay.from_estimator(model, test.data, index, label=label, ax=ax)
    ax.set_xlabel("The true candidate" if label == test.target[index] else "The false candidate")
plt.show()
