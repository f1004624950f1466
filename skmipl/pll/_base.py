"""What every partial-label classifier takes as X: vectors, images, or bags to reduce."""

from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

from skmipl._candidate_classifier import BaseCandidateClassifier
from skmipl._declaration import parameters
from skmipl._row_estimator import RowEstimator, kind_of
from skmipl._rules import NONE, one_of
from skmipl.bags._bags import Bags
from skmipl.bags._rows import REDUCTIONS, reduce_bags, wrap_rows


@parameters
class PartialLabelClassifier(RowEstimator, BaseCandidateClassifier):
    """A classifier of single vectors or images, which reach ``_fit`` as bags of one instance.

    Parameters
    ----------
    reduction : {"mean", "maxmin"}, default=None
        How to summarise a bag, when the examples are bags; by default its mean. A stacked 3-D
        array could also hold grey images, so it is read as bags only if this is given.
    {inherited parameters}
    """

    reduction: str | None = None

    _rules: ClassVar = {"reduction": one_of(*REDUCTIONS) | NONE}

    def _read_examples(self, X: Any, reset: bool = False) -> Bags:
        if not reset:
            check_is_fitted(self)
        kind = kind_of(X)
        if getattr(X, "ndim", None) == 3 and kind == "bags" and reset and self.reduction is None:
            raise ValueError(
                f"X has shape {tuple(X.shape)}, which could be bags or grey images. For bags, set "
                "reduction='mean' or 'maxmin'. For images, add the channel axis with X[:, None]."
            )
        self._check_kind(kind, reset)
        if reset:
            self._reduction_ = self.reduction or "mean"
        if kind == "bags":
            return wrap_rows(reduce_bags(super()._read_examples(X, reset), self._reduction_))
        return self._read_rows(X, kind, reset)
