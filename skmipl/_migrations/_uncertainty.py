"""Novelty detectors and prediction sets of format 1."""

import numpy as np

from skmipl._migrations import State, migration


@migration("NoveltyDetector")
def take_examples_for_prototypes(state: State) -> None:
    """Each point was one training example, and so has no error."""
    if chart := state.get("_chart_"):
        chart["errors"] = np.zeros(len(chart["points"]))
        state["_sample_"].pop("groups")


@migration("ConformalClassifier")
def give_each_class_the_one_threshold(state: State) -> None:
    """Keep the level that held on average only."""
    state["per_class"] = False
    if "threshold_" in state:
        state["threshold_"] = np.full(len(state["classes_"]), state["threshold_"])
