"""Checks of seeds, weights, groups and lengths."""

from typing import Any

import numpy as np

from skmipl._messages import name_items
from skmipl._rules import SEED, Seed


def make_rng(random_state: Seed) -> np.random.RandomState:
    """Return a generator for ``random_state``. Unlike scikit-learn's, never the global one."""
    SEED.check("random_state", random_state, "this call")
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState(random_state)


def check_lengths(**named: Any) -> None:
    """Raise unless the given sequences, None aside, are equally long."""
    lengths = {name: length(value) for name, value in named.items() if value is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in lengths.items())
        raise ValueError(
            f"Found inconsistent numbers of samples: {found}. Each needs one entry per example."
        )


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


def number_groups(groups: Any) -> np.ndarray:
    """Return each example's group as a number from 0, in order of appearance."""
    values = np.asarray(groups, dtype=object)
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}; expected one group per example.")
    missing = [row for row, group in enumerate(values) if str(group) in ("None", "nan", "<NA>")]
    if missing:
        raise ValueError(f"groups has no value for {name_items('example', missing)}.")
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in values])
