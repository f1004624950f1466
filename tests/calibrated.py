"""A model that is calibrated by construction, so that the right values are known."""

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from skmipl.datasets import make_candidates

rng = np.random.default_rng(0)
rows, one_hot = np.arange(1200), np.eye(8, dtype=int)
scores = 2.5 * rng.normal(size=(1200, 8))
proba = softmax(scores, axis=1)
truth = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
hits = proba.argmax(axis=1) == truth

uniform = make_candidates(truth, r=3, random_state=0)
companions = one_hot[truth] | one_hot[(truth + 1) % 8] * (rng.random((1200, 1)) < 0.7)
plausible = one_hot[truth] | (proba > 0.1)
families = 1 * (np.arange(8) // 2 == truth[:, None] // 2)


def vague_where(mask):
    """Return labels that name only the pair of classes there, and the class elsewhere."""
    return np.where(mask[:, None], families, one_hot[truth])


class Known(ClassifierMixin, BaseEstimator):
    """Its examples are their own probabilities."""

    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X
