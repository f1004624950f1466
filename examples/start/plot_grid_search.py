"""
Tuning without true labels
==========================

``GridSearchCV`` takes ragged bags and candidate sets as they are. It scores by the covering rate,
the share of predictions that are candidates. True labels appear only afterwards, to show that this
rate ranks the settings much as accuracy would.
"""

import matplotlib.pyplot as plt
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skmipl import ELIMIPLClassifier, InstanceTransformer
from skmipl.datasets import load_digits_mipl
from skmipl.model_selection import CandidateKFold

train, test = load_digits_mipl(subset="train"), load_digits_mipl(subset="test")
model = ELIMIPLClassifier(classes=train.classes, max_epochs=10, random_state=0)
pipeline = Pipeline([("reduce", InstanceTransformer(PCA())), ("model", model)])
widths = [1, 2, 4, 8, 16]

search = GridSearchCV(pipeline, {"reduce__transformer__n_components": widths}, cv=CandidateKFold(3))
search.fit(train.data, train.candidates)
print(search.best_params_)

# %%
# In practice you could not draw the second curve. The first lies higher, since a wrong prediction
# can still be a candidate.
accuracies = [
    clone(pipeline)
    .set_params(**params)
    .fit(train.data, train.candidates)
    .score(test.data, test.target)
    for params in search.cv_results_["params"]
]
_, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
ax.plot(widths, search.cv_results_["mean_test_score"], "o-", label="Covering rate, cross-validated")
ax.plot(widths, accuracies, "s--", label="Test accuracy, on true labels")
ax.set_xscale("log", base=2)
ax.set_xticks(widths, widths)
ax.set(xlabel="Principal components of each image", ylim=(0, 1.05))
ax.legend()
plt.show()
