"""From a bag to one vector."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator, fitting
from skmipl._core.examples import BAGS, check_instances
from skmipl._utils.rules import check_parameters, one_of
from skmipl._utils.validation import check_order
from skmipl.bags._bags import Bags
from skmipl.bags._summaries import REDUCTIONS, reduce_bags


class BagReducer(TransformerMixin, Estimator):
    """Summarise each bag in one vector, for any estimator that takes a table.

    Parameters
    ----------
    reduction : {"mean", "maxmin", "meanstd"}, default="mean"
        The mean of each feature, all maxima followed by all minima, or all means followed by
        all standard deviations. A bag of images gives an image, with twice the channels for the
        last two.

    Attributes
    ----------
    n_features_in_ : int
        The number of values in one instance.
    instance_shape_ : tuple of int
        The shape of one instance.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if the bags were DataFrames.

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Multi-instance partial-label learning: towards
    exploiting dual inexact supervision", Science China Information Sciences, 2024.

    Examples
    --------
    >>> from skmipl import BagReducer
    >>> BagReducer("maxmin").fit_transform([[[1, 5], [3, 4]], [[2, 2]]])
    array([[3., 5., 1., 4.],
           [2., 2., 2., 2.]])
    """

    _rules: ClassVar = {"reduction": one_of(*REDUCTIONS)}

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the shape of the instances.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : object
            Only checked to be in the order of X, if both name their rows.

        Returns
        -------
        self
            The fitted transformer.
        """
        with fitting(self):
            check_order(X=X, y=y)  # the next step of a pipeline no longer can
            check_instances(self, Bags(X), reset=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Reduce each bag.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags. A missing value makes that feature of its bag NaN.

        Returns
        -------
        ndarray of shape (n_bags, n_features) or (n_bags, 2 * n_features)
            One row per bag, dense even if the bags are sparse.
        """
        check_is_fitted(self)
        check_parameters(self)
        bags = Bags(X)
        check_instances(self, bags, reset=False)
        reduced = reduce_bags(bags, self.reduction)
        return reduced.toarray() if sparse.issparse(reduced) else reduced

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the result, as in ``max_x0``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the instances' features. By default those seen in ``fit``, or
            ``x0``, ``x1`` and so on.

        Returns
        -------
        ndarray of str
            One name per column.
        """
        check_is_fitted(self)
        if input_features is None:
            numbered = [f"x{index}" for index in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", numbered)
        statistics = REDUCTIONS[self.reduction]
        return np.array(
            [f"{s}_{name}" for s in statistics for name in input_features], dtype=object
        )

    def __sklearn_tags__(self) -> Tags:
        return BAGS.describe(super().__sklearn_tags__())
