"""The reader's own words for things."""

import re
from dataclasses import dataclass
from typing import Any

from skmipl.bags import Bags


@dataclass(frozen=True)
class Words:
    """Nouns whose plural ends in s."""

    bag: str = "bag"
    instance: str = "instance"
    patient: str = "group"
    site: str = "site"
    label: str = "label"

    def count(self, number: float, noun: str = "bag") -> str:
        """Return '1 slide', or '1,200 slides'."""
        return f"{number:,.0f} {getattr(self, noun)}{'s' * (round(number) != 1)}"

    def adopt(self, sentence: str) -> str:
        """Rename the nouns of a sentence that speaks of any data, but nothing that it quotes."""
        own = {"example": self.bag, "group": self.patient, "site": self.site}
        pattern = r"""(?<!\w)(?:'.*?'|".*?")|\b(example|group|site)(?=s?\b)"""
        renamed = re.sub(pattern, lambda match: own.get(match[1], match[0]), sentence)
        return re.sub(rf"\b([Aa])n (?={self.bag}\b)(?![aeiou])", r"\1 ", renamed)


def words_for(X: Any, unit: str | None) -> Words:
    """Speak of slides, unless told otherwise, if the bags come from files."""
    if unit is None:
        paths = X.paths if isinstance(X, Bags) else None
        unit = "bag" if paths is None else "patient" if max(map(len, paths)) > 1 else "slide"
    if unit in ("slide", "patient"):
        return Words(unit, "tile", "patient", "hospital", "diagnosis")
    return Words(unit)
