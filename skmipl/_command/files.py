"""The files that the commands leave: the model, and tables for a spreadsheet."""

from pathlib import Path
from typing import Any

import skmipl
from skmipl._migrations import FORMAT_VERSION, upgrade
from skmipl._utils.files import naming, reporting_damage
from skmipl._utils.messages import name_items
from skmipl._utils.writing import write_whole
from skmipl.model_selection._export import comma_separated

MODEL = "model.skops"


def write_model(folder: Path, **parts: Any) -> None:
    """Store estimators and plain values."""
    import skops.io

    content = skops.io.dumps(parts | {"format": FORMAT_VERSION})
    write_whole(folder / MODEL, content)


def read_model(run: Path) -> dict[str, Any]:
    """Open what ``write_model`` stored, trusting only our own estimators."""
    import skops.io

    path = run if run.is_file() else run / MODEL
    if not path.is_file():
        raise FileNotFoundError(f"{run} holds no {MODEL}. Name the folder that skmipl fit wrote.")
    ours = {f"{getattr(skmipl, name).__module__}.{name}" for name in skmipl.__all__}
    with naming(path):
        with reporting_damage():
            types = skops.io.get_untrusted_types(file=path)
        if foreign := sorted(set(types) - ours):
            raise ValueError(
                f"it holds the {name_items('type', foreign)}, which skmipl never stores"
            )
        parts = skops.io.load(path, types)
        if not isinstance(parts, dict) or not parts.keys() >= {"format", "model"}:
            raise ValueError("it was not written by skmipl fit")
    return upgrade(parts, parts["format"], [MODEL], str(path))


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Begin with the mark by which Excel knows UTF-8, if the text needs it."""
    text = comma_separated(rows)
    write_whole(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))
