"""The accounts of the true labels that weak labels and held-out probabilities allow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmipl.uncertainty._beliefs import EXACT, infer_truth
from skmipl.uncertainty._inputs import Predictions


@dataclass(frozen=True)
class Accounts:
    """The likeliest chance of each true label, and rivals that the labels cannot refute."""

    posterior: np.ndarray
    rivals: list[np.ndarray]
    assumption: str
    doubt: str | None = None
    process: Any = None

    @property
    def average(self) -> np.ndarray:
        """The mean of all accounts, for decisions that should not stake everything on one."""
        return np.mean([self.posterior, *self.rivals], axis=0)

    def draws(self, known: Predictions) -> Iterator[np.ndarray]:
        """Yield the posteriors that other samples of sources might have led to."""
        yield self.posterior


def find_accounts(known: Predictions) -> Accounts:
    """Fit how the labels arose, unless they are exact."""
    if known.is_exact:
        return Accounts(known.labels.astype(float), [], EXACT)
    beliefs = infer_truth(known.labels, known.proba)
    return Accounts(beliefs.posterior, [beliefs.plain], beliefs.assumption, beliefs.doubt)
