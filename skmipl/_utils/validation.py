"""Checks of seeds, weights, groups, lengths and the order of rows."""

from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from skmipl._utils.ids import id_text, match_ids
from skmipl._utils.messages import name_items, shorten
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
    """Refuse rows that their ids, or their pandas indices, show to be in different orders."""
    named_rows = [(name, ids) for name, v in named.items() if (ids := ids_of(v)) is not None]
    for (name, ids), (other_name, other) in combinations(named_rows, 2):
        if len(ids) == len(other) and (row := _first_clash(ids, other)) is not None:
            index = f"{name}.index" if hasattr(named[name], "iloc") else f"{name}.ids"
            raise ValueError(
                f"The rows of {name} and {other_name} differ: row {row} is {shorten(ids[row])} in "
                f"one and {shorten(other[row])} in the other. Put them in one order, as by "
                f"{other_name}.loc[{index}]. If the order is right, pass {other_name}.to_numpy()."
            )


def pair_rows(X: Any, **named: Any) -> list[Any]:
    """Return the values with their rows in the order of X.

    Bags that know their ids are paired by them with whatever names its rows. All else is paired
    by position, as scikit-learn's searches and pipelines do, unless that is evidently wrong.
    """
    if not hasattr(X, "iloc") and (ids := ids_of(X)) is not None:
        named = {name: _in_order(ids, values) for name, values in named.items()}
    check_order(X=X, **named)
    return list(named.values())


def ids_of(values: Any) -> np.ndarray | None:
    """Return what names the rows of bags, votes or a pandas object."""
    if hasattr(values, "iloc"):
        return np.asarray(values.index.to_flat_index())
    return None if (ids := getattr(values, "ids", None)) is None else np.asarray(ids)


def _in_order(ids: np.ndarray, values: Any) -> Any:
    own, is_pandas = ids_of(values), hasattr(values, "iloc")
    # Numbers without a name are often the leftover of a shuffle.
    if own is None or not (_are_names(own) or (is_pandas and values.index.name is not None)):
        return values
    if (rows := match_ids(ids.tolist(), own.tolist())).min(initial=0) < 0:
        return values
    if isinstance(values, list):
        return [values[row] for row in rows]
    return values.iloc[rows] if is_pandas else values[rows]


def _first_clash(ids: np.ndarray, other: np.ndarray) -> int | None:
    """Return a row with two ids, if the two lists name the same examples."""
    are_names = _are_names(ids) and _are_names(other)
    if ids.dtype.kind != "i" or other.dtype.kind != "i":
        ids, other = (np.array(list(map(id_text, names.tolist()))) for names in (ids, other))
    if not (differs := ids != other).any():
        return None
    if not are_names:  # whole numbers also overlap by chance, when one index was reset
        return int(differs.argmax()) if np.array_equal(np.unique(ids), np.unique(other)) else None
    found = match_ids(ids.tolist(), other.tolist())
    differs &= found != np.arange(len(ids))
    are_related = (found >= 0).any() or np.isin(ids, other).any()
    return int(differs.argmax()) if are_related and differs.any() else None


def _are_names(ids: np.ndarray) -> bool:
    return ids.dtype.kind not in "iuf" and not all(isinstance(i, Integral) for i in ids)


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
