"""What is needed to add a method from outside the package."""

from typing import TYPE_CHECKING

from skmipl._candidate_classifier import BaseCandidateClassifier
from skmipl._declaration import parameters

__all__ = ["BaseAttentionClassifier", "BaseCandidateClassifier", "parameters"]

BaseCandidateClassifier.__module__ = __name__

if TYPE_CHECKING:
    from skmipl.mipl._extension import BaseAttentionClassifier
else:

    def __getattr__(name: str) -> object:
        if name != "BaseAttentionClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from skmipl.mipl._extension import BaseAttentionClassifier  # imports torch

        return BaseAttentionClassifier
