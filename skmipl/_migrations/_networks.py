"""Stored networks, from before some of their parameters and attributes existed."""

import numpy as np

from skmipl._migrations import State, migration


@migration("MIPLClassifier")
def had_no_rare_evidence(state: State) -> None:
    """Give the first networks the only pooling that there was."""
    if "_weights" in state:
        state.setdefault("rare_evidence_", False)


@migration("MIPLGP")
def was_not_centred(state: State) -> None:
    """Leave the classes of the first Gaussian processes as they were."""
    if "classes_" in state:
        state.setdefault("_centres_", np.zeros(len(state["classes_"])))


@migration("LabelwiseClassifier")
def had_no_queries(state: State) -> None:
    """Give the first fits the only head that there was."""
    if "_settings_" in state:
        state["_settings_"] = {"head": "layer"} | state["_settings_"]
