"""The public bases that import torch, and so load on first use."""

from skmipl._training.batches import Batch
from skmipl._training.objective import Objective
from skmipl._training.settings import Settings
from skmipl.base._attention import AttentionObjective, BaseAttentionClassifier
from skmipl.base._bags import BaseBagClassifier
from skmipl.base._network import BaseNetworkClassifier
from skmipl.base._rows import BaseRowClassifier

__all__ = [
    "AttentionObjective",
    "BaseAttentionClassifier",
    "BaseBagClassifier",
    "BaseNetworkClassifier",
    "BaseRowClassifier",
    "Batch",
    "Objective",
    "Settings",
]
