"""Classifiers of vectors, images or reduced bags whose labels are candidate sets."""

# ruff: noqa: F403, F405
from typing import TYPE_CHECKING

from skmipl._utils.lazy import publish_lazily
from skmipl.pll._kernel_ridge import KernelRidgeClassifier
from skmipl.pll._plaggd import PLAGGDClassifier
from skmipl.pll._plknn import PLKNNClassifier

__all__ = [
    "CCClassifier",
    "CroSelClassifier",
    "DASMClassifier",
    "DPLLClassifier",
    "KernelRidgeClassifier",
    "LWSClassifier",
    "PLAGGDClassifier",
    "PLKNNClassifier",
    "PRODENClassifier",
    "PaPiClassifier",
    "PiCOClassifier",
    "RCClassifier",
    "SASMClassifier",
    "SoLarClassifier",
    "VALENClassifier",
]

if TYPE_CHECKING:
    from skmipl.pll._with_torch import *
else:
    __getattr__, __dir__ = publish_lazily(__name__)
