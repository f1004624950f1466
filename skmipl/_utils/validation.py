"""Checks of seeds, weights, groups, lengths and the order of rows."""

from itertools import combinations
from typing import Any

import numpy as np

from skmipl._utils.messages import name_items, shorten, warn
from skmipl._utils.rules import SEED, Seed


def make_rng(random_state: Seed) -> np.random.RandomState:
    """Return a generator for ``random_state``. Unlike scikit-learn's, never the global one."""
    SEED.check("random_state", random_state, "this call")
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState(random_state)


def check_lengths(**named: Any) -> None:
    """Raise unless the given sequences, None aside, are equally long. Check their order too."""
    lengths = {name: length(value) for name, value in named.items() if value is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in lengths.items())
        raise ValueError(
            f"Found inconsistent numbers of samples: {found}. Each needs one entry per example."
        )
    check_order(**named)


def check_order(**named: Any) -> None:
    """Warn if the indices of pandas objects show that their rows are in different orders.

    Rows are never moved: scikit-learn's searches and pipelines pair them by position too, and an
    index is often a leftover of shuffling.
    """
    indexed = [(n, v.index) for n, v in named.items() if hasattr(v, "iloc")]
    for (name, index), (other_name, other) in combinations(indexed, 2):
        if len(index) != len(other) or index.equals(other):
            continue
        ids, others = set(index), set(other)
        shared = ids & others
        # Whole numbers also overlap by chance, when one index was reset.
        if ids == others or any(not isinstance(key, int | np.integer) for key in shared):
            row = int(np.argmax(index.to_numpy(object) != other.to_numpy(object)))
            warn(
                f"The indices of {name} and {other_name} differ: row {row} is "
                f"{shorten(index[row])} in one and {shorten(other[row])} in the other. Rows are "
                f"paired by position. To pair them by index, pass {other_name}.loc[{name}.index]; "
                f"if the order is right, pass {other_name}.to_numpy()."
            )
            return


def length(values: Any) -> int:
    """Count the examples in a sequence, an array or a sparse matrix."""
    if getattr(values, "shape", ()):
        return int(values.shape[0])
    return len(values if hasattr(values, "__len__") else np.asarray(values))


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return one finite, non-negative weight per example."""
    if sample_weight is None:
        return np.ones(n_samples)
    weight = np.asarray(sample_weight, dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_samples, weight)
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; expected ({n_samples},), one per example."
        )
    invalid = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))
    if len(invalid):
        raise ValueError(
            f"sample_weight is negative or not finite for {name_items('example', invalid)}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero for every example; at least one must be non-zero.")
    return weight
