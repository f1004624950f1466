"""The part of each large bag that training sees for a few epochs."""

import numpy as np
from torch import nn

from skmipl._training.batches import BagDataset
from skmipl.bags._layout import highest_of_each


class WorkingSet(nn.Module):
    """Up to ``most`` instances of each bag: the chosen ones, and random others.

    It is a module so that a checkpoint keeps it.
    """

    def __init__(self, whole: BagDataset, most: int, chosen: np.ndarray, seed: int) -> None:
        super().__init__()
        self.most, self.rng = most, np.random.default_rng(seed)
        self.draw(whole, chosen)
        self.data = whole.narrowed(np.minimum(whole.sizes, most), self.ids)

    def draw(self, whole: BagDataset, chosen: np.ndarray) -> None:
        """Take the instances at these packed positions, and fill up anew."""
        keys = self.rng.random(whole.sizes.sum(), np.float32)
        keys[chosen] = 2
        self.ids = highest_of_each(keys, whole.sizes, self.most)
        self.is_chosen = keys[self.ids] == 2

    def load(self) -> None:
        """Read what was drawn, or what a checkpoint has restored."""
        if self.data.ids is not self.ids:
            self.data.look_at(self.ids)
