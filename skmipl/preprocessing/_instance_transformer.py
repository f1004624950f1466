"""Apply a scikit-learn transformer to the instances of bags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skmipl._estimator import BagEstimator
from skmipl._validation import Rule
from skmipl.bags._bags import Bags, check_finite


class InstanceTransformer(TransformerMixin, BagEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Apply a scikit-learn transformer to every instance, keeping the bags.

    The transformer is fitted on the instances of all training bags, without labels.

    Parameters
    ----------
    transformer : transformer
        Any unsupervised scikit-learn transformer or pipeline. Images reach it as flat
        vectors, and get their shape back if it maps each pixel to the same pixel, as a
        scaler does.

    Attributes
    ----------
    transformer_ : transformer
        The fitted copy of ``transformer``.
    n_features_in_ : int
        The number of values in one instance.
    instance_shape_ : tuple of int
        The shape of one instance.
    feature_names_in_ : ndarray of shape (n_features_in_,)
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
        "transformer": Rule(
            "a transformer object, such as StandardScaler()",
            lambda v: not isinstance(v, type) and hasattr(v, "fit") and hasattr(v, "transform"),
        )
    }

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on all instances.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : object
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        with self._fitting():
            bags = Bags(X)
            self._check_instances(bags, reset=True)
            with _naming_bags(bags):
                self.transformer_ = clone(self.transformer).fit(_flat_copy(bags.pack()))
        return self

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
        self._check_instances(bags, reset=False)
        keeps_images = len(self.instance_shape_) > 1 and self._keeps_features()

        def transform_chunk(chunk: np.ndarray) -> Any:
            result = self.transformer_.transform(_flat_copy(chunk))
            fits = keeps_images and result.shape == (len(chunk), self.n_features_in_)
            return np.asarray(result).reshape(chunk.shape) if fits else result

        with _naming_bags(bags):
            return bags.map(transform_chunk)

    def _keeps_features(self) -> bool:
        names = [f"x{index}" for index in range(self.n_features_in_)]
        try:
            return list(self.transformer_.get_feature_names_out(names)) == names
        except AttributeError:  # it cannot say, as a FunctionTransformer: go by the width
            return True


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
    return instances.reshape(len(instances), -1).copy()
