"""Multi-instance partial-label learning, compatible with scikit-learn."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__version__ = "1.0.0"

# Names load on first use, so that importing the package does not import torch.
# Those that need torch are searched last.
_SUBPACKAGES = (
    "exceptions",
    "bags",
    "preprocessing",
    "bag_generators",
    "datasets",
    "metrics",
    "model_selection",
    "crowd",
    "uncertainty",
    "pll",
    "ensemble",
    "mipl",
    "mil",
    "spmll",
    "miml",
    "nn",
    "inspection",
    "slides",
    "report",
    "base",
    "testing",
)

__all__ = [
    "MIPLGP",
    "SBN",
    "SIFT",
    "AttentionMILClassifier",
    "AutoMIPLClassifier",
    "BagReducer",
    "Bags",
    "CCClassifier",
    "CDLClassifier",
    "CandidateBinarizer",
    "CandidateStackingClassifier",
    "ConformalClassifier",
    "CroSelClassifier",
    "CrowdClassifier",
    "DASMClassifier",
    "DEMIPLClassifier",
    "DPLLClassifier",
    "DSMILClassifier",
    "DawidSkene",
    "ELIMIPLClassifier",
    "FastMIPLClassifier",
    "InstanceTransformer",
    "KMeansSeg",
    "KernelRidgeClassifier",
    "LAGCClassifier",
    "LWSClassifier",
    "MIMEClassifier",
    "MIMLClassifier",
    "MIPLClassifier",
    "MIPLMAClassifier",
    "NoveltyDetector",
    "PLAGGDClassifier",
    "PLKNNClassifier",
    "PRODENClassifier",
    "PaPiClassifier",
    "Patches",
    "PiCOClassifier",
    "ProMIPLClassifier",
    "RCClassifier",
    "RGMILClassifier",
    "Row",
    "SASMClassifier",
    "SMILEClassifier",
    "SinglePositiveClassifier",
    "SoLarClassifier",
    "SummaryClassifier",
    "VALENClassifier",
]

if TYPE_CHECKING:
    from skmipl.bag_generators import SBN, SIFT, KMeansSeg, Patches, Row
    from skmipl.bags import Bags
    from skmipl.crowd import CrowdClassifier, DawidSkene
    from skmipl.ensemble import AutoMIPLClassifier, CandidateStackingClassifier, SummaryClassifier
    from skmipl.mil import AttentionMILClassifier, DSMILClassifier, RGMILClassifier
    from skmipl.miml import MIMLClassifier
    from skmipl.mipl import (
        MIPLGP,
        CDLClassifier,
        DEMIPLClassifier,
        ELIMIPLClassifier,
        FastMIPLClassifier,
        MIPLClassifier,
        MIPLMAClassifier,
        ProMIPLClassifier,
    )
    from skmipl.pll import (
        CCClassifier,
        CroSelClassifier,
        DASMClassifier,
        DPLLClassifier,
        KernelRidgeClassifier,
        LWSClassifier,
        PaPiClassifier,
        PiCOClassifier,
        PLAGGDClassifier,
        PLKNNClassifier,
        PRODENClassifier,
        RCClassifier,
        SASMClassifier,
        SoLarClassifier,
        VALENClassifier,
    )
    from skmipl.preprocessing import BagReducer, CandidateBinarizer, InstanceTransformer
    from skmipl.spmll import (
        LAGCClassifier,
        MIMEClassifier,
        SinglePositiveClassifier,
        SMILEClassifier,
    )
    from skmipl.uncertainty import ConformalClassifier, NoveltyDetector
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return _import_module(f"skmipl.{name}")
        for subpackage in _SUBPACKAGES if name in __all__ else ():
            if name in (module := _import_module(f"skmipl.{subpackage}")).__all__:
                return getattr(module, name)
        raise AttributeError(f"module 'skmipl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES, "__version__"])
