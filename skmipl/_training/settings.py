"""The shared parameters of one fit, typed and frozen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from torch import nn

from skmipl._training.optimizers import OptimizerFactory
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._encoders import MixedPrecision, make_encoder


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters that all networks share, with each "auto" decided for one fit.

    A fit makes these, and hands them to ``_make_network`` and to its :class:`Objective`. Each
    parameter of :class:`BaseNetworkClassifier` that shapes the training is an attribute. An
    estimator that lacks an optional one gets the default here.

    Attributes
    ----------
    shape : tuple of int
        The shape of an instance as the encoder sees it.
    n_classes : int
        The number of classes.
    warm : bool
        Whether the network goes on from an earlier fit.
    seed : int
        A seed for whatever draws without torch.
    parameters : mapping
        All parameters by name, those of the method included.

    Examples
    --------
    >>> from skmipl import CCClassifier
    >>> model = CCClassifier(max_epochs=1).fit([[0.0], [1.0]], ["a", "b"])
    >>> settings = model.net_.criterion_.settings
    >>> settings.encoder, settings.shape, settings.n_classes
    ('mlp', (1,), 2)
    """

    shape: tuple[int, ...]
    n_classes: int
    parameters: Mapping[str, Any]
    warm: bool
    seed: int

    encoder: str | nn.Module
    embedding_dim: int
    dropout: float
    standardize: bool | str
    augmentation: str | Augmentation | None
    max_epochs: int
    batch_size: int
    max_batch_instances: int
    optimizer: str | OptimizerFactory
    lr: float
    lr_schedule: str
    weight_decay: float
    early_stopping: bool
    n_iter_no_change: int
    callbacks: Sequence[Any] | None
    mixed_precision: bool
    verbose: int

    strong_augmentation: str | Augmentation | None = None
    warmup_fraction: float | None = None
    init: str = "uniform"
    instance_dropout: float = 0.0
    max_bag_instances: int | None = None

    @classmethod
    def _of(cls, parameters: Mapping[str, Any], **of_fit: Any) -> Self:
        given = {**parameters, "parameters": parameters, "seed": 0, "warm": False, **of_fit}
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    def make_encoder(self, **options: Any) -> tuple[nn.Module, int]:
        """Build a fresh encoder.

        Parameters
        ----------
        **options : dict
            Changes to a built-in fully connected encoder: ``min_layers``, the layers of "linear",
            to which "mlp" adds one; ``hidden``, the widths of further layers; ``normalize``, for
            batch normalisation; and ``smooth``, for GELU.

        Returns
        -------
        encoder : torch.nn.Module
            Maps instances of shape ``(n, *shape)`` to features of shape ``(n, width)``.
        width : int
            The number of those features.
        """
        sizes = self.shape, self.embedding_dim
        encoder, width = make_encoder(self.encoder, *sizes, self.dropout, **options)
        return (MixedPrecision(encoder) if self.mixed_precision else encoder), width
