"""Accuracy, recall, precision and AUROC for labels that are known only by their chances.

For exact labels the values are scikit-learn's. Their variances are first-order (DeLong's, for the
AUROC), summed within each patient before squaring.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats


@dataclass(frozen=True)
class Figure:
    """A share between 0 and 1, with its interval. All three are NaN where it is undefined.

    Parameters
    ----------
    value : float
        The figure.
    low, high : float
        The ends of its interval.
    basis : {"measured", "audited", "estimated", "range"}
        Whether it was measured on exact labels, corrected by an audit, or estimated from weak
        labels. "range" means that those cannot settle it: report ``low`` to ``high``.

    Examples
    --------
    >>> from skmipl.uncertainty import estimate_accuracy
    >>> figure = estimate_accuracy([0, 1] * 10, [[0.9, 0.1]] * 20).accuracy
    >>> print(figure, figure.measured)
    50% (33% to 67%) True
    """

    value: float
    low: float
    high: float
    basis: str

    @property
    def measured(self) -> bool:
        """Whether it rests on exact labels alone."""
        return self.basis == "measured"

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


class Figures:
    """All figures of some predictions as one vector, for any belief about the true labels.

    It holds accuracy, balanced accuracy and mean AUROC; then the recall, the precision and the
    AUROC of each class; then the accuracy at each site.
    """

    def __init__(self, proba: np.ndarray, sites: np.ndarray, support: np.ndarray) -> None:
        self.called = np.eye(proba.shape[1])[proba.argmax(axis=1)]
        self.sites, self.present = _members(sites), support >= 0.5
        # With two classes both go by one column, as rounding may tie only the other.
        scores = proba[:, 1:] * [-1, 1] if proba.shape[1] == 2 else proba
        self.order = scores.argsort(axis=0)
        self.lower = stats.rankdata(scores, "min", axis=0).astype(int) - 1
        self.upper = stats.rankdata(scores, "max", axis=0).astype(int)

    def values(self, truth: np.ndarray) -> np.ndarray:
        """Return the figures, given the chance of each true label."""
        hits, support = truth * self.called, np.where(self.present, truth.sum(axis=0), np.nan)
        recall = _share(hits.sum(axis=0), support)
        precision = _share(hits.sum(axis=0), self.called.sum(axis=0))
        pairs = truth * (1 - truth)  # no example is compared with itself
        wins = (truth * self._below(1 - truth) - pairs / 2).sum(axis=0)
        auroc = _share(wins, support * (1 - truth).sum(axis=0) - pairs.sum(axis=0))
        by_site = self.sites @ hits.sum(axis=1) / self.sites.sum(axis=1)
        overall = hits.sum() / len(hits), _mean(recall), _mean(auroc)
        return np.concatenate([overall, recall, precision, auroc, by_site])

    def variances(self, truth: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what each figure owes to the draw of the groups, and to the unknown labels."""
        values, (n, k), members = self.values(truth), truth.shape, _members(groups)
        recall, precision, auroc = values[3 : 3 + 3 * k].reshape(3, k)
        support, others = truth.sum(axis=0).clip(1e-9), (1 - truth).sum(axis=0).clip(1e-9)
        called = self.called / self.called.sum(axis=0).clip(1)
        # What an example adds to a class's figure if it is of that class, and if it is not.
        by_class = [
            ((self.called - recall) / support, 0 * truth),
            (called * (1 - precision), -called * precision),
            (
                (self._below(1 - truth) / others - auroc) / support,
                (1 - self._below(truth) / support - auroc) / others,
            ),
        ]
        by_truth = [(self.called - values[0]) / n]  # what it adds, for each class that it may be
        for (inside, outside), own in (by_class[0], recall), (by_class[2], auroc):
            inside, outside = np.nan_to_num(inside), np.nan_to_num(outside)
            total = inside - outside + outside.sum(axis=1, keepdims=True)
            by_truth.append(total / max(np.isfinite(own).sum(), 1))
        means = [(truth * adds).sum(axis=1, keepdims=True) for adds in by_truth]
        noise = [
            (truth * (a - m) ** 2).sum(keepdims=True)[0]
            for a, m in zip(by_truth, means, strict=True)
        ]
        for inside, outside in by_class:
            means.append(truth * inside + (1 - truth) * outside)
            noise.append((truth * (1 - truth) * (inside - outside) ** 2).sum(axis=0))
        sampling = [np.maximum(_squares(members @ mean), _squares(mean)) for mean in means]

        right, sizes = (truth * self.called).sum(axis=1), self.sites.sum(axis=1)
        adds = self.sites * ((right - values[3 + 3 * k :] @ self.sites) / (sizes @ self.sites))
        sampling.append(np.maximum(_squares(members @ adds.T), _squares(adds.T)))
        noise.append(self.sites @ (right * (1 - right)) / sizes**2)
        return np.concatenate(sampling), np.concatenate(noise)

    def sizes(self, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return how many independent examples stand behind each figure, at the least."""
        members = _members(groups)

        def count(weights: np.ndarray) -> np.ndarray:
            """Kish's effective number of groups."""
            total = weights.sum(axis=0)
            return np.minimum(total**2 / _squares(members @ weights).clip(1e-300), total).clip(1e-9)

        own, whole = count(truth), count(np.ones((len(truth), 1)))
        ranked = np.minimum(own, count(1 - truth))
        # Each pair of examples enters the AUROC of two classes.
        means = [self.present.sum() ** 2 / (1 / n[self.present]).sum() for n in (own, ranked / 2)]
        parts = own, count(self.called), ranked, count(self.sites.T)
        return np.concatenate([whole, np.minimum(means, whole), *parts])

    def _below(self, weights: np.ndarray) -> np.ndarray:
        """Sum the weights of the examples that score lower for a class. A tie counts half."""
        sums = np.take_along_axis(weights, self.order, axis=0).cumsum(axis=0)
        sums = np.vstack([np.zeros(sums.shape[1]), sums])
        lower, upper = (np.take_along_axis(sums, end, axis=0) for end in (self.lower, self.upper))
        return (lower + upper) / 2


def wilson(
    values: np.ndarray, variances: np.ndarray, sizes: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's interval, for as many trials as would give that variance.

    Near 0 and 1, where a variance says little, the number of trials tends to ``sizes``.
    """
    values, z = values.clip(0, 1), stats.norm.ppf((1 + level) / 2)
    n = (values * (1 - values) + 1 / sizes) / (variances + 1 / sizes**2)
    centre = (n * values + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(n * values * (1 - values) + z**2 / 4) / (n + z**2)
    low, high = np.minimum(centre - margin, values), np.maximum(centre + margin, values)
    return low.clip(min=0), high.clip(max=1)


def _members(groups: np.ndarray) -> sparse.csr_array:
    """Return a 0/1 matrix with a row for each group and a column for each example."""
    which = np.unique(groups, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(which)), (which, np.arange(len(which)))))


def _squares(matrix: np.ndarray) -> np.ndarray:
    return (matrix * matrix).sum(axis=0)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 1e-9, whole, np.nan)


def _mean(values: np.ndarray) -> float:
    return values[known].mean() if (known := np.isfinite(values)).any() else np.nan
