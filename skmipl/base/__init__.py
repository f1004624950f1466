"""What every method is built from, ours or yours."""

# ruff: noqa: F403, F405
from typing import TYPE_CHECKING

from skmipl._utils.declaration import parameters
from skmipl._utils.lazy import publish_lazily
from skmipl.base._candidates import BaseCandidateClassifier
from skmipl.base._exact import BaseExactClassifier
from skmipl.base._multilabel import BaseMultiLabelClassifier

__all__ = [
    "AttentionObjective",
    "BaseAttentionClassifier",
    "BaseBagClassifier",
    "BaseCandidateClassifier",
    "BaseExactClassifier",
    "BaseMultiLabelClassifier",
    "BaseNetworkClassifier",
    "BaseRowClassifier",
    "Batch",
    "Objective",
    "Settings",
    "parameters",
]

if TYPE_CHECKING:
    from skmipl.base._with_torch import *
else:
    __getattr__, __dir__ = publish_lazily(__name__)
