"""The public way into the training loop."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from skmipl._declaration import parameters
from skmipl._training.batches import Batch
from skmipl.mipl._base import AttentionClassifier, MomentumObjective
from skmipl.nn._losses import restrict
from skmipl.nn._networks import Output


class _Delegate(MomentumObjective):
    estimator: Any

    def losses(self, output: Output, batch: Batch) -> Tensor:
        losses = self.estimator._losses(output.logits, batch.candidates, self.weights(batch))
        self._check("_losses", losses, (len(batch),))
        return losses

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        targets = self.estimator._targets(logits, batch.candidates)
        self._check("_targets", targets, tuple(logits.shape))
        self.move_weights(batch, targets)

    def _check(self, method: str, result: Any, shape: tuple[int, ...]) -> None:
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if found != shape:
            raise ValueError(
                f"{type(self.estimator).__name__}.{method} must return a tensor with a row for "
                f"each bag, here of shape {shape}; got {found}."
            )


@parameters
class BaseAttentionClassifier(AttentionClassifier):
    """Base class of MIPL methods that pool by attention, and differ in their loss.

    A subclass gets the encoders, batches, label weights, checkpoints and storage of
    :class:`~skmipl.mipl.ELIMIPLClassifier`. It implements the first of these methods, and may
    replace the others. Their tensors have the shape ``(n_bags, n_classes)``.

    ``_losses(logits, candidates, label_weights)``
        Returns the loss of each bag. ``candidates`` is boolean.
    ``_targets(logits, candidates)``
        Returns what the label weights move towards after a step. By default, the probabilities
        restricted to the candidates.
    ``_make_pooling(settings, width)``
        Returns a torch module that maps scores of shape ``(n_instances, 1)`` and their
        :class:`~skmipl.nn.Segments` to weights that sum to 1 in each bag. ``settings`` has the
        parameters as attributes, and ``width`` is that of the encoder.

    Parameters
    ----------
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl.base import BaseAttentionClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.nn import candidate_log_loss
    >>> class SetLikelihood(BaseAttentionClassifier):
    ...     def _losses(self, logits, candidates, label_weights):
    ...         return candidate_log_loss(logits, candidates)
    >>> bags = make_mipl_bags(random_state=0)
    >>> model = SetLikelihood(max_epochs=20, random_state=0).fit(bags.data, bags.candidates)
    >>> model.score(bags.data, bags.target) > 0.9
    True
    """

    _objective = _Delegate

    @abstractmethod
    def _losses(self, logits: Tensor, candidates: Tensor, label_weights: Tensor) -> Tensor: ...

    def _targets(self, logits: Tensor, candidates: Tensor) -> Tensor:
        return restrict(logits, candidates)

    def _start_objective(self, objective: Any, *others: Any) -> None:
        objective.estimator = self
        super()._start_objective(objective, *others)


BaseAttentionClassifier.__module__ = "skmipl.base"
