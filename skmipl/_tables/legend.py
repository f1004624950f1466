"""What the text in a cell of labels means, by the user's codes and classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from skmipl._labels.doubts import LISTS, find_doubts, list_doubts
from skmipl._labels.parsing import check_classes
from skmipl._labels.text import clean_text, find_placeholders, is_negative_code, split_cell
from skmipl._tables.sheet import JOINER, NoRowsError, Sheet
from skmipl._utils.files import naming
from skmipl._utils.ids import id_text
from skmipl._utils.messages import name_items, option
from skmipl.exceptions import DoubtfulLabelsError

ANY = "*"
MISSING = "its label is missing"
LEFT_OUT = "the codes leave out its label"
_WHOLE = re.compile(r"\+?(0|-?[1-9]\d{0,17})(\.0*)?")

Codes = dict[str, tuple[str, ...]]
Meaning = frozenset[str] | str  # the classes that a cell names, or why it cannot be used


def read_codes(source: Any, encoding: str | None = None) -> Codes:
    """Return the classes that each code stands for."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        source = pd.DataFrame(list(source.items()), columns=["code", "classes"], dtype=object)
    codes: Codes = {}
    with suppress(NoRowsError), naming(source, "the codes"):
        sheet = Sheet(source, ["code", "classes"], [], encoding=encoding)
        columns: Any = [sheet.find("code"), sheet.find("classes")]
        for row, code, cell in sheet.read(columns)[columns].itertuples():
            named = tuple(sorted({c for part in cell.split(JOINER) for c in split_cell(part, ";")}))
            if "?" in named:
                raise ValueError(f"row {row} still has '?'. Say which classes {code!r} stands for")
            if codes.setdefault(clean_text(code), named) != named:
                raise ValueError(f"row {row} gives the code {code!r} a second meaning")
        # Codes are not looked up twice, since 1 may stand for 2, and 2 for 3.
        classes = {named[0] for named in codes.values() if len(named) == 1}
        listed = {label for named in codes.values() for label in named} - classes
        if chained := sorted(c for c in listed if c not in (codes.get(c) or [c])):
            raise ValueError(
                f"it lists the {name_items('code', chained)} among the classes of another code. "
                "Write the classes themselves there"
            )
    return codes


@dataclass
class Legend:
    """Reads cells. Labels stay text until ``settle``, when it is known which bags are kept."""

    classes: Any = None
    separator: str | None = ";"
    codes: Codes = field(default_factory=dict)
    multi_label: bool = False
    are_votes: bool = False
    is_open: bool = False  # whether labels outside the classes join them
    order: Sequence[str] = ()  # of the columns of ticks
    are_listed: bool = False  # whether the user listed those, so that each is a class in any case

    def __post_init__(self) -> None:
        given = [] if self.classes is None else check_classes(self.classes).tolist()
        self._declared = {clean_text(id_text(label)): label for label in given}
        self._spellings = {text.casefold(): text for text in self._declared}
        self._spellings |= {text: text for text in self._declared}

    def split(self, cell: str) -> list[str]:
        """Return the texts in a cell. Codes and classes are taken whole, be they "[0, 5]"."""
        texts: list[str] = []
        for piece in map(clean_text, cell.split(JOINER)):
            is_whole = piece and (piece in self.codes or self._spell(piece))
            texts += [piece] if is_whole else split_cell(piece, self.separator)
        return list(dict.fromkeys(texts)) or [""]

    def read(self, cells: Iterable[str]) -> list[Meaning]:
        """Return the meaning of each of a column's distinct cells."""
        texts = list(map(self.split, cells))
        missing = self.find_missing({text for found in texts for text in found})
        return [self._read(found, missing) for found in texts]

    def find_missing(self, texts: set[str]) -> set[str]:
        """Return the texts that stand for no label, and have not been given a meaning."""
        missing = find_placeholders(texts)
        if self.are_votes:
            negative = filter(is_negative_code, texts)
            missing |= {text for text in negative if self._declared or whole(text) == "-1"}
        return {text for text in missing if text not in self.codes and not self._spell(text)}

    def _read(self, texts: list[str], missing: set[str]) -> Meaning:
        labels: set[str] = set()
        for text in texts:
            if self.codes.get(text) == ():
                return LEFT_OUT
            if text in missing and not self._says_none(text):
                return MISSING
            labels.update(x for x in self.codes.get(text, [text]) if not self._says_none(x))
        if ANY in labels and not self._spell(ANY):
            return MISSING if self.multi_label or self.are_votes else frozenset()
        unknown = sorted(label for label in labels if not self._spell(label))
        if unknown and self._declared and not self.is_open:
            return f"it has the {name_items('label', unknown)}, outside the {self.describe()}"
        return frozenset(self._spell(label) or label for label in labels)

    def _says_none(self, text: str) -> bool:
        """Tell an empty list of true labels from a missing one, such as NA."""
        return self.multi_label and text.casefold() in ("", "none", "-") and not self._spell(text)

    def _spell(self, text: str) -> str | None:
        """Return the declared class that a text stands for."""
        return self._spellings.get(text) or self._spellings.get(whole(text).casefold())

    def describe(self) -> str:
        """Name the declared classes."""
        return name_items("class", self._declared.values())

    def refuse_doubts(self, cells: Mapping[str, int]) -> None:
        """Raise, with a draft of the codes, unless every text in these counted cells is sound."""
        if self._declared:
            return
        counts: Counter[str] = Counter()
        for cell, count in cells.items():
            counts.update(dict.fromkeys(self.split(cell), count))
        meanings = dict(zip(counts, self.read(counts), strict=True))
        own = [text for text, _ in counts.most_common() if meanings[text] == {text}]
        if all(map(_WHOLE.fullmatch, own)):  # 1 and 1.0 are one number
            own = list({whole(text): text for text in reversed(own)}.values())[::-1]
        named = [label for labels in self.codes.values() for label in labels]
        if not (doubts := find_doubts(own, [*named, *self.codes])):
            return self._refuse_slips(own, counts)
        filled = {
            t: "" if m == MISSING else t for t, m in meanings.items() if not self._says_none(t)
        }
        filled |= {code: "; ".join(labels) for code, labels in self.codes.items()}
        filled |= dict.fromkeys(doubts, "?")
        ranked = sorted(filled, key=lambda text: (text not in doubts, -counts[text]))
        rows = [(text, filled[text], counts[text]) for text in ranked]
        draft = pd.DataFrame(rows, columns=["code", "classes", "count"])
        draft["doubt"] = [doubts.get(code, "") for code in draft.code]
        splitting = f" If a cell lists candidates, name the {option('separator')} between them."
        splitting *= LISTS in doubts.values()
        raise DoubtfulLabelsError(
            f"Some labels may not be classes:{list_doubts(doubts)}Say what each stands for in a "
            f"table of {option('codes')}, or list the {option('classes')} if all are meant."
            + splitting,
            draft,
        )

    def _refuse_slips(self, own: list[str], texts: Iterable[str]) -> None:
        """Doubt the classes that the codes lead to, except those with a row of their own."""
        meant = [code for code, labels in self.codes.items() if labels == (code,)]
        written = [label for text in texts for label in self.codes.get(text, ())]
        written = [label for label in written if label != ANY and not self._says_none(label)]
        doubts = find_doubts(dict.fromkeys([*own, *written]), meant)
        if slips := {label: doubts[label] for label in written if label in doubts}:
            raise ValueError(
                f"The {option('codes')} name classes that may be slips:{list_doubts(slips)}"
                "Separate several classes with ';', and write * for any. If one is meant as it "
                "stands, add a row in which it is both the code and the class."
            )

    def settle(
        self, meanings: Sequence[frozenset[str]], as_numbers: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the 0/1 matrix of some meanings, and its classes."""
        listed = [m for m in self.read(self.order) if self.are_listed and isinstance(m, frozenset)]
        numbers, distinct = pd.factorize(np.fromiter(meanings, object))
        others = set().union(*distinct, *listed) - self._declared.keys()
        kinds = map(type, self._declared.values())
        is_whole = as_numbers and str not in kinds and all(map(_WHOLE.fullmatch, others))
        values = self._declared | {text: int(whole(text)) if is_whole else text for text in others}
        rank = {clean_text(text): place for place, text in enumerate(self.order)}
        extra = sorted(others, key=lambda text: (rank.get(text, len(rank)), values[text]))
        classes = list(dict.fromkeys(values[text] for text in [*self._declared, *extra]))
        column = {label: place for place, label in enumerate(classes)}
        matrix = np.zeros((len(distinct), len(classes)), dtype=bool)
        for row, labels in zip(matrix, distinct, strict=True):
            row[[column[values[text]] for text in labels]] = True
            row |= not (labels or self.multi_label or self.are_votes)  # any class
        return matrix[numbers], np.array(classes)


def whole(text: str) -> str:
    """Return one spelling for "1", "+1" and "1.0". "007" is no number."""
    return found[1] if (found := _WHOLE.fullmatch(text)) else text
