"""Transformers of bags and of candidate labels."""

from skmipl._utils.declaration import publish
from skmipl.preprocessing._annotations import aggregate_annotations
from skmipl.preprocessing._bag_reducer import BagReducer
from skmipl.preprocessing._candidate_binarizer import CandidateBinarizer
from skmipl.preprocessing._instance_transformer import InstanceTransformer

__all__ = ["BagReducer", "CandidateBinarizer", "InstanceTransformer", "aggregate_annotations"]

publish(__name__)
