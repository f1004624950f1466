"""Stored networks, from before some of their parameters and attributes existed."""

from skmipl._migrations import State, migration


@migration("MIPLClassifier")
def had_no_rare_evidence(state: State) -> None:
    """Give the first networks the only pooling that there was."""
    if "_weights" in state:
        state.setdefault("rare_evidence_", False)
