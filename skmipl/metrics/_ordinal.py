"""Agreement between ordered levels."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from skmipl._utils.messages import warn
from skmipl._utils.validation import check_lengths
from skmipl.exceptions import ReliabilityWarning


def intraclass_correlation(y_true: Any, y_pred: Any) -> float:
    """Compute ICC(3,1), the consistency of fixed raters. It ignores a constant offset.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true levels, as numbers.
    y_pred : array-like of shape (n_samples,) or (n_samples, n_other_raters)
        The predicted levels, or the ratings of several others.

    Returns
    -------
    float
        At most 1; higher is better. NaN, with a warning, if every rater is constant.

    References
    ----------
    P. E. Shrout and J. L. Fleiss, "Intraclass correlations: uses in assessing rater
    reliability", Psychological Bulletin 86(2), 1979.

    Examples
    --------
    >>> from skmipl.metrics import intraclass_correlation
    >>> round(intraclass_correlation([0, 1, 2, 3], [0, 2, 1, 3]), 2)
    0.8
    """
    check_lengths(y_true=y_true, y_pred=y_pred)
    ratings = check_array(np.column_stack([y_true, y_pred]), dtype=float, ensure_min_samples=2)
    if not np.ptp(ratings, axis=0).any():
        warn(
            "The intraclass correlation is undefined, as every rater is constant.",
            ReliabilityWarning,
        )
        return np.nan
    covariance, n_raters = np.cov(ratings.T), ratings.shape[1]
    # The mean covariance of two raters over their mean variance equals the ratio of mean squares.
    return float((covariance.sum() / covariance.trace() - 1) / (n_raters - 1))
