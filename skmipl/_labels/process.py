"""How the labels arose: P(labels | class), learnt from probabilities that never saw them.

By Bayes' rule P(set | class) is proportional to P(class | set) / P(class). So an *account* of the
labels is a small log-linear classifier from a set to its true class. It needs no model of which
sets occur, and one decision, such as leaving a label blank, counts once however many classes it
names. Accounts compete fairly, since each gives a normalised likelihood of the same sets.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from skmipl._labels.calibration import (
    BY_CHANCE,
    Calibration,
    calibrate,
    class_shares,
    explain,
    normalise,
    probabilities,
    safe_log,
)

RECURS = 15  # examples that a set needs, to have chances of its own
_MOST_PAIRED = 100  # classes, beyond which there are too many pairs to learn
_SPREADS = {"class": 1.5, "set": 1.0, "pair": 1.0}  # of the prior on each kind of coefficient
_UNCHANGED = np.array([1.0, 0.0, 0.0])  # the factors on the readings that change nothing
_OFFSETS = 0.5  # the spread of the prior on each class's offset
_FEWEST_MISSES = 0.03  # a smaller share is not told from the errors of the model


@dataclass(frozen=True)
class Account:
    """Which parts of a set may shift the chances of its classes, and whether it may miss."""

    terms: tuple[str, ...] = ()
    misses: bool = False


@dataclass(frozen=True, eq=False)
class FittedProcess:
    """The likeliest account of some labels, and what follows from it."""

    kind: str  # "exact", "weighted", "uniform", "recurring" or "companions"
    likelihood: np.ndarray  # (n_samples, n_classes), P(labels | class) with a highest entry of 1
    proba: np.ndarray  # calibrated
    posterior: np.ndarray
    shares: np.ndarray  # (n_classes,)
    calibration: Calibration  # on ``readings``
    account: Account = Account()
    miss_rate: float = 0.0
    by_example: bool = False  # whether vagueness follows the features, beyond the class
    evidence: float = 0.0
    point: np.ndarray | None = None

    @property
    def sentence(self) -> str:
        """What the account assumes."""
        found = _SENTENCES[self.kind]
        if self.kind == "recurring":
            found += _VAGUENESS["example" if self.by_example else bool(self.account.terms)]
        if self.miss_rate:
            return f"{found}. About {self.miss_rate:.0%} of the labels miss the true class."
        return f"{found}." if self.kind in ("exact", "weighted") else f"{found}. {_HOLD}"


_HOLD = "Every set is taken to hold the true class."
_SENTENCES = {
    "exact": "Every label names one class",
    "weighted": "Each weight is proportional to the chance of the annotation, were its class true",
    "uniform": "All wrong classes seem equally likely to join a set",
    "companions": "Some classes join the sets more readily than others, depending on the true one",
    "recurring": "The vague labels are a few recurring sets",
}
_VAGUENESS = {
    False: ", which seem equally likely for each class in them",
    True: ", which some classes get more often than others",
    "example": ", and which examples get them depends on more than the class, such as their source",
}


def together(labels: np.ndarray) -> np.ndarray:
    """Return how much each class goes with each other one, from 0 to 1."""
    present = (labels > 0.01).astype(float)
    counts = present.T @ present
    return np.square(counts / np.sqrt(np.outer(*[counts.diagonal().clip(1)] * 2)))


def readings(proba: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Return the three scores that the calibration weighs.

    One factor would be set by the easy differences between families of classes, and be far too
    sure within them. And if it could not flatten the tails, the model's errors would pass for
    labels that miss.
    """
    return np.array([safe_log(proba), safe_log(proba @ families), proba])


def fit_process(
    labels: np.ndarray,
    proba: np.ndarray,
    weight: np.ndarray | None = None,
    verified: np.ndarray | None = None,
    *,
    start: FittedProcess | None = None,
    shares: np.ndarray | None = None,
    exactness: np.ndarray | None = None,
) -> FittedProcess:
    """Return the simplest account of the labels that held-out probabilities do not refute.

    With a ``start``, its account is fitted again. ``shares`` are known shares of the classes.
    ``exactness`` is a held-out prediction, from the features, of which labels are exact.
    """
    weight = np.ones(len(labels)) if weight is None else weight / weight.mean()
    verified = np.zeros(len(labels), bool) if verified is None else verified
    scores, sets = readings(np.asarray(proba), together(labels)), labels > 0
    is_graded, is_exact = (labels != sets).any(), sets.sum() == len(sets)
    if is_graded or not weight[~verified].any() or (is_exact and shares is None):
        tuned = calibrate(scores, labels, weight, _UNCHANGED, 1.0, _OFFSETS)
        _, proba, posterior = explain(tuned(scores), labels := labels.astype(float), weight)
        kind, found = "exact" if is_exact else "weighted", weight @ posterior / len(weight)
        return FittedProcess(
            kind, labels, proba, posterior, found if shares is None else shares, tuned
        )
    labelling = _Labelling(sets, scores, weight, verified, shares)
    if start is not None:
        return replace(labelling.fit(start.account, start), by_example=start.by_example)
    plain = best = labelling.fit(Account() if shares is None else Account(("class",)))
    if labelling.recur and exactness is not None:
        flexible = labelling.fit(Account(("class", "set")), plain)
        if shares is None and _follows_features(flexible, sets, exactness, weight * ~verified):
            # Shares that followed the features would make a class of the vague source.
            return replace(plain, by_example=True, shares=labelling.plain)
    for terms in labelling.richer_terms():
        best = _better(best, labelling.fit(Account(terms), best))
    missing = labelling.fit(replace(best.account, misses=True), best)
    return _better(best, missing) if missing.miss_rate >= _FEWEST_MISSES else best


def _better(simple: FittedProcess, richer: FittedProcess) -> FittedProcess:
    return richer if richer.evidence > simple.evidence + BY_CHANCE else simple


def _follows_features(
    process: FittedProcess, sets: np.ndarray, exactness: np.ndarray, weight: np.ndarray
) -> bool:
    """Test whether the features tell which labels are exact better than the class can."""
    is_exact, mass = sets.sum(axis=1) == 1, process.posterior * weight[:, None]
    implied = process.proba @ (is_exact @ mass / mass.sum(axis=0).clip(1e-9))
    scores = np.stack([logit(implied.clip(1e-3, 0.999)), exactness])[..., None] * [0, 1]
    labels = np.c_[~is_exact, is_exact]
    alone, both = (calibrate(scores[:n], labels, weight, spread=5).fit for n in (1, 2))
    return both - alone > 4 * BY_CHANCE


def _overuses(sets: np.ndarray, posterior: np.ndarray, weight: np.ndarray) -> bool:
    """Test whether some classes are wrong candidates more often than uniform draws make them."""
    sets, posterior = (part[:, sets.any(axis=0)] for part in (sets, posterior))
    rate = (sets.sum(axis=1, keepdims=True) - 1) / max(sets.shape[1] - 1, 1)
    excess = weight @ ((sets - rate) * (1 - posterior))
    misfit = np.sum(excess**2 / (weight @ (rate * (1 - rate) * (1 - posterior)) + 1))
    return bool(np.sqrt(2 * misfit) - np.sqrt(2 * sets.shape[1]) > 3)  # about normal


class _Labelling:
    """Some sets and held-out scores, to which accounts are fitted."""

    def __init__(
        self,
        sets: np.ndarray,
        scores: np.ndarray,
        weight: np.ndarray,
        verified: np.ndarray,
        shares: np.ndarray | None,
    ) -> None:
        self.sets, self.scores, self.weight, self.verified = sets, scores, weight, verified
        self.known = shares
        # The account is of the distinct sets, which are often few.
        packed = np.ascontiguousarray(np.packbits(sets, axis=1))
        _, firsts, self.which = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        self.distinct, self.counts = sets[firsts], np.bincount(self.which, weight * ~verified)
        self.sizes = self.distinct.sum(axis=1)
        self.plain = class_shares(self.distinct, self.counts, 2 / self.counts.mean())
        vague = np.bincount(self.which) * (self.sizes > 1)
        self.frequent = np.flatnonzero(vague >= min(RECURS, max(1, vague.sum() / 3)))
        has_anchors = (self.sizes == 1).any() or self.distinct.sum(axis=0).max() == 1
        self.recur = bool(has_anchors and vague[self.frequent].sum() > 0.8 * vague.sum())

    def richer_terms(self) -> list[tuple[str, ...]]:
        """List the accounts to try, from the simplest."""
        if self.recur:
            return [("class",), ("class", "set")]
        return [("class",), ("class", "pair")][: 1 + (3 < self.sets.shape[1] <= _MOST_PAIRED)]

    def _features(self, term: str) -> np.ndarray:
        if term == "pair":
            members = self.distinct / np.sqrt(self.sizes)[:, None]
            return members - self.counts @ members / self.counts.sum()
        rows = np.arange(len(self.distinct))[:, None]
        return np.ones(rows.shape) if term == "class" else 1.0 * (rows == self.frequent)

    def fit(self, account: Account, start: FittedProcess | None = None) -> FittedProcess:
        """Fit the account together with the calibration, since each shifts the other."""
        (n_samples, n_classes), total = self.sets.shape, self.counts.sum()
        scores, weight, counts, outside = self.scores, self.weight, self.counts, ~self.distinct
        features = np.hstack(
            [np.zeros((len(counts), 0))] + [_SPREADS[t] * self._features(t) for t in account.terms]
        )
        # A set that misses has as many classes as one that holds, and starts at one in fifty.
        missing = np.log(0.02 * self.sizes / (n_classes - self.sizes).clip(1))[:, None]
        base = np.log(self.plain) + outside * missing
        allowed = account.misses | self.distinct
        doubt = (within := normalise(self.distinct * self.plain)) * (1 - within)
        curvature = (counts[:, None] * features**2).T @ doubt / 2
        # The point holds the factors, the offsets, the log odds of a miss, and the coefficients.
        spreads = np.where(self.sets.all(axis=0), 5.0, _OFFSETS)  # its scores cannot say how common
        prior = np.r_[np.ones(3), spreads**-2, 0.25, np.ones(curvature.size)]
        steep = np.r_[
            n_samples * scores.var(axis=2).mean(axis=1) / 10,
            n_samples * self.plain / 4,
            total / 50,
            curvature.ravel(),
        ]
        units, centre = (steep + prior) ** -0.5, np.r_[_UNCHANGED, np.zeros(len(prior) - 3)]
        cuts, free = np.cumsum([3, n_classes, 1]), (weight * ~self.verified)[:, None]
        order = self.which.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(self.which[order], prepend=-1))

        def read(point: np.ndarray) -> tuple:
            factors, offsets, miss, coefficients = np.split(point, cuts)
            logits = base + outside * miss + features @ coefficients.reshape(-1, n_classes)
            given_set = normalise(probabilities(logits) * allowed)
            shares = counts @ given_set / total + 1e-12
            likelihood = np.where(
                self.verified[:, None], self.sets, (given_set / shares)[self.which]
            )
            return Calibration(factors, offsets, np.nan), given_set, shares, likelihood

        def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
            calibration, given_set, shares, likelihood = read(point := centre + steps * units)
            value, proba, posterior = explain(calibration(scores), likelihood, weight)
            surprise = (posterior - proba) * weight[:, None]
            claimed = np.add.reduceat((posterior * free)[order], starts)
            pull = -claimed.sum(axis=0)
            if self.known is not None:
                value += 20 * total * self.known @ np.log(shares / self.known.clip(1e-12))
                pull += 20 * total * self.known
            by_log = claimed + given_set * np.outer(counts / total, pull / shares)
            by_logit = by_log - given_set * by_log.sum(axis=1, keepdims=True)
            slope = np.r_[
                np.tensordot(scores, surprise, 2),
                surprise.sum(axis=0),
                by_logit[outside].sum(),
                (features.T @ by_logit).ravel(),
            ]
            away = point - centre
            return prior @ away**2 / 2 - value, (prior * away - slope) * units

        point = centre.copy()
        if start is not None and start.point is not None:  # a richer account adds to its end
            point[: len(start.point)] = start.point[: len(point)]
        bounds = [(low, None) for low in -centre[:3] / units[:3]] + [(None, None)] * (
            len(point) - 3
        )
        options = {"ftol": 1e-5, "maxiter": 60}
        best = minimize(loss, (point - centre) / units, jac=True, bounds=bounds, options=options)
        calibration, given_set, _, likelihood = read(point := centre + best.x * units)
        fit, proba, posterior = explain(calibration(scores), likelihood, weight)
        is_uneven = account.terms or _overuses(self.sets, posterior, free[:, 0])
        kind = "companions" if is_uneven else "uniform"
        return FittedProcess(
            "exact" if self.sizes.max() == 1 else "recurring" if self.recur else kind,
            likelihood / likelihood.max(axis=1, keepdims=True),
            proba,
            posterior,
            weight @ posterior / weight.sum() if self.known is None else self.known,
            calibration._replace(fit=fit),
            account,
            float(counts @ (given_set * outside).sum(axis=1) / total),
            evidence=-best.fun - np.log1p(curvature).sum() / 2,  # by Laplace's method
            point=point,
        )
