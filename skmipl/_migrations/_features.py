"""What format 1 did not record about bags and their files."""

from skmipl._migrations import State, migration


@migration("Estimator")
def knew_no_key(state: State) -> None:
    """Accept any array of the files, as then."""
    if "_origin_" in state:
        state.setdefault("_key_", None)


@migration("Bags")
def had_no_ids(state: State) -> None:
    """Leave the bags unnamed. Their files count as listed now."""
    state.setdefault("regions", [])
    state.update(ids=None, source=None, prepared=(None, None))
