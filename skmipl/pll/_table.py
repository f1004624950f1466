"""What the classifiers that work on one table of distances share."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skmipl._core.examples import REDUCTION, ROWS_OR_REDUCED_BAGS
from skmipl._utils.messages import name_items
from skmipl._utils.rules import BOOLEAN
from skmipl.bags import Bags
from skmipl.bags._rows import as_table
from skmipl.base import BaseCandidateClassifier, parameters


@parameters
class TableClassifier(BaseCandidateClassifier):
    """A classifier of Euclidean distances between examples. Images count as flat vectors.

    Parameters
    ----------
    standardize : bool, default=True
        Whether to centre and scale each feature by the training examples.
    {inherited parameters}
    """

    standardize: bool = True
    reduction: str | None = None

    _examples: ClassVar = ROWS_OR_REDUCED_BAGS
    _keeps_sparse: ClassVar = True
    _rules: ClassVar = {"reduction": REDUCTION, "standardize": BOOLEAN}

    def _read_scaled(self, rows: Bags, reset: bool = False) -> Any:
        """Return the examples centred and perhaps scaled, sparse if the training table is."""
        table = as_table(rows)
        if reset:
            self._sparse_ = sparse.issparse(table) and self._keeps_sparse
        if self._sparse_:
            table = sparse.csr_array(table)
        elif sparse.issparse(table):
            table = table.toarray()
        if len(huge := np.flatnonzero((abs(table) > 1e100).sum(axis=1))):
            raise ValueError(
                f"X has values too large for distances in {name_items('example', huge)}."
            )
        if reset:
            self._moments_ = self._measure(table)
        offset, scale = self._moments_
        if not self._sparse_:
            return (table - offset) / scale
        offsets = sparse.csr_array(np.ones((table.shape[0], 1))) @ sparse.csr_array(offset[None])
        return (table - offsets) @ sparse.diags(1 / scale)

    def _measure(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        scaler = StandardScaler(with_mean=False).fit(table)
        # Centring changes no distance, but keeps a large offset from swamping it. In a sparse
        # table only the full columns can have one, and centring the others would fill them.
        centred = (table != 0).sum(axis=0) > table.shape[0] / 2 if self._sparse_ else True
        return scaler.mean_ * centred, scaler.scale_ if self.standardize else np.ones(
            table.shape[1]
        )
