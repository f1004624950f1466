"""Which class a label or the name of a column stands for."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from skmipl._labels.text import clean_text
from skmipl._utils.messages import name_items


def find_columns(labels: Iterable[Any], classes: np.ndarray) -> np.ndarray:
    """Return the position of each label among the classes, or -1. The exact spelling wins."""
    exact = {label: column for column, label in enumerate(classes.tolist())}
    cleaned = {_cleaned(label): column for label, column in exact.items()}
    found = [exact.get(label, cleaned.get(_cleaned(label), -1)) for label in labels]
    return np.array(found, dtype=np.intp)


def merge_spellings(labels: np.ndarray) -> np.ndarray:
    """Return the sorted classes among distinct labels. A label with one spelling keeps it."""
    if labels.dtype.kind != "U":
        return labels
    kept: dict[str, str] = {}
    for label in labels.tolist():
        if (text := clean_text(label)) not in kept or label == text:
            kept[text] = label
    return np.array(sorted(kept.values()))


def is_numbering(names: Sequence[Any] | np.ndarray) -> bool:
    """Tell whether names are 0, 1, 2 and so on, as columns without names are called."""
    return list(names) == list(range(len(names)))


def is_renumbering(names: Sequence[Any], classes: np.ndarray) -> bool:
    """Tell whether two sets of numbers partly overlap, and one may only count the other."""
    shared = len(set(names) & set(classes.tolist()))
    return 0 < shared < len(names) == len(classes) and (
        is_numbering(names) or is_numbering(classes)
    )


def read_header(header: Iterable[Any], classes: np.ndarray) -> list[Any] | None:
    """Return the labels that a table's columns name, or None if it only numbers them."""
    names = list(header)
    if is_numbering(names):
        return None
    if (find_columns(names, classes) >= 0).all():
        return names
    if names == [f"column_{number}" for number in range(len(names))]:  # as polars numbers them
        return None
    spelt = {str(label): label for label in classes.tolist()}  # a saved header is text
    return [spelt[str(name)] for name in names] if spelt.keys() >= set(map(str, names)) else names


def read_score_header(header: Iterable[Any], classes: np.ndarray) -> list[Any] | None:
    """Read a header that may put the same words round every class, as "P(cat)" and "P(dog)" do.

    The classes may carry such words too, as ``get_dummies`` writes "label_cat" and "label_dog".
    """
    names = read_header(header, classes)
    if names is None or len(names) != len(classes) or (find_columns(names, classes) >= 0).all():
        return names
    if meant := _within(names, classes.tolist()):
        return meant
    if inner := _within(classes.tolist(), names):
        return [classes.tolist()[inner.index(name)] for name in names]
    return names


def _within(names: list[Any], labels: list[Any]) -> list[Any] | None:
    """Return the label in each name, if all put the same words round one."""
    first, *_ = texts = [clean_text(str(name)).casefold() for name in names]
    spelt = {clean_text(str(label)).casefold(): label for label in labels}
    for place in (found for text in spelt for found in re.finditer(re.escape(text), first)):
        meant = {first[: place.start()] + t + first[place.end() :]: c for t, c in spelt.items()}
        if sorted(meant) == sorted(texts):
            return [meant[text] for text in texts]
    return None


def pairs_by_name(names: Sequence[Any], classes: np.ndarray, what: str) -> bool:
    """Tell whether named columns are matched to the classes by name, or renamed by them."""
    columns = find_columns(names, classes)
    shared = columns >= 0
    if not shared.any() or len(names) != len(classes):
        return bool(shared.any())
    if shared.all():
        return True
    if is_renumbering(names, classes):
        return False
    # Numbers are often renumbered, and one word respelt; but nobody gives a class another's word.
    if classes.dtype.kind == "U" and (columns != np.arange(len(names)))[shared].any():
        return True
    refuse_pairing_by_position(names, classes, what)


def refuse_pairing_by_position(names: Sequence[Any], classes: Any, what: str) -> NoReturn:
    """Refuse columns that may be other classes, or the same under other names."""
    pairs = zip(names, np.asarray(classes).tolist(), strict=True)
    old, new = zip(*((name, label) for name, label in pairs if name != label), strict=True)
    raise ValueError(
        f"{what} has the {name_items('column', old)} in the place of the "
        f"{name_items('class', new)}. To pair them by position, pass np.asarray({what}). "
        "Otherwise give all data the same classes."
    )


def _cleaned(label: Any) -> Any:
    return clean_text(label) if isinstance(label, str) else label
