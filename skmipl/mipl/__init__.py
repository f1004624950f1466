"""Classifiers of bags whose labels are candidate sets."""

from skmipl._evidence.classifier import MIPLClassifier
from skmipl._utils.declaration import publish
from skmipl.mipl._cdl import CDLClassifier
from skmipl.mipl._demipl import DEMIPLClassifier
from skmipl.mipl._elimipl import ELIMIPLClassifier
from skmipl.mipl._fastmipl import FastMIPLClassifier
from skmipl.mipl._miplgp import MIPLGP
from skmipl.mipl._miplma import MIPLMAClassifier
from skmipl.mipl._promipl import ProMIPLClassifier

__all__ = [
    "MIPLGP",
    "CDLClassifier",
    "DEMIPLClassifier",
    "ELIMIPLClassifier",
    "FastMIPLClassifier",
    "MIPLClassifier",
    "MIPLMAClassifier",
    "ProMIPLClassifier",
]

publish(__name__)
