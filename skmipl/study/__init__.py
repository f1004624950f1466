"""A whole study in three calls, which are the commands fit, predict and evaluate."""

from skmipl.study._evaluate import evaluate
from skmipl.study._fit import fit
from skmipl.study._model_file import load_model
from skmipl.study._predict import predict

__all__ = ["evaluate", "fit", "load_model", "predict"]
