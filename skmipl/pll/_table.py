"""What the classifiers that work on one table of distances share."""

from typing import Any, ClassVar

from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skmipl._declaration import parameters
from skmipl._validation import BOOLEAN
from skmipl.bags import Bags
from skmipl.bags._rows import as_table
from skmipl.pll._base import PartialLabelClassifier


@parameters
class TableClassifier(PartialLabelClassifier):
    """A classifier of Euclidean distances between examples. Images count as flat vectors.

    Parameters
    ----------
    standardize : bool, default=True
        Whether to centre and scale each feature by the training examples.
    {inherited parameters}
    """

    standardize: bool = True

    _keeps_sparse: ClassVar = True
    _rules: ClassVar = {"standardize": BOOLEAN}

    def _read_scaled(self, rows: Bags, reset: bool = False) -> Any:
        """Return the examples as a scaled table, sparse if the training table is."""
        table = as_table(rows)
        if reset:
            self._sparse_ = sparse.issparse(table) and self._keeps_sparse
        if self._sparse_:
            table = sparse.csr_array(table)
        elif sparse.issparse(table):
            table = table.toarray()
        if reset:
            scaler = StandardScaler(with_mean=False).fit(table) if self.standardize else None
            self._moments_ = (scaler.mean_, scaler.scale_) if scaler else ()
        if not self._moments_:
            return table
        mean, scale = self._moments_
        # Centring would fill a sparse table, and changes no distance.
        return table @ sparse.diags(1 / scale) if self._sparse_ else (table - mean) / scale
