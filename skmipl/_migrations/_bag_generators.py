"""Stored bag generators."""

from skmipl._migrations import State, migration


@migration("Patches")
def keep_the_generic_features(state: State) -> None:
    """Before there was a choice, the next step was trained on the generic features."""
    state.setdefault("recipe", "own" if state["encoder"] is None else "generic")
