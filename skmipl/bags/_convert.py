"""Turn each accepted form of X into one array of instances and the sizes of the bags."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skmipl._utils.messages import name_items

_EXPECTED = "(n_instances, n_features), or (n_instances, channels, height, width) for images"


def pack(X: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """Return all instances in one array, sparse if any bag is, the sizes and any column names."""
    if len(getattr(X, "shape", ())) == 2:
        raise _not_bags(f"X is a 2-D table of shape {tuple(X.shape)}")
    if isinstance(X, str | bytes | Mapping | set) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a sequence of bags, such as a list; got {type(X).__name__}.")
    if isinstance(X, np.ndarray) and X.ndim in (3, 5) and X.size and X.dtype != object:
        instances = as_numbers(X, "X").reshape(-1, *X.shape[2:])
        check_instance_axes(instances.shape, "The array of all instances")
        return instances, np.full(len(X), X.shape[1]), None
    # Iterate, because indexing a Series that was split would look up its labels.
    given = X.to_list() if hasattr(X, "to_list") else list(X)
    if not given:
        raise ValueError("X holds no bags; at least one is needed.")
    bags = [as_instances(bag, f"Bag {index} of X") for index, bag in enumerate(given)]
    _check_shapes(bags)
    sizes, names = np.array([bag.shape[0] for bag in bags]), _common_columns(given)
    if not any(map(sparse.issparse, bags)):
        return np.concatenate(bags), sizes, names
    dtype = np.result_type(*{bag.dtype for bag in bags})
    return sparse.vstack([sparse.csr_array(bag.astype(dtype)) for bag in bags]), sizes, names


def as_instances(values: Any, name: str) -> Any:
    """Return a sparse matrix of real numbers as it is, and anything else as an array of them."""
    stays = sparse.issparse(values) and values.ndim == 2 and values.dtype.kind in "biuf"
    return values if stays else as_numbers(values, name)


def columns_of(table: Any) -> np.ndarray | None:
    """Return the names of a DataFrame's columns, whatever their type."""
    return np.fromiter(table.columns, dtype=object) if hasattr(table, "columns") else None


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return an array of real numbers, keeping its type if it already is one."""
    if values is None:
        raise ValueError(f"{name} is None; expected an array of shape {_EXPECTED}.")
    if hasattr(values, "detach"):  # a torch tensor, wherever it lives
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    try:
        array = values.toarray() if sparse.issparse(values) else np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds values of type {array.dtype}; expected real numbers.")
    return array


def transformed(function: Callable[[np.ndarray], Any], instances: np.ndarray) -> np.ndarray:
    """Apply a function that must return one vector or image for each instance."""
    result = as_numbers(function(instances), "The transformed chunk")
    if result.shape[:1] != (len(instances),):
        raise ValueError(
            f"Transforming {len(instances)} instances gave an array of shape {result.shape}; "
            "expected one row per instance."
        )
    check_instance_axes(result.shape, "The transformed chunk")
    return result


def check_instance_axes(shape: tuple[int, ...], name: str) -> None:
    """Raise unless ``shape`` is that of several feature vectors or images."""
    if len(shape) not in (2, 4) or 0 in shape[1:]:
        hint = " For grey images, add the channel axis with [:, None]." if len(shape) == 3 else ""
        raise ValueError(f"{name} has shape {shape}; expected {_EXPECTED}.{hint}")
    if len(shape) == 4 and shape[3] in (1, 3, 4) and min(shape[1:3]) > 4:
        raise ValueError(
            f"{name} has shape {shape}, with the channels of its images last. Put them before "
            "the height and width, with .transpose(0, 3, 1, 2)."
        )


def check_not_empty(sizes: np.ndarray) -> None:
    """Raise if a bag has no instances."""
    if len(empty := np.flatnonzero(sizes < 1)):
        raise ValueError(
            f"X has no instances in {name_items('bag', empty)}. Every bag needs at least one: "
            "drop empty bags together with their labels."
        )


def _not_bags(found: str) -> ValueError:
    return ValueError(
        f"{found}; expected a sequence of bags, each of shape {_EXPECTED}. "
        "Pass [X] if it is a single bag, or X[:, None] if each row is a bag of one instance."
    )


def _check_shapes(bags: list[Any]) -> None:
    if all(bag.ndim == 1 and bag.size for bag in bags):
        raise _not_bags("X is 2-D, a sequence of plain vectors")
    check_not_empty(np.array([bag.shape[0] if bag.ndim else 1 for bag in bags]))
    for index, bag in enumerate(bags):
        check_instance_axes(bag.shape, f"Bag {index} of X")
    shapes = [bag.shape[1:] for bag in bags]
    usual = max(dict.fromkeys(shapes), key=shapes.count)
    if odd := [index for index, shape in enumerate(shapes) if shape != usual]:
        raise ValueError(
            f"All bags need the same features, but the instances of {name_items('bag', odd)} "
            f"have another shape, such as {shapes[odd[0]]}, than the {usual} of bag "
            f"{shapes.index(usual)}."
        )


def _common_columns(bags: list[Any]) -> np.ndarray | None:
    columns = {i: list(bag.columns) for i, bag in enumerate(bags) if hasattr(bag, "columns")}
    first = next(iter(columns), 0)
    if odd := [index for index, names in columns.items() if names != columns[first]]:
        raise ValueError(
            f"The columns of {name_items('bag', odd)} differ from those of bag {first} in name "
            "or order. Select the same columns in every bag."
        )
    return columns_of(bags[first])
