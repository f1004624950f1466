"""How an estimator reads single vectors or images, as bags of one instance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skmipl._estimator import BagEstimator
from skmipl._messages import name_items
from skmipl.bags._bags import Bags, check_finite
from skmipl.bags._convert import as_numbers, check_instance_axes, columns_of
from skmipl.bags._rows import wrap_rows


class RowEstimator(BagEstimator):
    """An estimator whose examples are vectors or images."""

    def _check_kind(self, kind: str, reset: bool) -> None:
        if reset:
            self._kind_ = kind
        elif kind != self._kind_:
            raise ValueError(
                f"{type(self).__name__} was fitted on {self._kind_}, but X holds {kind}. "
                f"Expected {_SHAPES[self._kind_]}."
            )

    def _read_rows(self, X: Any, kind: str, reset: bool) -> Bags:
        values = _stack_images(X) if kind == "images" else self._read_table(X, reset)
        rows = wrap_rows(values, columns_of(X))
        self._check_instances(rows, reset)
        check_finite(rows, "example")
        return rows

    def _read_table(self, X: Any, reset: bool) -> Any:
        if _is_series(X) or (getattr(X, "ndim", None) == 1 and X.dtype == object):
            X = X.to_list() if _is_series(X) else list(X)  # of vectors
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        return tags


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
