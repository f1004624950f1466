"""The classifiers that import torch, and so load on first use."""

from skmipl.pll._cc import CCClassifier
from skmipl.pll._crosel import CroSelClassifier
from skmipl.pll._dasm import DASMClassifier, SASMClassifier
from skmipl.pll._dpll import DPLLClassifier
from skmipl.pll._lws import LWSClassifier
from skmipl.pll._papi import PaPiClassifier
from skmipl.pll._pico import PiCOClassifier
from skmipl.pll._proden import PRODENClassifier
from skmipl.pll._rc import RCClassifier
from skmipl.pll._solar import SoLarClassifier
from skmipl.pll._valen import VALENClassifier

__all__ = [
    "CCClassifier",
    "CroSelClassifier",
    "DASMClassifier",
    "DPLLClassifier",
    "LWSClassifier",
    "PRODENClassifier",
    "PaPiClassifier",
    "PiCOClassifier",
    "RCClassifier",
    "SASMClassifier",
    "SoLarClassifier",
    "VALENClassifier",
]
