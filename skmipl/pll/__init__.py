"""Classifiers of vectors, images or reduced bags whose labels are candidate sets."""

from skmipl._utils.declaration import publish
from skmipl.pll._cc import CCClassifier
from skmipl.pll._crosel import CroSelClassifier
from skmipl.pll._dasm import DASMClassifier, SASMClassifier
from skmipl.pll._dpll import DPLLClassifier
from skmipl.pll._kernel_ridge import KernelRidgeClassifier
from skmipl.pll._lws import LWSClassifier
from skmipl.pll._papi import PaPiClassifier
from skmipl.pll._pico import PiCOClassifier
from skmipl.pll._plaggd import PLAGGDClassifier
from skmipl.pll._plknn import PLKNNClassifier
from skmipl.pll._proden import PRODENClassifier
from skmipl.pll._rc import RCClassifier
from skmipl.pll._solar import SoLarClassifier
from skmipl.pll._valen import VALENClassifier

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

publish(__name__)
