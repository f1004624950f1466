"""What the checkpoints of format 1 had decided, before the defaults that keep classes alive."""

from skmipl._migrations import State, migration


@migration("checkpoint of BaseAttentionClassifier")
def standardized_bags_seldom(state: State) -> None:
    """Standardise the bags only if the fit began so."""
    if state["fit"][1].standardize_bags == "auto":
        state["decided"]["settings"]["standardize_bags"] = "standardized_head" in state["objective"]


@migration("checkpoint of MIPLGP")
def was_quicker(state: State) -> None:
    """Keep the rate and the centres of that time."""
    estimator, decided = state["fit"][1], state.setdefault("decided", {})
    decided.setdefault("center_classes", "instances" if estimator.center_classes else False)
    if estimator.lr == "auto":
        decided["lr"] = 0.1
