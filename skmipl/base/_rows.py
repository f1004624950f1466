"""Networks over single vectors or images."""

from typing import ClassVar

from skmipl._core.examples import REDUCTION, ROWS_OR_REDUCED_BAGS
from skmipl._training import auto
from skmipl._training.settings import Settings
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl.base._network import BaseNetworkClassifier
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._networks import Network, RowNetwork


def _normalizes(limits: Settings | auto.Problem) -> bool:
    # The statistics of a smaller batch say more about its examples than about the data.
    return min(limits.batch_size, limits.max_batch_instances) >= 8


def _decay_by_encoder(problem: auto.Problem) -> float:
    if problem.encoder == "mlp" and _normalizes(problem):
        return 1.0
    return 0.3 if problem.encoder == "linear" else 0.05


@parameters
class BaseRowClassifier(BaseNetworkClassifier):
    """Base class of networks over single vectors or images. Bags are reduced to one vector each.

    Join it with the base for a kind of label, and name an :class:`Objective` in ``_objective``.
    The network is a linear classifier on the encoder, and can be called on instances alone.
    ``stream_purify`` acts only in the methods of :mod:`skmipl.pll`, whose objectives heed it.

    Parameters
    ----------
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each example to a vector. "linear" makes the whole model linear, and "mlp" adds
        one ReLU layer, batch-normalised if ``batch_size`` is at least 8. "cnn" is a small
        strided network for images of any size, and "lenet" a slower one; both read flat vectors
        as square grey images. "auto" is "cnn" for images and "mlp" otherwise. A module is
        copied, and trained from its present weights.
    embedding_dim : int or "auto", default="auto"
        The width of that vector. "auto" is 256 for vectors and 128 for images. A linear model
        and a module of your own ignore it.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", and added to the gradient otherwise. For "adamw", "auto" is 1 for
        a batch-normalised "mlp", 0.3 for "linear", and 0.05 for any other encoder. For other
        optimisers it is 1e-4.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. It also sets the pace of the schedules, so a short
        fit is not the beginning of a long one. "auto" is 20, or up to 200 on small data, to
        take at least 1,000 steps.
    {inherited parameters}

    Other Parameters
    ----------------
    stream_purify : bool, default=False
        StreamPurify (Lv et al., NeurIPS 2024): each example trains on uniform weights until
        one candidate has been its prediction for three epochs, with a mean probability above
        0.9. ``net_.history[:, "ready_fraction"]`` shows how many have passed.
    purify_deadline : float, default=0.3
        The share of the epochs after which every example counts as ready. Uniform weights can
        keep an example from ever passing; 1 waits for it all the same.

    Examples
    --------
    >>> from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Objective
    >>> from skmipl.nn import candidate_log_loss
    >>> class SetLikelihood(Objective):
    ...     def losses(self, output, batch):
    ...         return candidate_log_loss(output.logits, batch.candidates)
    >>> class SetClassifier(BaseRowClassifier, BaseCandidateClassifier):
    ...     _objective = SetLikelihood
    >>> X, y = [[0], [1], [5], [6]], [{"a"}, {"a", "b"}, {"b", "c"}, {"c"}]
    >>> SetClassifier(max_epochs=30, random_state=0).fit(X, y).predict([[0], [6]]).tolist()
    ['a', 'c']
    """

    reduction: str | None = None
    embedding_dim: int | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int = 128
    augmentation: str | Augmentation | None = None

    _examples: ClassVar = ROWS_OR_REDUCED_BAGS
    _auto: ClassVar = {
        "embedding_dim": auto.by_kind(256, 128),
        "max_epochs": auto.epochs(20, steps=1000),
        "weight_decay": auto.decay(_decay_by_encoder),
    }
    _rules: ClassVar = {
        "reduction": REDUCTION,
        "stream_purify": rule.BOOLEAN,
        "purify_deadline": rule.PROBABILITY,
    }

    def _make_network(self, settings: Settings) -> Network:
        encoder, width = settings.make_encoder(min_layers=0, normalize=_normalizes(settings))
        return RowNetwork(encoder, width, settings.n_classes)
