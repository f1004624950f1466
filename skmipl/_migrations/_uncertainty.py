"""Novelty detectors and prediction sets of format 1."""

import numpy as np

from skmipl._migrations import State, migration


@migration("NoveltyDetector")
def take_examples_for_prototypes(state: State) -> None:
    """Each point was one training example, and so has no error."""
    if chart := state.get("_chart_"):
        chart["errors"] = np.zeros(len(chart["points"]))
        state["_sample_"].pop("groups")
