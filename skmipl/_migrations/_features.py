"""Format 1 did not record which array of its files an estimator was fitted on."""

from skmipl._migrations import State, migration


@migration("Estimator")
def _no_key(state: State) -> None:
    if "_origin_" in state:
        state.setdefault("_key_", None)
