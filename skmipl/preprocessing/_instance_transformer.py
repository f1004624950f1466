"""Apply a scikit-learn transformer to the instances of bags."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator, fitting
from skmipl._core.examples import BAGS, check_instances
from skmipl._utils import rules as rule
from skmipl._utils.messages import warn
from skmipl._utils.validation import check_order, make_rng
from skmipl.bags._bags import Bags, check_finite
from skmipl.bags._layout import chunk_size
from skmipl.bags._rows import instances_of
from skmipl.exceptions import DataWarning


class InstanceTransformer(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Apply a scikit-learn transformer to every instance, keeping the bags.

    The transformer is fitted on the instances of all training bags, without labels. Lazy bags
    are never read at once: it learns from them by ``partial_fit``, or else from a sample, and
    is applied whenever they are read. It learns from large sparse bags as a sparse matrix, or
    as from lazy ones if it refuses that.

    Parameters
    ----------
    transformer : transformer
        Any unsupervised scikit-learn transformer or pipeline. Images reach it as flat
        vectors, and get their shape back if it maps each pixel to the same pixel, as a
        scaler does.
    max_instances : int, default=None
        Fits on a sample of at most this many instances. By default only lazy and sparse bags
        are sampled, down to 32 million values, and only for a transformer that has no other way
        to learn from them.
    random_state : int, NumPy generator or None, default=0
        Seeds that sample, and the order of ``partial_fit``. It does not seed ``transformer``.

    Attributes
    ----------
    transformer_ : transformer
        The fitted copy of ``transformer``.
    n_features_in_ : int
        The number of values in one instance.
    instance_shape_ : tuple of int
        The shape of one instance.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if the bags were DataFrames.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skmipl import InstanceTransformer
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_features=10, random_state=0).data
    >>> InstanceTransformer(PCA(2)).fit_transform(bags).instance_shape
    (2,)
    """

    _rules: ClassVar = {
        "transformer": rule.Rule(
            "a transformer object, such as StandardScaler()",
            lambda v: not isinstance(v, type) and hasattr(v, "fit") and hasattr(v, "transform"),
        ),
        "max_instances": rule.POSITIVE_INT | rule.NONE,
        "random_state": rule.SEED,
    }

    def __init__(
        self, transformer: Any, *, max_instances: int | None = None, random_state: rule.Seed = 0
    ) -> None:
        self.transformer = transformer
        self.max_instances = max_instances
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on the instances.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : object
            Only checked to be in the order of X, if both have a pandas index.

        Returns
        -------
        self
            The fitted transformer.
        """
        with fitting(self):
            bags = Bags(X)
            if bags.ids is None:  # the next step of a pipeline sees ids, but no pandas index
                check_order(X=X, y=y)
            check_instances(self, bags, reset=True)
            with _naming_bags(bags), config_context(transform_output="default"):
                self.transformer_ = self._fit_copy(bags)
            self._keeps_images_ = len(self.instance_shape_) > 1 and self._keeps_features()
        return self

    def _fit_copy(self, bags: Bags) -> Any:
        transformer, rng = clone(self.transformer), make_rng(self.random_state)
        most, chunk = self.max_instances, chunk_size(bags.instance_shape)
        large = (bags.is_lazy or bags._is_sparse) and bags.n_instances > chunk
        if large and bags._is_sparse and (matrix := _sample(bags, most, rng)._matrix()) is not None:
            # Only trying tells: its tags ignore settings such as PCA's, and a user's function.
            with suppress(TypeError, ValueError, AttributeError, NotImplementedError):
                return clone(transformer).fit(matrix)
        if large and most is None:
            if hasattr(transformer, "partial_fit"):
                for some in _mixed_chunks(bags, chunk, rng):
                    transformer.partial_fit(_flat_copy(some))
                return transformer
            most = 8 * chunk
            if bags._is_sparse and bags.n_instances > most:
                warn(
                    f"{type(transformer).__name__} needs dense input, so it learns from {most:,} "
                    f"of the {bags.n_instances:,} sparse instances. max_instances sets that.",
                    DataWarning,
                )
        return transformer.fit(_flat_copy(_sample(bags, most, rng).pack()))

    def transform(self, X: Any) -> Bags:
        """Transform every instance.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        Bags
            Bags of the same sizes, holding the transformed instances.
        """
        check_is_fitted(self)
        bags = Bags(X)
        check_instances(self, bags, reset=False)
        with _naming_bags(bags):
            # Lazy bags keep the function, and must not follow a later fit.
            return bags.map(copy.copy(self)._transform_chunk)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of container. The result is always ``Bags``.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            Ignored.

        Returns
        -------
        self
            The transformer.
        """
        return self

    def _transform_chunk(self, chunk: np.ndarray) -> Any:
        # Lazy bags call this later and in other threads, where the global setting may differ.
        with config_context(transform_output="default"):
            result = self.transformer_.transform(_flat_copy(chunk))
        fits = self._keeps_images_ and result.shape == (len(chunk), self.n_features_in_)
        return np.asarray(result).reshape(chunk.shape) if fits else result

    def _keeps_features(self) -> bool:
        names = [f"x{index}" for index in range(self.n_features_in_)]
        try:
            return list(self.transformer_.get_feature_names_out(names)) == names
        except AttributeError:  # it cannot say, as a FunctionTransformer: go by the width
            return True

    def __sklearn_tags__(self) -> Tags:
        return BAGS.describe(super().__sklearn_tags__())


def _sample(bags: Bags, most: int | None, rng: np.random.RandomState) -> Bags:
    """Return at most so many instances, in their order, each as a bag."""
    instances = instances_of(bags)
    if most is None or len(instances) <= most:
        return instances
    return instances[np.sort(rng.permutation(len(instances))[:most])]


def _mixed_chunks(bags: Bags, most: int, rng: np.random.RandomState) -> Iterator[np.ndarray]:
    """Yield every instance once: a sample of all bags to start from, then bags in random order.

    Files often come sorted by class. The chunks are even, as a short one may be too little.
    """
    instances = instances_of(bags[rng.permutation(len(bags))])
    size = ceil(len(instances) / ceil(len(instances) / most))
    drawn = rng.permutation(len(instances)) < size
    yield instances[drawn].pack()
    yield from instances[~drawn].chunks(size)


@contextmanager
def _naming_bags(bags: Bags) -> Iterator[None]:
    """Say which bags are meant when the transformer refuses NaN or infinity."""
    try:
        yield
    except ValueError as error:
        if "NaN" in str(error) or "infinity" in str(error):
            check_finite(bags)
        raise


def _flat_copy(instances: np.ndarray) -> np.ndarray:
    # A transformer with copy=False would otherwise write into the user's bags.
    # Half precision, in which slide features often come, would overflow in its sums.
    dtype = np.float32 if instances.dtype == np.float16 else instances.dtype
    return instances.reshape(len(instances), -1).astype(dtype, order="C")
