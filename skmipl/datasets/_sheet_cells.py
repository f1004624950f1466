"""From the text in cells to candidate sets."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmipl._labels import check_classes, parse_labels, warn_of_joined_labels
from skmipl._messages import name_items
from skmipl.datasets._sheet import JOINER, MISSING, Sheet, as_text

TICKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0*)?")

# The distinct candidate sets as a matrix, which of them each row has, and the classes.
Sets = tuple[np.ndarray, np.ndarray, np.ndarray]


def distinct(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Return the number of each cell among the distinct ones, and those in order."""
    codes, found = cells.factorize()
    return codes, found.categories.to_numpy(object)[found.codes].tolist()


def refuse(frame: Any, faulty: Any, problem: str) -> None:
    """Raise, naming the rows, if any is faulty."""
    if (faulty := np.asarray(faulty)).any():
        raise ValueError(f"{problem} in {name_items('row', frame.index[faulty])}")


def read_label_column(cells: Any, title: str, classes: Any, separator: str | None) -> Sets:
    """Read cells such as ``a; b``."""
    codes, texts = distinct(cells)
    split = (text.replace(separator or JOINER, JOINER).split(JOINER) for text in texts)
    sets = [{part.strip() for part in parts} - {""} for parts in split]
    meaning = _meanings(set().union(*sets), classes)
    missing = {t for s in sets for t in s if t.casefold() in MISSING}
    missing -= set() if classes is None else meaning.keys()  # "NA" may be a class
    blank = np.array([not s or bool(s & missing) for s in sets])
    refuse(cells, blank[codes], f"{title} has a blank or missing label")
    if unknown := set().union(*sets) - meaning.keys():
        lacking = np.array([bool(s & unknown) for s in sets])
        refuse(cells, lacking[codes], f"classes lacks the {name_items('label', sorted(unknown))}")
    candidates, found = parse_labels([{meaning[text] for text in s} for s in sets], classes)
    if classes is None:
        _check_spelling(cells, codes, sets)
        warn_of_joined_labels(found, "pass the separator= between them")
    candidates, same = np.unique(candidates, axis=0, return_inverse=True)  # "a; b" is "b; a"
    return candidates, same.ravel()[codes], found


def read_tick_columns(sheet: Sheet, frame: Any, columns: Sequence[int], classes: Any) -> Sets:
    """Read one 0/1 column per class."""
    ticks = np.empty((len(frame), len(columns)), np.int8)
    for place, column in enumerate(columns):
        codes, texts = distinct(frame[column])
        ticks[:, place] = np.array([TICKS.get(text.casefold(), -1) for text in texts])[codes]
        refuse(frame, ticks[:, place] < 0, f"{sheet.title(column)} is neither 0 nor 1")
    refuse(frame, ~ticks.any(axis=1), "no class is marked")
    names = [sheet.names[column] or str(place) for place, column in enumerate(columns)]
    meaning = _meanings(set(names), classes)
    labels = [meaning.get(name, name) for name in names]
    marked, codes = np.unique(ticks, axis=0, return_inverse=True)
    sets = [{labels[place] for place in np.flatnonzero(row)} for row in marked]
    candidates, found = parse_labels(sets, labels if classes is None else classes)
    return candidates, codes.ravel(), found


def _meanings(texts: set[str], classes: Any) -> dict[str, Any]:
    """Map texts to those of ``classes`` they spell, or to whole numbers if all spell one."""
    wholes = {text: match[1] for text in texts if (match := _WHOLE.fullmatch(text))}
    if classes is None:
        return {text: int(wholes[text]) if len(wholes) == len(texts) else text for text in texts}
    given = check_classes(classes).tolist()
    spelt = {as_text(c).casefold(): c for c in given} | {as_text(c): c for c in given}
    found = {t: spelt.get(t, spelt.get(wholes.get(t, t.casefold()))) for t in texts}
    return {text: label for text, label in found.items() if label is not None}


def _check_spelling(cells: Any, codes: np.ndarray, sets: list[set[str]]) -> None:
    spellings: dict[str, str] = {}
    for code, texts in enumerate(sets):
        for text in sorted(texts):
            if (other := spellings.setdefault(text.casefold(), text)) != text:
                raise ValueError(
                    f"the label {text!r} in row {cells.index[(codes == code).argmax()]} differs "
                    f"from {other!r} only in case. Pass classes= to say whether they are one"
                )
