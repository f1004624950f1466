"""Tests of how candidate sets arose. They rely on predictions that never saw those sets."""

import numpy as np
from scipy.stats import rankdata

BEYOND_CHANCE = 4.0  # standard deviations


def strays_from_uniform(sets: np.ndarray, proba: np.ndarray) -> bool:
    """Look for classes that are candidates less often than uniform draws would make them.

    Being true only adds to that rate, so the test holds however poor the predictions are.
    """
    n_classes = sets.shape[1]
    rate = (sets.sum(axis=1) - 1) / (n_classes - 1)
    variance, half = rate * (1 - rate), n_classes // 2
    unlikely = np.take_along_axis(sets, proba.argsort(axis=1, kind="stable")[:, :half], axis=1)
    lack = half * rate.sum() - unlikely.sum()
    spread = np.sqrt(half * (1 - half / n_classes) * variance.sum() + 1)

    predicted = np.eye(n_classes)[proba.argmax(axis=1)].T
    spreads = np.sqrt(predicted @ variance)
    lacks = (predicted @ (rate[:, None] - sets))[spreads > 1] / spreads[spreads > 1, None]
    # Half of a squared normal has a mean of 1/2 and a variance of 5/4.
    by_class = (np.square(lacks.clip(0)).sum() - lacks.size / 2) / np.sqrt(1.25 * lacks.size + 1)
    return max(lack / spread, by_class, _pairing(sets)) > BEYOND_CHANCE


def _pairing(sets: np.ndarray) -> float:
    """Measure how much some classes go together. Uniform draws add one term for each of a pair."""
    if (n_classes := sets.shape[1]) < 4:
        return 0.0
    together = sets.T.astype(float) @ sets
    np.fill_diagonal(together, 0)
    own = (together.sum(axis=1) - together.sum() / (2 * n_classes - 2)) / (n_classes - 2)
    pairs, freedom = np.triu_indices(n_classes, 1), n_classes * (n_classes - 3) / 2
    expected = (own + own[:, None])[pairs]
    misfit = (np.square(together[pairs] - expected) / expected.clip(2)).sum()
    return np.sqrt(2 * misfit) - np.sqrt(2 * freedom)  # about normal, as Fisher showed


def depends_on_the_example(
    sets: np.ndarray, proba: np.ndarray, posterior: np.ndarray, joins: np.ndarray
) -> bool:
    """Test whether a wrong class joins more often where the model ranks it higher than usual."""
    standing = -np.log(rankdata(-proba, axis=1))
    usual = posterior.T @ standing / posterior.sum(axis=0)[:, None].clip(1e-9)
    scores = np.zeros(len(sets))
    for true, belief in enumerate(posterior.T):
        rows = np.flatnonzero(belief)
        terms = (sets[rows] - joins[true]) * (standing[rows] - usual[true])
        scores[rows] += belief[rows] * (terms.sum(axis=1) - terms[:, true])
    return scores.sum() / np.sqrt(scores @ scores + 1e-9) > BEYOND_CHANCE


def misses_the_truth(sets: np.ndarray, proba: np.ndarray) -> bool:
    """Look for many confident predictions outside their sets, whose runner-up is no better.

    Where the model errs, its second choice is often right. Where the set errs, it seldom is.
    """
    best, second = proba.argsort(axis=1)[:, :-3:-1].T
    top = proba.max(axis=1)
    confident = np.flatnonzero(top >= np.median(top))
    outside = confident[~sets[confident, best[confident]]]
    if len(outside) < max(10, 0.15 * len(confident)):
        return False
    by_chance = sets[outside].sum(axis=1) / (sets.shape[1] - 1)
    is_useful = len(outside) < (1 - sets[confident].mean()) * len(confident) / 2
    return bool(is_useful and np.mean(sets[outside, second[outside]] - by_chance) < 0.15)
