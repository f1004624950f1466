"""Signs that labels depend on more than the class. They rely on predictions that never saw them."""

import numpy as np
from scipy.stats import rankdata

from skmipl.uncertainty._inputs import Predictions

BEYOND_CHANCE = 4.0  # standard deviations


def strays_from_uniform(known: Predictions, posterior: np.ndarray) -> bool:
    """Test whether some classes are wrong candidates more often, or some examples have more."""
    named, by_size = known.labels.any(axis=0), difficulty(known)  # a cohort may lack a class
    sets, posterior = known.labels[:, named], posterior[:, named]
    if (n_classes := sets.shape[1]) < 4:
        return by_size > BEYOND_CHANCE
    rate = (sets.sum(axis=1, keepdims=True) - 1) / (n_classes - 1)
    excess = (sets - posterior - (1 - posterior) * rate).sum(axis=0)
    misfit = (excess**2 / ((rate * (1 - rate) * (1 - posterior)).sum(axis=0) + 1)).sum()
    by_class = (misfit - n_classes) / np.sqrt(2 * n_classes)
    # People give both signs at once, where neither alone may be clear.
    by_both = 1.2 * (by_class + by_size) * (by_size > 0)
    return max(by_class, by_size, by_both, _pairing(sets)) > BEYOND_CHANCE


def _pairing(sets: np.ndarray) -> float:
    """Measure how much some classes go together. Uniform draws add one term for each of a pair."""
    n_classes, together = sets.shape[1], sets.T.astype(float) @ sets
    np.fill_diagonal(together, 0)
    own = (together.sum(axis=1) - together.sum() / (2 * n_classes - 2)) / (n_classes - 2)
    pairs, freedom = np.triu_indices(n_classes, 1), n_classes * (n_classes - 3) / 2
    expected = (own + own[:, None])[pairs]
    misfit = (np.square(together[pairs] - expected) / expected.clip(2)).sum()
    return np.sqrt(2 * misfit) - np.sqrt(2 * freedom)  # about normal, as Fisher showed


def misses_the_truth(sets: np.ndarray, proba: np.ndarray) -> bool:
    """Look for many confident predictions outside their sets, whose runner-up is no better.

    Where the model errs, its second choice is often right. Where the set errs, it seldom is.
    """
    best, second = proba.argsort(axis=1)[:, :-3:-1].T
    top = proba.max(axis=1)
    confident = np.flatnonzero(top >= np.median(top))
    outside = confident[~sets[confident, best[confident]]]
    room = (1 - sets[confident].mean()) * len(confident)  # so many random guesses would lie outside
    if not max(10, 0.1 * room) <= len(outside) < room / 2:
        return False
    by_chance = sets[outside].sum(axis=1) / (sets.shape[1] - 1)
    # Relative, since a runner-up that cannot be outside its set shows nothing.
    return bool(np.sum(sets[outside, second[outside]] - by_chance) < 0.22 * np.sum(1 - by_chance))


def resemblance(sets: np.ndarray, proba: np.ndarray, posterior: np.ndarray) -> float:
    """Return how much more readily a wrong class joins where the model ranks it higher than usual.

    It is the slope of the log odds on the logarithm of the rank, or 0 if that may be chance.
    """
    standing, counts = -np.log(rankdata(-proba, axis=1)), posterior.sum(axis=0)[:, None].clip(1e-9)
    usual, joins = posterior.T @ standing / counts, posterior.T @ sets / counts
    scores, information = np.zeros(len(sets)), 1e-9
    for true, belief in enumerate(posterior.T):
        rows = np.flatnonzero(belief > 1e-3)
        unusual = (standing[rows] - usual[true]) * (np.arange(len(usual)) != true)
        scores[rows] += belief[rows] * ((sets[rows] - joins[true]) * unusual).sum(axis=1)
        information += belief[rows] @ unusual**2 @ (joins[true] * (1 - joins[true]))
    is_real = scores.sum() > BEYOND_CHANCE * np.sqrt(scores @ scores)
    return float(scores.sum() / information) if is_real else 0.0


def difficulty(known: Predictions) -> float:
    """Return by how many deviations the harder examples of a class have the larger sets."""
    called = known.proba.argmax(axis=1)
    counts = np.bincount(called).clip(1)
    sizes, ease = (
        ranks - (np.bincount(called, ranks) / counts)[called]
        for ranks in (rankdata(known.labels.sum(axis=1)), rankdata(known.proba.max(axis=1)))
    )
    scores = np.bincount(known.groups, sizes * ease)
    return float(-scores.sum() / np.sqrt(scores @ scores + 1e-6))


def follows_site(known: Predictions) -> bool:
    """Test whether most vague labels come from sites that, beyond chance, give no precise one."""
    if known.sites is None:
        return False
    site, is_exact = np.unique(known.sites, return_inverse=True)[1], known.labels.sum(axis=1) == 1
    patients = np.bincount(site, 1 / np.bincount(known.groups)[known.groups])
    is_vague = np.bincount(site, is_exact) == 0
    by_chance = ((1 - is_exact.mean()) ** patients)[site][~is_exact].mean()
    return bool(is_vague[site][~is_exact].mean() > by_chance + 0.3)


def inseparable(sets: np.ndarray) -> np.ndarray:
    """Mark the pairs of classes of which one never occurs without the other, and neither alone."""
    together, sizes = sets.T.astype(float) @ sets, sets.sum(axis=1)
    counts, rate = together.diagonal(), min((sizes.mean() - 1) / (sets.shape[1] - 1), 0.75)
    is_nested = (together == counts[:, None]) & (rate**counts < 1e-4)[:, None]
    is_vague = ~sets[sizes == 1].any(axis=0)
    are_two = ~np.eye(len(counts), dtype=bool)
    return (is_nested | is_nested.T) & np.outer(is_vague, is_vague) & are_two
