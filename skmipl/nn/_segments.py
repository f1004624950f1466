"""Reductions over the bags of a packed batch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skmipl.nn._devices import send


class Segments:
    """Says which bag each row of a packed tensor belongs to, and reduces over those bags.

    Nothing is padded and no operation loops over the bags, so time and memory follow the
    number of instances.

    Parameters
    ----------
    sizes : array-like of shape (n_bags,)
        The number of rows in each bag, at least 1.
    device : torch.device or str, default="cpu"
        The device of the tensors to reduce.

    Attributes
    ----------
    sizes : ndarray of shape (n_bags,)
        The number of rows in each bag.

    Examples
    --------
    >>> import torch
    >>> from skmipl.nn import Segments
    >>> segments = Segments([2, 1])
    >>> segments.sum(torch.tensor([1.0, 2.0, 4.0]))
    tensor([3., 4.])
    >>> segments.softmax(torch.zeros(3))
    tensor([0.5000, 0.5000, 1.0000])
    """

    def __init__(
        self, sizes: Sequence[int] | np.ndarray, device: torch.device | str = "cpu"
    ) -> None:
        self.sizes, self._device = np.asarray(sizes), device

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def ids(self) -> Tensor:
        """The bag of each row, of shape ``(n_instances,)``."""
        return send(np.arange(len(self)).repeat(self.sizes), self._device)

    def spread(self, values: Tensor) -> Tensor:
        """Give every instance the value of its bag.

        Parameters
        ----------
        values : Tensor of shape (n_bags, ...)
            One row per bag.

        Returns
        -------
        Tensor of shape (n_instances, ...)
            One row per instance.
        """
        return values.index_select(0, self.ids)

    def sum(self, values: Tensor) -> Tensor:
        """Add up the rows of each bag.

        Parameters
        ----------
        values : Tensor of shape (n_instances, ...)
            One row per instance.

        Returns
        -------
        Tensor of shape (n_bags, ...)
            One row per bag.
        """
        if len(self) == 1:
            return values.sum(dim=0, keepdim=True)
        return self._zeros(values).index_add_(0, self.ids, values)

    def mean(self, values: Tensor) -> Tensor:
        """Average the rows of each bag.

        Parameters
        ----------
        values : Tensor of shape (n_instances, ...)
            One row per instance.

        Returns
        -------
        Tensor of shape (n_bags, ...)
            One row per bag.
        """
        return self.sum(values) / self._counts.view(-1, *[1] * (values.ndim - 1))

    @cached_property
    def _counts(self) -> Tensor:
        return send(self.sizes.copy(), self._device)

    def max(self, values: Tensor) -> Tensor:
        """Take the element-wise maximum of the rows of each bag.

        Parameters
        ----------
        values : Tensor of shape (n_instances, ...)
            One row per instance.

        Returns
        -------
        Tensor of shape (n_bags, ...)
            One row per bag.
        """
        ids = self.ids.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        # Starting from zeros would share the gradient with them wherever a maximum is 0.
        return self._zeros(values).fill_(-torch.inf).scatter_reduce(0, ids, values, "amax")

    def softmax(self, scores: Tensor) -> Tensor:
        """Normalise scores over the rows of each bag.

        Parameters
        ----------
        scores : Tensor of shape (n_instances, ...)
            One row per instance.

        Returns
        -------
        Tensor of shape (n_instances, ...)
            Weights that sum to 1 within each bag.
        """
        if len(self) == 1:
            return scores.softmax(dim=0)
        weights = (scores - self.spread(self.max(scores.detach()))).exp()
        return weights / self.spread(self.sum(weights))

    def pool(self, weights: Tensor, values: Tensor) -> Tensor:
        """Add up the weighted rows of each bag.

        Parameters
        ----------
        weights : Tensor of shape (n_instances, 1)
            The weight of each row.
        values : Tensor of shape (n_instances, width)
            One row per instance.

        Returns
        -------
        Tensor of shape (n_bags, width)
            One row per bag.
        """
        if len(self) > 1 and np.ptp(self.sizes) == 0:  # even bags need only a matrix product
            stacked = values.reshape(len(self), -1, values.shape[1])
            return weights.reshape(len(self), 1, -1).bmm(stacked).squeeze(1)
        return self.sum(weights * values)

    def _zeros(self, values: Tensor) -> Tensor:
        return values.new_zeros((len(self), *values.shape[1:]))
