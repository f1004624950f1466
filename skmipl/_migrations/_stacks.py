"""Stacks of format 1 knew nothing of how their labels arose, and the default took only bags."""

from skmipl._migrations import State, migration


@migration("Stack")
def no_label_process(state: State) -> None:
    """Leave it empty, since it cannot be found without the labels."""
    if "weights_" in state:
        state["label_process_"] = None


@migration("AutoMIPLClassifier")
def one_level(state: State) -> None:
    """Keep the blend calibrated by its weights alone, and the five folds that there always were."""
    state["cv"] = 5
    if "weights_" in state:
        state.update(_levels_=None, _kind_="bags")
