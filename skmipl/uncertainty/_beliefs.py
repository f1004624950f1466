"""What out-of-fold probabilities and weak labels together say about the true labels."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit, softmax

from skmipl._utils.blending import safe_log
from skmipl.uncertainty._doubts import (
    depends_on_the_example,
    misses_the_truth,
    strays_from_uniform,
)

EXACT = "Every label is true."
WEIGHTED = "Each weight is proportional to the chance of the annotation, were its class true."
UNIFORM = "Every set holds the true label, and all wrong labels are equally likely to join it."
BY_CLASS = (
    "Every set holds the true label, and the chance that a wrong label joins it depends on the "
    "true class alone."
)


@dataclass(frozen=True)
class Beliefs:
    """The chance of each true label, and what it rests on."""

    posterior: np.ndarray  # (n_samples, n_classes)
    plain: np.ndarray  # the same, with the labels read as they are given
    assumption: str
    doubt: str | None = None


def infer_truth(labels: np.ndarray, proba: np.ndarray) -> Beliefs:
    """Use the simplest account of how the labels arose that they do not refute."""
    plain = normalise(labels * recalibrate(proba, labels))
    if labels.dtype == bool and labels.sum() == len(labels):
        return Beliefs(plain, plain, EXACT)
    doubt = None
    if misses_the_truth(labels > 0.01, proba):
        doubt = "many confident predictions lie outside their sets, which may miss the truth"
    elif labels.mean() > 0.9:
        doubt = "the labels rule out almost nothing, so it only repeats the model's confidence"
    if labels.dtype != bool:
        return Beliefs(plain, plain, WEIGHTED, doubt)
    if not strays_from_uniform(labels, proba):
        return Beliefs(plain, plain, UNIFORM, doubt)
    posterior, joins = _fit_companions(labels, proba, plain)
    if depends_on_the_example(labels, proba, posterior, joins):
        doubt = "the wrong labels in a set tend to be those that its example resembles"
    elif len(labels) < 20 * labels.any(axis=0).sum():
        doubt = "some classes go together, and there are too few examples of each to learn how"
    return Beliefs(posterior, plain, BY_CLASS, doubt)


def normalise(weights: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1."""
    return weights / weights.sum(axis=1, keepdims=True)


def recalibrate(proba: np.ndarray, likelihood: np.ndarray, most_blind: float = 1) -> np.ndarray:
    """Fit a temperature, and a share of blind guesses, under which the labels are likeliest."""
    scores, by_chance = safe_log(proba), likelihood.mean(axis=1)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, blind = point
        tempered = softmax(sharpness * scores, axis=1)
        mass = (inside := tempered * likelihood).sum(axis=1)
        slope = (inside * scores).sum(axis=1) - mass * (tempered * scores).sum(axis=1)
        chance = (1 - blind) * mass + blind * by_chance
        gradient = np.array([(1 - blind) * slope, by_chance - mass]) @ (1 / chance)
        # A weak pull towards no change, for labels that say little.
        pull = np.log(sharpness)
        return pull**2 - np.log(chance).sum(), np.array([2 * pull / sharpness, 0]) - gradient

    bounds = (0.02, 30), (1e-4, most_blind)
    sharpness, blind = minimize(loss, [1, 0.01], jac=True, method="L-BFGS-B", bounds=bounds).x
    return (1 - blind) * softmax(sharpness * scores, axis=1) + blind / proba.shape[1]


def _fit_companions(
    sets: np.ndarray, proba: np.ndarray, posterior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Learn the chance that each wrong class joins each true one, by expectation-maximisation."""
    present = sets.astype(float)
    for step in range(30):
        counts, together = posterior.sum(axis=0), posterior.T @ present
        as_wrong = (present.sum(axis=0) - counts + 0.1) / (len(sets) - counts + 0.2)
        joins = (together + 10 * as_wrong) / (counts[:, None] + 10)  # ten examples' worth
        joins = joins.clip(1e-6, 1 - 1e-6)
        odds, absent = logit(joins), np.log1p(-joins)
        for terms in odds, absent:
            np.fill_diagonal(terms, 0)
        logs = np.where(sets, present @ odds.T + absent.sum(axis=1), -np.inf)
        likelihood = softmax(logs, axis=1)
        if step % 5 == 0:
            calibrated = recalibrate(proba, likelihood)
        posterior = normalise(likelihood * calibrated)
    return posterior, joins
