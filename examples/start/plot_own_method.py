"""
Adding your own method
======================

A new loss needs one class, and only public names. This toy sharpens its label weights before
it learns from them. It gets batches, checkpoints and storage from its base class, passes the common
checks, and can be tuned like any estimator.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import ValidationCurveDisplay
from torch.nn.functional import cross_entropy

from skmipl.base import BaseAttentionClassifier, parameters
from skmipl.datasets import make_mipl_bags
from skmipl.model_selection import CandidateKFold
from skmipl.nn import candidate_log_loss, restrict
from skmipl.testing import check_classifier


@parameters
class SharpenedClassifier(BaseAttentionClassifier):
    """Learn from label weights that follow the predictions at a temperature."""

    temperature: float = 0.5

    def _losses(self, logits, candidates, label_weights):
        mapping = cross_entropy(logits, label_weights, reduction="none")
        return mapping + 0.1 * candidate_log_loss(logits, candidates)

    def _targets(self, logits, candidates):
        return restrict(logits / self.temperature, candidates)


check_classifier(SharpenedClassifier(max_epochs=2))

# %%
# At a high temperature the weights stay uniform, and nothing is disambiguated. At a low one
# they follow the first guesses too closely.
bags = make_mipl_bags(r=3, random_state=0)
display = ValidationCurveDisplay.from_estimator(
    SharpenedClassifier(max_epochs=20, random_state=0),
    bags.data,
    bags.candidates,
    param_name="temperature",
    param_range=[0.01, 0.1, 1, 10, 100],
    cv=CandidateKFold(3),
    score_name="Covering rate",
)
plt.show()
