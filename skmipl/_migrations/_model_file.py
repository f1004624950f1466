"""What model.skops of format 1 did not record."""

from skmipl._migrations import State, migration


@migration("model.skops")
def forgot_the_array_that_was_read(parts: State) -> None:
    """Leave the choice to the loader, as before."""
    parts["key"] = None
