"""Warnings about classes and groups that are probably slips. None of them changes a value."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from skmipl._labels.text import (
    find_look_alikes,
    find_placeholders,
    is_negative_code,
    read_printed_list,
)
from skmipl._utils.messages import name_items, shorten, warn

_SPLIT = "convert y with CandidateBinarizer(separator=...)"
_SILENCE = "if not, pass classes= to silence this."
_MOST_FRACTIONS = 6  # grades such as 0.5 are few, and measurements are many
_SCALES = [{"-1", "0", "1"}, {"-1.0", "0.0", "1.0"}]


def warn_of_doubtful_classes(classes: np.ndarray, remedy: str = _SPLIT) -> None:
    """Warn of what became a class only because nobody said what the classes are."""
    if set(map(str, classes.tolist())) not in _SCALES:
        warn_of_negative_code(classes, "give such examples every class, or drop them")
    if classes.dtype.kind == "U":
        warn_of_doubtful_texts(classes, remedy)


def warn_of_doubtful_texts(classes: np.ndarray, remedy: str) -> None:
    """Warn of placeholders, measurements, look-alikes and lists among classes that are text."""
    names = classes.tolist()
    if placeholders := find_placeholders(names):
        warn(
            f"y has the {name_items('label', sorted(placeholders))}, read as a class. If it is "
            f"a placeholder for a missing label, drop those examples; {_SILENCE}"
        )
    fractions = [name for name in names if re.fullmatch(r"-?\d*[.,]\d*[1-9]", name)]
    if len(fractions) > _MOST_FRACTIONS:
        warn(
            f"The {name_items('label', fractions)} are each read as a class. If they are "
            f"continuous measurements, put them in bins; {_SILENCE}"
        )
    warn_of_look_alikes(names, "classes", f"spell them alike; {_SILENCE}")
    _warn_of_joined_labels(classes, remedy)
    _warn_of_hedges(names)


def warn_of_negative_code(classes: np.ndarray, remedy: str) -> None:
    """Warn of a lone negative number, such as -1 or -99, among several that are not."""
    negative = list(filter(is_negative_code, classes.tolist()))
    if len(classes) > 2 and len(negative) == 1:
        warn(
            f"The label {negative[0]!r} is read as a class. If it marks a missing answer, "
            f"{remedy}; if not, list it in classes= to silence this."
        )


def warn_of_look_alikes(texts: Iterable[str], plural: str, remedy: str) -> None:
    """Warn of two texts such as "P01" and "p01", or "7" and "007"."""
    texts = list(texts)
    numerals: dict[str, list[str]] = {}
    for text in texts:
        if whole := re.fullmatch(r"0*(\d+)(\.0*)?", text):
            numerals.setdefault(whole[1], []).append(text)
    if pair := find_look_alikes(texts) or next((s for s in numerals.values() if s[1:]), None):
        warn(
            f"{shorten(pair[0])} and {shorten(pair[1])} look alike, but are read as two {plural}. "
            f"If they are one, {remedy}"
        )


def _warn_of_joined_labels(classes: np.ndarray, remedy: str) -> None:
    """Warn if a class such as "a;b" or "['a']" looks like a candidate set left as text."""
    parts = [re.findall(r"[^;,|\s'\"{}\[\]()]+", name) for name in classes.tolist()]
    counts = Counter(part for found in parts for part in set(found))
    for name, found in zip(classes.tolist(), parts, strict=True):
        joined = re.search("[;,|]", name) and len(found) > 1 and all(counts[p] > 1 for p in found)
        if joined or read_printed_list(name):
            warn(
                f"The label {shorten(name)} is read as one class. If it lists candidates, "
                f"{remedy}; {_SILENCE}"
            )
            return
    if pieces := [n for n in classes.tolist() if re.match(r"""c?[\[{(]([^\]})]*$|['"])""", n)]:
        warn(
            f"A bracket is read as part of the {name_items('label', pieces)}. If it belongs to a "
            f"printed list, remove the brackets and quotes; {_SILENCE}"
        )


def _warn_of_hedges(names: list[str]) -> None:
    """Warn of a class such as "a or b", "a/b" or "a?" that is made of other classes."""
    known = {name.casefold() for name in names}

    def is_hedge(name: str) -> bool:
        parts = [part.strip() for part in re.split(r"\s(?:or|vs\.?)\s|[/?]", name.casefold())]
        return len(parts) > 1 and any(parts) and set(parts) - {""} <= known

    if hedges := list(filter(is_hedge, names)):
        warn(
            f"The {name_items('label', hedges)} may express doubt, but each is read as a class of "
            f"its own. If so, list the candidates instead; {_SILENCE}"
        )
