"""Labels that are probably no classes: slips, lists, hedges and marks for a missing value."""

import re
from collections import Counter
from collections.abc import Iterable

from skmipl._labels.text import (
    find_look_alikes,
    find_placeholders,
    is_negative_code,
    is_placeholder,
    outline,
    read_printed_list,
)
from skmipl._utils.messages import by_reason, name_items, shorten, warn
from skmipl.exceptions import DataWarning

LISTS = "it may list several candidates"
_MOST_FRACTIONS = 6  # grades such as 0.5 are few, and measurements are many
_LONGEST = 500  # characters of a label that are searched for others
_SCALE = {"-1", "0", "1"}
_JOINS = r"[;,|/+&]|\band\b"
# One word of any language. Thai, Japanese and Chinese put no spaces around it.
_LINK = re.compile(r"\W+\w+\W+|\W*[\u0e00-\u0e7f\u3000-\u9fff]{1,4}\W*")


def find_doubts(labels: Iterable[str], trusted: Iterable[str] = ()) -> dict[str, str]:
    """Return why each doubtful label is so. Of two spellings, the later is doubted."""
    trusted = dict.fromkeys(trusted)
    labels = [label for label in labels if label not in trusted]
    names = [*trusted, *labels]
    first = {outline(name): name for name in reversed(names)}
    fractions = {name for name in labels if re.fullmatch(r"-?\d*[.,]\d*[1-9]", name)}
    negative = list(filter(is_negative_code, names))
    is_code = len(names) > 2 and len(negative) == 1 and set(first) != _SCALE
    missing, lists = find_placeholders(names), _find_lists(names)

    def doubt(label: str) -> str | None:
        plain = outline(label)
        # "not mutated" is a class beside "mutated", but nobody has the class "reported".
        negates = plain.startswith("not ")
        is_excuse = plain[4:] not in first if negates else is_placeholder(f"[{plain}]")
        if label in missing or is_excuse:
            return "it may be a placeholder for a missing label"
        if is_code and label in negative:
            return "it may mark a missing answer"
        if label in fractions and len(fractions) > _MOST_FRACTIONS:
            return "it may be a continuous measurement"
        if first[plain] != label:
            return f"{shorten(first[plain])} and {shorten(label)} look alike"
        if re.search(r"\s(or|vs\.?|versus)\s|\?", plain):
            return "it may express doubt"
        return LISTS if label in lists else None

    return {label: why for label in labels if (why := doubt(label))}


def list_doubts(doubts: dict[str, str]) -> str:
    """Give a line to each of the first few reasons."""
    reasons = by_reason(doubts).items()
    lines = [f"\n- {name_items('label', texts, 5)}: {why}." for why, texts in reasons]
    return "".join(lines[:5]) + "\n"


def warn_of_doubtful_classes(classes: Iterable[object], splitting: str) -> None:
    """Warn of what became a class only because nobody said what the classes are."""
    if doubts := find_doubts(map(str, classes)):
        remedy = f"To split lists, {splitting}. " * (LISTS in doubts.values())
        warn(
            f"Each of these labels is read as one class:{list_doubts(doubts)}{remedy}If they are "
            "classes, list them in classes=.",
            DataWarning,
        )


def warn_of_look_alikes(texts: Iterable[str], plural: str, remedy: str) -> None:
    """Warn of two texts such as "Tumor" and "tumor", or "7" and "007"."""
    if pair := find_look_alikes(texts):
        warn(
            f"{shorten(pair[0])} and {shorten(pair[1])} look alike, but are read as two {plural}. "
            f"If they are one, {remedy}",
            DataWarning,
        )


def _find_lists(names: list[str]) -> set[str]:
    """Return the names that are printed lists, or are put together from parts of the others."""
    plain = {name: outline(name) for name in names}
    known = set(plain.values())
    parts = {name: {p.strip() for p in re.split(_JOINS, text)} for name, text in plain.items()}
    words = {name: name.casefold().split() for name in names}
    n_parts = Counter(part for found in parts.values() for part in found)
    n_words = Counter(word for found in words.values() for word in set(found))
    # In "high grade" and "low risk" each word has its place. In lists it has none.
    phrases = [found for found in words.values() if found[1:]]
    roaming = {found[0] for found in phrases} & {found[-1] for found in phrases}

    def is_list(name: str) -> bool:
        own, spaced = parts[name], words[name]
        if read_printed_list(name) or re.match(r"""c?[\[{(]([^\]})]*$|['"])|\[.*[,;].*]$""", name):
            return True
        # "8260/3" and "ER+/PR-" share parts with their like, so only true separators suffice.
        shares = re.search("[;,|]", name) and all(n_parts[part] > 1 for part in own)
        if len(own) > 1 and (own <= known or shares or ";" in name):
            return True
        if _links_two(plain[name], known):
            return True
        recurs = all(n_words[word] > 1 for word in spaced) and not roaming.isdisjoint(spaced)
        return len(spaced) > 1 and (set(map(outline, spaced)) <= known or recurs)

    return set(filter(is_list, names))


def _links_two(text: str, known: set[str]) -> bool:
    """Tell whether a text is two other labels with a word between them, as in "a oder b"."""
    cuts = range(1, min(len(text), _LONGEST))
    starts, ends = [i for i in cuts if text[:i] in known], [i for i in cuts if text[i:] in known]
    return any(_LINK.fullmatch(text[start:end]) for start in starts for end in ends)
