"""From the text in cells to candidate sets."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmipl._labels.doubts import warn_of_doubtful_classes, warn_of_doubtful_texts
from skmipl._labels.parsing import check_classes, parse_labels
from skmipl._labels.text import clean_text, find_look_alikes, find_placeholders, split_cell
from skmipl._utils.messages import name_items
from skmipl.datasets._tables.sheet import JOINER, Sheet, as_text

_TICKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0*)?")

# The distinct candidate sets as a matrix, which of them each row has, and the classes.
Sets = tuple[np.ndarray, np.ndarray, np.ndarray]


def distinct(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Return the number of each cell among the distinct ones, and those in order."""
    codes, found = cells.factorize()
    return codes, found.categories.to_numpy(object)[found.codes].tolist()


def refuse(frame: Any, faulty: Any, problem: str, remedy: str = "") -> None:
    """Raise, naming the rows, if any is faulty."""
    if (faulty := np.asarray(faulty)).any():
        raise ValueError(f"{problem} in {name_items('row', frame.index[faulty])}. {remedy}")


def holds_ticks(cells: Any) -> bool:
    """Tell whether a column holds only 0, 1 and blanks."""
    return all(as_text(cell).casefold() in (*_TICKS, "") for cell in cells.unique())


def says_no_label(text: str) -> bool:
    """Tell an empty list from a missing one, such as NA."""
    return text.casefold() in ("none", "-") or not split_cell(text, ";")


def read_label_column(cells: Any, classes: Any, separator: str | None, several: bool) -> Sets:
    """Read cells such as ``a; b``. A blank or a placeholder gives an empty set."""
    codes, texts = distinct(cells)
    if several:
        own = set() if classes is None else _meanings(set(texts), classes)
        texts = ["" if says_no_label(text) and text not in own else text for text in texts]
    sets = [{t for p in text.split(JOINER) for t in split_cell(p, separator)} for text in texts]
    # The user's own classes are taken at their word, be they "NA" or "[0, 5]".
    given = {} if classes is None else _meanings(set(texts).union(*sets), classes)
    sets = [{text} if text in given else s for text, s in zip(texts, sets, strict=True)]
    missing = find_placeholders(set().union(*sets)) - given.keys()
    sets = [set() if s & missing else s for s in sets]
    labels = list(dict.fromkeys(label for s in sets for label in sorted(s)))

    def rows_with(*wanted: str) -> np.ndarray:
        return ~np.array(list(map(set(wanted).isdisjoint, sets)))[codes]

    meaning = _meanings(set(labels), classes)
    if unknown := [label for label in labels if label not in meaning]:
        refuse(cells, rows_with(*unknown), f"classes lacks the {name_items('label', unknown)}")
    if classes is None and (pair := find_look_alikes(labels)):
        row = cells.index[rows_with(pair[1]).argmax()]
        problem = f"the label {pair[1]!r} in row {row} differs from {pair[0]!r}"
        raise ValueError(f"{problem} only in case or the like. Mend it, or pass classes=")
    meant = [{meaning[text] for text in s} for s in sets]
    candidates, found = parse_labels(meant, classes, allow_empty=True)
    if classes is None and found.dtype.kind == "U":
        warn_of_doubtful_texts(found, "pass the separator= between them")
    elif classes is None:
        warn_of_doubtful_classes(found)
    candidates, same = np.unique(candidates, axis=0, return_inverse=True)  # "a; b" is "b; a"
    return candidates, same.ravel()[codes], found


def read_tick_columns(
    sheet: Sheet, frame: Any, columns: Sequence[int], classes: Any, several: bool
) -> Sets:
    """Read one 0/1 column per class."""
    ticks = np.empty((len(frame), len(columns)), np.int8)
    filled = (frame[columns] != "").any(axis=1)
    meant = _TICKS | {"-1": False, "-1.0": False} if several else _TICKS
    for place, column in enumerate(columns):
        codes, texts = distinct(frame[column])
        ticks[:, place] = np.array([meant.get(text.casefold(), -1) for text in texts])[codes]
        refuse(frame, filled & (ticks[:, place] < 0), f"{sheet.title(column)} is neither 0 nor 1")
    names = [clean_text(sheet.names[column]) or str(place) for place, column in enumerate(columns)]
    meaning = _meanings(set(names), classes)
    labels = [meaning.get(name, name) for name in names]
    marked, codes = np.unique(ticks > 0, axis=0, return_inverse=True)
    sets = [{labels[place] for place in np.flatnonzero(row)} for row in marked]
    candidates, found = parse_labels(sets, labels if classes is None else classes, allow_empty=True)
    return candidates, codes.ravel(), found


def _meanings(texts: set[str], classes: Any) -> dict[str, Any]:
    """Map texts to those of ``classes`` they spell, or to whole numbers if all spell one."""
    wholes = {text: match[1] for text in texts if (match := _WHOLE.fullmatch(text))}
    if classes is None:
        return {text: int(wholes[text]) if len(wholes) == len(texts) else text for text in texts}
    spelt = {clean_text(as_text(label)): label for label in check_classes(classes).tolist()}
    spelt = {text.casefold(): label for text, label in spelt.items()} | spelt
    found = {t: spelt.get(t, spelt.get(wholes.get(t, t.casefold()))) for t in texts}
    return {text: label for text, label in found.items() if label is not None}
