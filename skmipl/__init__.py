"""Multi-instance partial-label learning, compatible with scikit-learn."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not import torch.
_SUBPACKAGES = {
    "bags": ["Bags"],
    "base": [],
    "datasets": [],
    "metrics": [],
    "mipl": ["ELIMIPLClassifier"],
    "model_selection": [],
    "nn": [],
    "preprocessing": ["CandidateBinarizer", "InstanceTransformer"],
}

__all__ = ["Bags", "CandidateBinarizer", "ELIMIPLClassifier", "InstanceTransformer"]

if TYPE_CHECKING:
    from skmipl.bags import Bags
    from skmipl.mipl import ELIMIPLClassifier
    from skmipl.preprocessing import CandidateBinarizer, InstanceTransformer
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return _import_module(f"skmipl.{name}")
        for subpackage, names in _SUBPACKAGES.items():
            if name in names:
                return getattr(_import_module(f"skmipl.{subpackage}"), name)
        raise AttributeError(f"module 'skmipl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES, "__version__"])
