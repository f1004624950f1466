"""Examples that are not bags, held as bags of one instance so that one core serves all."""

from typing import Any

import numpy as np

from skmipl.bags._bags import Bags
from skmipl.bags._layout import first_rows, member_rows


def wrap_rows(rows: Any, names: np.ndarray | None = None) -> Bags:
    """Make each row of an array or CSR matrix a bag, without copying."""
    return Bags._over(rows, np.ones(rows.shape[0], dtype=np.int64), names)


def as_table(rows: Bags) -> Any:
    """Return bags of one instance as a new 2-D table of floats, sparse if they came so."""
    matrix = rows._matrix()
    return (rows.pack().reshape(len(rows), -1) if matrix is None else matrix).astype(np.float64)


def instances_of(bags: Bags) -> Bags:
    """Make each instance a bag of its own, without copying, so that any can be looked up."""
    rows = Bags._over(bags._store, np.ones(bags.n_instances, dtype=np.int64))
    rows._starts = member_rows(bags._starts, bags._sizes)
    return rows


def pick_instances(bags: Bags, rows: np.ndarray) -> Bags:
    """Return ``instances_of(bags)[rows]``, without listing all the others."""
    firsts = first_rows(bags.sizes)
    owner = firsts.searchsorted(rows, side="right") - 1
    picked = Bags._over(bags._store, np.ones(len(rows), dtype=np.int64))
    picked._starts = bags._starts[owner] + rows - firsts[owner]
    return picked
