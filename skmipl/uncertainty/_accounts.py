"""The accounts of the true labels that weak labels and held-out probabilities allow.

Labels that depend on the class alone identify how they arose. People's labels seldom do, and no
amount of them tells a model that is right from one that shares the annotators' mistakes. So each
sign of that adds a rival account, and the figures must hold under all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import hadamard

from skmipl._labels.calibration import calibrate, explain, normalise, safe_log
from skmipl._labels.process import Account, FittedProcess, fit_process
from skmipl._utils.messages import name_items
from skmipl.uncertainty import _doubts as doubts
from skmipl.uncertainty._inputs import Predictions

UNTESTABLE = "the annotators and the model may share their mistakes, which weights cannot show"


@dataclass(frozen=True)
class Accounts:
    """The likeliest chance of each true label, and rivals that the labels cannot refute."""

    posterior: np.ndarray
    rivals: list[np.ndarray]
    assumption: str
    doubt: str | None = None
    process: FittedProcess | None = None

    @property
    def is_contradicted(self) -> bool:
        """Whether these very labels gave cause for the doubt, which then deserves a warning."""
        return self.doubt not in (None, UNTESTABLE)

    @property
    def average(self) -> np.ndarray:
        """The mean of all accounts, for decisions that should not stake everything on one."""
        return np.mean([self.posterior, *self.rivals], axis=0)

    def draws(self, known: Predictions) -> Iterator[np.ndarray]:
        """Yield posteriors that differ from this one by the error of the fitted process.

        How often each class is called rightly is learnt from the labels that test it. Among
        recurring sets only the exact labels do, and those of one source say much the same.
        """
        if self.process is None:
            yield self.posterior
            return
        called, n_classes = known.called, len(known.classes)
        surprise, repeats, parts = self.posterior - self.process.proba, 1.0, np.ones((1, 1, 1))
        if self.process.kind == "recurring":
            surprise *= known.labels.sum(axis=1, keepdims=True) == 1
            own, parts = (surprise * called).sum(axis=1), np.array([called, 1 - called])
            repeats = max(np.square(np.bincount(known.sources, own)).sum() / (own @ own + 1e-9), 1)
        errors = ((surprise**2 * parts).sum(axis=1, keepdims=True) / repeats + 0.25) ** -0.5
        signs = hadamard(size := min(32, 2 ** errors.size.bit_length()))
        for sign in signs[:, 1 + np.arange(len(parts) * n_classes) % (size - 1)]:
            shifts = (parts * errors * sign.reshape(errors.shape)).sum(axis=0)
            yield normalise(self.posterior * np.exp(shifts))


def find_accounts(known: Predictions) -> Accounts:
    """Fit how the labels arose, unless they are exact, and look for what they cannot settle."""
    if known.is_exact:
        return Accounts(known.labels.astype(float), [], "Every label is true.")
    process = fit_process(known.labels, known.proba, verified=known.verified)
    by_kind = {"recurring": _of_recurring_sets, "weighted": _of_weights}
    posterior, rivals, reasons = by_kind.get(process.kind, _of_varied_sets)(known, process)
    sets, given = known.labels > 0.01, known[~known.verified]
    if process.account.misses or doubts.misses_the_truth(given.labels > 0.01, given.proba):
        reasons.append(
            "some sets seem to miss the truth, which is hard to tell from wrong predictions"
        )
        rivals += [normalise(posterior * sets), _if_the_surest_are_right(known, process)]
        posterior = posterior if process.account.misses else (posterior + rivals[-1]) / 2
    if (pairs := doubts.inseparable(known.labels > 0.5)).any():
        bounds = _extremes(posterior, pairs[known.proba.argmax(axis=1)] & sets, known.proba)
        if _gap(known, *bounds) > _WIDE:
            names = name_items("class", known.classes[pairs.any(axis=0)])
            reasons.insert(0, f"no label tells the {names} apart")
        rivals += bounds
    return Accounts(posterior, rivals, process.sentence, next(iter(reasons), None), process)


_Found = tuple[np.ndarray, list[np.ndarray], list[str]]  # the posterior, its rivals, and why
_PEOPLE_MISS = 0.15  # the sets of real votes that we know miss the truth up to 13% of the time
_WIDE = 0.05  # a difference in accuracy that a reader must be told of


def _of_recurring_sets(known: Predictions, process: FittedProcess) -> _Found:
    """Let the exact labels speak for the vague ones, as far as their examples are alike."""
    posterior, given, reasons = process.posterior, known[~known.verified], []
    other = _under(known, process, Account(() if process.account.terms else ("class",)))
    # The richer account takes any flaw of the calibration for a share, so half believe it.
    rivals = [other if process.account.terms else (posterior + other) / 2]
    if doubts.follows_site(given):
        reasons.append("the precise labels come from some sites only")
    if doubts.difficulty(given) > doubts.BEYOND_CHANCE:
        reasons.append("the harder examples have the vaguer labels")
        rivals.append(_flattened(posterior, known.labels, 0.5))
    if process.account.terms or _gap(known, posterior, rivals[0]) > _WIDE:
        reasons.append("some classes may get vague labels more often than others")
    if reasons:  # the examples with exact labels may be easier than the others, or harder
        rivals += [normalise(posterior * np.exp(shift * known.called)) for shift in (-0.5, 0.5)]
    return posterior, rivals, reasons


def _of_weights(known: Predictions, process: FittedProcess) -> _Found:
    """Fear that annotators and model err on the same examples, which nothing can show."""
    rival = normalise(process.posterior**0.35)  # as much as real votes have needed
    reasons = [UNTESTABLE] * bool(_gap(known, process.posterior, rival) > _WIDE)
    return process.posterior, [rival], reasons


def _of_varied_sets(known: Predictions, process: FittedProcess) -> _Found:
    """Fear that the model prefers a wrong label for the very reason that it joined the set."""
    posterior, given = process.posterior, known[~known.verified]
    believed = posterior[~known.verified]
    if slope := doubts.resemblance(given.labels, given.proba, believed):
        reason = "the wrong labels in a set tend to be those that its example resembles"
    elif process.kind == "companions" or doubts.strays_from_uniform(given, believed):
        reason = "the wrong labels do not join the sets at random, and may follow the examples"
    else:
        return posterior, [], []
    inside = normalise(posterior * known.labels)
    trust = _trust_in_order(known, inside)
    lowest = _flattened(inside, known.labels, trust * 0.6 / (1 + 1.2 * slope))
    rivals = [lowest, _if_the_surest_are_right(known, process)]
    guess = np.mean([posterior, *rivals], axis=0) if slope else posterior
    guess = guess + (1 - trust) / 2 * (lowest - guess)
    return guess, [posterior] * bool(slope or trust < 1) + rivals, [reason]


def _trust_in_order(known: Predictions, inside: np.ndarray) -> float:
    """Return 1 if the model mostly settles on one candidate, falling to 0 where it wavers.

    Among neighbours such as ages, it learns which are named readily, and not which is true.
    """
    chances = inside[np.arange(len(inside)), known.proba.argmax(axis=1)]
    return float(np.clip((chances.sum() / max(np.count_nonzero(chances), 1) - 0.65) / 0.1, 0, 1))


def _under(known: Predictions, process: FittedProcess, account: Account) -> np.ndarray:
    start = replace(process, account=account)
    return fit_process(known.labels, known.proba, verified=known.verified, start=start).posterior


def _if_the_surest_are_right(known: Predictions, process: FittedProcess) -> np.ndarray:
    """Blame the labels wherever they contradict the surest quarter of the predictions."""
    sets, top = known.labels > 0.01, known.proba.max(axis=1)
    is_sure = (top >= np.quantile(top, 0.75)) & ~known.verified
    is_outside = ~sets[np.arange(len(sets)), known.proba.argmax(axis=1)]
    rate = is_outside @ (1.0 * is_sure) / (is_sure.sum() + 5)
    rate = np.clip(max(rate, process.miss_rate), _PEOPLE_MISS, 0.5)
    posterior = posterior_with_misses(known.labels, known.proba, rate)
    return np.where(known.verified[:, None], sets, posterior)


def hits_and_misses(labels: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the two parts of the likelihood, if a set that misses is any without the truth."""
    outside = 1.0 - labels
    misses = rate * outside / outside.sum(axis=1, keepdims=True).clip(1)
    return (1 - rate) * normalise(1.0 * labels), misses


def posterior_with_misses(labels: np.ndarray, proba: np.ndarray, rate: float) -> np.ndarray:
    """Suppose that this share of the sets miss the truth."""
    likelihood, weight = np.add(*hits_and_misses(labels, rate)), np.ones(len(proba))
    # Only a temperature: freer tails would explain every miss as a blunder of the model.
    scores = safe_log(0.999 * proba + 0.001 / proba.shape[1])[None]
    logits = calibrate(scores, likelihood, weight, strength=2.0)(scores)
    return explain(logits, likelihood, weight)[2]


def _flattened(posterior: np.ndarray, sets: np.ndarray, power: float) -> np.ndarray:
    """Trust the order of each example's candidates less."""
    inside = (posterior * sets).sum(axis=1, keepdims=True)
    return np.where(sets, inside * normalise(posterior**power * sets), posterior)


def _extremes(posterior: np.ndarray, twins: np.ndarray, proba: np.ndarray) -> list[np.ndarray]:
    """Let each prediction be never, or always, the true one among the classes it hides in."""
    called = np.eye(proba.shape[1], dtype=bool)[proba.argmax(axis=1)]
    twins = twins & (posterior[called] > 0)[:, None]
    moved = (twins | called) & twins.any(axis=1, keepdims=True)
    mass, rest = (posterior * moved).sum(axis=1, keepdims=True), posterior * ~moved
    return [rest + mass * twins / twins.sum(axis=1, keepdims=True).clip(1), rest + mass * called]


def _gap(known: Predictions, one: np.ndarray, other: np.ndarray) -> float:
    """Return how far two accounts differ about the accuracy."""
    return abs((one - other)[np.arange(len(one)), known.proba.argmax(axis=1)].mean())
