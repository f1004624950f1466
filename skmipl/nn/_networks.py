"""What the training core expects of a network."""

from dataclasses import dataclass

from torch import Tensor, nn

from skmipl.nn._segments import Segments


@dataclass
class Output:
    """What a network computes for a packed batch."""

    logits: Tensor  # (n_bags, n_classes)
    embedding: Tensor  # (n_bags, width)
    attention: Tensor | None = None  # (n_instances, n_heads)


class Network(nn.Module):
    """An encoder of single instances, and a classifier of bags of encoded instances.

    The two are kept apart so that a large bag can be encoded in chunks.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, instances: Tensor, segments: Segments) -> Output:
        """Classify packed bags."""
        return self.classify(self.encoder(instances), segments)

    def classify(self, features: Tensor, segments: Segments) -> Output:
        """Classify bags from features of shape (n_instances, width)."""
        raise NotImplementedError

    def instance_scores(self, features: Tensor, segments: Segments) -> Tensor:
        """Return each instance's evidence for each class, of shape (n_instances, n_classes)."""
        raise NotImplementedError
