"""
Fit, audit, relabel and refit
=============================

Three simulated annotators label bags of digits, and none of them is reliable. We learn from their
votes, ask how good the model is, and then spend an expert's time where it helps most. The true
labels play the expert.
"""

import matplotlib.pyplot as plt
import numpy as np

from skmipl import CrowdClassifier, MIPLClassifier
from skmipl.datasets import load_digits_mipl
from skmipl.inspection import AbstentionDisplay, AnnotatorDisplay
from skmipl.uncertainty import estimate_accuracy, review_order

train, test = load_digits_mipl(subset="train"), load_digits_mipl(subset="test")
rng, n_bags = np.random.default_rng(0), len(train.data)
knows = rng.random((n_bags, 3)) < [0.45, 0.25, 0.05]
votes = np.where(knows, train.target[:, None], rng.choice(train.classes, (n_bags, 3)))

network = MIPLClassifier(classes=train.classes, max_epochs=12, random_state=0)
model = CrowdClassifier(network, n_rounds=1).fit(train.data, votes)
y, proba = model.likelihood_, model.oof_proba_

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
AnnotatorDisplay.from_estimator(model, ax=left)
AbstentionDisplay.from_predictions(y, proba, name="Estimated from the votes", ax=right)
AbstentionDisplay.from_predictions(train.target, proba, name="True", ax=right)
plt.show()

# %%
# Without true labels, the estimate rests on the model of the annotators, which votes this poor
# hardly pin down. An audit of 50 bags, drawn at random, removes that assumption and its bias.
print(estimate_accuracy(y, proba))
rows = rng.choice(n_bags, 50, replace=False)
audited = dict(zip(rows, train.target[rows], strict=True))
print(estimate_accuracy(y, proba, audited=audited, classes=model.classes_))

# %%
# The expert then relabels the first tenth of the review queue, which holds far more than its share
# of the wrong labels.
wrong, queue = model.transduction_ != train.target, review_order(y, proba)[: n_bags // 10]
print(f"Wrong: {wrong.mean():.0%} of all labels, and {wrong[queue].mean():.0%} of the queue's.")

corrected = y.copy()
corrected[queue] = train.target[queue, None] == model.classes_
before = model.score(test.data, test.target)
after = network.fit(train.data, corrected).score(test.data, test.target)
print(f"Test accuracy: {before:.3f} before relabelling, and {after:.3f} after.")
