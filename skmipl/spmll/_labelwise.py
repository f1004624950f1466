"""What LAGC and MIME share: an embedding for each label, and their papers' data sets."""

from typing import Any, ClassVar

from torch import nn

from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import Settings, parameters
from skmipl.nn._encoders import MixedPrecision, make_backbone
from skmipl.nn._label_queries import LabelQueries
from skmipl.nn._labelwise import LabelwiseNetwork
from skmipl.spmll._base import SinglePositiveBase

IMAGE_SETS = "VOC", "COCO", "NUS", "CUB"


def _gives_a_map(problem: auto.Problem) -> bool:
    """Leave out the built-in encoders, which see too little of an image for queries to find."""
    is_own = isinstance(problem.encoder, nn.Module) and problem.images
    return is_own and make_backbone(problem.encoder, problem.shape) is not None


@parameters
class LabelwiseClassifier(SinglePositiveBase):
    """A single-positive classifier in which each label has its own embedding of an example.

    Parameters
    ----------
    head : {"auto", "queries", "layer"}, default="auto"
        "queries" is the head of the papers: one layer of self-attention over the encoder's feature
        map, and two in which a learned query for each label attends to it. A module of your own
        must give ``(n, channels, height, width)`` or ``(n, n_tokens, channels)``. "layer" is one
        layer on the encoder's vector. "auto" takes the queries if your module gives a map.
    query_dim : int, default=64
        The width of the queries and of what they find, a multiple of 4.
    label_dim : int, default=16
        The width of each label's embedding under "layer".
    backbone_lr_factor : float, default=1.0
        The learning rate of the encoder beneath the queries, relative to ``lr``.
    {inherited parameters}
    """

    head: str = "auto"
    query_dim: int = 64
    label_dim: int = 16
    backbone_lr_factor: float = 1.0

    _bottleneck: ClassVar = False
    _auto: ClassVar = {"head": lambda problem: "queries" if _gives_a_map(problem) else "layer"}
    _rules: ClassVar = {
        "head": rule.one_of("queries", "layer"),
        "query_dim": rule.Rule(
            "a multiple of 4", lambda v: rule.POSITIVE_INT.allows(v) and v % 4 == 0
        ),
        "label_dim": rule.POSITIVE_INT,
        "backbone_lr_factor": rule.NON_NEGATIVE,
    }

    def _make_network(self, settings: Settings) -> LabelwiseNetwork:
        n_labels = settings.n_classes
        if not has_queries(settings):
            encoder, width = settings.make_encoder(min_layers=0)
            return LabelwiseNetwork(encoder, width, n_labels, self.label_dim, self._bottleneck)
        if (backbone := make_backbone(settings.encoder, settings.shape)) is None:
            settings.make_encoder(min_layers=0)  # which explains a module that fails
            raise ValueError(
                "head='queries' needs images, and an encoder that gives a feature map or tokens."
            )
        queries = LabelQueries(backbone[1], self.query_dim, n_labels, settings.dropout)
        encoder = (MixedPrecision if settings.mixed_precision else nn.Sequential)(
            backbone[0], queries
        )
        return LabelwiseNetwork(encoder, None, n_labels, self.query_dim, self._bottleneck)


def has_queries(settings: Settings) -> bool:
    """Tell which head a fit has."""
    return settings.parameters["head"] == "queries"


def backbone_rate(objective: Any) -> dict[str, float]:
    """Return the factor on the learning rate of the backbone, by the pattern of its names."""
    factor = objective.estimator.backbone_lr_factor
    return {"encoder.0.*": factor} if has_queries(objective.settings) and factor != 1 else {}
