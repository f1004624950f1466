"""Pictures of what a model has learned, in the style of scikit-learn's displays."""

from skmipl._utils.declaration import publish
from skmipl._utils.unwrap import unwrap
from skmipl.inspection._abstention import AbstentionDisplay
from skmipl.inspection._annotators import AnnotatorDisplay
from skmipl.inspection._cooccurrence import CooccurrenceDisplay
from skmipl.inspection._embedding import EmbeddingDisplay
from skmipl.inspection._evidence import EvidenceDisplay
from skmipl.inspection._label_probability import LabelProbabilityDisplay
from skmipl.inspection._label_process import LabelProcessDisplay
from skmipl.inspection._label_weights import LabelWeightsDisplay
from skmipl.inspection._reliability import ReliabilityDisplay

__all__ = [
    "AbstentionDisplay",
    "AnnotatorDisplay",
    "CooccurrenceDisplay",
    "EmbeddingDisplay",
    "EvidenceDisplay",
    "LabelProbabilityDisplay",
    "LabelProcessDisplay",
    "LabelWeightsDisplay",
    "ReliabilityDisplay",
    "unwrap",
]

publish(__name__)
