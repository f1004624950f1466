"""Stored bag generators."""

from skmipl._migrations import State, migration


@migration("Patches")
def keep_the_features(state: State) -> None:
    """Give the next step the features that it was trained on: no card's, and in full precision."""
    if state["encoder"] is not None:
        state["recipe"] = "stated" if state.get("recipe") == "own" else "generic"
        state["mixed_precision"] = False
    state.setdefault("recipe", "own")
