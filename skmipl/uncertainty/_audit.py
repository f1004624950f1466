"""True labels of a random sample, and what they say about all the other examples."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import softmax

from skmipl._labels.parsing import true_columns
from skmipl._utils.messages import name_items
from skmipl.uncertainty._inputs import Predictions

N_DRAWS = 16  # pairs


def read_audit(audited: Any, y: Any, known: Predictions) -> np.ndarray:
    """Return the true column of each example, or -1 if it was not audited."""
    answers = np.full(n_samples := len(known.labels), -1)
    if audited is None:
        return answers
    if not (isinstance(audited, Mapping) or hasattr(audited, "iloc")):
        raise ValueError(
            "audited must map row numbers to true labels, as dict(zip(rows, labels)) does; got "
            f"{type(audited).__name__}."
        )
    rows = list(audited.keys())
    if hasattr(audited, "iloc") and hasattr(y, "iloc"):
        if not (y.index.is_unique and audited.index.isin(y.index).all()):
            raise ValueError(
                "The index of audited must name rows in that of y, which must be unique. For row "
                "numbers, pass a dict."
            )
        rows = y.index.get_indexer(audited.index).tolist()
    if odd := [r for r in rows if not (isinstance(r, Integral) and 0 <= int(r) < n_samples)]:
        raise ValueError(
            f"audited has the {name_items('key', odd)}, but its keys must be row numbers from 0 to "
            f"{n_samples - 1}."
        )
    if len(set(rows)) < len(rows):
        raise ValueError("audited gives a row twice.")
    labels = [label for _, label in audited.items()]
    try:
        answers[rows] = true_columns(labels, known.classes) if rows else []
    except ValueError as error:
        raise ValueError(
            f"audited must hold one of the classes for each row. Counting its entries: {error}"
        ) from None
    if odd := [row for row in rows if known.verified[row] and not known.labels[row, answers[row]]]:
        raise ValueError(f"audited contradicts the verified label of {name_items('example', odd)}.")
    return answers


def check_audit_size(n_audited: int, level: float) -> None:
    """Refuse an audit that could be faultless even if the promise were broken."""
    if n_audited < (needed := math.ceil(level / (1 - level) - 1e-9)):
        raise ValueError(
            f"An audit of {n_audited} is too small for a confidence level of {level:g}, which "
            f"needs at least {needed} true labels. Audit more examples."
        )


def audited_accuracy(
    known: Predictions, posterior: np.ndarray, answers: np.ndarray, level: float
) -> np.ndarray:
    """Return the accuracy and its interval, which hold however wrong the posterior is."""
    predicted, is_audited = known.proba.argmax(axis=1), answers >= 0
    chances, hits = posterior[np.arange(len(answers)), predicted], predicted == answers
    pool = ~known.verified  # a verified label has no error, so it says nothing about the others'
    if (is_audited & pool).sum() < is_audited.sum() / 2:  # the audit has replaced its own labels
        pool, chances = np.ones_like(pool), np.zeros_like(chances)
    rows = np.flatnonzero(is_audited[pool])
    found = _corrected(chances[pool], rows, hits[pool][rows], known.groups[pool][rows], level)
    return ((np.array(found) * pool.sum() + chances[~pool].sum()) / len(pool)).clip(0, 1)


def _corrected(
    chances: np.ndarray, rows: np.ndarray, hits: np.ndarray, groups: np.ndarray, level: float
) -> tuple[float, float, float]:
    """Correct the mean chance of being right by its residual on the audited rows."""
    n, sample = len(rows), chances[rows]
    covariance = (sample - sample.mean()) @ (hits - hits.mean())
    trust = np.clip((covariance + 1) / (n * sample.var() + 1), 0, 1)
    residuals = hits - trust * sample
    estimate = trust * chances.mean() + residuals.mean()
    # Half a surprise of each kind, or a small audit without any would claim certainty.
    padded, weight = np.r_[residuals, 1, -trust], np.r_[np.ones(n), 0.5, 0.5]
    centre = np.average(padded, weights=weight)
    own = residuals - centre  # an expert may have drawn patients, and read all their slides
    shared = np.square(np.bincount(groups, own)).sum() - own @ own
    variance = (weight @ (padded - centre) ** 2 + max(shared, 0)) / n
    unseen = 1 - n / len(chances)
    margin = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance * unseen / n)
    centre = estimate + unseen * (centre - residuals.mean())
    return estimate, min(centre - margin, estimate), max(centre + margin, estimate)


class Correction:
    """A logistic regression of the audited labels on what was believed before.

    It learns how far the belief errs about a prediction being right, about a set missing the
    truth, and about each class. Wide priors keep what a small audit cannot tell uncertain.
    """

    def __init__(self, known: Predictions, posterior: np.ndarray, answers: np.ndarray) -> None:
        n_classes = len(known.classes)
        self.eye, self.called = np.eye(n_classes), known.called
        self.answers = np.where(known.verified, known.labels.argmax(axis=1), answers)
        outside = known.labels < 0.01
        self.start = np.log(posterior + 0.03 * (0.9 * known.proba + 0.1 / n_classes))
        self.shared = np.stack([self.start, self.called, outside, self.called * outside], axis=2)
        spreads = np.r_[0.3, 1.5, 1.5, 1.5, np.repeat([1.2, 1.2, 1.5], n_classes)]

        rows = np.flatnonzero((answers >= 0) & ~known.verified)
        own = np.broadcast_to(self.eye, (len(rows), n_classes, n_classes))
        by_class = own, own * self.called[rows, None], own * outside[rows, None]
        terms = np.concatenate([self.shared[rows], *by_class], axis=2)
        self.best = np.zeros(len(spreads))
        for _ in range(50):  # Newton's method, in short steps
            chances = softmax(self.start[rows] + terms @ self.best, axis=1)
            centred = terms - np.einsum("ic,icp->ip", chances, terms)[:, None]
            flat = (centred * np.sqrt(chances)[..., None]).reshape(-1, len(spreads))
            curvature = flat.T @ flat + np.diag(spreads**-2)
            slope = centred[np.arange(len(rows)), answers[rows]].sum(axis=0)
            step = np.linalg.solve(curvature, slope - self.best / spreads**2)
            self.best += step / max(1, largest := np.abs(step).max())
            if largest < 1e-4:
                break
        self.root = np.linalg.cholesky(np.linalg.inv(curvature))
        # A class is ruled out as before, unless the audit has shown that this can be wrong.
        self.allowed = (posterior > 0) | (posterior[rows, answers[rows]] == 0).any()

    def posterior(self, accuracy: float) -> np.ndarray:
        """Return the corrected chance of each true label, in agreement with that accuracy."""
        logits = np.where(self.allowed, self._logits(self.best), -np.inf)

        def excess(shift: float) -> float:
            shifted = self._chances(logits + shift * self.called)
            return (shifted * self.called).sum() / len(logits) - accuracy

        shift = brentq(excess, -3, 3, xtol=1e-6) if excess(-3) * excess(3) < 0 else 0
        return self._chances(logits + shift * self.called)

    def draws(self) -> Iterator[np.ndarray]:
        """Yield posteriors that the audit allows too."""
        normal = np.random.default_rng(0).standard_normal((N_DRAWS, len(self.best)))
        for step in np.vstack([normal, -normal]) @ self.root.T:
            yield self._chances(self._logits(self.best + step))

    def _logits(self, factors: np.ndarray) -> np.ndarray:
        always, if_called, if_outside = factors[4:].reshape(3, -1)
        by_class = always + self.called * if_called + self.shared[..., 2] * if_outside
        return self.start + self.shared @ factors[:4] + by_class

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return np.where(self.answers[:, None] < 0, softmax(logits, axis=1), self.eye[self.answers])
