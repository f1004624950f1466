"""What every method is built from, ours or yours."""

from importlib import import_module
from typing import TYPE_CHECKING

from skmipl._utils.declaration import parameters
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

for _base in BaseCandidateClassifier, BaseExactClassifier, BaseMultiLabelClassifier:
    _base.__module__ = __name__

if TYPE_CHECKING:
    from skmipl.base._with_torch import (
        AttentionObjective,
        BaseAttentionClassifier,
        BaseBagClassifier,
        BaseNetworkClassifier,
        BaseRowClassifier,
        Batch,
        Objective,
        Settings,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("skmipl.base._with_torch"), name)
