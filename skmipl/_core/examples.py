"""How an estimator reads X. Single vectors and images become bags of one instance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skmipl._utils.messages import name_items, option
from skmipl._utils.rules import NONE, one_of
from skmipl.bags._bags import Bags, check_finite
from skmipl.bags._convert import as_numbers, check_instance_axes, columns_of
from skmipl.bags._lazy import name_origin
from skmipl.bags._origin import comparable
from skmipl.bags._rows import wrap_rows
from skmipl.bags._summaries import REDUCTIONS, reduce_bags


def _read_bags(estimator: Any, X: Any, reset: bool) -> Bags:
    bags = Bags(X)
    if not len(bags):
        raise ValueError("X holds no bags; at least one is needed.")
    check_instances(estimator, bags, reset)
    if bags.is_lazy and not reset:
        return bags._reading(finite=True)  # saves a pass over the files
    check_finite(bags)
    bags._is_finite = True  # of this view alone, so that its members and folds need not look again
    return bags


def _read_rows(estimator: Any, X: Any, reset: bool) -> Bags:
    if (kind := kind_of(X)) == "bags":
        raise ValueError(
            f"{type(estimator).__name__} takes vectors or images, but X holds bags or grey images. "
            "Put BagReducer() before it, or add the channel axis with X[:, None]."
        )
    _check_kind(estimator, kind, reset)
    return _as_rows(estimator, X, kind, reset)


def _read_rows_or_reduce(estimator: Any, X: Any, reset: bool) -> Bags:
    kind = kind_of(X)
    if getattr(X, "ndim", None) == 3 and kind == "bags" and reset and estimator.reduction is None:
        raise ValueError(
            f"X has shape {tuple(X.shape)}, which could be bags or grey images. For bags, set "
            "reduction='mean' or 'maxmin'. For images, add the channel axis with X[:, None]."
        )
    _check_kind(estimator, kind, reset)
    if reset:
        estimator._reduction_ = estimator.reduction or "mean"
    if kind == "bags":
        rows = wrap_rows(
            reduce_bags(bags := _read_bags(estimator, X, reset), estimator._reduction_)
        )
        vars(rows)["_summarized"] = bags  # for their sizes, and to find older checkpoints
        return rows
    return _as_rows(estimator, X, kind, reset)


def _read_rows_or_bags(estimator: Any, X: Any, reset: bool) -> Bags:
    _check_kind(estimator, kind := kind_of(X), reset)
    return (
        _read_bags(estimator, X, reset) if kind == "bags" else _as_rows(estimator, X, kind, reset)
    )


@dataclass(frozen=True)
class Examples:
    """A kind of example. ``read`` validates X, and records or checks its shape."""

    read: Callable[[Any, Any, bool], Bags]
    tables: bool

    def describe(self, tags: Tags) -> Tags:
        """Tell scikit-learn which arrays hold such examples."""
        tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = tags.input_tags.sparse = self.tables
        return tags


BAGS = Examples(_read_bags, tables=False)
ROWS = Examples(_read_rows, tables=True)
ROWS_OR_BAGS = Examples(_read_rows_or_bags, tables=True)
ROWS_OR_REDUCED_BAGS = Examples(_read_rows_or_reduce, tables=True)
REDUCTION = one_of(*REDUCTIONS) | NONE  # the rule for the parameter that this last kind needs


def check_instances(estimator: Any, bags: Bags, reset: bool) -> None:
    """Record the shape and feature names of the instances, or compare them with the record."""
    owner, found, names = type(estimator).__name__, bags.instance_shape, bags.feature_names
    if reset:
        estimator.instance_shape_, estimator.n_features_in_ = found, prod(found)
        if names is not None:
            estimator.feature_names_in_ = names
        elif bags._names is not None:
            estimator._columns_ = list(map(str, bags._names))
        if bags.key is not None:
            estimator._origin_, estimator._key_ = bags.origin, bags.key
    elif bags.key is not None and hasattr(estimator, "_origin_"):
        _check_features(estimator, bags)
    expected = estimator.instance_shape_
    if found != expected:
        raise ValueError(
            f"X has {found[0]} features, but {owner} is expecting {expected[0]} features as input."
            if len(found) == len(expected) == 1
            else f"X has instances of shape {found}, but {owner} was fitted on {expected}."
        )
    _check_columns(estimator, bags)


def _check_features(estimator: Any, bags: Bags) -> None:
    """Refuse files of another kind than those of the fit. Arrays say nothing of their kind."""
    owner, key = type(estimator).__name__, estimator._key_
    if not comparable(bags.origin, estimator._origin_):
        raise ValueError(
            f"X has features from {name_origin(bags.origin)}, but {owner} was fitted on "
            f"{name_origin(estimator._origin_)}. Extract both in the same way."
        )
    # Other tools may give the same features another name, but then a file has not both.
    if key not in (None, bags.key) and bags[:1]._files().has_array(key):
        raise ValueError(
            f"X is the array {bags.key!r} of its files, but {owner} was fitted on their "
            f"{key!r}. Load them with {option('key', key)}."
        )


def _check_columns(estimator: Any, bags: Bags) -> None:
    other_names = getattr(estimator, "_columns_", None)  # of columns of which some are not text
    fitted = getattr(estimator, "feature_names_in_", other_names)
    if bags._names is None or fitted is None:
        return
    if (found := list(map(str, bags._names))) == (fitted := list(fitted)):
        return
    # pandas' own count names nothing.
    if list(map(str, range(len(found)))) not in (found, fitted) or sorted(found) == sorted(fitted):
        first = next(i for i, name in enumerate(found) if name != fitted[i])
        raise ValueError(
            f"X has the {name_items('column', found[first:])} where {type(estimator).__name__} was "
            f"fitted on the {name_items('column', fitted[first:])}, in that order. Select the "
            "columns as they were in fit, or rename them if they are the same."
        )


def _check_kind(estimator: Any, kind: str, reset: bool) -> None:
    if reset:
        estimator._kind_ = kind
    elif kind != estimator._kind_:
        raise ValueError(
            f"{type(estimator).__name__} was fitted on {estimator._kind_}, but X holds {kind}. "
            f"Expected {_SHAPES[estimator._kind_]}."
        )


def _as_rows(estimator: Any, X: Any, kind: str, reset: bool) -> Bags:
    values = _stack_images(X) if kind == "images" else _read_table(estimator, X, reset)
    rows = wrap_rows(values, columns_of(X))
    check_instances(estimator, rows, reset)
    check_finite(rows, "example")
    return rows


def _read_table(estimator: Any, X: Any, reset: bool) -> Any:
    if _is_series(X) or (getattr(X, "ndim", None) == 1 and X.dtype == object):
        X = X.to_list() if _is_series(X) else list(X)  # of vectors
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


_SHAPES = {
    "vectors": "a 2-D table of shape (n_samples, n_features)",
    "images": "an array of shape (n_samples, channels, height, width)",
    "bags": "a sequence of bags, each of shape (n_instances, ...); pass [X] for a single bag",
}


def kind_of(X: Any) -> str:
    """Go by the axes of one example: 1 is a vector, 3 an image, and 2 or 4 a bag."""
    if isinstance(X, Bags):
        return "bags"
    if sparse.issparse(X):
        return "vectors"
    X = X.to_list() if _is_series(X) else X
    n_axes = getattr(X, "ndim", 1) - 1
    if n_axes == 0 and (isinstance(X, Sequence) or hasattr(X, "ndim")):
        # Look past empty entries, so that an empty first bag is reported as one.
        n_axes = next((axes for axes in map(_count_axes, X) if axes is not None), 0)
    return {2: "bags", 3: "images", 4: "bags"}.get(n_axes, "vectors")


def _is_series(X: Any) -> bool:
    return hasattr(X, "to_list")  # of pandas or polars


def _count_axes(example: Any) -> int | None:
    if isinstance(example, list | tuple):
        return 1 + (_count_axes(example[0]) or 0) if example else None
    return None if example is None or getattr(example, "shape", 0) == (0,) else np.ndim(example)


def _stack_images(X: Any) -> np.ndarray:
    if getattr(X, "ndim", None) == 4:
        images = as_numbers(X, "X")
    else:
        each = [as_numbers(image, f"Image {index} of X") for index, image in enumerate(X)]
        if odd := [index for index, image in enumerate(each) if image.shape != each[0].shape]:
            raise ValueError(
                f"All images need the shape of the first, {each[0].shape}, unlike "
                f"{name_items('image', odd)}. Resize them first."
            )
        images = np.stack(each)
    check_instance_axes(images.shape, "X")
    if not len(images):
        raise ValueError("X holds no images; at least one is needed.")
    return images
