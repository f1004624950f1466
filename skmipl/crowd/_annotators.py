"""The annotator model of Dawid and Skene, fitted by expectation-maximisation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmipl._labels.scores import read_verified
from skmipl._labels.votes import Votes
from skmipl._utils.messages import name_items, warn
from skmipl.exceptions import DataWarning, FitWarning

MOST_CONFUSIONS = 50_000_000  # numbers in the matrices of all annotators


@dataclass(frozen=True)
class Annotators:
    """How each annotator errs, and what follows for each example."""

    confusions: np.ndarray  # (n_annotators, true class, given class)
    likelihood: np.ndarray  # (n_tasks, n_classes), with a maximum of 1 in each row
    posterior: np.ndarray  # (n_tasks, n_classes)
    n_iter: int

    @property
    def quality(self) -> np.ndarray:
        """The chance that each annotator is right on a random example."""
        return np.einsum("acc,c->a", self.confusions, self.posterior.mean(axis=0))


def check_votes(votes: Votes) -> None:
    """Refuse what the model cannot fit, and say what it can only guess."""
    n_annotators, n_classes = len(votes.annotators), len(votes.classes)
    if n_annotators * n_classes**2 > MOST_CONFUSIONS:
        raise ValueError(
            f"{n_annotators:,} annotators and {n_classes:,} classes need more than the limit of "
            f"{MOST_CONFUSIONS:,} confusions. Check that the votes hold labels, and not ids."
        )
    counts = _evidence(votes)
    if (chosen := counts.any(axis=0)).sum() < 2:
        raise ValueError(
            f"At least two classes are needed, but every vote is {votes.classes[chosen].item()!r}."
        )
    if not chosen.all():
        warn(
            f"Nobody chose the {name_items('class', votes.classes[~chosen])}. It keeps a column.",
            FitWarning,
        )
    if len(counts) >= 10 and not counts[:-1, counts[-1] > 0].any() and counts[-1].any():
        last = name_items("example", votes.tasks[-1:])
        warn(f"No other example has the labels of {last}. Is it a total?", DataWarning)
    if (silent := ~counts.any(axis=1)).any():
        warn(
            f"There is no vote for {name_items('example', votes.tasks[silent])}. Every class is "
            "taken to be possible there.",
            DataWarning,
        )


def fit_annotators(
    votes: Votes,
    shrinkage: float,
    max_iter: int,
    tol: float,
    prior: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Annotators:
    """Alternate between the confusions and the posterior, from the shares of the votes.

    ``prior`` has the class probabilities of each example before its votes are seen. Without it,
    all examples share the class frequencies.
    """
    counts, n_classes = _evidence(votes), len(votes.classes)
    allowed = np.broadcast_to(counts.any(axis=0), counts.shape)
    if votes.truth is not None:
        allowed = np.where(votes.truth[:, None] < 0, allowed, counts > 0)
    posterior = counts / counts.sum(axis=1, keepdims=True).clip(1e-300) if start is None else start
    before, n_iter = -np.inf, 0
    while (n_iter := n_iter + 1) <= max_iter:
        confusions = _confusions(votes, posterior, shrinkage)
        logs = votes.matrix @ np.log(confusions.swapaxes(1, 2).reshape(-1, n_classes))
        logs[~allowed] = -np.inf
        top = logs.max(axis=1, keepdims=True)
        likelihood = np.exp(logs - top)
        joint = likelihood * (posterior.mean(axis=0) if prior is None else prior).clip(1e-10)
        evidence = joint.sum(axis=1, keepdims=True)
        posterior, fit = joint / evidence, (np.log(evidence) + top).sum() / counts.sum()
        if abs(fit - before) < tol:
            break
        before = fit
    return Annotators(confusions, likelihood, posterior, min(n_iter, max_iter))


def _evidence(votes: Votes) -> np.ndarray:
    """Count the votes for each class, but let an expert's answer replace them."""
    if votes.truth is None:
        return votes.counts()
    answers = np.eye(len(votes.classes))[votes.truth]
    return np.where(votes.truth[:, None] < 0, votes.counts(), answers)


def union(votes: Votes) -> np.ndarray:
    """Return the classes that anyone chose, as candidates. Without a vote, all are possible."""
    chosen = _evidence(votes) > 0
    return 1.0 * np.where(chosen.any(axis=1, keepdims=True), chosen, chosen.any(axis=0))


def with_verified(votes: Votes, verified: Any) -> Votes:
    """Take the votes on the verified examples for true, unless an expert has answered."""
    if verified is None:
        return votes
    mask = read_verified(verified, counts := _evidence(votes))
    known = np.full(len(votes), -1) if votes.truth is None else votes.truth
    return replace(votes, truth=np.where(mask, counts.argmax(axis=1), known))


def _confusions(votes: Votes, posterior: np.ndarray, shrinkage: float) -> np.ndarray:
    n_classes = len(votes.classes)
    counts = (votes.matrix.T @ posterior).reshape(-1, n_classes, n_classes).swapaxes(1, 2)
    crowd = counts.sum(axis=0) + 1 / n_classes  # so that no mistake is impossible
    counts = (counts + shrinkage * crowd / crowd.sum(axis=1, keepdims=True)).clip(1e-10)
    return counts / counts.sum(axis=2, keepdims=True)
