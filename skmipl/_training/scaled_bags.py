"""Scaled instances on the host, for the stages that come before any network. It needs no torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, Self

import numpy as np

from skmipl._training.scaling import Scaling
from skmipl.bags import Bags
from skmipl.bags._layout import batch_slices, chunk_size, first_rows, highest_of_each
from skmipl.bags._rows import pick_instances


@dataclass(frozen=True)
class ScaledBags:
    """Bags whose scaled instances can be read as flat rows, by their packed positions."""

    sizes: np.ndarray
    width: int
    read: Callable[[np.ndarray], np.ndarray]
    prepared: dict[str, Any] = field(default_factory=dict)  # by ``once``, for these or more bags
    rows: Any = field(default_factory=lambda: slice(None))  # which of those bags these are

    @classmethod
    def of(cls, bags: Bags, scaling: Scaling) -> Self:
        """Scale the instances as they are read."""

        def read(rows: np.ndarray) -> np.ndarray:
            return scaling.apply(pick_instances(bags, rows).pack()).reshape(len(rows), -1)

        shares = bags._prepared is not None and bags._prepared["scaling"].mean is scaling.mean
        shared: Any = (bags._prepared, bags._prepared_rows) if shares else ()
        return cls(bags.sizes, prod(scaling.shape), read, *shared)

    def once(self, name: str, prepare: Callable[[], list[Any]]) -> list[Any]:
        """Return tables with a row for each bag, which need no labels and so serve every fold."""
        if name in self.prepared:
            return [table[self.rows] for table in self.prepared[name]]
        tables = prepare()
        if isinstance(self.rows, slice):
            self.prepared[name] = tables
        return tables

    def thinned(self, most: int, rng: np.random.Generator) -> "ScaledBags":
        """Return the bags with a random ``most`` instances each, or all that they have."""
        if self.sizes.max() <= most:
            return self
        ids = highest_of_each(rng.random(self.sizes.sum(), np.float32), self.sizes, most)
        return ScaledBags(np.minimum(self.sizes, most), self.width, lambda r: self.read(ids[r]))

    def sample(self, n_instances: int, rng: np.random.Generator) -> np.ndarray:
        """Return random instances, and fewer if they are wide."""
        n_instances = min(n_instances, max(2**23 // self.width, 256), self.sizes.sum())
        return self.read(np.sort(rng.choice(self.sizes.sum(), n_instances, replace=False)))

    def runs(self, max_instances: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the instances of runs of whole bags in order, with their sizes."""
        starts = first_rows(self.sizes)
        for run in batch_slices(self.sizes, min(max_instances, chunk_size((self.width,)))):
            sizes = self.sizes[run]
            yield self.read(starts[run.start] + np.arange(sizes.sum())), sizes
